"""Long work in the hub's worker processes."""

import hashlib
import io
import os
import signal
import zipfile
from pathlib import Path

import pytest

from deixis_server.storage import builds
from tests.support.bench import Bench
from tests.support.processes import until


@pytest.fixture
def stored(sqlite, start_hub):
    bench = Bench(sqlite)
    bench.add_agent()
    session_id = bench.start("Å tour")
    bench.run(2)
    bench.finish(session_id)
    return start_hub(sqlite.url), session_id


def export(hub, session_id, name="zip"):
    reply = hub.http.post(f"/sessions/{session_id}/exports", json={"format": name})
    return reply.raise_for_status().json()["id"]


def ended(hub, build_id):
    until(lambda: hub.get(f"/builds/{build_id}")["state"] in ("done", "failed"))
    return hub.get(f"/builds/{build_id}")


def worker_of(hub):
    def children():
        listed = Path(f"/proc/{hub.process.pid}/task").glob("*/children")
        return [int(pid) for each in listed for pid in each.read_text().split()]

    return until(children)[0]


def has_ended(pid):
    status = Path(f"/proc/{pid}/status")
    return not status.exists() or "zombie" in status.read_text()


def test_a_file_is_served_by_ranges_with_its_checksum_until_it_expires(stored, sqlite):
    hub, session_id = stored
    build = ended(hub, export(hub, session_id))
    path = f"/builds/{build['id']}/file"
    whole, part = hub.http.get(path), hub.http.get(path, headers={"Range": "bytes=10-"})
    assert (build["file_name"], build["size"]) == ("A-tour-take1.zip", len(whole.content))
    assert whole.headers["etag"] == f'"{hashlib.sha256(whole.content).hexdigest()}"'
    assert whole.headers["cache-control"] == "no-store"  # A renewed file has the same address.
    assert (part.status_code, part.content) == (206, whole.content[10:])
    assert "manifest.json" in zipfile.ZipFile(io.BytesIO(whole.content)).namelist()

    with sqlite.write() as tx:
        builds.update(tx, build["id"], changed_wall_ns=0)
    failed = ended(hub, export(hub, session_id, "bwf"))
    assert failed["state"] == "failed"
    assert "audio" in failed["detail"]
    assert "may have expired" in hub.http.get(path).json()["detail"]
    assert list((hub.folder / "data/builds").iterdir()) == []


def test_a_worker_that_dies_is_reported_and_one_whose_hub_dies_is_run_again(stored):
    hub, session_id = stored
    first = export(hub, session_id)
    pid = worker_of(hub)
    until(lambda: os.getpriority(os.PRIO_PROCESS, pid) > os.getpriority(os.PRIO_PROCESS, 0))
    os.kill(pid, signal.SIGKILL)
    assert "Its process died" in ended(hub, first)["detail"]

    second = export(hub, session_id)
    os.kill(pid := worker_of(hub), signal.SIGSTOP)
    hub.kill()
    os.kill(pid, signal.SIGCONT)
    until(lambda: has_ended(pid))
    hub.start()
    assert ended(hub, second)["state"] == "done"


def test_what_cannot_be_exported_is_refused_at_once(stored):
    hub, session_id = stored
    for target, name, cause in (
        (session_id, "fbx", "Choose from zip"),
        (hub.record(), "zip", "is recording"),
    ):
        reply = hub.http.post(f"/sessions/{target}/exports", json={"format": name})
        assert cause in reply.json()["detail"]


def test_an_export_from_before_a_correction_is_never_served_but_written_again(stored):
    hub, session_id = stored
    build_id = ended(hub, export(hub, session_id))["id"]
    people = [{"pseudonym": "P77", "role": "main"}]
    hub.http.patch(f"/sessions/{session_id}", json={"participants": people}).raise_for_status()
    refused = hub.http.get(path := f"/builds/{build_id}/file")
    assert (refused.status_code, "Wait until" in refused.text) == (409, True)
    assert ended(hub, build_id)["state"] == "done"
    with zipfile.ZipFile(io.BytesIO(hub.http.get(path).content)) as archive:
        assert b"P77" in archive.read("manifest.json")

"""Long work in the hub's own worker."""

import hashlib
import io
import sqlite3
import zipfile
from contextlib import closing

import psutil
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


def stopped_process(database, build_id):
    """The build's process, caught while it loads its libraries."""

    def stop():
        with database.write() as tx:  # So that it is not stopped while it holds this lock.
            if pid := builds.get(tx, build_id).result.get("pid"):
                (process := psutil.Process(pid)).suspend()
                until(lambda: process.status() == psutil.STATUS_STOPPED)
                return process
        return None

    return until(stop)


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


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


def test_a_build_that_dies_is_reported_and_one_that_is_cut_off_is_run_again(stored, sqlite):
    hub, session_id = stored
    process = stopped_process(sqlite, first := export(hub, session_id))
    assert min(process.nice(), process.parent().nice()) >= 10
    running = hub.get(f"/builds/{first}")
    assert (running["state"], running["result"]) == ("running", {})
    process.kill()
    assert "its process died" in ended(hub, first)["detail"]

    process = stopped_process(sqlite, second := export(hub, session_id))
    worker = process.parent()
    hub.kill()
    until(lambda: has_ended(worker))
    process.resume()
    until(lambda: has_ended(process))
    hub.start()
    assert ended(hub, second)["state"] == "done"

    process = stopped_process(sqlite, third := export(hub, session_id))
    process.parent().kill()
    process.kill()
    until(lambda: "will start again" in hub.get(f"/builds/{third}")["detail"])
    assert ended(hub, third)["state"] == "done"


def test_a_cancelled_build_ends_at_once_and_a_deletion_does_not_wait_for_an_export(stored, sqlite):
    hub, session_id = stored
    process = stopped_process(sqlite, first := export(hub, session_id))
    waiting = export(hub, session_id)
    other_id = hub.record()
    hub.http.post(f"/sessions/{other_id}/stop").raise_for_status()
    deletion = hub.http.delete(f"/sessions/{other_id}").raise_for_status().json()["build_id"]
    assert ended(hub, deletion)["state"] == "done"
    assert hub.get(f"/builds/{waiting}")["state"] == "queued"
    with closing(sqlite3.connect(f"{sqlite.folder()}/deixis.sqlite-jobs")) as dbos:
        queued = "SELECT status FROM workflow_status WHERE queue_name = 'export'"
        assert sorted(dbos.execute(queued)) == [("ENQUEUED",), ("PENDING",)]

    hub.http.delete(f"/builds/{first}").raise_for_status()
    assert has_ended(process)
    assert ended(hub, waiting)["state"] == "done"
    assert not (hub.folder / "data/builds" / first).exists()


@pytest.mark.long
def test_a_damaged_file_of_queues_is_named_and_can_be_deleted(stored, sqlite):
    hub, session_id = stored
    (queues := sqlite.folder() / "deixis.sqlite-jobs").write_text("Not a database. " * 100)
    build_id = export(hub, session_id)
    until(lambda: f"{queues} is damaged" in hub.get(f"/builds/{build_id}")["detail"])
    queues.unlink()
    assert ended(hub, build_id)["state"] == "done"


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

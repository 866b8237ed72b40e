"""Builds on a `deixis worker` that has its own data folder, and reaches the hub over HTTP."""

import io
import zipfile
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from deixis_server.jobs.build_files import KEY_HEADER
from deixis_server.storage import builds, services
from deixis_server.storage.builds import HUB_WORKER
from deixis_server.storage.database import Database
from tests.server.jobs.test_builds import ended, export, has_ended
from tests.support.access import bearing, issue
from tests.support.processes import DEIXIS, Processes, deixis, until
from tests.support.studies import PEOPLE, SIZE, TOUR, Files, Study, freeze
from tests.tiers import long

OTHER = services.BUILD_WORKER + "other"
# The hub deletes a release's parts as soon as it has ended.
NOTE_FINISHED_PARTS = """
    CREATE TABLE finished_parts (id text, worker text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO finished_parts VALUES (new.id, old.result ->> 'worker'); RETURN NULL; END $$;
    CREATE TRIGGER note AFTER UPDATE ON builds FOR EACH ROW
    WHEN (new.kind = 'rendering' AND new.state = 'done') EXECUTE FUNCTION note()"""


@pytest.fixture(scope="module")
def lab(postgres, start_shared_hub, tmp_path_factory):
    tmp_path, url = tmp_path_factory.mktemp("workers"), postgres.new_database()
    with closing(Database(url)) as database, closing(Processes()) as processes:
        with database.write() as tx:
            tx.exec_driver_sql(NOTE_FINISHED_PARTS)
        study = Study(database)
        session_id = study.record(TOUR, *PEOPLE[:2])
        alone = freeze(study, tmp_path / "alone")
        with database.write() as tx:
            builds.remove(tx, [each.id for each in builds.unfinished(tx)])
        hub = start_shared_hub(tmp_path, url, DEIXIS_VIEW_SIZE=SIZE)
        token = issue(hub, "other", "worker")
        worker = processes.fork(
            *(DEIXIS, "worker", "--data", tmp_path / "other", "--database-url", url),
            DEIXIS_TOKEN=token,
            DEIXIS_WORKER_NAME="other",
            DEIXIS_WHISPER_MODEL=str(tmp_path),  # No model, so that no speech job starts.
        )

        def read(function, *arguments):
            with database.read() as tx:
                return function(tx, *arguments)

        until(lambda: OTHER in read(services.current))
        yield SimpleNamespace(**locals())


def files_of(lab):
    return [each for each in (lab.tmp_path / "other/worker-builds").rglob("*") if each.is_file()]


def running_on(lab, worker, kind):
    due = lab.read(builds.unfinished)
    return next((b for b in due if (b.kind, b.result.get("worker")) == (kind, worker)), None)


@pytest.mark.timeout(300)
def test_it_exports_and_imports_while_the_hubs_worker_does_not(lab):
    hub, build_id = lab.hub, export(lab.hub, lab.session_id)

    def hubs_workers():
        children = psutil.Process(hub.process.pid).children()
        return [each for each in children if "--multiprocessing-fork" in each.cmdline()]

    (own,) = until(hubs_workers)
    own.suspend()
    try:
        assert ended(hub, build_id)["state"] == "done"
        content = hub.http.get(f"/builds/{build_id}/file").content
        assert zipfile.ZipFile(io.BytesIO(content)).testzip() is None

        wav = next(n for n in zipfile.ZipFile(io.BytesIO(content)).namelist() if n.endswith(".wav"))
        path = zipfile.ZipFile(io.BytesIO(content)).extract(wav, lab.tmp_path)
        done = deixis("import", path, "--name", "from a file", "--hub", hub.url)
        assert done.returncode == 0, done.stderr
        assert "from a file" in [each["name"] for each in hub.get("/sessions")["sessions"]]
    finally:
        own.resume()
    assert files_of(lab) == []
    until(lambda: [each.name for each in (hub.folder / "data/builds").iterdir()] == [build_id])

    # The token alone opens no file, and replaces none.
    headers = bearing(lab.token) | {KEY_HEADER: "guess"}
    route, asked = f"/builds/{build_id}", {"path": f"{build_id}/a.zip", "sha256": ""}
    assert hub.http.get(f"{route}/input", params=asked, headers=headers).status_code == 409
    assert hub.http.put(f"{route}/output/a.zip", params=asked, headers=headers).status_code == 409


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "is_killed", [long(False, id="both finish"), pytest.param(True, id="killed")]
)
def test_two_workers_share_a_releases_rendering(lab, is_killed):
    hub, name = lab.hub, f"shared-{is_killed}"
    before = set((folder := hub.folder / "data/builds").glob("*"))
    asked = {"name": name, "sessions": [lab.session_id]}
    build_id = hub.http.post("/releases", json=asked).raise_for_status().json()["id"]
    stopped = {}

    def each_has_a_part():
        # On a busy machine, the first could otherwise do both parts.
        for worker in {HUB_WORKER, OTHER} - stopped.keys():
            if part := running_on(lab, worker, "rendering"):
                stopped[worker] = part.id, psutil.Process(part.result["pid"])
                stopped[worker][1].suspend()
        return len(stopped) == 2

    until(each_has_a_part, 200)
    (part_id, process), had_the_release = stopped[OTHER], running_on(lab, OTHER, "release")
    if is_killed:
        lab.worker.kill()
    for _, each in stopped.values():
        each.resume()
    if is_killed:
        until(lambda: has_ended(process))
        with lab.database.write() as tx:  # As its report lapses after 30 s.
            services.withdraw(tx, OTHER)

    until(lambda: hub.get(f"/builds/{build_id}")["state"] not in builds.UNFINISHED, 200)
    with lab.database.write() as tx:
        done_by = dict(tx.exec_driver_sql("DELETE FROM finished_parts RETURNING *").all())
    assert set(done_by.values()) == ({HUB_WORKER} if is_killed else {HUB_WORKER, OTHER})
    # A release that is itself taken over begins again, with new parts.
    assert part_id in done_by or (is_killed and had_the_release)

    shared, alone = Files.served(hub, name), lab.alone
    compared = [name for name in alone if name.startswith(("images/", "annotations"))]
    assert len(compared) > 10
    assert [shared[name] for name in compared] == [alone[name] for name in compared]
    until(lambda: set(folder.glob("*")) - before == {folder / build_id})
    assert is_killed or files_of(lab) == []

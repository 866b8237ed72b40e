"""After a withdrawal, no byte that the hub can reach holds the participant's words."""

from contextlib import closing

import numpy as np
import pytest
import soundfile
import sqlalchemy as sa

from deixis.client import Client
from deixis_server.annotation.label_studio import transcript_planning
from deixis_server.annotation.label_studio.client import REFERENCES, LabelStudio
from deixis_server.jobs.label_studio_sync import LabelStudioSync
from deixis_server.settings import Settings
from deixis_server.storage import transcripts
from tests.support import erasing
from tests.support.annotating import Annotator, region
from tests.support.commands import deixis_in_process
from tests.support.processes import TOKEN, until
from tests.support.studies import SHORT, SIZE, Study
from tests.tiers import sqlite_first

pytestmark = pytest.mark.timeout(600)

LEAVER = "Pquixote"
# Each enters by another way.
WORDS = SAID, OPEN, CORRECTED, DRAFTED, NOTED, FORM, IMPORTED = (
    *("Dulcinea", "Rocinante", "Barataria", "Montesinos", "Clavileno", "Mambrino", "Maritornes"),
)
THEIRS = (
    ("main", 0.2, f"{SAID} has the cube", True, [("the cube", "full", "Cube")]),
    ("main", 1.4, f"{OPEN} is by the sofa", True, None),
)


@sqlite_first
def test_a_search_of_all_bytes_finds_none_of_their_words(
    database, label_studio, start_hub, tmp_path
):
    study = Study(database)
    kept = study.record(SHORT, "P2", name="before")
    theirs = study.record(THEIRS, LEAVER, "P2", name=f"{LEAVER} at home")
    for session_id in (kept, theirs):
        with database.write() as tx:
            first, *_ = chunks = transcripts.of_session(tx, session_id)
            heard = first.current.start_frame - 3000, chunks[-1].current.end_frame
            transcripts.mark_heard(tx, first.source, *heard)
            transcript_planning.plan_tasks(tx, study.bench.open(session_id))
    hub = start_hub(database.url)
    data, client = hub.folder / "data", Client(hub.url, TOKEN)
    (data / "label-studio").symlink_to(label_studio.data)  # Where ops/run keeps it.
    settings = Settings(data=data, poll_interval_s=1e-6)

    def run(*words):
        done = deixis_in_process(*words, "--hub", hub.url)
        assert done.returncode == 0, done.stderr

    def found():
        return erasing.traces([LEAVER, *WORDS], database, data, label_studio.data)

    with (
        closing(
            LabelStudioSync(database, settings, label_studio.url, label_studio.token)
        ) as worker,
        closing(LabelStudio(label_studio.url, label_studio.token)) as remote,
        closing(Annotator(label_studio)) as annotator,
    ):
        worker.step(lambda: True)
        projects = [
            remote.ensure_project(database.id),
            remote.ensure_project(database.id, REFERENCES),
        ]
        release = hub.http.post("/releases", json={"name": "v1", "size": SIZE}).raise_for_status()
        until(lambda: hub.get("/releases/v1")["state"] not in ("queued", "running"), 300)
        assert hub.get("/releases/v1")["state"] == "done", release.text

        # Listing its tasks is an export, of which Label Studio may keep a file.
        (task,) = [t for t in annotator.tasks(projects[0]) if t["data"]["session_id"] == theirs]
        draft = {"result": region("d", 0.3, 0.9, text=DRAFTED, speaker="main")}
        annotator.http.post(f"/tasks/{task['id']}/drafts", json=draft).raise_for_status()
        added = region("n", 0.1, 0.15, text=CORRECTED, speaker="main")
        annotator.submit(task, annotator.prefill(task)["result"] + added)
        annotator.http.post(f"/projects/{projects[0]}/exports/", json={}).raise_for_status()
        worker.step(lambda: True)
        assert CORRECTED in str(hub.get(f"/sessions/{theirs}/transcript"))

        plan = {"participants": [LEAVER, "P2"], "rooms": ["A"], "scenarios": ["B"]}
        hub.http.put("/checklist/plan", json=plan).raise_for_status()
        hub.http.patch(f"/sessions/{theirs}", json={"notes": NOTED}).raise_for_status()
        client.request("PUT", f"/sessions/{theirs}/names/{SAID}", {"personal": False})  # Audited.
        run("participants", "consent", LEAVER, "--no-audio", "--note", FORM)
        soundfile.write(sound := tmp_path / f"{IMPORTED}.wav", np.sin(np.arange(8000)), 8000)
        run("import", sound, "--name", f"practice {LEAVER}")  # They have no role in it.
        client.session(theirs).export("elan", tmp_path / "out.zip")
        for part in ("review", "review/talk", "review/peaks/0", "targets", "export.zip"):
            hub.http.get(f"/sessions/{theirs}/{part}").raise_for_status()
        if database.is_postgres:
            with database.write() as tx:
                tx.execute(sa.text("ANALYZE"))

        before = found()
        assert {word for word, _ in before} == {LEAVER, *WORDS}
        assert (DRAFTED, str(label_studio.data / "label_studio.sqlite3")) in before
        assert ((SAID, "pg_stats") in before) == database.is_postgres
        assert any((data / "cache/sessions" / theirs).iterdir())

        shown = hub.get(f"/participants/{LEAVER}/withdrawal")
        confirmed = {"sessions": [each["id"] for each in shown["sessions"]]}
        done = client.request("POST", f"/participants/{LEAVER}/withdraw", json=confirmed)
        assert client.wait(done["build_id"]).result["vacuumed"]
        worker.step(lambda: True)

        assert (found(), hub.get("/evictions")) == ([], [])
        # Packed files can hide a word from the search.
        assert [*data.glob("builds/*/*"), *data.glob(f"cache/sessions/{theirs}")] == []
        assert [t["data"]["session_id"] for t in annotator.tasks(projects[0])] == [kept]
    assert "Cube and sofa" in str(hub.get(f"/sessions/{kept}/transcript"))
    assert LEAVER not in str(hub.get("/checklist"))

"""Transcription survives its worker."""

from contextlib import closing

import pytest

from deixis_server.storage.database import Database
from tests.support import speech
from tests.support.bench import Bench, Playback
from tests.support.processes import until
from tests.tiers import long


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("database_url", "successor"),
    [("sqlite", "first"), long("postgres", "second")],
    indirect=["database_url"],
)
@pytest.mark.usefixtures("transcriber")
def test_a_killed_workers_job_is_finished_once_by_itself_or_by_another(
    start_hub, database_url, successor
):
    both, rate_hz = speech.samples("michaelandsickmichael.wav")
    with closing(Database(database_url)) as database:
        bench = Bench(database)
        bench.add_agent(device=Playback(both, rate_hz, ("main", "interlocutor")))
        session = bench.start()
        bench.run(53, steps_per_commit=10)
        bench.finish(session)

    hub = start_hub(database_url)
    assert "deixis worker" in hub.get("/services")["services"][0]["message"]
    worker = hub.worker(DEIXIS_WORKER_NAME="first")
    until(lambda: (hub.progress(session)["speech"] or {}).get("progress"), 300)
    worker.kill()
    worker.wait()
    assert hub.progress(session)["speech"]["state"] == "running"
    early = [s for s in hub.get(f"/sessions/{session}/transcript")["segments"] if s["text"]]
    hub.worker(DEIXIS_WORKER_NAME=successor)
    until(lambda: hub.progress(session)["speech"]["state"] == "done", 300)

    segments = hub.get(f"/sessions/{session}/transcript")["segments"]
    assert [s["revisions"] for s in segments[: len(early)]] == [s["revisions"] for s in early]
    assert {tuple(r["author_kind"] for r in s["revisions"]) for s in segments} == {
        ("rule", "model")
    }
    for speaker in ("main", "interlocutor"):
        own = speech.words(" ".join(s["text"] for s in segments if s["speaker"] == speaker))
        assert (own.count("thanks"), own[-1]) == (1, "thanks")


@pytest.mark.timeout(300)
def test_a_failed_job_shows_its_cause_and_can_be_tried_again(start_hub, postgres, tiny_whisper):
    mary, rate_hz = speech.samples("mary.wav")
    with closing(Database(postgres.new_database())) as database:
        bench = Bench(database)
        bench.add_agent(device=Playback(mary, rate_hz, ("main",)))
        session = bench.start()
        bench.run(3)
        bench.finish(session)
        with database.write() as tx:
            tx.exec_driver_sql("ALTER TABLE chunks ADD CONSTRAINT no_chunks CHECK (false)")
        hub = start_hub(database.url)
        hub.worker(**tiny_whisper)
        until(lambda: (hub.progress(session)["speech"] or {}).get("state") == "failed", 120)
        assert "no_chunks" in hub.progress(session)["speech"]["detail"]
        with database.write() as tx:
            tx.exec_driver_sql("ALTER TABLE chunks DROP CONSTRAINT no_chunks")
    hub.http.post(f"/sessions/{session}/transcribe").raise_for_status()
    until(lambda: hub.progress(session)["speech"]["state"] == "done", 120)
    assert hub.progress(session)["tasks"]["unsent"] == 1

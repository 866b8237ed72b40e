"""Two worker processes on one queue."""

from contextlib import closing

import pytest

from deixis_server.jobs.worker import _claim_name
from deixis_server.settings import Settings
from deixis_server.storage import counts, schema
from deixis_server.storage.database import Database
from tests.support import speech
from tests.support.bench import Bench, Playback
from tests.support.processes import DEIXIS, until

HELD = (
    "SELECT executor_id, workflow_uuid FROM dbos.workflow_status "
    "WHERE queue_name = 'speech' AND status = 'PENDING'"
)
# Each worker stops at its first write of a chunk, so that both hold a job when one is killed.
BARRIER = "LOCK TABLE chunks IN SHARE MODE"


def name_of(data):
    """What the first worker of this data folder calls itself."""
    with _claim_name(Settings(data=data, worker_name=None)) as name:
        return name


@pytest.mark.timeout(600)
@pytest.mark.long
def test_each_takes_a_job_and_the_survivor_finishes_both(
    processes, postgres, tmp_path, tiny_whisper
):
    mary, rate_hz = speech.samples("mary.wav")
    with closing(Database(url := postgres.new_database())) as database:
        bench, sessions = Bench(database), []
        card = bench.add_agent(device=Playback(mary, rate_hz, ("main",)))
        for _ in range(2):
            card.device = Playback(mary, rate_hz, ("main",), from_s=bench.true_ns / 1e9)
            sessions.append(bench.start())
            bench.run(3)
            bench.finish(sessions[-1])

        def held():
            assert [worker.poll() for worker in workers.values()] == [None, None]
            if counts.take(database).jobs["speech"]["running"] == 2:
                with database.read() as tx:
                    return dict(tx.exec_driver_sql(HELD).all())
            return None

        with database.write() as barrier:
            barrier.exec_driver_sql(BARRIER)
            workers = {
                name_of(data): processes.fork(
                    *(DEIXIS, "worker", "--data", data, "--database-url", url),
                    **tiny_whisper,
                )
                for data in (tmp_path / "a", tmp_path / "b")
            }
            victim, survivor = workers
            jobs = until(held, 400)
            assert jobs.keys() == workers.keys() == counts.take(database).workers.keys()
            workers[victim].kill()
            workers[victim].wait()
        until(lambda: counts.take(database).jobs["speech"]["done"] == 2, 180)

        assert counts.take(database).workers.keys() == {survivor}
        with database.read() as tx:
            attempts = {
                row.session_id: row.attempt for row in tx.execute(schema.speech_jobs.select())
            }
            written = tx.execute(schema.revisions.join(schema.chunks).select()).all()
            tasks = tx.execute(schema.tasks.select()).all()
    assert attempts == {each: int(each in jobs[victim]) for each in sessions}
    assert sorted(task.session_id for task in tasks) == sorted(sessions)
    for session in sessions:
        own = sorted((r.number, r.author_kind, r.text) for r in written if r.session_id == session)
        assert [kind for _, kind, _ in own] == ["rule", "model"]
        assert "mary" in speech.words(own[1][2])

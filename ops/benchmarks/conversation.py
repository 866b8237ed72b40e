"""The demo's conversation as a stored session, for the rows that need speech and a room."""

from benchmarks.stack import tell
from deixis_server.session.samples.recording import Recording
from deixis_server.storage.database import Database
from tests.support import demo_take

# MM-Conv's mean: 6.7 hours in 54 recordings.
LENGTH_S = 447
_PEOPLE = [{"pseudonym": "P0", "role": "main"}, {"pseudonym": "Q0", "role": "interlocutor"}]


def record(database: Database, length_s: float = LENGTH_S) -> Recording:
    tell(f"Simulating {length_s:.0f} s of conversation")
    bench = demo_take.demo_bench(database, length_s)
    session_id = bench.start("Tour", participants=_PEOPLE, scenario="Tour")
    bench.run(length_s, steps_per_commit=50)
    recording: Recording = bench.finish(session_id)
    return recording

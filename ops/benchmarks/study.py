"""Lists and searches in a large study: one session's rows, copied under other ids and names."""

from collections.abc import Iterator
from contextlib import closing
from statistics import median

import psycopg

from benchmarks import conversation
from benchmarks.stack import PATIENCE_S, Setup, running, sql, tell
from benchmarks.table import Line
from deixis_server.annotation.label_studio import transcript_planning
from deixis_server.storage import schema
from deixis_server.storage.database import Database
from tests.support import demo_take
from tests.support.studies import Labels

_QUICK_MS = 1000
# Samples are shared, as neighbouring sessions' are. No list or search reads them.
_COPIED = (
    *("sessions", "participants", "session_streams", "layouts", "speech_jobs", "tasks", "chunks"),
    *("revisions", "alignments", "reference_jobs", "utterances", "reference_tasks"),
)
_IDS = ("id", "session_id", "chunk_id", "task_id")
_CHANGED = {name: f"overlay({name} placing lpad(n::text, 6, '0') from 1)" for name in _IDS} | {
    "take": "n + 1",
    "room": "'Room ' || n % 5",
    "pseudonym": "left(pseudonym, 1) || n / 10",
    "start_wall_ns": "start_wall_ns - n * 3600000000000",
}
_REFERENCES = "SELECT sum(json_array_length(content -> 'references')) FROM utterances"
_ROUTES = {
    "A page of sessions": "/sessions",
    "Sessions of one participant": "/sessions?participant=P0",
    "Participants": "/participants",
    "The checklist": "/checklist",
    "Agreement and changes": "/figures",
    "A word": "/search?q=sofa",
    "The commonest word": "/search?q=the",
    "A referent": "/search?q=sofa&among=referents",
    "One session's references": "/sessions/{}/references",
}


def _fill(url: str, sessions: int) -> str:
    with closing(Database(url)) as database:
        demo_take.transcribe(recording := conversation.record(database))
        with database.write() as tx:
            transcript_planning.plan_tasks(tx, recording)
        tell("Proposing its references")
        Labels(database).work()
    tell(f"Copying it to make {sessions} sessions")
    with psycopg.connect(url) as connection:
        for table in _COPIED:
            names = schema.metadata.tables[table].columns.keys()
            values = ", ".join(_CHANGED.get(name, f'"{name}"') for name in names)
            copies = f"SELECT {values} FROM {table}, generate_series(1, {sessions - 1}) n"
            connection.execute(f"INSERT INTO {table} ({', '.join(names)}) {copies}".encode())
    sql(url, "ANALYZE")
    return recording.session.id


def measure(setup: Setup) -> Iterator[Line]:
    with setup.database() as url:
        session_id = _fill(url, setup.sessions)
        references, utterances = sql(url, _REFERENCES), sql(url, "SELECT count(*) FROM utterances")
        size = f"{setup.sessions} sessions, {utterances:,} utterances, {references:,} references"
        yield Line("A study", size)
        with running(setup, url) as stack:
            for name, route in _ROUTES.items():
                took_ms = []
                for _ in range(1 + 3 * setup.runs):
                    reply = stack.hub.http.get(route.format(session_id), timeout=PATIENCE_S)
                    took_ms.append(1000 * reply.raise_for_status().elapsed.total_seconds())
                first_ms, usual_ms = took_ms[0], median(took_ms[1:])
                figure = f"{usual_ms:.0f} ms; at first {first_ms:.0f} ms"
                yield Line(name, figure, target="1 s", met=max(first_ms, usual_ms) <= _QUICK_MS)

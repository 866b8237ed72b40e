"""Computes a long session's timeline in a separate process, at low priority.

An hour's batch headers take 200 MB that Python would not give back, and seconds of the interpreter
that ingest needs.
"""

import threading
import time
from contextlib import closing
from contextvars import ContextVar

from deixis.clocks import SECOND_NS
from deixis_server.jobs.child_process import run_in_child
from deixis_server.session.sync.models import Timeline
from deixis_server.session.sync.timeline import compute_timeline
from deixis_server.storage import sessions
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import StoredSession

# Below this, starting the process would take longer than the work.
_LONG_NS = 600 * SECOND_NS
# When the current request arrived, by the monotonic clock. It may have been queued since.
ASKED_NS: ContextVar[int] = ContextVar("asked_ns")


class SharedTimelines:
    """Computes one timeline at a time, and shares it with all requests that came before it began.

    The timeline of a session that is being recorded is computed for each read, which takes seconds.
    """

    def __init__(self) -> None:
        self._working = threading.Lock()
        self._latest: tuple[int, StoredSession, Timeline] | None = None

    def __call__(self, database: Database, session: StoredSession) -> Timeline:
        asked_ns = ASKED_NS.get(time.monotonic_ns())
        with self._working:
            if not (self._latest and self._latest[0] > asked_ns and self._latest[1] == session):
                began_ns = time.monotonic_ns()
                if not (timeline := compute_if_long(database, session)):
                    with database.read() as tx:
                        timeline = compute_timeline(tx, session)
                self._latest = began_ns, session, timeline
            return self._latest[2]


def compute_if_long(database: Database, session: StoredSession) -> Timeline | None:
    stop_ns = session.stop.ns if session.stop else time.time_ns()
    if session.imported or stop_ns - session.start.ns < _LONG_NS:
        return None
    return run_in_child(f"Timing {session.name}", _compute_stored, database.url, session.id)


def _compute_stored(database_url: str, session_id: str) -> Timeline:
    with closing(Database(database_url)) as database, database.read() as tx:
        return compute_timeline(tx, sessions.get(tx, session_id))

"""Lets long work write without holding up capture."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from deixis_server.storage.database import Database, Transaction

# SQLite has no queue for writers. One that waits tries again, at most this much later.
_RETRY_S = 0.1


@contextmanager
def write_in_turn(database: Database) -> Iterator[Transaction]:
    """One of many short transactions. The lock is then left free for as long as it was held."""
    with database.write() as tx:
        began_s = time.monotonic()
        yield tx
    if not database.is_postgres:
        time.sleep(min(time.monotonic() - began_s, _RETRY_S))

"""Throttles the writes of long jobs, so that they do not delay recording on SQLite."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from deixis_server.storage.database import Database, Transaction

# SQLite has no queue for writers. A waiting writer retries after at most this time.
_RETRY_S = 0.1


@contextmanager
def throttled_write(database: Database) -> Iterator[Transaction]:
    """Begin one of many short transactions, and then pause for as long as it held the lock."""
    with database.write() as tx:
        began_s = time.monotonic()
        yield tx
    if not database.is_postgres:
        time.sleep(min(time.monotonic() - began_s, _RETRY_S))

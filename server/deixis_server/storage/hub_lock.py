"""The lock that allows only one hub on a database.

A hub keeps the state of all sessions in memory, so two hubs would contradict each other.
"""

import json
import logging
import socket
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.dialects import postgresql

from deixis.errors import ConflictError
from deixis.fields import new_id
from deixis_server.storage import schema

log = logging.getLogger(__name__)

_LOCK = 0x44454948
_PROPERTY = "hub"
_CONFIRM_EVERY_S = 0.5
# A running hub takes its lock again within a second after the database is reachable again.
_RETURN_S = 3
_ADVICE = "Stop it, or give this one another --database-url."
# Without these settings, a hub whose PC lost power would keep its lock for two hours.
_KEEPALIVES = {
    "tcp_keepalives_idle": 5,
    "tcp_keepalives_interval": 2,
    "tcp_keepalives_count": 3,
    "tcp_user_timeout": 11_000,
}
_END_HOLDER = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted "
    "AND classid = 0 AND objid = :lock AND pid <> pg_backend_pid() "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
).bindparams(lock=_LOCK)


class SqliteHubLock:
    """The hub's lock on SQLite: a lock file beside the database."""

    def __init__(self, database: Path) -> None:
        self._lock = FileLock(f"{database.resolve()}.hub-lock", thread_local=False)

    def take(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise ConflictError(f"Another hub is using this database. {_ADVICE}") from error

    def confirm(self) -> None:
        """There is nothing to check, because a file lock lasts until the process ends."""

    def release(self) -> None:
        self._lock.release()


class PostgresHubLock:
    """The hub's lock on PostgreSQL: an advisory lock, and a note of which hub last took it.

    A restart of the server releases the lock. Because of the note, a new hub then waits for the
    previous hub to return. If the previous hub returns too late, the note tells it that its state
    is out of date.
    """

    def __init__(self, engine: sa.Engine, folder: Path) -> None:
        """The caller holds the lock of `folder`, so any earlier hub of that folder has ended."""
        self._engine = engine
        # Containers can share a name and a path, but not a folder's inode.
        self._note = {
            "where": f"on {socket.gethostname()}, with --data {folder.resolve()}",
            "inode": folder.stat().st_ino,
            "run": new_id(),
        }
        self._connection: sa.Connection | None = None
        self._confirmed_s = 0.0

    def take(self) -> None:
        connection = self._connect()
        before = _read_note(connection)
        is_successor = before | {"run": self._note["run"]} == self._note
        if before and not is_successor:
            log.info("Checking whether the hub %s still runs.", before["where"])
            time.sleep(_RETURN_S)
        deadline_s = time.monotonic() + _RETURN_S * is_successor
        while not _try_lock(connection):
            holder = _read_note(connection)
            if time.monotonic() >= deadline_s or holder != before:
                self._disconnect()
                where = f" ({holder['where']})" if holder else ""
                raise ConflictError(f"Another hub{where} is using this database. {_ADVICE}")
            connection.execute(_END_HOLDER)
            time.sleep(0.1)
        row = {"name": _PROPERTY, "value": json.dumps(self._note)}
        statement = postgresql.insert(schema.properties).values(row)
        connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=row))

    def confirm(self) -> None:
        """Raise unless this hub still holds the lock, or can take it again."""
        if self._connection is not None:
            if time.monotonic() - self._confirmed_s < _CONFIRM_EVERY_S:
                return
            with suppress(sa.exc.DBAPIError):
                self._connection.exec_driver_sql("SELECT 1")
                self._confirmed_s = time.monotonic()
                return
            self._disconnect()
        try:
            connection = self._connect()
            if (holder := _read_note(connection)) == self._note:
                # End this hub's old connection, which the server may still believe to be open.
                connection.execute(_END_HOLDER)
                if not _try_lock(connection):
                    raise ConflictError("The hub is waiting for its lock on the database.")
            else:
                where = f" ({holder['where']})" if holder else ""
                raise ConflictError(
                    f"Another hub{where} took the database while this one could not reach it. "
                    "Stop that one, and restart this one."
                )
        except Exception:
            self._disconnect()
            raise

    def release(self) -> None:
        table = schema.properties
        own = (table.c.name == _PROPERTY) & (table.c.value == json.dumps(self._note))
        if self._connection is not None:
            # If the note stays, the next hub only waits a moment.
            with suppress(sa.exc.SQLAlchemyError):
                self._connection.execute(table.delete().where(own))
        self._disconnect()

    def _connect(self) -> sa.Connection:
        self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        for name, value in _KEEPALIVES.items():
            self._connection.exec_driver_sql(f"SET {name} = {value}")
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            # A connection that returned to the pool would keep the lock.
            self._connection.invalidate()
            self._connection.close()
        self._connection = None


def _try_lock(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_LOCK))))


def _read_note(connection: sa.Connection) -> dict[str, object]:
    table = schema.properties
    stored = connection.scalar(sa.select(table.c.value).where(table.c.name == _PROPERTY))
    note: dict[str, object] = json.loads(stored or "{}")
    return note

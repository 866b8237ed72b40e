"""Opens the database, brings its schema up to date, and hands out transactions."""

import logging
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from deixis.errors import BadInputError, ConflictError, UnavailableError, first_line
from deixis.fields import new_id
from deixis_server.storage import schema
from deixis_server.storage.hub_lock import PostgresHubLock, SqliteHubLock

log = logging.getLogger(__name__)

Transaction = sa.Connection

_BUSY_S = 30
# The longest time that recording waits while SQLite's write-ahead log is emptied.
_LOG_WAIT_MS = 50
_WRITE_THROUGH_S = 2
_MIGRATION_LOCK = 0x44454958
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON")
# If the server's PC loses power, the connection is not closed. Without these limits, the writer
# would wait for hours.
_KEEPALIVES = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# An agent deletes the ticks that the hub acknowledges, so a commit must reach the disk, whatever
# the server's own setting is.
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)


class DatabaseAwayError(UnavailableError):
    """The database cannot be used now. Jobs retry after this error, and fail after any other."""


class Database:
    def __init__(self, url: str) -> None:
        self._engine = _create_engine(url)
        self._hub_lock: SqliteHubLock | PostgresHubLock | None = None
        self._closed = False
        self.after_durable_write: Callable[[], None] = lambda: None
        self.is_postgres = self._engine.dialect.name == "postgresql"
        try:
            with self.write() as tx:
                migrate(tx)
                # The id and the secret are stored in the database, so that they move with it.
                made = {"database_id": new_id(), "link_secret": secrets.token_hex(32)}
                insert_new(
                    tx, schema.properties, [{"name": k, "value": v} for k, v in made.items()]
                )
                # Agents know the database by `capture_id`, which differs in a copy made by hand.
                self.id = self.capture_id = get_property(tx, "database_id")
                self.link_secret = get_property(tx, "link_secret")
        except Exception:
            self.close()
            raise

    @property
    def url(self) -> str:
        return self._engine.url.render_as_string(hide_password=False)

    def folder(self) -> Path | None:
        """Return the folder of the database's files, or None if it is unknown or on another PC."""
        url = self._engine.url
        if not self.is_postgres:
            return Path(url.database or "").resolve().parent
        with self.read() as tx:
            # For a user without the privilege, this query returns no row, whereas SHOW would fail.
            setting = "SELECT setting FROM pg_settings WHERE name = 'data_directory'"
            found: str | None = tx.scalar(sa.text(setting))
        local = url.host in (None, "localhost", "127.0.0.1", "::1")
        return Path(found) if found and local and os.access(found, os.F_OK) else None

    def claim_for_hub(self, data_folder: Path) -> None:
        """Lock the database for this hub, or raise if another hub has locked it.

        The caller must hold the lock of its data folder.
        """
        if self.is_postgres:
            self._hub_lock = PostgresHubLock(self._engine, data_folder)
        else:
            self._hub_lock = SqliteHubLock(Path(self._engine.url.database or ""))
        with self._explaining_failure():
            self._hub_lock.take()

    def confirm_hub_lock(self) -> None:
        """Check that the hub still has its lock, which a restart of PostgreSQL releases.

        One thread must call this often.
        """
        if self._hub_lock:
            with self._explaining_failure():
                self._hub_lock.confirm()

    def close(self) -> None:
        self._closed = True
        if self._hub_lock:
            self._hub_lock.release()
        self._engine.dispose()

    def empty_log(self, wait_s: float) -> bool:
        """Move SQLite's write-ahead log into the main file, and empty the log.

        Returns False if a reader, such as a backup, still uses the log. A checkpoint alone leaves
        old pages in the log. They hold deleted text, and they would override the main file if the
        end of the log were lost.
        """
        deadline_s = time.monotonic() + wait_s
        while not (self.is_postgres or self._truncate_log()):
            if time.monotonic() > deadline_s:
                return False
            time.sleep(4 * _LOG_WAIT_MS / 1000)
        return True

    def _truncate_log(self) -> bool:
        with self.read() as tx:
            # PASSIVE copies without the write lock. TRUNCATE holds that lock while it waits for
            # readers.
            tx.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
            tx.exec_driver_sql(f"PRAGMA busy_timeout = {_LOG_WAIT_MS}").all()
            try:
                return not tx.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                tx.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_S * 1000}").all()

    def _empty_log_later(self) -> None:
        try:
            while not (self._closed or self.empty_log(0)):
                time.sleep(1)
        except DatabaseAwayError as error:
            log.error("%s", error)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._explaining_failure(), self._engine.begin() as tx:
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self.read() as tx:
            if not self.is_postgres:
                # A SQLite transaction that turns from reading to writing fails instead of waiting.
                tx.exec_driver_sql("BEGIN IMMEDIATE")
            yield tx
        if tx.get_execution_options().get("durable"):
            self.after_durable_write()
            if not self.empty_log(_WRITE_THROUGH_S):
                threading.Thread(target=self._empty_log_later, name="log", daemon=True).start()

    @contextmanager
    def write_through(self) -> Iterator[Transaction]:
        """Begin a write transaction, and call `make_durable` on it."""
        with self.write() as tx:
            make_durable(tx)
            yield tx

    @contextmanager
    def maintain(self) -> Iterator[sa.Connection]:
        """Yield a connection without a transaction, for VACUUM and similar statements.

        The connection is discarded afterwards, so its settings affect nothing else.
        """
        with self._explaining_failure(), self._engine.connect() as connection:
            try:
                yield connection.execution_options(isolation_level="AUTOCOMMIT")
            finally:
                connection.invalidate()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DatabaseError as error:
            if isinstance(error, sa.exc.IntegrityError | sa.exc.DataError):
                raise
            cause = first_line(error.orig or error)
            raise DatabaseAwayError(
                f"The database {self._engine.url.set(query={})} cannot be used: {cause}. "
                "Check that it is running and that its disk has room."
            ) from error


def make_durable(tx: Transaction) -> None:
    """Make a write survive even damage to SQLite's write-ahead log.

    This is for rare writes, such as a consent, a revoked token or a personal range. The write
    reaches the main file at its commit or, during a backup, as soon as the backup ends.
    """
    tx.execution_options(durable=True)


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database:
        raise BadInputError(
            "The database URL must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
        )
    return url


def _create_engine(text: str) -> sa.Engine:
    """Errors omit a statement's values, which would put participants' words into logs."""
    url = parse_url(text)
    if url.get_backend_name() == "postgresql":
        server = sa.create_engine(
            url,
            pool_pre_ping=True,
            hide_parameters=True,
            max_overflow=40,
            connect_args={k: v for k, v in _KEEPALIVES.items() if k not in url.query},
        )

        @sa.event.listens_for(server, "connect")
        def commit_to_disk(connection: Any, _record: Any) -> None:
            connection.execute(_DURABLE)
            connection.commit()

        @sa.event.listens_for(server, "do_execute")
        def fetch_binary(cursor: Any, statement: str, given: Any, context: Any) -> bool:
            """Fetch queries with the option `binary` in binary, and not as hexadecimal text."""
            if asked := bool(context and context.execution_options.get("binary")):
                cursor.execute(statement, given, binary=True)
            return asked

        return server
    engine = sa.create_engine(
        url, max_overflow=40, hide_parameters=True, connect_args={"timeout": _BUSY_S}
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            # This lets the file shrink while the hub records. It can only be set on an empty file.
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def refuse_unreleased(revision: str | None, name: str) -> None:
    if revision and re.fullmatch("000[1-6]", revision):
        raise ConflictError(
            f"{name} was written by a Deixis from before the first release (schema {revision}), "
            "and this Deixis cannot upgrade it. Open it once with the first release, or name "
            "another database."
        )


def migrate(tx: Transaction, revision: str = "head") -> None:
    if tx.dialect.name == "postgresql":
        # A hub and a worker may start in the same second.
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    refuse_unreleased(MigrationContext.configure(tx).get_current_revision(), "The database")
    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", "deixis_migrations:.")
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise ConflictError(
            f"The database was written by a newer Deixis or by another program ({error}). "
            "Upgrade Deixis, or name another database."
        ) from error


def _insert(tx: Transaction, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if tx.dialect.name == "postgresql" else sqlite.insert(table)


def insert_new(tx: Transaction, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> int:
    """Insert the rows whose key is not there yet, and count them."""
    if not (listed := list(rows)):
        return 0
    statement = _insert(tx, table).on_conflict_do_nothing()
    return tx.execute(statement.execution_options(preserve_rowcount=True), listed).rowcount


def upsert(
    tx: Transaction, table: sa.Table, row: Mapping[str, Any], changing: Iterable[str] | None = None
) -> None:
    """Insert the row or, if its key exists, overwrite the `changing` columns (by default, all)."""
    changes = {name: row[name] for name in changing or row}
    statement = _insert(tx, table).values(row)
    tx.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes))


def get_property(tx: Transaction, name: str) -> str:
    """Return the value of a property, or an empty string if it was never set."""
    table = schema.properties
    return tx.scalar(sa.select(table.c.value).where(table.c.name == name)) or ""


def set_property(tx: Transaction, name: str, value: str) -> None:
    upsert(tx, schema.properties, {"name": name, "value": value})


def wall_ns(tx: Transaction) -> int:
    """Return the database's time, which is the one clock that workers on all PCs share."""
    if tx.dialect.name != "postgresql":
        return time.time_ns()
    seconds = tx.execute(sa.select(sa.extract("epoch", sa.func.clock_timestamp()))).scalar_one()
    return int(seconds * 10**9)

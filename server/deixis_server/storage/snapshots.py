"""Reads a consistent snapshot of a database, and copies it for a backup or a restore.

A snapshot is read without migrating the database, so a backup can be made before an upgrade.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic.config import Config
from alembic.script import ScriptDirectory

from deixis.errors import BadInputError, ConflictError, NotFoundError, first_line
from deixis_server.storage import batch_checksums, counts
from deixis_server.storage.counts import StateCounts
from deixis_server.storage.database import (
    DatabaseAwayError,
    Transaction,
    migrate,
    parse_url,
    refuse_unreleased,
)

Row = dict[str, Any]
# A callback that gets a table's name and the number of rows that were just written.
Copied = Callable[[str, int], None]

_PAGE_ROWS = 500
_PAGE_BYTES = 2 * 2**20
# If unwritten pages piled up, they would delay the hub's next commit on the same disk.
_SYNCED_EVERY_BYTES = 16 * 2**20


class UnreadableError(DatabaseAwayError):
    """The database was reached, and one of its tables could not be read."""


class DatabaseSnapshot:
    """A database at one instant. JSON is returned as text, so that a copy keeps it exactly."""

    def __init__(self, tx: Transaction, name: str) -> None:
        self._tx = tx
        self.name = name
        self.is_postgres = tx.dialect.name == "postgresql"
        if not sa.inspect(tx).has_table("alembic_version"):
            raise NotFoundError(
                f"{name} holds no Deixis data. Give the hub's --data and --database-url."
            )
        self.revision: str = tx.scalar(sa.text("SELECT version_num FROM alembic_version")) or ""
        refuse_unreleased(self.revision, name)
        if self.revision not in _revisions():
            raise ConflictError(
                f"{name} was written by a newer Deixis or by another program (schema "
                f"{self.revision!r}). Upgrade Deixis, or name another database."
            )
        self.is_current = self.revision == _revisions()[0]
        self.tables = _tables_at(self.revision)
        found = self.rows("properties", name="database_id")
        self.id: str = "".join(row["value"] for row in found)

    def close(self) -> None:
        """End the snapshot's transaction early."""
        self._tx.close()

    def count(self, name: str) -> int:
        with self._reading(name):
            query = self._select(name).with_only_columns(sa.func.count())
            return self._tx.execute(query).scalar_one()

    def json_columns(self, name: str) -> list[str]:
        return [each.name for each in self.tables[name].c if isinstance(each.type, sa.JSON)]

    def rows(self, table: str, /, *columns: str, **equal: Any) -> Iterator[Row]:
        for page in self._pages(table, self._select(table, columns).filter_by(**equal)):
            yield from page

    def pages(self, name: str) -> Iterator[list[Row]]:
        return self._pages(name, self._select(name))

    def geometry(self, sha256: str) -> Iterator[bytes]:
        query = self._select("geometry", ["content"]).filter_by(sha256=sha256)
        for page in self._pages("geometry", query.order_by(self.tables["geometry"].c.part)):
            yield from (row["content"] for row in page)

    def frames(self, stream_id: str, run: str, sequences: range) -> Iterator[tuple[int, int]]:
        """The half-open range of frames in each of these batches of a regular stream."""
        own = self.tables["batches"].c
        query = sa.select(own.last_frame, own.sample_count).filter_by(stream_id=stream_id, run=run)
        query = query.where(own.sequence.between(sequences.start, sequences.stop - 1))
        for page in self._pages(
            "batches", query.where(own.sample_count > 0).order_by(own.sequence)
        ):
            for row in page:
                # SQLite lets a cell hold any type.
                if all(isinstance(value, int) for value in row.values()):
                    yield row["last_frame"] + 1 - row["sample_count"], row["last_frame"] + 1

    def count_batches(self, stream_id: str, run: str, sequences: range) -> int:
        table = self.tables["batches"]
        query = (
            sa.select(sa.func.count()).select_from(table).filter_by(stream_id=stream_id, run=run)
        )
        within = table.c.sequence.between(sequences.start, sequences.stop - 1)
        with self._reading("batches"):
            return self._tx.execute(query.where(within)).scalar_one()

    def faults(self) -> list[str]:
        """Run SQLite's integrity checks. PostgreSQL has no such checks built in."""
        if self.is_postgres:
            return []
        with self._reading("pages"):
            found = self._tx.exec_driver_sql("PRAGMA integrity_check(10)").scalars().all()
            orphans = self._tx.exec_driver_sql(
                'SELECT "table", parent, count(*) FROM pragma_foreign_key_check GROUP BY 1, 2'
            ).all()
        faults = [" ".join(each.split()) for each in found if each != "ok"]
        return faults + [f"{n} rows of {a} belong to a missing row of {b}" for a, b, n in orphans]

    def state_counts(self) -> StateCounts:
        """Count sessions, jobs and tasks. The schema must be the current one."""
        with self._reading("jobs"):
            return counts.count(self._tx)

    def server_setting(self, name: str) -> str:
        """Return a PostgreSQL setting, as it applies to this user and database."""
        return str(self._tx.execute(sa.select(sa.func.current_setting(name))).scalar_one())

    def _select(self, name: str, columns: Sequence[str] = ()) -> sa.Select[Any]:
        table, as_text = self.tables[name], self.json_columns(name)
        query = sa.select(
            *(
                sa.cast(each, sa.Text).label(each.name) if each.name in as_text else each
                for each in table.c
                if each.name in columns or not columns
            )
        ).select_from(table)
        return query.where(~_is_secret(table)) if name == "properties" else query

    def _pages(self, name: str, query: sa.Select[Any]) -> Iterator[list[Row]]:
        """Yield rows in pages.

        The size of the last page sets the length of the next, because a row can hold ten bytes or
        ten million.
        """
        streamed = query.execution_options(stream_results=True, max_row_buffer=1)
        any_text = (
            batch_checksums.reading_any_text(self._tx) if name == "batches" else nullcontext()
        )
        with self._reading(name), any_text, closing(self._tx.execute(streamed)) as result:
            keys, wanted = list(result.keys()), 1
            while page := [dict(zip(keys, row, strict=True)) for row in result.fetchmany(wanted)]:
                yield page
                fitting = len(page) * _PAGE_BYTES // (_size(page) + 1)
                wanted = max(1, min(fitting, 4 * wanted, _PAGE_ROWS))

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise UnreadableError(
                f"The {name} of {self.name} cannot be read: {first_line(error.orig or error)}. "
                "If the database is running and its disk has no fault, restore a backup."
            ) from error


def _is_secret(properties: sa.Table) -> sa.ColumnElement[bool]:
    """Select the properties that no copy may hold. The hub and the worker make them again."""
    name = properties.c.name
    return name.endswith("_secret", autoescape=True) | (name == "label_studio_invitation_url")


@contextmanager
def reading(source: str | Path) -> Iterator[DatabaseSnapshot]:
    """Open a snapshot of a database URL or a SQLite file. It does not block writers."""
    is_url = isinstance(source, str)
    url = parse_url(str(source)) if is_url else sa.URL.create("sqlite", database=str(source))
    if url.get_backend_name() == "sqlite" and not Path(_name(url)).is_file():
        raise NotFoundError(
            f"There is no database {_name(url)}. Give the hub's --data and --database-url."
        )
    with _connected(url) as tx:
        if tx.dialect.name == "postgresql":
            tx.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        else:
            tx.exec_driver_sql("PRAGMA query_only = ON")
            tx.exec_driver_sql("BEGIN")
        yield DatabaseSnapshot(tx, _name(url))


@contextmanager
def writing(text: str) -> Iterator[Transaction]:
    """Begin one short write transaction, on a database that `reading` has accepted."""
    with _connected(parse_url(text)) as tx:
        if tx.dialect.name == "postgresql":
            tx.exec_driver_sql("SET LOCAL statement_timeout = '30s'")
        else:
            tx.exec_driver_sql("BEGIN IMMEDIATE")
        yield tx
        tx.commit()


def save(snapshot: DatabaseSnapshot, path: Path, copied: Copied) -> None:
    """Copy a snapshot to a new SQLite file of the same schema. An interrupted copy is useless."""
    with _connected(sa.URL.create("sqlite", database=str(path))) as tx:
        tx.exec_driver_sql("PRAGMA journal_mode = OFF")
        tx.exec_driver_sql("BEGIN")
        migrate(tx, snapshot.revision)
        unsynced = 0
        for name, page in _copy(snapshot, tx):
            if (unsynced := unsynced + _size(page)) > _SYNCED_EVERY_BYTES:
                tx.exec_driver_sql("COMMIT")
                tx.exec_driver_sql("BEGIN")
                unsynced = 0
            copied(name, len(page))
        tx.commit()


def copy_file(source: Path, target: Path) -> None:
    """Copy another program's SQLite file safely, even while that program writes to it."""
    try:
        with closing(sqlite3.connect(source, 30)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise DatabaseAwayError(
            f"Cannot copy {source}: {error}. Check it, and the room on the backup's disk."
        ) from error


@contextmanager
def filling(text: str) -> Iterator[Callable[[DatabaseSnapshot, Copied], Transaction]]:
    """Yield a function that copies a snapshot into an empty database, and migrates it.

    A database with any table is refused. Everything is one transaction, so a failure leaves the
    database empty.
    """
    url = parse_url(text)
    with _connected(url) as tx:
        if tx.dialect.name == "sqlite":
            tx.exec_driver_sql("BEGIN IMMEDIATE")
        if sa.inspect(tx).get_table_names():
            raise ConflictError(
                f"{_name(url)} is already in use, and is never overwritten. Restore into a new "
                "--data folder or an empty PostgreSQL database, before a hub is started on it."
            )

        def fill(snapshot: DatabaseSnapshot, copied: Copied) -> Transaction:
            migrate(tx, snapshot.revision)
            for name, page in _copy(snapshot, tx):
                copied(name, len(page))
            if tx.dialect.name == "postgresql":
                _advance_sequences(tx, snapshot)
            migrate(tx)
            if tx.dialect.name == "postgresql":
                tx.exec_driver_sql(f"ANALYZE {', '.join(sa.inspect(tx).get_table_names())}")
            return tx

        yield fill
        tx.commit()


def _copy(snapshot: DatabaseSnapshot, tx: Transaction) -> Iterator[tuple[str, list[Row]]]:
    for name, table in snapshot.tables.items():
        as_text = snapshot.json_columns(name)
        # JSON text is passed without a type, so the database converts it to the column's type.
        columns = [sa.column(c.name, None if c.name in as_text else c.type) for c in table.c]
        insert = sa.table(name, *columns).insert()
        for page in snapshot.pages(name):
            try:
                tx.execute(insert, page)
            except (sa.exc.DataError, sa.exc.IntegrityError) as error:
                raise BadInputError(
                    f"A row of {name} cannot be copied: {first_line(error.orig or error)}. "
                    "Run `deixis verify` on its source."
                ) from error
            yield name, page


def _advance_sequences(tx: Transaction, snapshot: DatabaseSnapshot) -> None:
    """Move PostgreSQL's sequences past the copied keys, so that new rows get unused keys."""
    for name, table in snapshot.tables.items():
        for key in table.primary_key:
            if sequence := tx.scalar(sa.select(sa.func.pg_get_serial_sequence(name, key.name))):
                tx.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))


@contextmanager
def _connected(url: sa.URL) -> Iterator[Transaction]:
    if url.get_backend_name() == "postgresql":
        engine = sa.create_engine(url, connect_args={"connect_timeout": 5})
    else:
        # Transactions are begun explicitly, because the driver begins none for SELECT or CREATE
        # TABLE.
        engine = sa.create_engine(
            url, creator=lambda: sqlite3.connect(_name(url), timeout=30, isolation_level=None)
        )
    try:
        with engine.connect() as tx:
            yield tx
    except sa.exc.DBAPIError as error:
        raise DatabaseAwayError(
            f"The database {_name(url)} cannot be used: {first_line(error.orig or error)}. "
            "Check that it is running and that its disk has room."
        ) from error
    finally:
        engine.dispose()


def _name(url: sa.URL) -> str:
    if url.get_backend_name() == "sqlite":
        return url.database or ""
    return str(url.set(drivername="postgresql", query={}))


def _size(page: list[Row]) -> int:
    return sum(len(v) for row in page for v in row.values() if isinstance(v, bytes | str))


@cache
def _revisions() -> list[str]:
    """Return the revisions of all migrations, newest first."""
    config = Config()
    config.set_main_option("script_location", "deixis_migrations:.")
    return [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]


@cache
def _tables_at(revision: str) -> dict[str, sa.Table]:
    """Return the tables of a schema revision, each after the tables that it refers to."""
    metadata = sa.MetaData()

    @sa.event.listens_for(metadata, "column_reflect")
    def for_either_database(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        column["type"] = column["type"].as_generic()

    with _connected(sa.URL.create("sqlite", database=":memory:")) as tx:
        migrate(tx, revision)
        metadata.reflect(tx, only=lambda name, _: name != "alembic_version")
    return {table.name: table for table in metadata.sorted_tables}

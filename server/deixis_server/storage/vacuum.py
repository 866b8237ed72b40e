"""Frees disk space after an erasure, and removes the traces of deleted rows from the files.

Work that can be done in short steps is done at once. Rewriting a table locks it, so a rewrite waits
until no session is being recorded, and stops when one begins.
"""

import math
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from deixis.errors import UnavailableError
from deixis_server.storage import schema
from deixis_server.storage.database import Database
from deixis_server.storage.throttle import throttled_write

_WITHOUT_WORDS = ("batches", "geometry", "probes")
_WORD_TABLES = [name for name in schema.metadata.tables if name not in _WITHOUT_WORDS]
_PAGES_AT_ONCE = 500
_POLL_S = 0.05
# Rewriting more than this takes longer than a pause between two sessions.
_QUICK_BYTES = 10**9
_LAB_IS_QUIET_NS = 3600 * 10**9
_ROW_BYTES = 300
_LONGEST_BLOCKING_S = 2
# This script runs in its own process, because SQLite cannot interrupt the second half of a VACUUM.
_CONVERT = """
import os, sqlite3, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
sqlite3.connect(sys.argv[1], 30).executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
"""
_STATISTICS_OF_EMPTY_TABLES = """
    SELECT c.relname, a.attname, format_type(a.atttypid, a.atttypmod)
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname)
        = (current_schema(), c.relname, a.attname)
    WHERE c.relnamespace = current_schema()::regnamespace AND c.reltuples = 0
        AND c.relname = ANY(:tables) AND a.atttypid IN ('text'::regtype, 'bytea'::regtype)"""
_OLDER_SNAPSHOTS = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND pid <> pg_backend_pid() AND backend_type = 'client backend' AND backend_xmin IS NOT NULL
    AND xact_start < :since"""
_LONGEST_WAIT_S = """
    SELECT coalesce(extract(epoch FROM max(clock_timestamp() - query_start)), 0)
    FROM pg_stat_activity WHERE :pid = ANY(pg_blocking_pids(pid))"""


def vacuum(database: Database, data_folder: Path, must_give_way: Callable[[], bool]) -> bool:
    """Vacuum the database. Return False if a part of the work must be done later."""
    folder = database.folder() or data_folder
    if database.is_postgres:
        return _vacuum_postgres(database, folder, must_give_way)
    is_done = _vacuum_sqlite(database, folder, must_give_way)
    database.empty_log(math.inf)
    return is_done


def _may_rewrite(database: Database, folder: Path, size_bytes: int) -> bool:
    """Whether the lab has the time for a rewrite, and disk space for the new copy and the log."""
    with database.read() as tx:
        last_ns = tx.scalar(sa.select(sa.func.max(schema.sessions.c.stop_hub_ns))) or 0
    is_quiet = time.time_ns() - last_ns > _LAB_IS_QUIET_NS
    return shutil.disk_usage(folder).free > 3 * size_bytes and (
        size_bytes < _QUICK_BYTES or is_quiet
    )


def _vacuum_sqlite(database: Database, folder: Path, must_give_way: Callable[[], bool]) -> bool:
    def pragma(name: str) -> int:
        with database.read() as tx:
            # This makes SQLite read the header again.
            tx.exec_driver_sql("SELECT 1 FROM properties").all()
            return int(tx.exec_driver_sql(f"PRAGMA {name}").scalar_one())

    is_done = _copy_word_tables(database, must_give_way)
    if not pragma("auto_vacuum"):  # The file was made by the first release, or by a restore.
        size_bytes = (pragma("page_count") - pragma("freelist_count")) * pragma("page_size")
        if not (is_done and _may_rewrite(database, folder, size_bytes)):
            return False
        path = sa.make_url(database.url).database or ""
        command = [sys.executable, "-I", "-c", _CONVERT, path]
        beside = os.environ | {"SQLITE_TMPDIR": str(folder)}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=beside) as process:
            while process.poll() is None and not must_give_way():
                time.sleep(_POLL_S)
        return not process.returncode
    for _ in range(0, pragma("freelist_count"), _PAGES_AT_ONCE):
        with throttled_write(database) as tx, closing(tx.connection.cursor()) as cursor:
            # Python runs one step of the pragma, which frees one page.
            for _ in range(_PAGES_AT_ONCE):
                cursor.execute("PRAGMA incremental_vacuum(1)")
    return is_done


def _copy_word_tables(database: Database, must_give_way: Callable[[], bool]) -> bool:
    """Rewrite the tables that can hold participants' words.

    SQLite overwrites a deleted row, but not the copies of it that remain from page splits.
    """
    with database.maintain() as connection:
        run = connection.exec_driver_sql
        run("PRAGMA foreign_keys = OFF")
        run("PRAGMA temp_store = MEMORY")
        for name in _WORD_TABLES:
            if must_give_way():
                return False
            began_s = time.monotonic()
            run("BEGIN IMMEDIATE")
            run(f'CREATE TEMP TABLE kept AS SELECT * FROM main."{name}"')
            run(f'DELETE FROM main."{name}"')
            run(f'INSERT INTO main."{name}" SELECT * FROM kept')
            run("DROP TABLE kept")
            run("COMMIT")
            time.sleep(time.monotonic() - began_s)  # Let the hub write.
    return True


def _vacuum_postgres(database: Database, folder: Path, must_give_way: Callable[[], bool]) -> bool:
    tables = list(schema.metadata.tables)
    with database.maintain() as connection:
        # Wait for older transactions, such as a backup's. Rows that they can see would survive the
        # vacuum.
        since = {"since": connection.scalar(sa.select(sa.func.clock_timestamp()))}
        while connection.scalar(sa.text(_OLDER_SNAPSHOTS), since):
            time.sleep(_POLL_S)
        connection.exec_driver_sql(f"VACUUM (ANALYZE) {', '.join(tables)}")
        # ANALYZE keeps the old statistics of an empty table. Setting a column's type removes them.
        stale = connection.execute(sa.text(_STATISTICS_OF_EMPTY_TABLES), {"tables": tables}).all()
        retyping = [f'ALTER TABLE "{a}" ALTER "{b}" TYPE {kind}' for a, b, kind in stale]
        # The timeout is short, because a statement that waits for a lock blocks all later requests
        # for it.
        connection.exec_driver_sql(f"SET lock_timeout = {_POLL_S * 1000:.0f}")
        if not _run_locking(database, connection, retyping, lambda: False) or must_give_way():
            return False
        rewriting = [f"VACUUM FULL {name}" for name in (*_WORD_TABLES, "pg_statistic")]
        size = sa.func.sum(sa.func.pg_column_size(schema.batches.c.payload) + _ROW_BYTES)
        whole = _may_rewrite(database, folder, connection.scalar(sa.select(size)) or 0)
        rewriting += ["VACUUM FULL batches"] * whole
        return _run_locking(database, connection, rewriting, must_give_way) and whole


def _run_locking(
    database: Database,
    connection: sa.Connection,
    statements: list[str],
    must_give_way: Callable[[], bool],
) -> bool:
    """Run statements that lock tables.

    Return False if they were cancelled, because a session began or another query waited too long.
    """
    pid = connection.scalar(sa.select(sa.func.pg_backend_pid()))
    ended, cancelled = threading.Event(), threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_S):
            with suppress(UnavailableError), database.read() as tx:
                waited_s = tx.scalar(sa.text(_LONGEST_WAIT_S), {"pid": pid})
                if waited_s > _LONGEST_BLOCKING_S or must_give_way():
                    cancelled.set()
                    tx.execute(sa.select(sa.func.pg_cancel_backend(pid)))

    def attempt(statement: str) -> bool:
        try:
            connection.exec_driver_sql(statement)
        except sa.exc.OperationalError:
            time.sleep(_POLL_S)
            return False
        return True

    (watcher := threading.Thread(target=watch, name="give way")).start()
    try:
        return all(
            any(not cancelled.is_set() and attempt(each) for _ in range(50)) for each in statements
        )
    finally:
        ended.set()
        watcher.join()

"""Changes Label Studio's SQLite file directly, for backups, restores and erasures."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from deixis.errors import first_line
from deixis_server.storage.database import DatabaseAwayError

# These tables can be emptied: the worker adds its webhook again, and ops/run gives each account a
# new token.
_SECRET_TABLES = ("authtoken_token", "django_session", "webhook_action", "webhook")
_SECRET_COLUMN = re.compile(
    r"(.*_)?(token|password|pass|credentials)|.*secret.*|(api|account)_key|aws_access_key_id"
)
# This table holds only salted hashes. It stays, so that annotators keep their passwords.
_ACCOUNTS = "htx_user"
_BUSY_S = 30
_SIGNATURE = re.compile(r"(?<=[?&]sig=)[\w.-]+")


def remove_secrets(path: Path) -> None:
    with _changing(path) as (connection, tables):
        for table, columns in tables.items():
            if table in _SECRET_TABLES:
                connection.execute(f'DELETE FROM "{table}"')
            elif table != _ACCOUNTS:
                for column in filter(_SECRET_COLUMN.fullmatch, columns):
                    connection.execute(f"""UPDATE "{table}" SET "{column}" = ''""")
        if "task" in tables:  # The worker signs the links to clips again.
            connection.create_function("unsigned", 1, lambda data: _SIGNATURE.sub("", data))
            connection.execute("UPDATE task SET data = unsigned(data)")
        connection.commit()
        connection.execute("VACUUM")  # Free pages still hold the rows that Label Studio deleted.


def hand_over_projects(path: Path, old_database_id: str, new_database_id: str) -> None:
    """Assign Label Studio's projects to the restored database.

    Otherwise the copy would not use them, and a withdrawal would not erase their tasks.
    """
    with _changing(path) as (connection, tables):
        if "project" in tables:
            connection.execute(
                "UPDATE project SET description = replace(description, ?, ?)",
                (old_database_id, new_database_id),
            )


def vacuum(path: Path) -> None:
    """Remove deleted rows from the file's free pages. Label Studio may be using the file."""
    try:
        with closing(sqlite3.connect(path, _BUSY_S)) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise DatabaseAwayError(
            f"Erased tasks are still in the bytes of {path}: {first_line(error)}. "
            "Check the room on its disk."
        ) from error


@contextmanager
def _changing(path: Path) -> Iterator[tuple[sqlite3.Connection, dict[str, list[str]]]]:
    """Open a copy of the file in a backup or a restore, and list each table's columns."""
    try:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")
            tables: dict[str, list[str]] = {}
            for table, column in connection.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                "WHERE t.type = 'table'"
            ):
                tables.setdefault(table, []).append(column)
            yield connection, tables
    except sqlite3.Error as error:
        raise DatabaseAwayError(
            f"Cannot change the copy of Label Studio's database, {path}: {first_line(error)}. "
            "Check the room on its disk."
        ) from error

"""Reads and inserts the rows of a session's transcript, references and tasks for its zip."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from deixis_server.storage import schema
from deixis_server.storage.database import Transaction

Row = dict[str, Any]
Rows = dict[str, list[Row]]

# Each table comes after the tables that it refers to.
TABLES = (
    schema.speech_jobs,
    schema.reference_jobs,
    schema.heard_ranges,
    schema.tasks,
    schema.chunks,
    schema.revisions,
    schema.alignments,
    schema.utterances,
    schema.reference_tasks,
    schema.personal,
)
# The columns that describe one hub's Label Studio, with their values for a task that was never
# sent.
_UNSENT: Row = {"remote_id": None, "remote_updated_at": None, "sent_wall_ns": 0, "has_draft": None}


def rows_of(tx: Transaction, session_id: str) -> Rows:
    """Read a session's rows from one snapshot. This must be the transaction's first statement."""
    is_postgres = tx.dialect.name == "postgresql"
    tx.exec_driver_sql(
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if is_postgres else "BEGIN"
    )
    own_chunks = sa.select(schema.chunks.c.id).filter_by(session_id=session_id)
    found: Rows = {}
    for table in TABLES:
        columns = [c for c in table.c if c.name != "session_id" and c.name not in _UNSENT]
        if "session_id" in table.c:
            own = table.c.session_id == session_id
        else:
            own = table.c.chunk_id.in_(own_chunks)
        rows = [dict(row._mapping) for row in tx.execute(sa.select(*columns).where(own))]
        # Rows are sorted here, because SQLite and PostgreSQL order text differently.
        keys = [column.name for column in table.primary_key if column.name != "session_id"]
        found[table.name] = sorted(rows, key=lambda row: [row[key] for key in keys])
    _reopen(found)
    return found


def _reopen(rows: Rows) -> None:
    """Mark the tasks without an answer as unsent, so that the next hub sends them again."""
    for task in rows["tasks"]:
        if task["state"] != "corrected" and not task["answers"]:
            task |= {"state": "unsent", "detail": ""}
    for task in rows["reference_tasks"]:
        task["outdated"] = False
        if not any(each["current"] for each in task["annotations"]):
            task |= {"state": "unsent", "detail": ""}


def add_rows(tx: Transaction, session_id: str, rows: Rows, runs: Mapping[str, str]) -> None:
    """Insert a session's rows. `runs` maps the other hub's run ids to this hub's."""
    for table in TABLES:
        here = {k: v for k, v in (_UNSENT | {"session_id": session_id}).items() if k in table.c}
        if own := [renamed(row, runs) | here for row in rows.get(table.name, ())]:
            tx.execute(table.insert(), own)


def runs_in(rows: Rows) -> set[str]:
    return {row["run"] for table in rows.values() for row in table if row.get("run")}


def renamed(row: Row, runs: Mapping[str, str]) -> Row:
    return row | {"run": runs[row["run"]]} if row.get("run") else row

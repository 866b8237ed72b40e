"""The queries that transcript tasks and reference tasks share. They load no task's content."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from deixis_server.storage.database import Transaction


class RemoteTasks:
    def __init__(self, table: sa.Table) -> None:
        self._columns = table.c

    def last_seen(self, tx: Transaction, task_id: str) -> tuple[int | None, str | None] | None:
        """Return the task's id and time of last change in Label Studio, or None if unknown."""
        own = self._columns
        row = tx.execute(
            sa.select(own.remote_id, own.remote_updated_at).where(own.id == task_id)
        ).first()
        return None if row is None else (row.remote_id, row.remote_updated_at)

    def sent_ids(self, tx: Transaction, session_id: str | None = None) -> set[str]:
        own = self._columns
        query = sa.select(own.id).where(own.remote_id.is_not(None))
        return set(tx.scalars(query.where(own.session_id == session_id) if session_id else query))

    def count_states(self, tx: Transaction, session_ids: list[str]) -> dict[str, Counter[str]]:
        """Count each session's tasks by state, without the withdrawn ones."""
        own = self._columns
        query = sa.select(own.session_id, own.state, sa.func.count())
        query = query.where(own.session_id.in_(session_ids), ~own.get("withdrawn", sa.false()))
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for session_id, state, count in tx.execute(query.group_by(own.session_id, own.state)):
            counts[session_id][state] = count
        return counts

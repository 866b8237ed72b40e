"""Where tasks of either kind stand in Label Studio, without the bulk of their content."""

import sqlalchemy as sa

from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import reference_tasks, tasks

Seen = tuple[int | None, str | None]


def last_seen(tx: Transaction, task_id: str) -> Seen | None:
    """Its id there, and when it had last changed. None if it is no task of ours."""
    queries = (
        sa.select(table.c.remote_id, table.c.remote_updated_at).filter_by(id=task_id)
        for table in (tasks, reference_tasks)
    )
    row = tx.execute(sa.union_all(*queries)).first()
    return None if row is None else (row.remote_id, row.remote_updated_at)


def sent_ids(tx: Transaction, of_references: bool) -> set[str]:
    table = reference_tasks if of_references else tasks
    return set(tx.scalars(sa.select(table.c.id).where(table.c.remote_id.is_not(None))))

"""The queue of sessions whose tasks must be removed from Label Studio."""

import sqlalchemy as sa

from deixis_server.storage.database import Transaction, get_property, insert_new
from deixis_server.storage.schema import evictions, reference_tasks, tasks
from deixis_server.storage.tasks import PROJECT_URL


def add(tx: Transaction, session_id: str) -> None:
    """Queue the removal even if no task counts as sent, since a worker may be sending some now."""
    insert_new(tx, evictions, [{"session_id": session_id}])


def order(tx: Transaction, session_id: str) -> bool:
    """Queue the removal of a session's tasks. Return False if none was or is being sent."""
    sent = any(
        tx.execute(
            sa.select(table.c.id)
            .filter_by(session_id=session_id)
            .where(table.c.remote_id.is_not(None) | (table.c.sent_wall_ns > 0))
            .limit(1)
        ).first()
        for table in (tasks, reference_tasks)
    )
    if sent:
        add(tx, session_id)
    return sent


def order_erased(tx: Transaction, session_id: str) -> None:
    """Queue the removal of an erased session's tasks, even if none counts as sent.

    After a restore, Label Studio can have tasks that the database does not know about.
    """
    if not order(tx, session_id) and get_property(tx, PROJECT_URL):
        add(tx, session_id)


def remove(tx: Transaction, session_id: str) -> None:
    tx.execute(evictions.delete().filter_by(session_id=session_id))


def pending(tx: Transaction) -> list[str]:
    return list(tx.scalars(sa.select(evictions.c.session_id)))

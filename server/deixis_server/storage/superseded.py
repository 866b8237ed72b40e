"""Removes the tasks that an imported transcript has replaced."""

from collections.abc import Iterable

from deixis_server.storage.database import Transaction, insert_new
from deixis_server.storage.schema import evictions, tasks


def evict(tx: Transaction, session_id: str) -> None:
    """Order a removal even if no task counts as sent, since a worker may be sending some now."""
    insert_new(tx, evictions, [{"session_id": session_id}])


def remove_tasks(tx: Transaction, task_ids: Iterable[str]) -> None:
    """Delete tasks. Their utterances are deleted too, unless they were moved to other tasks."""
    for task_id in task_ids:
        tx.execute(tasks.delete().filter_by(id=task_id))

"""Stretches of a session that somebody has tagged as personal."""

from collections.abc import Iterable
from typing import NamedTuple

from deixis_server.storage import reference_tasks, tasks
from deixis_server.storage.database import Transaction, insert_new
from deixis_server.storage.schema import personal


class Tag(NamedTuple):
    """`start` and `end` are frames of an audio stream's run or, with none, the session's ns.

    `task_id` is the task whose annotation holds it, and `text` the words that were selected.
    """

    id: str
    session_id: str
    start: int
    end: int
    author: str
    stream_id: str = ""
    run: str = ""
    task_id: str = ""
    text: str = ""


def add(tx: Transaction, tags: Iterable[Tag]) -> None:
    insert_new(tx, personal, [tag._asdict() for tag in tags])


def remove(tx: Transaction, tag_ids: Iterable[str]) -> None:
    tx.execute(personal.delete().where(personal.c.id.in_(tag_ids)))


def of_session(tx: Transaction, session_id: str) -> list[Tag]:
    query = personal.select().with_only_columns(*personal.c[Tag._fields])
    return sorted(map(Tag._make, tx.execute(query.filter_by(session_id=session_id))))


def replace_of_task(tx: Transaction, task_id: str, tags: Iterable[Tag]) -> None:
    tx.execute(personal.delete().filter_by(task_id=task_id))
    add(tx, tags)


def is_held_by_a_task(tx: Transaction, tag: Tag) -> bool:
    """While its task is in Label Studio, the next look at that would bring it back."""
    seen = (each.REMOTE.last_seen(tx, tag.task_id) for each in (tasks, reference_tasks))
    return any(found and found[0] is not None for found in seen)

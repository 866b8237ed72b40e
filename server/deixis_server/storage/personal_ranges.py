"""Stores personal ranges: the stretches of a session that somebody has tagged as personal."""

from collections.abc import Iterable
from typing import NamedTuple

from deixis_server.storage import reference_tasks, tasks
from deixis_server.storage.database import Transaction, insert_new, make_durable
from deixis_server.storage.schema import personal


class Tag(NamedTuple):
    """A stored personal range.

    `start` and `end` are frames of an audio stream's run or, without a stream, session times in ns.
    `task_id` is the task whose answer holds the range, and `text` is the selected words. `cleared`
    means the opposite: a likely name is not personal in this range or, if the range is empty,
    anywhere in the session.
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
    cleared: bool = False


def add(tx: Transaction, tags: Iterable[Tag]) -> None:
    if rows := [tag._asdict() for tag in tags]:
        insert_new(tx, personal, rows)
        make_durable(tx)


def remove(tx: Transaction, tag_ids: Iterable[str]) -> None:
    tx.execute(personal.delete().where(personal.c.id.in_(tag_ids)))
    make_durable(tx)


def of_session(tx: Transaction, session_id: str, cleared: bool = False) -> list[Tag]:
    return _matching(tx, session_id=session_id, cleared=cleared)


def _matching(tx: Transaction, **values: object) -> list[Tag]:
    return sorted(Tag(**row._mapping) for row in tx.execute(personal.select().filter_by(**values)))


def replace_of_task(tx: Transaction, task_id: str, tags: Iterable[Tag]) -> None:
    before, after = set(_matching(tx, task_id=task_id)), set(tags)
    if before != after:
        remove(tx, [each.id for each in before])
        add(tx, after)


def is_held_by_a_task(tx: Transaction, tag: Tag) -> bool:
    """Whether the range's task is in Label Studio, whose next sync would restore the range."""
    seen = (each.REMOTE.last_seen(tx, tag.task_id) for each in (tasks, reference_tasks))
    return any(found and found[0] is not None for found in seen)

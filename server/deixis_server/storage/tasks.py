"""Stores transcript tasks: a short clip of one microphone, and its state in Label Studio."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from deixis.models import TaskState
from deixis_server.storage.database import Transaction
from deixis_server.storage.remote_tasks import RemoteTasks
from deixis_server.storage.schema import chunks, revisions, sessions, tasks
from deixis_server.storage.transcripts import AudioSource

# The name of the property that holds the project's address for annotators.
PROJECT_URL = "label_studio_project_url"

REMOTE = RemoteTasks(tasks)
HAS_CHUNKS = sa.exists().where(chunks.c.task_id == tasks.c.id)


@dataclass(frozen=True)
class Task:
    """A task to correct the transcript of one clip.

    `id` is sent in the task's data, because Label Studio reuses its own ids. An unsent task with a
    `sent_wall_ns` was sent, but Label Studio's reply never came. `answers` holds each annotator's
    answer, and `chosen` is the answer that settled a dispute.
    """

    id: str
    source: AudioSource
    start_frame: int
    end_frame: int
    speaker: str
    start_ns: int
    state: TaskState = "unsent"
    detail: str = ""
    remote_id: int | None = None
    remote_updated_at: str | None = None
    sent_wall_ns: int = 0
    answers: list[dict[str, Any]] | None = None
    chosen: str | None = None
    has_draft: bool | None = None

    @property
    def is_answered(self) -> bool:
        return self.state == "corrected" or bool(self.answers)


def add(tx: Transaction, task: Task) -> None:
    row = {name: value for name, value in vars(task).items() if name in tasks.c}
    tx.execute(tasks.insert().values(row | task.source._asdict()))


def update(tx: Transaction, task_ids: Iterable[str], **changes: Any) -> None:
    tx.execute(tasks.update().where(tasks.c.id.in_(task_ids)).values(changes))


def remove(tx: Transaction, task_ids: Iterable[str]) -> None:
    """Delete tasks. Their utterances are deleted too, unless they were moved to other tasks."""
    for task_id in task_ids:
        tx.execute(tasks.delete().filter_by(id=task_id))


def get(tx: Transaction, task_id: str) -> Task | None:
    return next(iter(_load(tx, tasks.c.id == task_id)), None)


def of_session(tx: Transaction, session_id: str) -> list[Task]:
    return _load(tx, tasks.c.session_id == session_id)


def unsent(tx: Transaction, limit: int) -> list[Task]:
    """Return tasks to send. In each session, flagged tasks come first and empty tasks last."""
    flagged = sa.exists().where(
        chunks.c.task_id == tasks.c.id,
        revisions.c.chunk_id == chunks.c.id,
        revisions.c.author_kind == "model",
        sa.func.json_array_length(revisions.c.flags) > 0,
    )
    wanted = (tasks.c.state == "unsent") & (sessions.c.mark == "")
    return _load(tx, wanted, limit, first=[flagged.desc(), HAS_CHUNKS.desc()])


def _load(
    tx: Transaction,
    condition: sa.ColumnElement[bool],
    limit: int | None = None,
    first: Iterable[sa.ColumnElement[bool]] = (),
) -> list[Task]:
    """Load the matching tasks, in the order in which they were spoken."""
    query = sa.select(tasks).join_from(tasks, sessions).where(condition)
    query = query.order_by(sessions.c.start_hub_ns, *first, tasks.c.start_ns, tasks.c.id)
    rows = tx.execute(query.limit(limit))
    loaded = []
    for row in rows:
        fields = dict(row._mapping)
        source = AudioSource(*(fields.pop(name) for name in AudioSource._fields))
        loaded.append(Task(source=source, **fields))
    return loaded

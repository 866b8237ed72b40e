"""Stores reference tasks: the proposals for one utterance, and the annotators' answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from deixis.clocks import SECOND_NS
from deixis_server.storage import reference_jobs, schema
from deixis_server.storage.database import Transaction, wall_ns
from deixis_server.storage.remote_tasks import RemoteTasks
from deixis_server.storage.schema import reference_tasks, sessions, tasks
from deixis_server.storage.tasks import HAS_CHUNKS

State = Literal["unsent", "open", "verified", "disputed", "skipped", "invalid"]

# The names of the properties that hold Label Studio's addresses for annotators.
PROJECT_URL = "label_studio_references_url"
INVITATION_URL = "label_studio_invitation_url"

# Label Studio hands out tasks in the order of their arrival, so a task waits for earlier
# utterances. This limit keeps one uncorrected transcript from blocking the rest.
ORDER_WAIT_NS = 300 * SECOND_NS

REMOTE = RemoteTasks(reference_tasks)


@dataclass(frozen=True)
class ReferenceTask:
    """A task to verify the references of one utterance.

    An utterance gets a new `round` when its text changes after it was verified. When the new round
    is answered, the earlier ones are `withdrawn`. `offers` and `annotations` only grow. `outdated`
    means that Label Studio does not yet have the last offer, or does not know that the task is
    withdrawn. `chosen` is the answer that settled a dispute.
    """

    id: str
    session_id: str
    chunk_id: str
    round: int
    start_ns: int
    made_wall_ns: int
    annotators: int
    offers: list[dict[str, Any]]
    withdrawn: bool = False
    outdated: bool = False
    annotations: list[dict[str, Any]] = field(default_factory=list)
    chosen: str | None = None
    state: State = "unsent"
    detail: str = ""
    remote_id: int | None = None
    remote_updated_at: str | None = None
    sent_wall_ns: int = 0


def add(tx: Transaction, task: ReferenceTask) -> None:
    tx.execute(reference_tasks.insert().values(vars(task)))


def update(tx: Transaction, task_ids: Iterable[str], **changes: Any) -> None:
    tx.execute(reference_tasks.update().where(reference_tasks.c.id.in_(task_ids)).values(changes))


def get(tx: Transaction, task_id: str) -> ReferenceTask | None:
    return next(iter(_load(tx, reference_tasks.c.id == task_id)), None)


def lock(tx: Transaction, task: ReferenceTask) -> ReferenceTask:
    """Read the task again, and keep it from changing until the commit.

    This locks the session's job, which the job's own steps also lock first.
    """
    jobs = schema.reference_jobs
    tx.execute(jobs.select().filter_by(session_id=task.session_id).with_for_update())
    return get(tx, task.id) or task


def of_session(tx: Transaction, session_id: str) -> list[ReferenceTask]:
    return _load(tx, reference_tasks.c.session_id == session_id)


def unsent(tx: Transaction, limit: int) -> list[ReferenceTask]:
    """Return the tasks that are ready to be sent to Label Studio.

    A task is ready when no task for an earlier utterance can still appear, or when it has waited
    long enough.
    """
    own, jobs = reference_tasks.c, schema.reference_jobs
    uncorrected = sa.exists().where(
        tasks.c.session_id == own.session_id,
        tasks.c.start_ns < own.start_ns,
        tasks.c.state.in_(["unsent", "open"]),
        HAS_CHUNKS,
    )
    coming = sa.exists().where(
        jobs.c.session_id == own.session_id, jobs.c.outdated | reference_jobs.JOBS.is_unfinished
    )
    ready = ~(uncorrected | coming) | (own.made_wall_ns < wall_ns(tx) - ORDER_WAIT_NS)
    wanted = (own.state == "unsent") & ~own.withdrawn & (sessions.c.mark == "")
    return _load(tx, wanted & ready, limit)


def of_chunk(tx: Transaction, chunk_id: str) -> list[ReferenceTask]:
    return sorted(_load(tx, reference_tasks.c.chunk_id == chunk_id), key=lambda each: each.round)


def outdated(tx: Transaction) -> list[ReferenceTask]:
    return _load(tx, reference_tasks.c.outdated & reference_tasks.c.remote_id.is_not(None))


def _load(
    tx: Transaction, condition: sa.ColumnElement[bool], limit: int | None = None
) -> list[ReferenceTask]:
    """Load the matching tasks, in the order in which they were spoken."""
    own = reference_tasks.c
    query = sa.select(reference_tasks).join_from(reference_tasks, sessions).where(condition)
    rows = tx.execute(query.order_by(sessions.c.start_hub_ns, own.start_ns, own.round).limit(limit))
    return [ReferenceTask(**row._mapping) for row in rows]

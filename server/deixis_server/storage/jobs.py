"""The SQL that speech jobs and reference jobs share: one job per session, with its state."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from deixis_server.storage.database import Transaction, insert_new

State = Literal["queued", "running", "done", "failed"]


class Job(NamedTuple):
    """`revision` is that of the session. `attempt` rises each time the job is queued again."""

    session_id: str
    revision: int
    attempt: int
    state: State
    progress: float = 0.0
    detail: str = ""


class Jobs:
    def __init__(self, table: sa.Table, **when_queued: Any) -> None:
        self._table = table
        self._when_queued = when_queued
        self._again = {
            "attempt": table.c.attempt + 1,
            "state": "queued",
            "progress": 0.0,
            "detail": "",
        }
        self._select = sa.select(*(table.c[name] for name in Job._fields))
        self.is_unfinished = table.c.state.in_(["queued", "running"])

    def queue(self, tx: Transaction, session_id: str, revision: int) -> None:
        """Queue a session's job, unless it is already queued or running."""
        table, own = self._table, self._when_queued
        insert_new(tx, table, [Job(session_id, revision, 0, "queued")._asdict() | own])
        ended = (table.c.session_id == session_id) & ~self.is_unfinished
        tx.execute(table.update().where(ended).values(revision=revision, **self._again, **own))

    def queue_again(self, tx: Transaction, job: Job) -> bool:
        """Begin a new attempt.

        Return False if the job has ended or was queued since it was read.
        """
        return self.advance(tx, job.session_id, job.attempt, self._again)

    def advance(
        self, tx: Transaction, session_id: str, attempt: int, changes: dict[str, Any]
    ) -> bool:
        """Update a job, and lock it until the commit.

        Returns False if this attempt has ended or was replaced.
        """
        mine = self._table.update().filter_by(session_id=session_id, attempt=attempt)
        return tx.execute(mine.where(self.is_unfinished).values(changes)).rowcount > 0

    def finish(self, tx: Transaction, session_id: str, **changes: Any) -> None:
        mine = self._table.update().filter_by(session_id=session_id)
        tx.execute(mine.values(state="done", **changes))

    def of_sessions(self, tx: Transaction, session_ids: list[str]) -> dict[str, Job]:
        query = self._select.where(self._table.c.session_id.in_(session_ids))
        return {row.session_id: Job(*row) for row in tx.execute(query)}

    def unfinished(self, tx: Transaction) -> list[Job]:
        return [Job(*row) for row in tx.execute(self._select.where(self.is_unfinished))]

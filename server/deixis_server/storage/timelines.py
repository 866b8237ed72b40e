"""Stores each session's computed timeline, which is valid for one revision of the session."""

from typing import NamedTuple

import sqlalchemy as sa

from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import layouts, sessions


class TimelineSummary(NamedTuple):
    duration_ns: int
    gap_count: int
    missing: tuple[str, ...]


def save(
    tx: Transaction, session_id: str, revision: int, summary: TimelineSummary, content: str
) -> None:
    row = {"session_id": session_id, "revision": revision, "content": content}
    upsert(tx, layouts, row | summary._asdict())


def load(tx: Transaction, session_id: str) -> tuple[str | None, bool]:
    """Return the timeline's JSON, and whether it is of the session's current revision."""
    query = sa.select(layouts.c.content, layouts.c.revision == sessions.c.revision)
    row = tx.execute(query.join_from(layouts, sessions).where(sessions.c.id == session_id)).first()
    return (row[0], bool(row[1])) if row else (None, False)


def summaries(tx: Transaction, session_ids: list[str]) -> dict[str, TimelineSummary]:
    """Return the summaries of the sessions whose stored timeline is up to date."""
    query = (
        sa.select(sessions.c.id, layouts.c.duration_ns, layouts.c.gap_count, layouts.c.missing)
        .join_from(sessions, layouts)
        .where(sessions.c.id.in_(session_ids), layouts.c.revision == sessions.c.revision)
    )
    return {row.id: TimelineSummary(*row[1:]) for row in tx.execute(query)}


def renew(tx: Transaction, session_id: str, revision: int) -> None:
    """Raise the session's revision to outdate its timeline, unless it has already risen."""
    own = sessions.update().filter_by(id=session_id, revision=revision)
    tx.execute(own.values(revision=revision + 1))


def missing(tx: Transaction) -> list[tuple[str, int]]:
    """Return the id and revision of complete sessions without a current timeline, newest first."""
    current = (layouts.c.session_id == sessions.c.id) & (layouts.c.revision == sessions.c.revision)
    query = (
        sa.select(sessions.c.id, sessions.c.revision)
        .where(sessions.c.state == "complete", ~sa.exists().where(current))
        .order_by(sessions.c.start_hub_ns.desc())
    )
    return [(row.id, row.revision) for row in tx.execute(query)]


def carry_over(tx: Transaction, session_id: str) -> None:
    """Keep the timeline valid after the revision rose for a change that moves no sample."""
    now = sa.select(sessions.c.revision).filter_by(id=session_id).scalar_subquery()
    own = layouts.update().filter_by(session_id=session_id)
    tx.execute(own.where(layouts.c.revision == now - 1).values(revision=now))

"""The jobs that align words and propose references: which are due, and their statistics."""

import sqlalchemy as sa

from deixis_server.storage.database import Transaction
from deixis_server.storage.jobs import Jobs, State
from deixis_server.storage.schema import reference_jobs, sessions, speech_jobs

JOBS = Jobs(reference_jobs, outdated=False)


def sessions_due(tx: Transaction) -> dict[str, int]:
    """Transcribed sessions that have changed since their job began, with their revisions."""
    outdated = reference_jobs.c.outdated & ~JOBS.is_unfinished
    query = (
        sa.select(sessions.c.id, sessions.c.revision)
        .select_from(sessions.join(speech_jobs).outerjoin(reference_jobs))
        .where(speech_jobs.c.state == "done", reference_jobs.c.state.is_(None) | outdated)
        .order_by(sessions.c.start_hub_ns)
    )
    return {row.id: row.revision for row in tx.execute(query)}


def state_of(tx: Transaction, session_id: str) -> State | None:
    """Return the job's state. A finished job counts as queued once a correction makes it due."""
    speech_is_due = (speech_jobs.c.revision < sessions.c.revision) | (speech_jobs.c.state != "done")
    query = (
        sa.select(reference_jobs.c.state, reference_jobs.c.outdated | speech_is_due)
        .select_from(sessions.join(reference_jobs).outerjoin(speech_jobs))
        .where(sessions.c.id == session_id)
    )
    state, is_due = tx.execute(query).first() or (None, None)
    return "queued" if state == "done" and is_due else state


def mark(tx: Transaction, session_id: str) -> None:
    tx.execute(reference_jobs.update().filter_by(session_id=session_id).values(outdated=True))


def mark_room(tx: Transaction, room: str) -> None:
    there = reference_jobs.c.session_id.in_(sa.select(sessions.c.id).filter_by(room=room))
    tx.execute(reference_jobs.update().where(there).values(outdated=True))


def tallies(tx: Transaction, session_ids: list[str] | None = None) -> dict[str, dict[str, int]]:
    query = sa.select(reference_jobs.c.session_id, reference_jobs.c.tally)
    if session_ids is not None:
        query = query.where(reference_jobs.c.session_id.in_(session_ids))
    return {row.session_id: row.tally or {} for row in tx.execute(query)}

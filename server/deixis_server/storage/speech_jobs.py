"""Which sessions are due for transcription, and how far each has come."""

import sqlalchemy as sa

from deixis_server.storage import jobs
from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import sessions, speech_jobs

State = jobs.State
SpeechJob = jobs.Job

JOBS = jobs.Jobs(speech_jobs)
queue, queue_again, advance, finish = JOBS.queue, JOBS.queue_again, JOBS.advance, JOBS.finish
of_sessions, unfinished = JOBS.of_sessions, JOBS.unfinished


def sessions_due(tx: Transaction) -> dict[str, int]:
    """Complete sessions with no job for their latest data, oldest first, with their revisions."""
    outdated = (speech_jobs.c.revision < sessions.c.revision) & ~JOBS.is_unfinished
    query = (
        sa.select(sessions.c.id, sessions.c.revision)
        .outerjoin_from(sessions, speech_jobs)
        .where(sessions.c.state == "complete", speech_jobs.c.revision.is_(None) | outdated)
        .order_by(sessions.c.start_hub_ns)
    )
    return {row.id: row.revision for row in tx.execute(query)}

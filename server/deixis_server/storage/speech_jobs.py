"""The transcription jobs: which sessions are due, and the progress of each job."""

import sqlalchemy as sa

from deixis_server.storage import jobs
from deixis_server.storage.builds import UNFINISHED
from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import builds, sessions, speech_jobs

State = jobs.State

JOBS = jobs.Jobs(speech_jobs)
queue, queue_again, advance, finish = JOBS.queue, JOBS.queue_again, JOBS.advance, JOBS.finish
of_sessions, unfinished = JOBS.of_sessions, JOBS.unfinished


def sessions_due(tx: Transaction) -> dict[str, int]:
    """Return the revision of each complete session that needs transcribing, oldest first.

    A session that is still being imported waits, because a transcript may come with its audio.
    """
    importing = sa.select(builds.c.session_ids).where(
        builds.c.kind == "import", builds.c.state.in_(UNFINISHED)
    )
    outdated = (speech_jobs.c.revision < sessions.c.revision) & ~JOBS.is_unfinished
    query = (
        sa.select(sessions.c.id, sessions.c.revision)
        .outerjoin_from(sessions, speech_jobs)
        .where(sessions.c.state == "complete", speech_jobs.c.revision.is_(None) | outdated)
        .order_by(sessions.c.start_hub_ns)
    )
    due = {row.id: row.revision for row in tx.execute(query)}
    # Imports are read last. Otherwise PostgreSQL could show a new session without the import that
    # made it.
    for session_id in (each for ids in tx.scalars(importing) for each in ids):
        due.pop(session_id, None)
    return due

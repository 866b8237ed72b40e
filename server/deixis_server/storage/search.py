"""The queries of the search across sessions: current utterances and their references."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import chunks, reference_jobs, revisions, utterances


class SearchRow(NamedTuple):
    session_id: str
    chunk_id: str
    speaker: str
    text: str
    start_frame: int


_later = revisions.alias("later")
_CURRENT = (
    sa.select(
        chunks.c.session_id,
        chunks.c.id,
        revisions.c.speaker,
        revisions.c.text,
        revisions.c.start_frame,
    )
    .join_from(chunks, revisions)
    .where(
        ~revisions.c.deleted,
        ~sa.exists().where(
            _later.c.chunk_id == revisions.c.chunk_id, _later.c.number > revisions.c.number
        ),
    )
)


def containing(tx: Transaction, parts: Iterable[str]) -> list[SearchRow]:
    """Return the utterances that contain all `parts`, in upper or lower case.

    The parts must be ASCII, because SQLite and PostgreSQL treat the case of other letters
    differently.
    """
    holds = (revisions.c.text.icontains(part, autoescape=True) for part in parts)
    return list(map(SearchRow._make, tx.execute(_CURRENT.where(*holds))))


def referring(tx: Transaction, session_id: str) -> list[tuple[SearchRow, dict[str, Any]]]:
    """Return a session's utterances with their references, unless the text has changed since."""
    query = _CURRENT.add_columns(utterances.c.content).join_from(chunks, utterances)
    rows = tx.execute(query.where(chunks.c.session_id == session_id))
    return [(SearchRow(*row[:-1]), row.content) for row in rows if row.content["text"] == row.text]


def settled_attempts(tx: Transaction) -> dict[str, int]:
    """Return the job's attempt number for each session whose references are up to date.

    A session's references do not change until this number does.
    """
    settled = (reference_jobs.c.state == "done") & ~reference_jobs.c.outdated
    query = sa.select(reference_jobs.c.session_id, reference_jobs.c.attempt).where(settled)
    return {row.session_id: row.attempt for row in tx.execute(query)}

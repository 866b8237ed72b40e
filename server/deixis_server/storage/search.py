"""What a search reads across sessions: chunks as they now stand, and their references."""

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
    """`parts` must be ASCII, since only there do the two databases agree about case."""
    holds = (revisions.c.text.icontains(part, autoescape=True) for part in parts)
    return list(map(SearchRow._make, tx.execute(_CURRENT.where(*holds))))


def referring(tx: Transaction, session_id: str) -> list[tuple[SearchRow, dict[str, Any]]]:
    """With each one's utterance, unless that was made of an earlier text."""
    query = _CURRENT.add_columns(utterances.c.content).join_from(chunks, utterances)
    rows = tx.execute(query.where(chunks.c.session_id == session_id))
    return [(SearchRow(*row[:-1]), row.content) for row in rows if row.content["text"] == row.text]


def settled_attempts(tx: Transaction) -> dict[str, int]:
    """Of sessions whose references are up to date. They stay as they are until this changes."""
    settled = (reference_jobs.c.state == "done") & ~reference_jobs.c.outdated
    query = sa.select(reference_jobs.c.session_id, reference_jobs.c.attempt).where(settled)
    return {row.session_id: row.attempt for row in tx.execute(query)}

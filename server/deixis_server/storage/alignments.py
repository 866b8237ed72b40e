"""Each utterance's words as the aligner last timed them, in audio frames."""

from typing import NamedTuple

import sqlalchemy as sa

from deixis.models import IMPORTED
from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import alignments, chunks
from deixis_server.storage.transcripts import Revision


class StoredWord(NamedTuple):
    word: str
    start_frame: int
    end_frame: int
    estimated: bool


class StoredAlignment(NamedTuple):
    """`words` has an entry for each of `text.split()`."""

    start_frame: int
    end_frame: int
    text: str
    model: str
    words: tuple[StoredWord, ...]
    problem: str

    @property
    def is_imported(self) -> bool:
        return self.model.startswith(IMPORTED)

    def is_of(self, revision: Revision) -> bool:
        return self[:3] == (revision.start_frame, revision.end_frame, revision.text)


def save(tx: Transaction, utterance_id: str, alignment: StoredAlignment) -> None:
    """Imported times may be a person's work, so they stay until the text or its region changes."""
    row = tx.execute(alignments.select().filter_by(chunk_id=utterance_id)).first()
    before = StoredAlignment(*row[1:]) if row else None
    if before and before.is_imported and not alignment.is_imported and before[:3] == alignment[:3]:
        return
    upsert(tx, alignments, alignment._asdict() | {"chunk_id": utterance_id})


def of_session(tx: Transaction, session_id: str) -> dict[str, StoredAlignment]:
    query = sa.select(alignments).join_from(alignments, chunks)
    return {
        row.chunk_id: StoredAlignment(*row[1:])._replace(
            words=tuple(map(StoredWord._make, row.words))
        )
        for row in tx.execute(query.where(chunks.c.session_id == session_id))
    }

"""Records who withdrew, as digests of their pseudonyms, and refuses imports of their data."""

import hashlib
from collections.abc import Iterable

from deixis.errors import ConflictError
from deixis_server.storage import consents, erasure_register
from deixis_server.storage.database import Transaction


def digest(pseudonym: str) -> str:
    """A pseudonym can be tested against the digest, but cannot be read from it."""
    return hashlib.sha256(f"participant {pseudonym}".encode()).hexdigest()


def refuse_withdrawn(
    tx: Transaction, session_id: str, pseudonyms: Iterable[str], start_wall_ns: int
) -> None:
    """Refuses an import of a withdrawn participant's data.

    Labs reuse pseudonyms, so a session is admitted if it began after the withdrawal and the
    pseudonym has a new consent.
    """
    if (erased := erasure_register.get(tx, session_id)) and erased.kind == "withdrawn":
        raise ConflictError(
            "Nothing was imported: this session was erased when a participant withdrew. "
            "Delete your copies of it."
        )
    for pseudonym in sorted(pseudonyms):
        left = erasure_register.get(tx, digest(pseudonym))
        if left and (start_wall_ns < left.wall_ns or not consents.of(tx, [pseudonym])):
            raise ConflictError(
                f"Nothing was imported: {pseudonym} has withdrawn. Delete your copies of their "
                "sessions. If this is another person, give them another pseudonym where the "
                "files come from."
            )


def readmit(tx: Transaction, session_id: str) -> int:
    """The lowest revision for a session that is being imported.

    A session that was deleted earlier continues its count, so that no cache serves its old data.
    """
    if not (erased := erasure_register.get(tx, session_id)):
        return 0
    refuse_withdrawn(tx, session_id, (), 0)
    erasure_register.remove(tx, session_id)
    return erased.revision + 1

"""Remembers who withdrew, as a digest of the pseudonym, and refuses imports that hold them."""

import hashlib
from collections.abc import Iterable

from deixis.errors import ConflictError
from deixis_server.storage import consents, erasure_register
from deixis_server.storage.database import Transaction


def digest(pseudonym: str) -> str:
    """A pseudonym can be tested against it, but cannot be read from it."""
    return hashlib.sha256(f"participant {pseudonym}".encode()).hexdigest()


def refuse_withdrawn(
    tx: Transaction, session_id: str, pseudonyms: Iterable[str], start_wall_ns: int
) -> None:
    """Labs give a pseudonym out again. That takes a new consent here, and admits later sessions."""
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
    """The least revision of a session that is being imported.

    A deleted one goes on counting, so that no cache takes it for what it was before.
    """
    if not (erased := erasure_register.get(tx, session_id)):
        return 0
    refuse_withdrawn(tx, session_id, (), 0)
    erasure_register.remove(tx, session_id)
    return erased.revision + 1

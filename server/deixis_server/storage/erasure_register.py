"""The register of what was erased, so that old zips and backups cannot bring it back."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import erasures

Kind = Literal["deleted", "withdrawn", "participant", "release"]


class Erased(NamedTuple):
    """One erasure.

    `subject` is the id of a deleted or withdrawn session, and a hash for the other kinds.
    `revision` is the last revision that the session had.
    """

    subject: str
    kind: Kind
    wall_ns: int
    revision: int = 0


def save(tx: Transaction, rows: Iterable[Erased]) -> None:
    for row in rows:
        upsert(tx, erasures, row._asdict())


def remove(tx: Transaction, subject: str) -> None:
    tx.execute(erasures.delete().filter_by(subject=subject))


def get(tx: Transaction, subject: str) -> Erased | None:
    row = tx.execute(erasures.select().filter_by(subject=subject)).first()
    return Erased(*row) if row else None


def listed(tx: Transaction) -> list[Erased]:
    return [Erased(*row) for row in tx.execute(erasures.select())]

"""Stores the access tokens that the hub has issued. Only their hashes are kept."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import tokens

TokenRole = Literal["admin", "operator", "researcher", "agent", "worker"]


class StoredToken(NamedTuple):
    id: str
    name: str
    role: TokenRole
    sha256: str
    made_wall_ns: int
    revoked_wall_ns: int | None = None
    unconfirmed: bool = False


def save(tx: Transaction, token: StoredToken) -> None:
    upsert(tx, tokens, token._asdict())


def merge(tx: Transaction, recorded: Iterable[StoredToken]) -> None:
    """Save tokens, but never undo the revocation of a stored token."""
    revoked = {each.id for each in oldest_first(tx) if each.revoked_wall_ns is not None}
    for token in recorded:
        if token.id not in revoked:
            save(tx, token)


def mark_unconfirmed(tx: Transaction) -> None:
    tx.execute(tokens.update().filter_by(revoked_wall_ns=None).values(unconfirmed=True))


def oldest_first(tx: Transaction) -> list[StoredToken]:
    query = tokens.select().order_by(tokens.c.made_wall_ns)
    return [StoredToken(*row) for row in tx.execute(query)]

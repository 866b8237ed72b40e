"""Tokens that were handed out. Only their hashes are kept."""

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


def save(tx: Transaction, token: StoredToken) -> None:
    upsert(tx, tokens, token._asdict())


def oldest_first(tx: Transaction) -> list[StoredToken]:
    query = tokens.select().with_only_columns(*tokens.c[StoredToken._fields])
    return [StoredToken(*row) for row in tx.execute(query.order_by(tokens.c.made_wall_ns))]

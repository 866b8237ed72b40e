"""What each participant has agreed to."""

from collections.abc import Iterable
from typing import NamedTuple

from deixis_server.storage.database import Transaction, make_durable, upsert
from deixis_server.storage.schema import consents


class Consent(NamedTuple):
    """`release`: their sessions may be published. `audio`: with their voice."""

    pseudonym: str
    release: bool
    audio: bool
    note: str = ""


def save(tx: Transaction, consent: Consent) -> None:
    upsert(tx, consents, consent._asdict() | {"confirmed": True})
    make_durable(tx)


def remove(tx: Transaction, pseudonym: str) -> None:
    tx.execute(consents.delete().filter_by(pseudonym=pseudonym))


def of(
    tx: Transaction, pseudonyms: Iterable[str] | None = None, *, confirmed: bool = True
) -> dict[str, Consent]:
    """An unconfirmed consent came from a backup, and counts as none until it is saved again."""
    query = consents.select().filter_by(confirmed=confirmed)
    if pseudonyms is not None:
        query = query.where(consents.c.pseudonym.in_(list(pseudonyms)))
    return {row.pseudonym: Consent(*row[:4]) for row in tx.execute(query)}

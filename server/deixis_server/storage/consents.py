"""Stores each participant's consent."""

from collections.abc import Iterable
from typing import NamedTuple

from deixis_server.storage.database import Transaction, make_durable, upsert
from deixis_server.storage.schema import consents


class Consent(NamedTuple):
    """`release` allows publishing the participant's sessions, and `audio` their voice too."""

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
    """Return consents by pseudonym.

    A consent that was restored from a backup is unconfirmed, and counts as no consent until it is
    saved again.
    """
    query = consents.select().filter_by(confirmed=confirmed)
    if pseudonyms is not None:
        query = query.where(consents.c.pseudonym.in_(list(pseudonyms)))
    return {row.pseudonym: Consent(*row[:4]) for row in tx.execute(query)}

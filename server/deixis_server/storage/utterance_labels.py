"""Each utterance's current topic and references, which can be made again from the tasks."""

from collections.abc import Iterable
from typing import Any

from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import utterances


def save(tx: Transaction, session_id: str, utterance_id: str, content: dict[str, Any]) -> None:
    upsert(tx, utterances, {"chunk_id": utterance_id, "session_id": session_id, "content": content})


def remove(tx: Transaction, utterance_ids: Iterable[str]) -> None:
    tx.execute(utterances.delete().where(utterances.c.chunk_id.in_(utterance_ids)))


def of_session(tx: Transaction, session_id: str, utterance_id: str | None = None) -> dict[str, Any]:
    query = utterances.select().filter_by(session_id=session_id)
    if utterance_id is not None:
        query = query.filter_by(chunk_id=utterance_id)
    return {row.chunk_id: row.content for row in tx.execute(query)}

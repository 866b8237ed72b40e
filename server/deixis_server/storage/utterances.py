"""Each chunk's references as they now stand. All of it can be made again from the tasks."""

from collections.abc import Iterable
from typing import Any

from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import utterances


def save(tx: Transaction, session_id: str, chunk_id: str, content: dict[str, Any]) -> None:
    upsert(tx, utterances, {"chunk_id": chunk_id, "session_id": session_id, "content": content})


def remove(tx: Transaction, chunk_ids: Iterable[str]) -> None:
    tx.execute(utterances.delete().where(utterances.c.chunk_id.in_(chunk_ids)))


def of_session(tx: Transaction, session_id: str, chunk_id: str | None = None) -> dict[str, Any]:
    query = utterances.select().filter_by(session_id=session_id)
    if chunk_id is not None:
        query = query.filter_by(chunk_id=chunk_id)
    return {row.chunk_id: row.content for row in tx.execute(query)}

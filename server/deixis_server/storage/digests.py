"""Hashes the rows that a session is read from, to detect any change.

A hash changes with the rows, so no writer has to remember to raise a version.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from deixis_server.storage import schema
from deixis_server.storage.database import Transaction

_OF_CHUNKS = (schema.revisions, schema.alignments)
_WHOLE = (schema.chunks, schema.utterances, *_OF_CHUNKS)
# Of these tables only the state is hashed, because readers of a session see nothing else of them.
_BY_STATE = (schema.tasks, schema.speech_jobs, schema.reference_jobs)


def of_edits(tx: Transaction, session_id: str) -> str:
    """Hash the corrections, imported text, answers and personal ranges of a session."""
    revisions, tasks, tags = schema.revisions, schema.reference_tasks, schema.personal
    own_chunks = sa.select(schema.chunks.c.id).filter_by(session_id=session_id)
    by_people = revisions.c.author_kind.in_(["annotator", "import"])
    answered = (tasks.c.session_id == session_id) & (sa.cast(tasks.c.annotations, sa.Text) != "[]")
    queries = [
        _as_text(revisions, revisions.c).where(revisions.c.chunk_id.in_(own_chunks), by_people),
        _as_text(tasks, [tasks.c.annotations, tasks.c.chosen]).where(answered),
        _as_text(tags, tags.c).where(tags.c.session_id == session_id),
    ]
    return _digest(tx, queries)


def of_labels(tx: Transaction, session_id: str) -> str:
    """Hash a session's transcript and references, and the states of their jobs and tasks."""
    own_chunks, queries = sa.select(schema.chunks.c.id).filter_by(session_id=session_id), []
    for table in (*_WHOLE, *_BY_STATE):
        states = (each for each in table.c if each.name in ("state", "outdated"))
        columns = table.c if table in _WHOLE else [*table.primary_key, *states]
        own = (
            table.c.chunk_id.in_(own_chunks)
            if table in _OF_CHUNKS
            else table.c.session_id == session_id
        )
        queries.append(_as_text(table, columns).where(own))
    return _digest(tx, queries)


def of_rooms(tx: Transaction, session_id: str, names: set[str], geometry: set[str]) -> str:
    """Hash the aliases of these rooms' objects, and which geometry files are stored."""
    rooms, aliases, meshes = schema.rooms, schema.session_aliases, schema.geometry
    has_come = meshes.c.sha256.in_(geometry) & (meshes.c.part == 0)
    queries = [
        _as_text(rooms, [rooms.c.name, rooms.c.settings]).where(rooms.c.name.in_(names)),
        _as_text(aliases, aliases.c).where(aliases.c.session_id == session_id),
        _as_text(meshes, [meshes.c.sha256]).where(has_come),
    ]
    return _digest(tx, queries)


def _as_text(
    table: sa.Table, columns: Iterable[sa.ColumnElement[Any]]
) -> sa.Select[*tuple[Any, ...]]:
    """Select columns as text, because parsing their JSON would take most of the time."""
    texts: list[Any] = [sa.cast(each, sa.Text) for each in columns]
    return sa.select(*texts).order_by(*table.primary_key)


def _digest(tx: Transaction, queries: Iterable[sa.Select[*tuple[Any, ...]]]) -> str:
    digest = hashlib.sha256()
    for number, query in enumerate(queries):
        for row in tx.execute(query):
            digest.update("\0".join(map(str, (number, *row))).encode())
    return digest.hexdigest()[:16]

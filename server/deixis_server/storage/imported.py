"""Stores the imported parts of sessions, and removes the batches of unfinished imports.

Each attempt to store a part has its own epoch, so that it can be undone alone. Until a part refers
to that epoch, its batches cannot be read and are listed in `loose_imports`.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sa

from deixis.errors import UnavailableError
from deixis.fields import new_id
from deixis_server.storage.database import Database, Transaction, insert_new, upsert
from deixis_server.storage.schema import (
    batches,
    imported_parts,
    loose_imports,
    session_streams,
    sessions,
)
from deixis_server.storage.streams import remove_batches
from deixis_server.storage.throttle import throttled_write

# An agent's epoch ids are hexadecimal, so none begins with this prefix.
_PREFIX = "import-"
_DELETED_AT_ONCE = 50


class ImportedPart(NamedTuple):
    """`content` is a timeline that holds only this part. `digest` is a hash of its samples."""

    session_id: str
    name: str
    epoch: str
    digest: str
    content: str


def new_epoch(session_id: str) -> str:
    return f"{_PREFIX}{session_id}-{new_id()}"


def is_imported(epoch: str) -> bool:
    return epoch.startswith(_PREFIX)


def save_part(tx: Transaction, part: ImportedPart) -> None:
    upsert(tx, imported_parts, part._asdict())


def parts_of(tx: Transaction, session_id: str) -> dict[str, ImportedPart]:
    query = imported_parts.select().filter_by(session_id=session_id)
    return {
        row.name: ImportedPart(*row) for row in tx.execute(query.order_by(imported_parts.c.name))
    }


def recording_since_hub_ns(tx: Transaction) -> int | None:
    query = sa.select(sa.func.min(sessions.c.start_hub_ns)).filter_by(state="recording")
    since_ns: int | None = tx.scalar(query)
    return since_ns


def has_take(tx: Transaction, name: str, take: int) -> bool:
    return tx.scalar(sa.select(sessions.c.id).filter_by(name=name, take=take).limit(1)) is not None


def lock_session(tx: Transaction, session_id: str) -> None:
    tx.execute(sa.select(sessions.c.id).filter_by(id=session_id).with_for_update(key_share=True))


def move_stop(tx: Transaction, session_id: str, stop_hub_ns: int) -> None:
    tx.execute(sessions.update().filter_by(id=session_id).values(stop_hub_ns=stop_hub_ns))


def next_sequence(tx: Transaction, stream_id: str, run: str) -> int:
    last = sa.select(sa.func.max(batches.c.sequence)).filter_by(stream_id=stream_id, run=run)
    return 0 if (sequence := tx.scalar(last)) is None else int(sequence) + 1


@contextmanager
def attempting(database: Database, epoch: str, stream_ids: Iterable[str]) -> Iterator[None]:
    """Delete the batches that the block stores under `epoch`, unless it commits `keep`."""
    rows = [{"epoch": epoch, "stream_id": each} for each in stream_ids]
    with database.write() as tx:
        insert_new(tx, loose_imports, rows)
    try:
        yield
    except BaseException:
        with suppress(UnavailableError):  # The batches stay listed, and are deleted later.
            with database.write() as tx:
                # A worker that has taken this import over may have deleted the rows.
                if not tx.execute(session_streams.select().filter_by(epoch=epoch)).first():
                    insert_new(tx, loose_imports, rows)
            discard_loose(database, epoch=epoch)
        raise
    with suppress(UnavailableError):
        discard_loose(database)


def keep(tx: Transaction, session_id: str, epoch: str, stream_ids: Collection[str]) -> int:
    """Attach the batches of an import attempt to a session, and return their number."""
    tx.execute(loose_imports.delete().filter_by(epoch=epoch))
    held = [{"session_id": session_id, "stream_id": each, "epoch": epoch} for each in stream_ids]
    insert_new(tx, session_streams, held)
    own = batches.c.stream_id.in_(stream_ids) & (batches.c.epoch == epoch)
    return tx.execute(sa.select(sa.func.count()).where(own)).scalar_one()


def give_up(tx: Transaction, epoch: str, stream_id: str) -> None:
    tx.execute(session_streams.delete().filter_by(epoch=epoch, stream_id=stream_id))
    insert_new(tx, loose_imports, [{"epoch": epoch, "stream_id": stream_id}])


def discard_loose(database: Database, **only: str) -> None:
    """Delete the batches of all unfinished imports, including imports that were killed.

    Unless `only` names an epoch, no other import may be running.
    """
    with database.read() as tx:
        loose = tx.execute(loose_imports.select().filter_by(**only)).mappings().all()
    for own in loose:
        of_epoch = batches.c.epoch == own["epoch"]
        while True:
            with throttled_write(database) as tx:
                if not remove_batches(tx, own["stream_id"], of_epoch, _DELETED_AT_ONCE):
                    tx.execute(loose_imports.delete().filter_by(**own))
                    break

"""Gives a copy of a database its own id, so that agents do not send it the original's samples."""

import hashlib
from contextlib import suppress
from pathlib import Path

from deixis.errors import DeixisError
from deixis.fields import new_id
from deixis_server.storage import reference_tasks, snapshots, tasks
from deixis_server.storage.database import (
    Database,
    Transaction,
    get_property,
    parse_url,
    set_property,
)

# Properties: where the hub last found the database, and the id by which agents knew it there.
_PLACE, _CAPTURE_ID = "place", "capture_id"
_RECORDED_AS = "recorded_as"


def note_restore(tx: Transaction, move: bool) -> str:
    """Give a restored database a new id, unless it is a move, and return the id.

    Agents and Label Studio's projects recognise a database by this id.
    """
    set_property(tx, _PLACE, "")
    if not move:
        set_property(tx, "copy_of", get_property(tx, "database_id"))
        set_property(tx, "database_id", new_id())
        for name in (_CAPTURE_ID, tasks.PROJECT_URL, reference_tasks.PROJECT_URL):
            set_property(tx, name, "")
    return get_property(tx, "database_id")


def settle_capture_id(database: Database) -> None:
    """Set `database.capture_id`, the id by which agents know this database.

    A database that was copied by hand has the original's id, so it gets another capture id while
    the original exists. If the original disappears before the copy has recorded a session, the copy
    counts as moved and takes the original's capture id.
    """
    here = _place(database)
    with database.read() as tx:
        before, known = get_property(tx, _PLACE), get_property(tx, _CAPTURE_ID) or database.id
    database.capture_id = known
    if before not in ("", here) and _is_also_at(database, before):
        database.capture_id = hashlib.sha256(f"{known} {here}".encode()).hexdigest()[:16]
    elif before != here:
        with database.write() as tx:
            set_property(tx, _PLACE, here)


def note_record(tx: Transaction, database: Database) -> None:
    set_property(tx, _PLACE, _place(database))
    for name in (_CAPTURE_ID, _RECORDED_AS):
        set_property(tx, name, database.capture_id)


def has_sessions_of_the_original(tx: Transaction, database: Database) -> bool:
    return get_property(tx, _RECORDED_AS) not in ("", database.capture_id)


def _place(database: Database) -> str:
    """Return the path of the SQLite file, or the database's name on the PostgreSQL server."""
    name = parse_url(database.url).database or ""
    place = name if database.is_postgres else str(Path(name).resolve())
    return place.encode(errors="replace").decode()


def _is_also_at(database: Database, place: str) -> bool:
    url = parse_url(database.url).set(database=place).render_as_string(hide_password=False)
    with suppress(DeixisError, OSError), snapshots.reading(url) as other:
        return other.id == database.id and (
            database.is_postgres or not Path(place).samefile(_place(database))
        )
    return False

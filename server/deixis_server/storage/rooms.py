"""Stores rooms: geometry files, the room library, and the rooms that the hub loaded itself."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from deixis.clocks import Instant
from deixis.fields import Frozen, Name
from deixis.scene import ARRANGEMENT_KIND, MAX_OBJECTS, ROOM_KIND, RoomDescription, ScenePose
from deixis_server.storage.database import Database, Transaction, insert_new, upsert
from deixis_server.storage.schema import geometry, rooms, session_aliases, stagings
from deixis_server.storage.throttle import throttled_write

# Each transaction writes one part, so that recording never waits long for SQLite's write lock.
_PART_BYTES = 2 * 2**20

CHOICE_KIND = "choice"
_KINDS = (ROOM_KIND, ARRANGEMENT_KIND, CHOICE_KIND)

Aliases = Annotated[
    dict[Name, Annotated[tuple[Name, ...], Field(max_length=50)]], Field(max_length=MAX_OBJECTS)
]


class RoomSettings(Frozen):
    aliases: Aliases = Field(default={}, description="Other names for each object, by its name")
    mocap_origin: ScenePose | None = Field(default=None, description="Applies from the next load")


class HubSceneMessage(NamedTuple):
    """A room or arrangement that the hub loaded without a simulator, or an operator's choice.

    `content` has the form of a simulator's sample. An empty room means that no room is loaded.
    """

    at: Instant
    kind: str
    content: str


def add_geometry(database: Database, sha256: str, content: bytes) -> None:
    """Store a file in parts. Part 0 is written last, so it shows that the file is complete."""
    for part, first in reversed(list(enumerate(range(0, len(content), _PART_BYTES)))):
        row = {"sha256": sha256, "part": part, "content": content[first : first + _PART_BYTES]}
        with throttled_write(database) as tx:
            insert_new(tx, geometry, [row])


def stored_geometry(tx: Transaction, among: Iterable[str]) -> set[str]:
    whole = geometry.c.sha256.in_(among) & (geometry.c.part == 0)
    return set(tx.scalars(sa.select(geometry.c.sha256).where(whole)))


def read_geometry(database: Database, sha256: str) -> Iterator[bytes]:
    """Yield a geometry file's parts in order, or nothing if the file is not complete."""
    for part in count():
        with database.read() as tx:
            content = tx.scalar(sa.select(geometry.c.content).filter_by(sha256=sha256, part=part))
        if content is None:
            return
        yield content


def save_description(tx: Transaction, name: str, description: RoomDescription | None) -> None:
    text = description and description.model_dump_json(exclude_defaults=True)
    upsert(tx, rooms, {"name": name, "description": text, "settings": {}}, ["description"])


def description_of(tx: Transaction, name: str) -> RoomDescription | None:
    text = tx.scalar(sa.select(rooms.c.description).where(rooms.c.name == name))
    return RoomDescription.model_validate_json(text) if text else None


def described(tx: Transaction) -> set[str]:
    return set(tx.scalars(sa.select(rooms.c.name).where(rooms.c.description.is_not(None))))


def save_settings(tx: Transaction, name: str, settings: RoomSettings) -> None:
    upsert(tx, rooms, {"name": name, "settings": settings.model_dump()}, ["settings"])


def settings_of(tx: Transaction, name: str, session_id: str | None = None) -> RoomSettings:
    """Return a room's settings. A session from another hub can have its own aliases."""
    stored = tx.scalar(sa.select(rooms.c.settings).where(rooms.c.name == name)) or {}
    own = sa.select(session_aliases.c.aliases).filter_by(session_id=session_id, room=name)
    aliases = tx.scalar(own) if session_id else None
    return RoomSettings(**stored if aliases is None else stored | {"aliases": aliases})


def all_settings(tx: Transaction) -> dict[str, RoomSettings]:
    found = tx.execute(sa.select(rooms.c.name, rooms.c.settings))
    return {row.name: RoomSettings(**row.settings) for row in found}


def save_session_aliases(tx: Transaction, session_id: str, room: str, aliases: Aliases) -> None:
    """Store a restored session's own aliases, which override those of this hub's room."""
    upsert(tx, session_aliases, {"session_id": session_id, "room": room, "aliases": aliases})


def aliases_by_session(tx: Transaction, room: str) -> dict[str, Aliases]:
    """Return the aliases that restored sessions have for this room, by session id."""
    rows = tx.execute(session_aliases.select().filter_by(room=room))
    return {row.session_id: RoomSettings(aliases=row.aliases).aliases for row in rows}


def add_staged(tx: Transaction, new: Iterable[HubSceneMessage]) -> None:
    rows = [
        {"hub_ns": at.ns, "hub_epoch": at.epoch, "kind": kind, "content": content}
        for at, kind, content in new
    ]
    insert_new(tx, stagings, rows)


def in_force(tx: Transaction, since_hub_ns: int, until_hub_ns: int) -> list[HubSceneMessage]:
    """Return the last entry of each kind before the interval, and all entries in it."""
    at = stagings.c.hub_ns
    before = stagings.select().where(at <= since_hub_ns).order_by(at.desc()).limit(1)
    lasts = [before.where(stagings.c.kind == kind) for kind in _KINDS]
    within = stagings.select().where(at > since_hub_ns, at < until_hub_ns).order_by(at)
    return [
        HubSceneMessage(Instant(row.hub_epoch, row.hub_ns), row.kind, row.content)
        for query in (*lasts, within)
        for row in tx.execute(query)
    ]

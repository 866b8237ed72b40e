"""The rooms that a lab can choose from, and what it has set for each."""

import copy
import hashlib
import io
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from pydantic import Field

from deixis.errors import BadInputError, NotFoundError
from deixis.fields import Frozen
from deixis.scene import RoomDescription, ScenePose
from deixis_server.jobs.child_process import MAX_CHILD_BYTES, run_in_child
from deixis_server.scenes.room_state import HUB_FILE
from deixis_server.scenes.rooms import files
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.storage import reference_jobs, rooms
from deixis_server.storage.database import Database
from deixis_server.storage.edit_conflicts import EDITING, Edit
from deixis_server.storage.rooms import Aliases, RoomSettings

_ADDING = threading.Lock()
MAX_READING_S = 120
# Of all rooms together, because the list of rooms holds them all.
MAX_ALIASES = 50_000


class Scenario(Frozen):
    """With the part that each participant plays."""

    name: str
    main: str
    interlocutor: str


# Those of MM-Conv.
PRESET_ROOMS = tuple(f"FloorPlan{number}" for number in (209, 210, 211, 222, 227))
PRESET_SCENARIOS = (
    Scenario(name="Showing a new apartment", main="owner", interlocutor="friend"),
    Scenario(name="Inspection", main="landlord", interlocutor="tenant"),
    Scenario(name="Interior advice", main="designer", interlocutor="client"),
)


class ListedRoom(RoomSettings):
    name: str
    preset: bool
    sources: list[str] = Field(description="Agents that can load it, and `hub file`. May be none")


class Choices(Frozen):
    rooms: list[ListedRoom]
    scenarios: tuple[Scenario, ...] = PRESET_SCENARIOS

    def meant_by(self, typed: str) -> str:
        """Case and spaces matter only where they tell two rooms apart."""
        alike = [each.name for each in self.rooms if _plain(each.name) == _plain(typed)]
        return alike[0] if len(alike) == 1 else typed


def _plain(name: str) -> str:
    return "".join(name.split()).lower()


class RoomAmendment(Edit):
    """What is left out stays as it is."""

    aliases: Aliases = Field(default={}, description="An empty list takes an object's away")
    mocap_origin: ScenePose | None = Field(default=None, description="Null for the room's own")

    def applied_to(self, aliases: Aliases) -> Aliases:
        merged = (aliases | self.aliases).items()
        return {key: tuple(dict.fromkeys(names)) for key, names in merged if names}


class AmendedRoom(RoomSettings):
    unmatched: list[str] = Field(
        description="Names with aliases that are no object of its file, or of it as it is loaded. "
        "They are kept, since past sessions may have them"
    )


def _describe(file: bytes | Path, name: str) -> RoomDescription:
    """A path is an upload. It is counted and tried in a child, where it cannot harm the hub."""
    if isinstance(file, Path):
        return run_in_child(
            "Reading the room",
            files.describe_file,
            file,
            name,
            most_bytes=MAX_CHILD_BYTES,
            most_s=MAX_READING_S,
        )
    return files.describe(file, name)


def _count(aliases: Aliases) -> int:
    return sum(map(len, aliases.values()))


def _content(file: bytes | Path) -> bytes:
    return file.read_bytes() if isinstance(file, Path) else file


class Library:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._session_id: str | None = None
        self.store = GeometryStore(self.geometry)
        self.changes = 0  # Rises after each change of a room's file or settings.

    def for_session(self, session_id: str) -> "Library":
        """With the aliases that it brought from another hub, if any."""
        own = copy.copy(self)
        own._session_id = session_id
        return own

    def choices(self, offered: Mapping[str, tuple[str, ...]]) -> Choices:
        """Presets first, then the lab's files, then all else that a simulator offers."""
        with self._database.read() as tx:
            filed, settings = rooms.described(tx), rooms.all_settings(tx)
        sources: dict[str, list[str]] = {name: [] for name in (*PRESET_ROOMS, *sorted(filed))}
        for source, names in (*offered.items(), (HUB_FILE, filed)):
            for name in dict.fromkeys(names):
                sources.setdefault(name, []).append(source)
        listed = partial(ListedRoom, aliases={}, mocap_origin=None)
        return Choices(
            rooms=[
                listed(name=n, preset=n in PRESET_ROOMS, sources=of, **dict(settings.get(n, ())))
                for n, of in sources.items()
            ]
        )

    def add(self, name: str, file: bytes | Path) -> RoomDescription:
        """It replaces one of that name. Sessions keep the room that they had."""
        with _ADDING:
            with files.as_room("That file"):
                description = _describe(file, name)
            if sha256 := description.objects[0].geometry:
                rooms.add_geometry(self._database, sha256, _content(file))
        with self._database.write() as tx:
            rooms.save_description(tx, name, description)
        self.changes += 1
        return description

    def remove(self, name: str) -> None:
        with self._database.write() as tx:
            if name not in rooms.described(tx):
                raise NotFoundError(f"No file was added as {name!r}. See GET /api/v1/rooms.")
            rooms.save_description(tx, name, None)
        self.changes += 1

    def description(self, name: str) -> RoomDescription | None:
        with self._database.read() as tx:
            return rooms.description_of(tx, name)

    def as_loaded(self, name: str) -> RoomDescription | None:
        """Its file, with mocap's origin where the lab has set it."""
        if (filed := self.description(name)) is None:
            return None
        origin = self.settings(name).mocap_origin or filed.mocap_origin
        return filed.model_copy(update={"mocap_origin": origin})

    def settings(self, name: str) -> RoomSettings:
        with self._database.read() as tx:
            return rooms.settings_of(tx, name, self._session_id)

    def amend(self, name: str, amendment: RoomAmendment) -> RoomSettings:
        with EDITING, self._database.write() as tx:
            before = rooms.settings_of(tx, name)
            amendment.check(before.model_dump(mode="json"))
            given = "mocap_origin" in amendment.model_fields_set
            aliases = amendment.applied_to(before.aliases)
            if (added := _count(aliases) - _count(before.aliases)) > 0:
                total = added + sum(_count(s.aliases) for s in rooms.all_settings(tx).values())
                if total > MAX_ALIASES:
                    raise BadInputError(
                        f"The rooms would have {total:,} aliases together, and may have "
                        f"{MAX_ALIASES:,}. Remove those that are not needed."
                    )
            settings = RoomSettings(
                aliases=aliases,
                mocap_origin=(amendment if given else before).mocap_origin,
            )
            rooms.save_settings(tx, name, settings)
            reference_jobs.mark_room(tx, name)
            for session_id, aliases in rooms.brought(tx, name).items():
                rooms.save_brought(tx, session_id, name, amendment.applied_to(aliases))
        self.changes += 1
        return settings

    def add_geometry(self, sha256: str, file: bytes | Path) -> None:
        with _ADDING:
            if (actual := hashlib.sha256(_content(file)).hexdigest()) != sha256:
                raise BadInputError(f"The file's SHA-256 is {actual}. Send it again, under that.")
            with files.as_room("That geometry"):
                if _describe(file, "geometry").objects[0].geometry is None:
                    raise BadInputError("it is not glTF")
            rooms.add_geometry(self._database, sha256, _content(file))

    def stored(self, among: set[str]) -> set[str]:
        with self._database.read() as tx:
            return rooms.stored_geometry(tx, among)

    def geometry(self, sha256: str) -> bytes | None:
        content = io.BytesIO()  # `join` would hold it twice.
        content.writelines(self.geometry_parts(sha256))
        return content.getvalue() or None

    def geometry_parts(self, sha256: str) -> Iterator[bytes]:
        return rooms.read_geometry(self._database, sha256)

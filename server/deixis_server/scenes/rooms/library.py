"""The lab's room library: the rooms that can be loaded, with their files, aliases and origins."""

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
# The limit is for all rooms together, because the list of rooms includes all aliases.
MAX_ALIASES = 50_000


class Scenario(Frozen):
    """A scenario, with the part that each participant plays in it."""

    name: str
    main: str
    interlocutor: str


# The rooms and scenarios of the MM-Conv dataset.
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
        """Return the room that a typed name means.

        Case and spaces only matter if it is ambiguous.
        """
        alike = [each.name for each in self.rooms if _plain(each.name) == _plain(typed)]
        return alike[0] if len(alike) == 1 else typed


def _plain(name: str) -> str:
    return "".join(name.split()).lower()


class RoomAmendment(Edit):
    """An edit of a room's settings. Fields that are left out stay as they are."""

    aliases: Aliases = Field(default={}, description="An empty list removes an object's aliases")
    mocap_origin: ScenePose | None = Field(
        default=None, description="Null uses the origin in the file"
    )

    def applied_to(self, aliases: Aliases) -> Aliases:
        merged = (aliases | self.aliases).items()
        return {key: tuple(dict.fromkeys(names)) for key, names in merged if names}


class AmendedRoom(RoomSettings):
    unmatched: list[str] = Field(
        description="Names that have aliases, but are not objects of the file or the loaded room. "
        "They are kept, since past sessions may have them"
    )


def _describe(file: bytes | Path, name: str) -> RoomDescription:
    """Describe a room file. An upload is a path, and is read in a child process for safety."""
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
        self.changes = 0  # This rises with each change of a room's file or settings.

    def for_session(self, session_id: str) -> "Library":
        """Return a library that uses the aliases that a session brought from another hub."""
        own = copy.copy(self)
        own._session_id = session_id
        return own

    def choices(self, offered: Mapping[str, tuple[str, ...]]) -> Choices:
        """List the rooms: presets first, then the lab's files, then those of simulators."""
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
        """Add a room, or replace the one with that name. Recorded sessions keep their room."""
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
        """Return a room file's description, with the mocap origin that the lab has set."""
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
            for session_id, aliases in rooms.aliases_by_session(tx, name).items():
                rooms.save_session_aliases(tx, session_id, name, amendment.applied_to(aliases))
        self.changes += 1
        return settings

    def add_geometry(self, sha256: str, file: bytes | Path) -> None:
        with _ADDING:
            if (actual := hashlib.sha256(_content(file)).hexdigest()) != sha256:
                raise BadInputError(
                    f"The file's SHA-256 is {actual}. Upload it again under that hash."
                )
            with files.as_room("That geometry"):
                if _describe(file, "geometry").objects[0].geometry is None:
                    raise BadInputError("it is not glTF")
            rooms.add_geometry(self._database, sha256, _content(file))

    def stored(self, among: set[str]) -> set[str]:
        with self._database.read() as tx:
            return rooms.stored_geometry(tx, among)

    def geometry(self, sha256: str) -> bytes | None:
        content = io.BytesIO()  # `join` would hold the file in memory twice.
        content.writelines(self.geometry_parts(sha256))
        return content.getvalue() or None

    def geometry_parts(self, sha256: str) -> Iterator[bytes]:
        return rooms.read_geometry(self._database, sha256)

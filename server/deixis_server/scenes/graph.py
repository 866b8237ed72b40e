"""The scene graph at one instant, as the API returns it."""

import re
from collections.abc import Mapping

from pydantic import Field

from deixis.fields import Frozen
from deixis.scene import SCENE_FRAME, ObjectDescription, RoomDescription, ScenePose
from deixis_server.scenes.room_state import RoomState


class GraphObject(ObjectDescription):
    instance: int = Field(description="Its id in a view's instance map")
    aliases: tuple[str, ...]


class SceneGraph(Frozen):
    room: str
    source: str = Field(description="An agent's name, or `hub file`")
    build: str
    coordinate_frame: str = SCENE_FRAME
    mocap_origin: ScenePose | None = Field(description="Null if mocap is not placed in the room")
    objects: list[GraphObject]
    time_ns: int | None = Field(default=None, description="Since the session's start")
    timecode: str | None = Field(default=None, description="The session's timecode at that time")
    notes: tuple[str, ...] = ()


def graph_of(
    staging: RoomState,
    room: RoomDescription,
    aliases: Mapping[str, tuple[str, ...]],
    **more: object,
) -> SceneGraph:
    objects = [
        GraphObject.model_construct(
            **dict(each) | dict(staging.changes.get(each.name, ())),
            instance=instance,
            aliases=aliases.get(each.name, ()),
        )
        for instance, each in enumerate(room.objects, start=1)
    ]
    named = {"room": room.name, "source": staging.source, "build": room.build}
    return SceneGraph.model_validate(named | {"objects": objects} | more)


def label_of(each: ObjectDescription, aliases: Mapping[str, tuple[str, ...]]) -> str:
    """Return the name by which a person would call an object."""
    # AI2-THOR's names end in a hash.
    own = re.sub(r"_[0-9a-f]{8}$", "", each.name)
    return next(iter(aliases.get(each.name, ())), (own != each.name and each.kind) or own)


def some(names: tuple[str, ...]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def missing_note(names: tuple[str, ...]) -> list[str]:
    cause = "never came, or makes the room too large to load"
    return [f"The geometry of {some(names)} {cause}, so they are boxes or unseen."] * bool(names)

"""The description of a scene: its room once, and then what has changed in it.

Poses are in the room's own frame, right-handed with y up. docs/wire.md specifies the streams.
"""

import math
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from deixis.fields import Frozen, Label, Name, Role
from deixis.streams import POSE_CHANNELS, Column, StreamDescription

SCENE_FRAME = "room, right-handed, y up"
# An instance map has 16 bits, and bodies need some of its ids.
MAX_OBJECTS = 60_000
MAX_GEOMETRY_BYTES = 256 * 2**20

ROOM_KIND, ARRANGEMENT_KIND = "room", "arrangement"
MOVES_KIND, FRAME_KIND = "object_moves", "scene_frame"
# A simulator is its own agent, so these samples never wait in a socket or a driver.
STAMPED_WHEN_MADE = (FRAME_KIND, MOVES_KIND)


def _turns(pose: tuple[float, ...]) -> tuple[float, ...]:
    if math.hypot(*pose[3:]) < 1e-3:
        raise ValueError("its last four numbers must be a quaternion, such as 0, 0, 0, 1")
    return pose


_Number = Annotated[float, Field(ge=-1e6, le=1e6)]
Vector = tuple[_Number, _Number, _Number]
ScenePose = Annotated[
    tuple[_Number, _Number, _Number, _Number, _Number, _Number, _Number], AfterValidator(_turns)
]
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Trait = Literal["pickupable", "moveable", "receptacle", "openable"]


class Box(Frozen):
    """In its object's own frame. Each half axis leads from the centre to the middle of a side."""

    centre: Vector
    half_axes: tuple[Vector, Vector, Vector]


class ObjectState(Frozen):
    """The properties of an object that can change."""

    pose: ScenePose
    rests_on: tuple[Name, ...] = Field(default=(), description="What it lies on or in")
    states: dict[Name, bool | _Number] = Field(default={}, description="Such as open and held")
    absent: bool = False


class ObjectDescription(ObjectState):
    """It is drawn from its geometry if it has any, else as its box, else not at all."""

    name: Name
    kind: Label = ""
    traits: tuple[Trait, ...] = ()
    geometry: Sha256 | None = Field(
        default=None, description="A binary glTF file that has a top-level node of this name"
    )
    box: Box | None = None

    def state(self) -> ObjectState:
        return ObjectState(**{name: getattr(self, name) for name in ObjectState.model_fields})


class RoomDescription(Frozen):
    """An object's instance id is its place in `objects`, counted from 1."""

    name: Name
    build: Label = Field(default="", description="What made it, since names change with versions")
    mocap_origin: ScenePose | None = Field(
        default=None, description="Where mocap's origin stands, unless a headset ties the two"
    )
    objects: tuple[ObjectDescription, ...] = Field(min_length=1, max_length=MAX_OBJECTS)
    timecode: Label = ""

    @model_validator(mode="after")
    def _names_are_keys(self) -> Self:
        ((name, count),) = Counter(each.name for each in self.objects).most_common(1)
        if count > 1:
            raise ValueError(f"{count} of its objects are named {name!r}, and names are keys")
        return self


class Arrangement(Frozen):
    """Every object that differs from its room's description. It replaces the last arrangement."""

    changes: dict[Name, ObjectState] = Field(default={})
    timecode: Label = ""


def moves_stream() -> StreamDescription:
    """A sample each frame, with a row for each object that is not where it was arranged."""
    return StreamDescription(
        name="moves",
        kind=MOVES_KIND,
        timing="uneven",
        dtype="float32",
        shape=(7,),
        ragged=True,
        extras=(Column(name="instance", dtype="uint16"),),
        channels=POSE_CHANNELS,
        units="m",
        coordinate_frame=SCENE_FRAME,
    )


def frame_stream(wearer: Role) -> StreamDescription:
    """A sample each frame: where the headset's room stands in the scene, and the camera's view."""
    return StreamDescription(
        name="frame",
        kind=FRAME_KIND,
        timing="uneven",
        dtype="float32",
        shape=(7,),
        extras=(
            Column(name="fov_deg", dtype="float32"),
            Column(name="size_px", dtype="int32", shape=(2,)),
            Column(name="timecode", dtype="int32", shape=(4,)),
            Column(name="engine_frame", dtype="int64"),
        ),
        channels=POSE_CHANNELS,
        units="m",
        coordinate_frame=SCENE_FRAME,
        wearer=wearer,
    )

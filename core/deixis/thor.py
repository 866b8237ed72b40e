"""Converts AI2-THOR's poses and object metadata to Deixis's.

THOR is left-handed. Negating x makes it right-handed, with glTF's axes.
"""

from typing import Annotated, Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from deixis import geometry
from deixis.errors import BadInputError, describe_invalid
from deixis.fields import Label, Name
from deixis.rotation import Rotation
from deixis.scene import Box, ObjectDescription, RoomDescription, Trait
from deixis.streams import Array

# THOR's cameras look along +z, and ours along -z.
ABOUT_TURN = (0, 0, 0, 0, 1, 0, 0)

_MIRROR = np.array([-1, 1, 1])
# Each box is compared with every other. A real room has under a hundred.
_MOST_BOXES = 5000

_Number = Annotated[float, Field(ge=-1e5, le=1e5)]


class _Vector(BaseModel):
    x: _Number = 0
    y: _Number = 0
    z: _Number = 0

    def array(self) -> Array:
        return np.array([self.x, self.y, self.z])


class _Metadata(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _AlignedBox(_Metadata):
    center: _Vector
    size: _Vector


class _OrientedBox(_Metadata):
    corner_points: list[tuple[_Number, _Number, _Number]] = Field(min_length=8, max_length=8)


class _Object(_Metadata):
    name: Name
    object_id: str = ""
    object_type: Label = ""
    position: _Vector = _Vector()
    rotation: _Vector = _Vector()
    axis_aligned_bounding_box: _AlignedBox
    object_oriented_bounding_box: _OrientedBox | None = None
    parent_receptacles: list[str] | None = None
    pickupable: bool = False
    moveable: bool = False
    receptacle: bool = False
    openable: bool = False
    is_open: bool = False
    openness: _Number = 0
    toggleable: bool = False
    is_toggled: bool = False
    is_picked_up: bool = False


def pose(position: ArrayLike, euler_deg: ArrayLike) -> Array:
    """From THOR's position and its rotation, which turns about z, then x, then y."""
    x_deg, y_deg, z_deg = np.asarray(euler_deg, float)
    turn = Rotation.from_euler("YXZ", np.radians([-y_deg, x_deg, -z_deg]))
    return np.asarray(np.r_[np.asarray(position) * _MIRROR, turn.as_quat()])


def camera_pose(position: ArrayLike, euler_deg: ArrayLike) -> Array:
    return geometry.compose(pose(position, euler_deg), ABOUT_TURN)


def position_and_rotation(of: ArrayLike) -> tuple[Array, Array]:
    """The reverse of `pose`."""
    given = np.asarray(of, float)
    y_deg, x_deg, z_deg = np.degrees(Rotation(given[3:]).as_euler_yxz())
    return given[:3] * _MIRROR, np.array([x_deg, -y_deg, -z_deg])


def room_name(scene_name: str) -> str:
    return scene_name.removesuffix("_physics")


def describe_room(metadata: Any, name: str, build: str = "") -> RoomDescription:
    """From an event's metadata, its list of objects, or those by their objectId.

    Mocap's origin is put on the middle of the floor, since THOR's own may be outside the room.
    """
    if isinstance(metadata, dict):
        metadata = metadata.get("objects", list(metadata.values()))
    if isinstance(metadata, list) and not 0 < len(metadata) <= _MOST_BOXES:
        raise BadInputError(f"it has {len(metadata)} objects, and needs 1 to {_MOST_BOXES}")
    try:
        listed = TypeAdapter(list[_Object]).validate_python(metadata)
    except ValidationError as error:
        raise BadInputError(
            f"it is not AI2-THOR's object metadata ({describe_invalid(error.errors()[:1])})"
        ) from error
    listed.sort(key=lambda each: each.name)
    names = {each.object_id: each.name for each in listed}
    # The floor's own box can overshoot the room by metres.
    furniture = [each for each in listed if each.object_type != "Floor"] or listed
    centres = np.array([each.axis_aligned_bounding_box.center.array() for each in furniture])
    middle = (centres.min(axis=0) + centres.max(axis=0)) / 2 * (1, 0, 1)
    try:
        return RoomDescription(
            name=name,
            build=build,
            mocap_origin=pose(middle.round(2), (0, 0, 0)).tolist(),
            objects=tuple(_describe(each, names) for each in listed),
        )
    except ValidationError as error:
        raise BadInputError(describe_invalid(error.errors()[:1])) from error


def _describe(each: _Object, names: dict[str, str]) -> ObjectDescription:
    at = pose(each.position.array(), each.rotation.array())
    centre, half_axes = _box_of(each)
    back = geometry.invert(at)
    states: dict[str, bool | float] = {}
    if each.openable:
        states |= {"open": each.is_open, "openness": each.openness}
    if each.toggleable:
        states["on"] = each.is_toggled
    if each.is_picked_up:
        states["held"] = True
    return ObjectDescription(
        name=each.name,
        kind=each.object_type,
        pose=at.tolist(),
        rests_on=tuple(names[key] for key in each.parent_receptacles or () if key in names),
        states=states,
        traits=tuple(trait for trait in get_args(Trait) if getattr(each, trait)),
        box=Box(
            centre=(back[:3] + geometry.turn(back, centre)).tolist(),
            half_axes=geometry.turn(back, half_axes).tolist(),
        ),
    )


def _box_of(each: _Object) -> tuple[Array, Array]:
    """An object's centre and half axes. THOR gives an oriented box only for movable objects."""
    if oriented := each.object_oriented_bounding_box:
        corners = np.array(oriented.corner_points) * _MIRROR
        return corners.mean(axis=0), (corners[[1, 3, 4]] - corners[0]) / 2
    aligned = each.axis_aligned_bounding_box
    return aligned.center.array() * _MIRROR, np.diag(np.abs(aligned.size.array()) / 2)

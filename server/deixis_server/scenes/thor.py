"""AI2-THOR's object metadata as a room of boxes.

THOR is left-handed. Negating x makes it ours, as it does glTF's.
"""

import colorsys
import zlib
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.errors import BadInputError, describe_invalid
from deixis.fields import Name
from deixis.streams import Array
from deixis_server.scenes.room import CORNER_SIGNS, Room, SceneObject, box, place

_MIRROR = np.array([-1, 1, 1])
# Gives a flat object an inside, and lets what rests against a side count as within.
_SLACK_M = 1e-3
# Each is held against every other. A real room has under a hundred.
_MOST_BOXES = 5000

_Number = Annotated[float, Field(ge=-1e6, le=1e6)]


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
    object_type: str = ""
    position: _Vector = _Vector()
    rotation: _Vector = _Vector()
    axis_aligned_bounding_box: _AlignedBox
    object_oriented_bounding_box: _OrientedBox | None = None
    pickupable: bool = False
    moveable: bool = False
    receptacle: bool = False
    openable: bool = False
    is_open: bool = False


class _Box(NamedTuple):
    centre: Array
    half_axes: Array

    @property
    def volume(self) -> float:
        return float(abs(np.linalg.det(self.half_axes)))

    def contains(self, points: Array) -> Array:
        lengths = np.linalg.norm(self.half_axes, axis=1)
        along = (points - self.centre) @ self.half_axes.T / np.maximum(lengths, 1e-9)
        return np.asarray((np.abs(along) <= lengths + _SLACK_M).all(axis=-1))


def pose(position: ArrayLike, euler_deg: ArrayLike) -> Array:
    """From THOR's position and its rotation, which turns about z, then x, then y."""
    x_deg, y_deg, z_deg = np.asarray(euler_deg, float)
    turn = Rotation.from_euler("YXZ", [-y_deg, x_deg, -z_deg], degrees=True)
    return np.asarray(np.r_[np.asarray(position) * _MIRROR, turn.as_quat()])


def camera_pose(position: ArrayLike, euler_deg: ArrayLike) -> Array:
    """THOR's cameras look along their z, and ours against it."""
    return geometry.compose(pose(position, euler_deg), (0, 0, 0, 0, 1, 0, 0))


def read_room(metadata: Any) -> Room:
    """From an event's metadata, its list of objects, or those by their objectId."""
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
    boxes = [_box_of(each) for each in listed]
    objects = []
    for each, bounds, held in zip(listed, boxes, _held(listed, boxes), strict=True):
        at = pose(each.position.array(), each.rotation.array())
        back = geometry.invert(at)
        own = _Box(place(back, bounds.centre), geometry.turn(back, bounds.half_axes))
        surface = box(*own, _colour(each.object_type))
        objects.append(SceneObject(each.name, each.object_type, at, (surface,), True, held))
    return Room(tuple(objects))


def _box_of(each: _Object) -> _Box:
    """Only what can move has an oriented box."""
    if oriented := each.object_oriented_bounding_box:
        corners = np.array(oriented.corner_points) * _MIRROR
        return _Box(corners.mean(axis=0), (corners[[1, 3, 4]] - corners[0]) / 2)
    aligned = each.axis_aligned_bounding_box
    return _Box(aligned.center.array() * _MIRROR, np.diag(np.abs(aligned.size.array()) / 2))


def _held(listed: list[_Object], boxes: list[_Box]) -> list[tuple[str, ...]]:
    """A sofa's box is mostly air, and would hide what lies on the sofa. A shut drawer does hide."""
    centres, volumes = np.array([b.centre for b in boxes]), np.array([b.volume for b in boxes])
    corners = np.array([b.centre + CORNER_SIGNS @ b.half_axes for b in boxes])
    small = np.array([each.pickupable for each in listed])
    # Drawers and shelves are parts of what they are in.
    built_in = np.array([o.receptacle and not (o.pickupable or o.moveable) for o in listed])
    within = [
        (outer.contains(corners).all(axis=1) | small & outer.contains(centres))
        & (volumes < outer.volume)
        for outer in boxes
    ]
    shut = [
        rows
        for each, rows in zip(listed, within, strict=True)
        if each.openable and not each.is_open
    ]
    hidden = built_in | np.any(shut, axis=0)
    return [tuple(listed[row].name for row in np.flatnonzero(rows & ~hidden)) for rows in within]


def _colour(kind: str) -> tuple[float, float, float]:
    """Metadata has no colours. These only tell kinds apart."""
    if kind == "Floor":
        return 0.72, 0.68, 0.62
    return colorsys.hsv_to_rgb(zlib.crc32(kind.encode()) / 2**32, 0.5, 0.9)

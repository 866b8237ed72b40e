"""Objects that have only a bounding box, and which objects inside a box stay visible."""

import colorsys
import zlib
from collections.abc import Sequence

import numpy as np

from deixis import geometry
from deixis.errors import BadInputError
from deixis.scene import Box, ObjectDescription, ObjectState
from deixis.streams import Array
from deixis_server.scenes.rooms.room import CORNER_SIGNS, Surface, box

# This margin gives a flat box a volume, and lets an object that touches a side count as inside.
_SLACK_M = 1e-3
# The limit of pairs of a box and an object inside it, because each box's contents need their own
# ray-casting scene. A real room has under 200.
_MOST_HELD = 10_000


def surface_of(bounds: Box, kind: str) -> Surface:
    """Return a box's surface. A box has no colour, so each kind of object gets an invented one."""
    made_up = colorsys.hsv_to_rgb(zlib.crc32(kind.encode()) / 2**32, 0.5, 0.9)
    colour = (0.72, 0.68, 0.62) if kind == "Floor" else made_up
    return box(np.array(bounds.centre), np.array(bounds.half_axes), colour)


def around(surfaces: Sequence[Surface]) -> Array:
    """Return the surfaces' bounding box as four rows: the centre and three half axes."""
    points = np.concatenate([np.zeros((0, 3)), *(each.vertices for each in surfaces)])
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 3))
    return np.vstack([(low + high) / 2, np.diag((high - low) / 2)])


def placed(poses: Array, bounds: Array) -> Array:
    """Transform boxes of shape (n, 4, 3) from their objects' frames into the room."""
    turned = geometry.turn(poses[:, None], bounds)
    turned[:, 0] += poses[:, :3]
    return turned


def contains(bounds: Array, points: Array) -> Array:
    """Test whether boxes of shape (..., 4, 3) contain points of shape (..., 3)."""
    lengths = np.linalg.norm(bounds[..., 1:, :], axis=-1)
    along = np.einsum("...ij,...j->...i", bounds[..., 1:, :], points - bounds[..., 0, :])
    return np.asarray((np.abs(along) / np.maximum(lengths, 1e-9) <= lengths + _SLACK_M).all(-1))


def is_shut(described: ObjectDescription, state: ObjectState) -> bool:
    return "openable" in described.traits and not state.states.get("open")


def held(
    listed: Sequence[ObjectDescription], bounds: Array, is_box: Sequence[bool], shut: Sequence[bool]
) -> list[tuple[str, ...]]:
    """Return, for each box, the objects inside it that stay visible.

    A sofa's box is mostly air, and must not hide a pillow on the sofa. A closed drawer does hide
    its contents.
    """
    centres, volumes = bounds[:, 0], np.abs(np.linalg.det(bounds[:, 1:]))
    corners = centres[:, None] + CORNER_SIGNS @ bounds[:, 1:]
    small = np.array(["pickupable" in each.traits for each in listed], bool)
    # Drawers and shelves are hidden, because they are parts of the furniture around them.
    hidden = np.array(
        ["receptacle" in o.traits and not {"pickupable", "moveable"} & {*o.traits} for o in listed],
        bool,
    )
    within: dict[int, list[int]] = {}
    pairs = 0
    for row in np.flatnonzero(is_box).tolist():
        rows = np.flatnonzero(contains(bounds[row], centres) & (volumes < volumes[row]))
        within[row] = rows[small[rows] | contains(bounds[row], corners[rows]).all(axis=1)].tolist()
        if (pairs := pairs + len(within[row])) > _MOST_HELD:
            raise BadInputError(
                f"the room's boxes lie inside each other over {_MOST_HELD:,} times; check the "
                "sizes of its objects"
            )
        hidden[within[row]] |= shut[row]
    return [
        tuple(listed[inner].name for inner in within.get(row, ()) if not hidden[inner])
        for row in range(len(listed))
    ]

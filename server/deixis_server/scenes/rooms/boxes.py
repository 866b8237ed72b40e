"""Objects that are known only by a box, and what can be seen inside one."""

import colorsys
import zlib
from collections.abc import Sequence

import numpy as np

from deixis import geometry
from deixis.errors import BadInputError
from deixis.scene import Box, ObjectDescription, ObjectState
from deixis.streams import Array
from deixis_server.scenes.rooms.room import CORNER_SIGNS, Surface, box

# Gives a flat object an inside, and lets what rests against a side count as within.
_SLACK_M = 1e-3
# What a box holds is a ray caster's scene of its own. A real room has under 200 such pairs.
_MOST_HELD = 10_000


def surface_of(bounds: Box, kind: str) -> Surface:
    """A box comes with no colour. These only tell kinds apart."""
    made_up = colorsys.hsv_to_rgb(zlib.crc32(kind.encode()) / 2**32, 0.5, 0.9)
    colour = (0.72, 0.68, 0.62) if kind == "Floor" else made_up
    return box(np.array(bounds.centre), np.array(bounds.half_axes), colour)


def around(surfaces: Sequence[Surface]) -> Array:
    """A centre and three half axes, as four rows."""
    points = np.concatenate([np.zeros((0, 3)), *(each.vertices for each in surfaces)])
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 3))
    return np.vstack([(low + high) / 2, np.diag((high - low) / 2)])


def placed(poses: Array, bounds: Array) -> Array:
    """Boxes shaped (n, 4, 3), from their objects' own frames."""
    turned = geometry.turn(poses[:, None], bounds)
    turned[:, 0] += poses[:, :3]
    return turned


def contains(bounds: Array, points: Array) -> Array:
    """Boxes (..., 4, 3) against points (..., 3)."""
    lengths = np.linalg.norm(bounds[..., 1:, :], axis=-1)
    along = np.einsum("...ij,...j->...i", bounds[..., 1:, :], points - bounds[..., 0, :])
    return np.asarray((np.abs(along) / np.maximum(lengths, 1e-9) <= lengths + _SLACK_M).all(-1))


def is_shut(described: ObjectDescription, state: ObjectState) -> bool:
    return "openable" in described.traits and not state.states.get("open")


def held(
    listed: Sequence[ObjectDescription], bounds: Array, is_box: Sequence[bool], shut: Sequence[bool]
) -> list[tuple[str, ...]]:
    """A sofa's box is mostly air, and would hide what lies on the sofa. A shut drawer does hide."""
    centres, volumes = bounds[:, 0], np.abs(np.linalg.det(bounds[:, 1:]))
    corners = centres[:, None] + CORNER_SIGNS @ bounds[:, 1:]
    small = np.array(["pickupable" in each.traits for each in listed], bool)
    # Drawers and shelves are parts of what they are in.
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

"""A room: named objects, each with a pose and with surfaces in its own frame."""

from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from deixis.errors import BadInputError
from deixis.streams import Array

# An instance map has 16 bits, and 0 means no object.
MAX_OBJECTS = 2**16 - 1

CORNER_SIGNS = np.array(list(product((-1, 1), repeat=3)))
# The faces are anticlockwise when seen from outside. The numbers are rows of `CORNER_SIGNS`.
_BOX_QUADS = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
_BOX_FACES = np.array([face for a, b, c, d in _BOX_QUADS for face in ((a, b, c), (a, c, d))])


@dataclass(frozen=True)
class Surface:
    """A triangle mesh.

    `colours` has a row of sRGB values from 0 to 1 per vertex, and multiplies the texture. `texture`
    is bytes of shape (rows, columns, 3), top row first. `uv` (0, 0) is its bottom left.
    """

    vertices: Array
    faces: Array
    colours: Array
    uv: Array | None = None
    texture: Array | None = None


@dataclass(frozen=True)
class SceneObject:
    """`holds` names the objects that are visible inside its box, such as a pillow on a sofa."""

    name: str
    kind: str
    pose: Array
    surfaces: tuple[Surface, ...]
    is_box: bool = False
    holds: tuple[str, ...] = ()


@dataclass(frozen=True)
class Room:
    """An object's instance id is its position in `objects`, counted from 1."""

    objects: tuple[SceneObject, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.objects) <= MAX_OBJECTS:
            raise BadInputError(f"it has {len(self.objects)} objects, and needs 1 to {MAX_OBJECTS}")
        ((name, count),) = Counter(each.name for each in self.objects).most_common(1)
        if count > 1:
            raise BadInputError(
                f"{count} of its objects are named {name!r}, but names must be unique"
            )

    def instance_ids(self) -> dict[str, int]:
        return {each.name: number for number, each in enumerate(self.objects, start=1)}


def box(centre: Array, half_axes: Array, colour: ArrayLike) -> Surface:
    """Return a box. Each row of `half_axes` goes from the centre to the middle of a side."""
    faces = _BOX_FACES if np.linalg.det(half_axes) >= 0 else _BOX_FACES[:, ::-1]
    return Surface(centre + CORNER_SIGNS @ half_axes, faces, np.tile(colour, (8, 1)))


def place(pose: ArrayLike, points: Array) -> Array:
    """Transform points from a pose's local frame into the outer frame."""
    given = np.array(pose, float)
    return np.asarray(given[:3] + points @ Rotation(given[3:]).as_matrix().T)

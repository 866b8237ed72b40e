"""The few solids that the demo's furniture is made of. Metres, y up, faces anticlockwise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from deixis.streams import Array

Triple = tuple[float, float, float]

_BOX_QUADS = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))


@dataclass(frozen=True)
class Part:
    """Its paint is a colour such as "#3f7d5a", or a picture, whose top left is `uv` (0, 0)."""

    vertices: Array
    faces: Array
    paint: str | Image.Image
    uv: Array | None = None

    def at(self, x: float, y: float, z: float) -> "Part":
        return replace(self, vertices=self.vertices + np.array([x, y, z]))

    def turned(self, axes: str, *degrees: float) -> "Part":
        turn = Rotation.from_euler(axes, [degrees], degrees=True)
        return replace(self, vertices=turn.apply(self.vertices))


def _triangles(quads: Iterable[Sequence[int]]) -> Array:
    return np.array([face for a, b, c, d in quads for face in ((a, b, c), (a, c, d))])


def _rings(points: Array, paint: str) -> Part:
    """Skins closed rings, shaped (rings, points, 3), from the lowest up."""
    rings, count, _ = points.shape
    quads = (
        (low + i, low + (i + 1) % count, low + count + (i + 1) % count, low + count + i)
        for low, i in product(range(0, (rings - 1) * count, count), range(count))
    )
    return Part(points.reshape(-1, 3), _triangles(quads), paint)


def box(size: Triple, paint: str) -> Part:
    """Like the other solids, it stands on the origin."""
    corners = np.array(list(product((-0.5, 0.5), (0, 1), (-0.5, 0.5))))
    return Part(corners * size, _triangles(_BOX_QUADS), paint)


def lathe(profile: Sequence[tuple[float, float]], paint: str, sides: int = 20) -> Part:
    """`profile` has radii and heights."""
    angles = np.arange(sides) * 2 * np.pi / sides
    rings = [[(r * np.sin(a), y, r * np.cos(a)) for a in angles] for r, y in profile]
    return _rings(np.array(rings), paint)


def cylinder(radius: float, height: float, paint: str, sides: int = 20) -> Part:
    return lathe([(0, 0), (radius, 0), (radius, height), (0, height)], paint, sides)


def cushion(size: Triple, paint: str, roundness: float = 0.3, sides: int = 20) -> Part:
    """A superellipsoid: a box at a roundness of 0, and an egg at 1."""

    def bent(values: Array) -> Array:
        return np.asarray(np.sign(values) * np.abs(values.round(9)) ** roundness)

    up = np.linspace(-np.pi / 2, np.pi / 2, sides // 2 + 1)[:, None]
    around = np.arange(sides) * 2 * np.pi / sides
    x, z = (bent(np.cos(up)) * bent(part(around)) for part in (np.sin, np.cos))
    y = np.broadcast_to(1 + bent(np.sin(up)), x.shape)
    return _rings(np.stack([x, y, z], axis=-1) * size / 2, paint)


def leaf(length: float, paint: str) -> Part:
    """Folded along its rib, which leads from the origin along +z and droops."""
    rib = [(0, 0, 0), (0, 0.02, 0.35), (0, 0, 0.7), (0, -0.1, 1)]
    edges = [(x * across, 0.06, z) for x in (1, -1) for across, z in ((0.22, 0.3), (0.19, 0.68))]
    half = [(0, 1, 4), (1, 2, 5), (1, 5, 4), (2, 3, 5)]
    other = [(0, 6, 1), (1, 7, 2), (1, 6, 7), (2, 7, 3)]
    return Part(np.array(rib + edges) * length, np.array(half + other), paint)


def sheet(width: float, height: float, picture: Image.Image) -> Part:
    """Upright, and facing +z."""
    uv = np.array([(0.0, 1.0), (1, 1), (1, 0), (0, 0)])
    vertices = np.column_stack([(uv[:, 0] - 0.5) * width, (1 - uv[:, 1]) * height, np.zeros(4)])
    return Part(vertices, _triangles([(0, 1, 2, 3)]), picture, uv)


def joined(parts: Sequence[Part]) -> Part:
    """In the first one's colour."""
    firsts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
    faces = np.concatenate([part.faces + first for part, first in zip(parts, firsts, strict=True)])
    return Part(np.concatenate([part.vertices for part in parts]), faces, parts[0].paint)

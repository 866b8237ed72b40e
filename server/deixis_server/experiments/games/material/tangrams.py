"""Generates tangrams from a seed: seven pieces edge to edge, with a rule-based description."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from deixis.streams import Array
from deixis_server.experiments.games.material.descriptions import Description

MAX_FIGURES = 500

# The pieces' corners, anticlockwise. They are cut from a square of side 4.
_LARGE, _SMALL = ((0, 0), (4, 0), (2, 2)), ((0, 0), (2, 0), (1, 1))
_MEDIUM, _SQUARE = ((0, 0), (2, 0), (0, 2)), ((1, 0), (2, 1), (1, 2), (0, 1))
_SLANTS = (((0, 0), (2, 0), (3, 1), (1, 1)), ((1, 0), (3, 0), (2, 1), (0, 1)))
_SIDE_PX, _SMOOTHING, _TOLERANCE = 224, 3, 1e-6
_MOST_ALIKE_IOU = 0.8


class Tangram(NamedTuple):
    """Corners are complex numbers, with the imaginary part upwards."""

    pieces: list[Array]
    attributes: tuple[str, ...]


def figures(count: int, seed: int) -> list[Tangram]:
    """Generate figures that differ in look and description. More figures extend the same list."""
    return list(islice(_distinct(random.Random(seed)), count))


def _distinct(rng: random.Random) -> Iterator[Tangram]:
    said, silhouettes = set(), np.empty((0, 32, 32), bool)
    while True:
        figure = Tangram(pieces := _laid(rng), _attributes(np.concatenate(pieces)))
        own = np.asarray(drawn(figure, 32).convert("L")) < 128
        alike = (silhouettes & own).sum((1, 2)) > _MOST_ALIKE_IOU * (silhouettes | own).sum((1, 2))
        if figure.attributes not in said and not alike.any():
            said.add(figure.attributes)
            silhouettes = np.concatenate([silhouettes, own[None]])
            yield figure


def _laid(rng: random.Random) -> list[Array]:
    shapes = [_LARGE, _LARGE, _MEDIUM, _SMALL, _SMALL, _SQUARE, rng.choice(_SLANTS)]
    waiting = [np.array(each) @ (1, 1j) for each in rng.sample(shapes, len(shapes))]
    laid = [waiting.pop() * np.exp(0.25j * np.pi * rng.randrange(8))]
    while waiting:
        host, piece = rng.choice(laid), waiting[-1]
        at, own = rng.randrange(len(host)), rng.randrange(len(piece))
        turn = (host[at - 1] - host[at]) / (piece[own] - piece[own - 1])
        # The two edges lie along each other, and share one end or the other.
        end = rng.randrange(2)
        moved = (piece - piece[own - 1 + end]) * turn / abs(turn) + host[at - end]
        if all(_apart(moved, each) or _apart(each, moved) for each in laid):
            laid.append(moved)
            waiting.pop()
    return laid


def _apart(one: Array, other: Array) -> bool:
    """Whether the other piece lies wholly outside one edge of this convex piece."""
    edges = np.roll(one, -1) - one
    inside = ((other[None] - one[:, None]) * edges.conj()[:, None]).imag
    return bool((inside.max(axis=1) < _TOLERANCE).any())


def _attributes(corners: Array) -> tuple[str, ...]:
    x, y = corners.real, corners.imag
    ratio = np.ptp(y) / np.ptp(x)
    build = "tall" if ratio > 1.25 else "wide" if ratio < 0.8 else "about as wide as it is tall"
    across, up = ("on the left", "in the middle", "on the right"), ("low", "halfway up", "high")
    return (
        build,
        _extreme("top", y, x, across),
        _extreme("bottom", -y, x, across),
        _extreme("left side", -x, y, up),
        _extreme("right side", x, y, up),
    )


def _extreme(side: str, outwards: Array, along: Array, thirds: tuple[str, str, str]) -> str:
    ends = np.unique(along[outwards > outwards.max() - _TOLERANCE].round(5))
    if len(ends) > 1:
        return f"its {side} ends level, at two or more corners"
    third = min(2, int(3 * (ends[0] - along.min()) / np.ptp(along) + _TOLERANCE))
    return f"its {side} ends in a point {thirds[third]}"


def drawn(figure: Tangram, side_px: int = _SIDE_PX) -> Image.Image:
    corners, large_px = np.concatenate(figure.pieces), side_px * _SMOOTHING
    x, y = corners.real, corners.imag
    middle = complex(x.min() + x.max(), y.min() + y.max()) / 2
    scale = 0.9 * large_px / max(np.ptp(x), np.ptp(y))
    pen = ImageDraw.Draw(picture := Image.new("RGB", (large_px, large_px), "white"))
    for piece in figure.pieces:
        placed = ((piece - middle) * scale).conj() + (1 + 1j) * large_px / 2
        # Points are rounded, so that all processors draw the same pixels.
        points = [(round(each.real, 3), round(each.imag, 3)) for each in placed.tolist()]
        pen.polygon(points, "black")
        pen.line([*points, points[0]], "black", 2)
    return picture.reduce(_SMOOTHING)


def described(named: dict[str, Tangram]) -> list[Description]:
    """Describe the figures. The least informative attribute is the most common one."""
    counts = Counter(each for figure in named.values() for each in figure.attributes)
    return [
        Description(
            image=name,
            description=f"The figure is {'; '.join(figure.attributes)}.",
            attributes=figure.attributes,
            least_informative=max(figure.attributes, key=counts.__getitem__),
            author="written by rule",
        )
        for name, figure in named.items()
    ]

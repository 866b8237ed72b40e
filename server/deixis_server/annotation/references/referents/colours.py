"""Computes the share of an object's surface that has each basic colour."""

import colorsys
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from deixis_server.scenes.rendering.builtin import paint
from deixis_server.scenes.rooms.room import Surface

_SAMPLES = 200
# The hue, in degrees, at which each colour's range ends.
_ENDS_DEG = (14, 36, 68, 165, 195, 255, 300, 342)
_HUES = ("red", "orange", "yellow", "green", "teal", "blue", "purple", "pink", "red")


def colour_name(red: float, green: float, blue: float) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(red, green, blue)
    name = _HUES[bisect(_ENDS_DEG, 360 * hue)]
    if value < 0.15 or (value < 0.32 and saturation < 0.25):
        return "black"
    if saturation < 0.12:
        return "white" if value > 0.8 else "grey"
    if name in ("red", "orange", "yellow") and value < (0.45 if name == "red" else 0.62):
        return "brown"
    if saturation < 0.4 and 360 * hue < 22:
        return "pink"
    if name in ("orange", "yellow") and saturation < 0.5:
        return "beige"
    return name


def colour_shares(surfaces: Sequence[Surface]) -> dict[str, float]:
    corners = [each.vertices[each.faces] for each in surfaces]
    areas = [
        np.linalg.norm(np.cross(c[:, 1] - c[:, 0], c[:, 2] - c[:, 0]), axis=1) for c in corners
    ]
    total, random = sum(each.sum() for each in areas), np.random.default_rng(0)
    shares: dict[str, float] = defaultdict(float)
    for surface, area in zip(surfaces, areas, strict=True):
        if (share := area.sum() / (total or 1)) > 0:
            count = int(np.ceil(share * _SAMPLES))
            faces = random.choice(len(area), count, p=area.astype(float) / area.astype(float).sum())
            painted = paint(surface, faces, random.dirichlet(np.ones(3), count)[:, :2])
            for colour in np.broadcast_to(painted, (count, 3)).tolist():
                shares[colour_name(*colour)] += share / count
    return dict(shares)

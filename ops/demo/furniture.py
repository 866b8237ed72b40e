"""The parts of each piece in the demo room. A piece stands on its origin, and faces +z."""

from collections import defaultdict
from itertools import product

import numpy as np
from demo.shapes import Part, box, cushion, cylinder, joined, lathe, leaf, sheet
from PIL import Image

OAK, WALNUT, WHITE, IRON, BRASS = "#c99f6b", "#6e4a30", "#f7f5f0", "#33363b", "#c9a24a"
_SIDES = (-1, 1)
_SPINES = ("#b5402f", "#2f5d8a", "#e0b13f", "#3e7a5e", "#ece4d2", "#70487f", "#d9793a")


def _legs(x: float, z: float, height: float, paint: str) -> list[Part]:
    leg = lathe([(0, 0), (0.016, 0), (0.028, height), (0, height)], paint, 8)
    return [leg.at(i * x, 0, j * z) for i, j in product(_SIDES, _SIDES)]


def _frame(width: float, height: float, bar: float, depth: float, paint: str) -> list[Part]:
    """Around an opening of that size."""
    return [
        *(box((bar, height, depth), paint).at(x * (width + bar) / 2, 0, depth / 2) for x in _SIDES),
        *(box((width + 2 * bar, bar, depth), paint).at(0, y, depth / 2) for y in (-bar, height)),
    ]


def wall(length: float, height: float, paint: str) -> list[Part]:
    return [
        box((length + 0.2, height, 0.1), paint).at(0, 0, -0.05),
        box((length, 0.1, 0.015), WHITE).at(0, 0, 0.0075),
    ]


def seating(seats: int, paint: str, darker: str) -> list[Part]:
    width = 0.6 * seats
    middles = (np.arange(seats) - (seats - 1) / 2) * 0.6
    return [
        cushion((width + 0.2, 0.22, 0.84), darker, 0.15).at(0, 0.12, 0),
        cushion((width + 0.2, 0.66, 0.18), darker, 0.2).at(0, 0.14, -0.35),
        *(cushion((0.2, 0.52, 0.88), darker).at(x * (width / 2 + 0.09), 0.12, 0) for x in _SIDES),
        *(cushion((0.6, 0.16, 0.68), paint).at(x, 0.31, 0.1) for x in middles),
        *(cushion((0.6, 0.46, 0.19), paint).turned("x", -12).at(x, 0.44, -0.17) for x in middles),
        *_legs(width / 2 + 0.07, 0.34, 0.14, WALNUT),
    ]


def pillow(paint: str) -> list[Part]:
    return [cushion((0.4, 0.14, 0.38), paint, 0.5).at(0, -0.07, -0.19).turned("x", 68)]


def table(width: float, height: float, depth: float) -> list[Part]:
    return [
        box((width, 0.04, depth), WALNUT).at(0, height - 0.04, 0),
        *_legs(width / 2 - 0.07, depth / 2 - 0.07, height - 0.04, WALNUT),
    ]


def cup(paint: str) -> list[Part]:
    profile = [(0, 0), (0.036, 0), (0.05, 0.03), (0.052, 0.11), (0.046, 0.11), (0.045, 0.09)]
    ring = [(0.028 + 0.007 * np.cos(a), 0.007 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 7)]
    return [
        lathe(profile, paint),
        lathe(ring, paint, 12).turned("x", 90).at(0.072, 0.062, 0),
        cylinder(0.045, 0.002, "#7a4a22").at(0, 0.088, 0),
    ]


def lamp(height: float, radius: float, paint: str) -> list[Part]:
    shade = 1.5 * radius
    return [
        lathe([(radius, height - shade), (0.65 * radius, height), (0, height)], paint),
        cylinder(0.016, height - shade / 2, BRASS, 8),
        cylinder(0.65 * radius, 0.03, IRON),
    ]


def picture(width: float, height: float, image: Image.Image, paint: str) -> list[Part]:
    return [sheet(width, height, image).at(0, 0, 0.02), *_frame(width, height, 0.05, 0.04, paint)]


def window(width: float, height: float, outside: Image.Image) -> list[Part]:
    return [
        sheet(width, height, outside).at(0, 0, 0.01),
        *_frame(width, height, 0.07, 0.05, WHITE),
        box((0.04, height, 0.04), WHITE).at(0, 0, 0.02),
        box((width, 0.035, 0.035), WHITE).at(0, 0.68 * height, 0.02),
        box((width + 0.2, 0.035, 0.16), WHITE).at(0, -0.1, 0.08),
    ]


def curtains(apart: float, height: float, paint: str) -> list[Part]:
    fold = cylinder(0.045, height, paint, 8)
    return [
        *(joined([fold.at(x * (apart / 2 + 0.07 * n), 0, 0) for n in range(6)]) for x in _SIDES),
        cylinder(0.014, apart + 1, IRON, 8).turned("z", 90).at(apart / 2 + 0.5, height, 0),
    ]


def door() -> list[Part]:
    panel = box((0.62, 0.72, 0.012), "#dfe5e8")
    return [
        box((0.88, 2.03, 0.03), "#eef1f2").at(0, 0, 0.015),
        *_frame(0.88, 2.03, 0.08, 0.045, OAK)[:2],
        box((1.04, 0.08, 0.045), OAK).at(0, 2.03, 0.0225),
        *(panel.at(0, y, 0.036) for y in (0.18, 1.14)),
        box((0.13, 0.025, 0.05), BRASS).at(0.33, 1.0, 0.055),
    ]


def bookshelf() -> list[Part]:
    width, height, depth, random = 1.3, 2.0, 0.34, np.random.default_rng(1)
    shelves = np.linspace(0.06, height - 0.03, 6)
    books = []
    for y in shelves[:-1]:
        x, end = -width / 2 + 0.01, width / 2 - random.uniform(0.28, 0.45)
        while x < end:
            thick, tall = random.uniform(0.04, 0.065), random.uniform(0.22, 0.32)
            book = box((thick - 0.007, tall, 0.2), _SPINES[random.integers(len(_SPINES))])
            volumes = x + thick * (0.5 + np.arange(random.integers(2, 5)))
            books.append(
                joined([book.at(v, y + 0.03, random.uniform(0.02, 0.06)) for v in volumes])
            )
            x += thick * len(volumes)
    return [
        box((width, height, 0.02), "#8f6c44").at(0, 0, 0.01 - depth / 2),
        *(box((0.03, height, depth), OAK).at(x * (width / 2 + 0.015), 0, 0) for x in _SIDES),
        *(box((width, 0.03, depth), OAK).at(0, y, 0) for y in shelves),
        *books,
    ]


def sideboard() -> list[Part]:
    return [
        box((1.2, 0.52, 0.4), WALNUT).at(0, 0.18, 0),
        *(box((0.56, 0.45, 0.015), OAK).at(0.29 * x, 0.215, 0.205) for x in _SIDES),
        *(box((0.02, 0.1, 0.02), IRON).at(0.05 * x, 0.42, 0.22) for x in _SIDES),
        *_legs(0.52, 0.14, 0.18, WALNUT),
    ]


def plant() -> list[Part]:
    count, leaves = 120, defaultdict(list)
    for number in range(count):
        up = number / count
        shades = ("#e3c93f", "#cdbb3a") if up > 0.72 else ("#2f7a3d", "#47964a")
        blade = leaf(0.4 - 0.08 * up, paint := shades[number % 2])
        # Each leaf is the golden angle on from the last, as on a real stem.
        blade = blade.at(0, 0, 0.02).turned("xy", 5 - 50 * up - number * 7 % 25, 137.5 * number)
        leaves[paint].append(blade.at(0, 0.5 + 0.8 * up, 0))
    return [
        lathe([(0, 0), (0.15, 0), (0.21, 0.38), (0.19, 0.38), (0.185, 0.34)], "#bd6a45"),
        cylinder(0.186, 0.01, "#3d2c20").at(0, 0.33, 0),
        cylinder(0.022, 0.97, "#5c4a2c", 8).at(0, 0.33, 0),
        *map(joined, leaves.values()),
    ]


def vase(paint: str) -> list[Part]:
    return [
        lathe([(0, 0), (0.05, 0), (0.09, 0.1), (0.08, 0.18), (0.03, 0.26), (0.045, 0.32)], paint)
    ]


def radio() -> list[Part]:
    return [
        cushion((0.32, 0.19, 0.13), "#c8452f", 0.2, 16),
        box((0.16, 0.12, 0.01), "#ece4d2").at(-0.05, 0.035, 0.063),
        cylinder(0.028, 0.02, BRASS, 12).turned("x", 90).at(0.09, 0.095, 0.06),
        cylinder(0.004, 0.25, IRON, 6).turned("z", -25).at(0.1, 0.18, 0),
    ]


def clock() -> list[Part]:
    hands = ((0.1, 55), (0.14, -60))
    return [
        cylinder(0.19, 0.03, IRON, 28).turned("x", 90),
        cylinder(0.17, 0.035, WHITE, 28).turned("x", 90),
        *(box((0.014, m, 0.004), IRON).turned("z", deg).at(0, 0, 0.04) for m, deg in hands),
    ]


def robot_vacuum() -> list[Part]:
    return [
        cylinder(0.17, 0.08, "#3c4148"),
        cylinder(0.14, 0.006, "#d7dbe0").at(0, 0.08, 0),
        cylinder(0.035, 0.02, "#3c4148", 12).at(0, 0.086, 0.07),
    ]

"""Parses a camera's position, rotation and size from the command line or from a URL's query."""

import math
import re
from typing import Literal

from deixis import thor
from deixis.errors import BadInputError
from deixis.streams import Array
from deixis_server.scenes.rendering.camera import MAX_SIDE_PX

RendererName = Literal["builtin", "blender", "thor"]


def camera_pose(position: str, rotation: str, dashes: str = "") -> Array:
    """Parse a pose that is given on AI2-THOR's axes, with its Euler angles in degrees."""
    return thor.camera_pose(
        _three(f"{dashes}position", position), _three(f"{dashes}rotation", rotation)
    )


def size_px(text: str, name: str = "size") -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
    if not sides or not all(1 <= int(side) <= MAX_SIDE_PX for side in sides.groups()):
        raise BadInputError(
            f"{name} must be as in 640x480, and up to {MAX_SIDE_PX} a side, not {text[:40]!r}."
        )
    return int(sides[1]), int(sides[2])


def _three(name: str, text: str) -> list[float]:
    try:
        numbers = [float(part) for part in text.strip("()[] ").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != 3 or not all(math.isfinite(n) and abs(n) <= 1e6 for n in numbers):
        raise BadInputError(
            f"{name} must be three numbers, as in {name}=-1.5,1.6,0, not {text[:60]!r}."
        )
    return numbers

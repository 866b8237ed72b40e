"""Converts THOR's depth and segmentation frames to metres and named instance ids."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from deixis.scene import MAX_OBJECTS
from deixis.streams import Array

UNKNOWN = "unknown"

# The background colour of the segmentation frame.
_BLUE = 0x0000FF


def metres(depth: Array, near_m: float, far_m: float) -> Array:
    """Correct THOR's depth, which its shader scales by far - near instead of far. 0 is no hit."""
    depth_m = depth * (far_m / (far_m - near_m))
    return np.where((depth_m > 0) & (depth_m < far_m * 0.9999), depth_m, 0).astype(np.float32)


def colour_names(table: Iterable[Mapping[str, Any]], names: Mapping[str, str]) -> dict[int, str]:
    """Each segmentation colour's object name, from an event's table and names by objectId.

    The table also lists the room's structure, as in `Wall|0|1.2|3`. It can be stale once objects
    are placed, so their colours are computed as Unity does it.
    """
    colours = {
        int.from_bytes(hashlib.md5(key.encode(), usedforsecurity=False).digest()[:3]): name
        for key, name in names.items()
    }
    for entry in table:
        colour, key = int.from_bytes(bytes(entry["color"][:3])), entry["name"]
        if key in names:
            colours[colour] = names[key]
        else:
            colours.setdefault(colour, key.partition("|")[0].strip()[:200] or UNKNOWN)
    return colours


def instances(
    frame: Array, depth_m: Array, colours: Mapping[int, str]
) -> tuple[Array, tuple[str, ...]]:
    """Ids from 1 for what has pixels. THOR's own `visible` only says what is near the agent."""
    packed = frame[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    present, places = np.unique(packed, return_inverse=True)
    found = [colours.get(each, "" if each == _BLUE else UNKNOWN) for each in present.tolist()]
    names = sorted(set(found) - {""})[:MAX_OBJECTS]
    ids = {name: number for number, name in enumerate(names, 1)}
    result = np.array([ids.get(name, 0) for name in found], np.uint16)[places].reshape(packed.shape)
    # Glass has a colour of its own and no depth; the sky has neither.
    result[(result == ids.get(UNKNOWN, 0)) & (depth_m == 0)] = 0
    if UNKNOWN in ids and not (result == ids[UNKNOWN]).any():
        result[result > ids[UNKNOWN]] -= 1
        names.remove(UNKNOWN)
    return result, tuple(names)


def covering_fov_deg(fov_deg: float, size_px: tuple[int, int], window_px: tuple[int, int]) -> float:
    """The field of view with which a window of another aspect ratio covers the whole picture."""
    wider = max(1, size_px[0] / size_px[1] * window_px[1] / window_px[0])
    return math.degrees(2 * math.atan(math.tan(math.radians(fov_deg) / 2) * wider))


def fit(frame: Array, size_px: tuple[int, int]) -> Array:
    """The nearest pixels of a frame that was drawn with `covering_fov_deg`."""
    (width, height), (rows, columns) = size_px, frame.shape[:2]
    scale = min(rows / height, columns / width)
    down = (np.arange(height) + 0.5 - height / 2) * scale + rows / 2
    across = (np.arange(width) + 0.5 - width / 2) * scale + columns / 2
    return np.asarray(frame[np.ix_(down.astype(int), across.astype(int))])

"""Bounding boxes and IoU as in MM-Conv: x1, y1, x2, y2 in pixels, with no +1 in an area."""

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]
Size = tuple[int, int]


def mask_box(mask: Image.Image) -> Box | None:
    """Return the box of the pixels that are neither black nor transparent, or None."""
    if mask.mode in ("P", "PA", "LA", "RGBA"):
        values = np.asarray(mask.convert("RGBA"))
        target = values[..., :3].any(axis=2) & (values[..., 3] > 0)
    else:
        target = np.asarray(np.atleast_3d(np.asarray(mask)).any(axis=2))
    columns, rows = (np.flatnonzero(target.any(axis=axis)).tolist() for axis in (0, 1))
    return (columns[0], rows[0], columns[-1], rows[-1]) if rows else None


def iou(one: Box, other: Box) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    if width <= 0 or height <= 0:
        return 0.0
    return width * height / (_area(one) + _area(other) - width * height)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def clipped(box: Box, size: Size) -> Box:
    x1, y1, x2, y2 = np.clip(box, 0, size * 2).round(2).tolist()
    return x1, y1, x2, y2

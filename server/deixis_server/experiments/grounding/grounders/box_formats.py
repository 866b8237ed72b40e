"""Asks for and parses the box formats of models. docs/benchmark-models.md has their sources."""

import math
import re
from typing import Literal

import numpy as np

from deixis_server.experiments.grounding.boxes import Box, Size, clipped

Convention = Literal[
    "pixels", "qwen2.5", "thousandths", "thousandths-yx", "fractions", "padded-fractions"
]

# Qwen2.5-VL's processor does not resize a picture within these limits, even at its strictest
# settings.
_QWEN_STEP_PX, _QWEN_LEAST_PIXELS, _QWEN_MOST_PIXELS = 28, 4 * 28**2, 1280 * 28**2

_NUMBER = r"\s*\"?(-?(?:\d{1,9}(?:\.\d*)?|\.\d+))\"?\s*"
_WRITTEN = [
    rf"[\[(]{_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}[\])]",
    rf"[\[(]{_NUMBER},{_NUMBER}[\])]\s*,\s*[\[(]{_NUMBER},{_NUMBER}[\])]",
    r"\W{1,20}".join(rf"{name}\"?\s*[:=]{_NUMBER}" for name in ("x1", "y1", "x2", "y2")),
    rf"\A{_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\Z",
]
_BOX = re.compile("|".join(_WRITTEN))


def sent_size(convention: Convention, size: Size) -> Size:
    """Return the size at which to send a picture.

    Qwen2.5-VL answers in pixels of the picture after its own resizing, so it gets a size that it
    does not change.
    """
    if convention != "qwen2.5":
        return size
    steps, area = np.array(size) / _QWEN_STEP_PX, size[0] * size[1]
    near = steps.round() * _QWEN_STEP_PX
    if near.prod() > _QWEN_MOST_PIXELS:
        near = np.floor(steps * math.sqrt(_QWEN_MOST_PIXELS / area)).clip(1) * _QWEN_STEP_PX
    elif near.prod() < _QWEN_LEAST_PIXELS:
        near = np.ceil(steps * math.sqrt(_QWEN_LEAST_PIXELS / area)) * _QWEN_STEP_PX
    return int(near[0]), int(near[1])


def form(convention: Convention, size: Size) -> str:
    """Return the sentence that asks for a box in this format."""
    if convention == "qwen2.5":
        return 'Answer with its bounding box in JSON, as {"bbox_2d": [x1, y1, x2, y2]}.'
    order = "[y1, x1, y2, x2]" if convention == "thousandths-yx" else "[x1, y1, x2, y2]"
    units = {
        "pixels": f"in pixels of this {size[0]} by {size[1]} picture",
        "thousandths": "scaled from 0 to 1000",
        "thousandths-yx": "scaled from 0 to 1000",
    }.get(convention, "scaled from 0 to 1")
    return f"Answer with its bounding box alone, as {order}, {units}."


def first_box(text: str, convention: Convention, size: Size) -> Box | None:
    """Parse the first box in a reply, into pixels of the original picture of `size`."""
    if not (found := _BOX.search(text)):
        return None
    corners = np.array([float(each) for each in found.groups() if each]).reshape(2, 2)
    if convention == "padded-fractions":
        corners = corners * max(size) - (max(size) - np.array(size)) // 2
    elif convention == "fractions":
        corners = corners * size
    elif convention.startswith("thousandths"):
        corners = (corners[:, ::-1] if convention.endswith("yx") else corners) * size / 1000
    else:
        corners = corners * size / sent_size(convention, size)
    return clipped(tuple(corners.ravel()), size)

"""Writes one C3D file with ezc3d.

It runs in a process of its own because ezc3d 1.7 never frees 56 bytes of each point of each frame,
which is gigabytes for an hour.
"""

from typing import Any

import ezc3d
import numpy as np
from numpy.typing import NDArray


def write(
    path: str,
    parameters: dict[tuple[str, str], list[Any]],
    events: list[tuple[Any, ...]],
    points_mm: NDArray[np.float32],
) -> None:
    """`points_mm` is (frames, points, 3), with NaN for none."""
    file = ezc3d.c3d()
    for (group, name), values in parameters.items():
        if name in file["parameters"].get(group, ()):
            file["parameters"][group][name]["value"] = values
        else:
            file.add_parameter(group, name, *values)
    for event in events:
        file.add_event(*event)
    invalid = np.asarray(~np.isfinite(points_mm).all(axis=-1))
    file["data"]["points"] = np.where(invalid[..., None], np.nan, points_mm).T
    file["data"]["meta_points"]["residuals"] = np.where(invalid, -1.0, 0.0).T[None]
    del file["data"]["rotations"]
    file.write(path)

"""Picks the pose of a head or a hand out of a stream's samples, in its own frame with y up."""

from collections.abc import Mapping, Sequence

import numpy as np

from deixis import geometry
from deixis.calibration import Track
from deixis.clock_fit import Ints
from deixis.streams import POSE_CHANNELS, Array, StreamDescription

# The bones' names in Motive, FBX or BVH, and Unreal, after any `prefix:`.
BONE_NAMES = {
    "head": ("head",),
    "left": ("lhand", "lefthand", "hand_l"),
    "right": ("rhand", "righthand", "hand_r"),
}


def is_z_up(description: StreamDescription) -> bool:
    return "z up" in description.coordinate_frame


def bone_row(description: StreamDescription, part: str) -> int | None:
    names = [bone.name.rpartition(":")[2].lower() for bone in description.bones]
    return next((names.index(name) for name in BONE_NAMES[part] if name in names), None)


def can_be_head(description: StreamDescription) -> bool:
    if description.kind == "skeleton":
        return description.bone_space is not None and bone_row(description, "head") is not None
    return (description.kind, description.shape) == ("rigid_body", (7,))


def is_headset(description: StreamDescription) -> bool:
    return (description.kind, description.shape, description.ragged) == ("head_pose", (7,), False)


def tracked(description: StreamDescription, arrays: Mapping[str, Array]) -> Array | None:
    """Which rows, or which of their items, hold a measurement. None if the stream does not say."""
    if description.kind == "rigid_body" and "flags" in arrays:
        return np.asarray(arrays["flags"].astype(int) & 1 > 0)
    if description.kind in ("head_pose", "gaze") and "valid" in arrays:
        return np.asarray(arrays["valid"] > 0)
    return None


def measured(description: StreamDescription, arrays: Mapping[str, Array]) -> Array:
    """The values, with NaN for those that were not tracked."""
    values = arrays["values"].astype(float)
    if (said := tracked(description, arrays)) is not None:
        values[~said] = np.nan
    if description.kind == "marker_set":
        values[~values.any(axis=-1)] = np.nan  # Zeros mean an unseen marker.
    return values


def holds_poses(description: StreamDescription) -> bool:
    return description.channels == POSE_CHANNELS or description.kind == "skeleton"


def finger_chains(description: StreamDescription, wrist: int) -> list[list[int]]:
    """The rows of each finger's bones, from the hand outwards."""
    return chains_from(geometry.parent_rows(description.bones), wrist)


def chains_from(parents: list[int | None], wrist: int) -> list[list[int]]:
    chains = [[row] for row, parent in enumerate(parents) if parent == wrist]
    for chain in chains:
        while chain[-1] in parents and len(chain) < len(parents):
            chain.append(parents.index(chain[-1]))
    return [chain for chain in chains if len(chain) > 1]


def track(
    description: StreamDescription, time_ns: Ints, arrays: Mapping[str, Array], part: str = "head"
) -> Track:
    """The tracked poses of a skeleton's `part`, or of a stream of single poses."""
    poses = arrays["values"].astype(float)
    if description.bones:
        rows = from_root(geometry.parent_rows(description.bones), bone_row(description, part) or 0)
        if description.bone_space == "parent" and len(poses):
            poses = geometry.to_global(poses[:, rows], [None, *range(len(rows) - 1)])[:, -1]
        else:
            poses = poses[:, rows[-1]]
    good = geometry.usable(poses)
    if (said := tracked(description, arrays)) is not None:
        good &= said
    if description.bones:
        # A skeleton has no usable tracked flag, but one that is lost repeats its last pose.
        good[1:] &= (poses[1:] != poses[:-1]).any(axis=1)
    poses = geometry.from_z_up(poses) if is_z_up(description) else poses
    return Track(time_ns[good], poses[good])


def from_root(parents: Sequence[int | None], row: int) -> list[int]:
    rows = [row]
    while (parent := parents[rows[0]]) is not None and parent not in rows:
        rows.insert(0, parent)
    return rows

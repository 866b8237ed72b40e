"""Motive's 21-bone skeleton, posed from where its hips, feet, hands and eyes should be.

At rest it stands in a T, facing +z with its left arm along +x. Arrays have a row per frame.
"""

from dataclasses import dataclass, field

import numpy as np

from deixis import geometry
from deixis.rotation import Rotation
from deixis.streams import Array

SIDES = {"L": 1, "R": -1}
HIP_HEIGHT_M = 0.93
ANKLE_HEIGHT_M = 0.07
# Midway between them, in the head's frame.
EYES_M = (0.0, 0.08, 0.1)
_UPPER_ARM_M, _FOREARM_M, _THIGH_M, _SHIN_M = 0.29, 0.25, 0.44, 0.43

Hierarchy = dict[str, tuple[str | None, tuple[float, float, float]]]


def _bones() -> Hierarchy:
    bones: Hierarchy = {
        "Hip": (None, (0, HIP_HEIGHT_M, 0)),
        "Ab": ("Hip", (0, 0.08, 0)),
        "Chest": ("Ab", (0, 0.2, 0)),
        "Neck": ("Chest", (0, 0.24, 0)),
        "Head": ("Neck", (0, 0.13, 0.02)),
    }
    for side, x in SIDES.items():
        bones[f"{side}Shoulder"] = ("Chest", (0.04 * x, 0.19, 0))
        bones[f"{side}UArm"] = (f"{side}Shoulder", (0.14 * x, 0, 0))
        bones[f"{side}FArm"] = (f"{side}UArm", (_UPPER_ARM_M * x, 0, 0))
        bones[f"{side}Hand"] = (f"{side}FArm", (_FOREARM_M * x, 0, 0))
    for side, x in SIDES.items():
        bones[f"{side}Thigh"] = ("Hip", (0.09 * x, 0, 0))
        bones[f"{side}Shin"] = (f"{side}Thigh", (0, -_THIGH_M, 0))
        bones[f"{side}Foot"] = (f"{side}Shin", (0, -_SHIN_M, 0))
        bones[f"{side}Toe"] = (f"{side}Foot", (0, -0.06, 0.14))
    return bones


# Each bone's parent and its offset from it, in id order.
BONES = _bones()


@dataclass(frozen=True)
class Intent:
    """Headings are radians about y. Hands are placed from the shoulder, in the chest's axes.

    A hand is in line with its forearm, and turns to its aim, in the same axes, as it is pointing.
    """

    hip: Array
    heading: Array
    lean: Array
    look_heading: Array
    look_down: Array
    ankles: dict[str, Array]
    foot_headings: dict[str, Array]
    hands: dict[str, Array]
    pointing: dict[str, Array] = field(default_factory=dict)
    gaze: Array | None = None
    aims: dict[str, Array] = field(default_factory=dict)


def turn(heading: Array, down: Array | float = 0.0) -> Rotation:
    return Rotation.from_euler("YX", np.stack(np.broadcast_arrays(heading, down), axis=1))


def chest_heading(heading: Array, look_heading: Array) -> Array:
    """The trunk takes a share of every turn of the head."""
    return np.asarray(heading + 0.35 * (look_heading - heading))


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def pose(intent: Intent) -> Array:
    """Parent-relative poses, shaped (frames, 21, 7)."""
    chest = chest_heading(intent.heading, intent.look_heading)
    world = {
        "Hip": turn(intent.heading),
        "Ab": turn((intent.heading + chest) / 2, intent.lean / 2),
        "Chest": turn(chest, intent.lean),
        "Neck": turn((chest + intent.look_heading) / 2, intent.look_down / 2),
        "Head": turn(intent.look_heading, intent.look_down),
    }
    for side, x in SIDES.items():
        upper, lower = _reach(intent.hands[side], _UPPER_ARM_M, _FOREARM_M, (0.4 * x, -0.6, -1))
        world[f"{side}Shoulder"] = world["Chest"]
        world[f"{side}UArm"] = world["Chest"] * aim((x, 0, 0), upper)
        world[f"{side}FArm"] = world["Chest"] * aim((x, 0, 0), lower)
        if side in intent.aims:
            lower = unit(lower + intent.pointing[side][:, None] * (intent.aims[side] - lower))
        world[f"{side}Hand"] = world["Chest"] * aim((x, 0, 0), lower)

        to_ankle = world["Hip"].inv().apply(intent.ankles[side] - intent.hip)
        to_ankle -= BONES[f"{side}Thigh"][1]
        thigh, shin = _reach(to_ankle, _THIGH_M, _SHIN_M, (0.1 * x, 0, 1))
        world[f"{side}Thigh"] = world["Hip"] * aim((0, -1, 0), thigh)
        world[f"{side}Shin"] = world["Hip"] * aim((0, -1, 0), shin)
        world[f"{side}Foot"] = world[f"{side}Toe"] = turn(intent.foot_headings[side])

    poses = np.zeros((len(intent.hip), len(BONES), 7))
    for row, (name, (parent, offset)) in enumerate(BONES.items()):
        poses[:, row, :3] = offset if parent else intent.hip
        poses[:, row, 3:] = (world[parent].inv() * world[name] if parent else world[name]).as_quat()
    return poses


def parents(hierarchy: Hierarchy) -> list[int | None]:
    names = list(hierarchy)
    return [None if parent is None else names.index(parent) for parent, _ in hierarchy.values()]


def placed(intent: Intent) -> dict[str, Array]:
    """Each bone's global poses."""
    poses = geometry.to_global(pose(intent), parents(BONES))
    return dict(zip(BONES, poses.transpose(1, 0, 2), strict=True))


def _reach(
    target: Array, upper_m: float, lower_m: float, bend_towards: tuple[float, float, float]
) -> tuple[Array, Array]:
    """The directions of a limb's two bones, by the law of cosines."""
    along = unit(target)
    distance = np.minimum(np.linalg.norm(target, axis=1, keepdims=True), upper_m + lower_m - 1e-3)
    cosine = np.clip((upper_m**2 + distance**2 - lower_m**2) / (2 * upper_m * distance), -1, 1)
    across = unit(bend_towards - along * (along @ bend_towards)[:, None])
    upper = along * cosine + across * np.sqrt(1 - cosine**2)
    return upper, unit(along * distance - upper * upper_m)


def aim(rest: tuple[float, float, float], direction: Array) -> Rotation:
    """The shortest turn from one unit vector to another."""
    return Rotation(np.column_stack([np.cross(rest, direction), 1 + direction @ rest]))

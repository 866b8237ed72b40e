"""A hand, posed from how far each finger is curled. At rest it lies along x, palm down."""

import numpy as np

from deixis import geometry
from deixis.rotation import Rotation
from deixis.streams import Array
from deixis_agents.gloves.hands import FINGERS, NODES
from deixis_agents.simulators.body import SIDES, Hierarchy

# Each finger's first joint as seen from the left wrist, and the lengths of its three bones.
_KNUCKLES = np.array(
    [
        (0.025, -0.01, 0.03),
        (0.09, 0, 0.028),
        (0.093, 0, 0.008),
        (0.088, 0, -0.011),
        (0.08, 0, -0.028),
    ]
)
INDEX_KNUCKLE_M = _KNUCKLES[1]
_LENGTHS = np.array([0.042, 0.026, 0.022]) * np.array([0.85, 1, 1.08, 1, 0.8])[:, None]
BENDS_DEG = np.array([80, 95, 65])


def _joints(side: str, curls: Array) -> Array:
    """Parent-relative, shaped (frames, 5, 4, 7): three joints and the tip."""
    x = SIDES[side]
    poses = np.zeros((len(curls), len(FINGERS), 4, 7))
    poses[:, :, 0, :3] = _KNUCKLES * (x, 1, 1)
    poses[:, :, 1:, 0] = x * _LENGTHS
    angles_deg = -x * curls[..., None] * np.r_[BENDS_DEG, 0]
    poses[..., 3:] = Rotation.from_euler("Z", np.radians(angles_deg)[..., None]).as_quat()
    return poses


def motive_bones(side: str) -> Hierarchy:
    offsets = _joints(side, np.zeros((1, len(FINGERS))))[0, :, :, :3].tolist()
    return {
        f"{side}{finger}{joint + 1}": (
            f"{side}{finger}{joint}" if joint else f"{side}Hand",
            tuple(offsets[row][joint]),
        )
        for row, finger in enumerate(FINGERS)
        for joint in range(3)
    }


def motive_poses(side: str, curls: Array) -> Array:
    return _joints(side, curls)[:, :, :3].reshape(len(curls), -1, 7)


def nodes(side: str, curls: Array) -> Array:
    """The 25 nodes in the wrist's frame. Each metacarpal starts at the wrist."""
    joints = _joints(side, curls)
    still = np.broadcast_to(geometry.IDENTITY, (len(curls), 1, 7))
    parts = [part for finger in range(len(FINGERS)) for part in (still, joints[:, finger])]
    return geometry.to_global(np.concatenate(parts, axis=1), geometry.parent_rows(NODES))

"""Rotations as BVH's Euler angles, in curves that a player can interpolate."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from deixis.streams import Array

# About the joint's own axes, in the order that they are written.
ORDER = "ZXY"


def euler_deg(quaternions: Array, before_deg: Array | None) -> Array:
    """Converts (frames, joints, 4) quaternions, continuing from the previous frame's angles.

    Each rotation has two sets of angles, and a joint that passes gimbal lock needs the other set.
    """
    with warnings.catch_warnings():
        # In gimbal lock, any split between the outer angles gives the same rotation.
        warnings.filterwarnings("ignore", "Gimbal lock")
        flat = Rotation.from_quat(quaternions.reshape(-1, 4)).as_euler(ORDER, degrees=True)
    angles = flat.reshape(*quaternions.shape[:2], 3)
    angles = np.concatenate([angles[:1] if before_deg is None else before_deg[None], angles])
    others = angles * (1, -1, 1) + 180
    crossed = _apart(others[1:], angles[:-1]) < _apart(angles[1:], angles[:-1])
    beyond = np.cumsum(crossed, axis=0) % 2 == 1
    angles[1:][beyond] = others[1:][beyond]
    return np.unwrap(angles, period=360, axis=0)[1:]


def _apart(one_deg: Array, other_deg: Array) -> Array:
    return np.asarray(np.abs((one_deg - other_deg + 180) % 360 - 180).sum(axis=-1))

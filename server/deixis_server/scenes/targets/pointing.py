"""Computes the pointing rays of an arm and an index finger, and whether each is pointing."""

import numpy as np

from deixis.streams import Array
from deixis_server.scenes.targets.bodies import Arm

# The least distance from shoulder to wrist, as a share of the arm's length. It means an elbow bent
# by less than about 65°.
_LEAST_REACH = 0.84
_LEAST_RAISED_DEG = 30
# These angles are sums of a finger's bends beyond its knuckle.
_STRAIGHT_DEG, _CURLED_BY_DEG = 30, 25


def arm_rays(arm: Arm, joints: Array) -> tuple[Array, Array]:
    """Return rays from the shoulder through the wrist, and whether the arm is pointing.

    A ray starts at the wrist. `joints` has the shape (n, joints, 3), with y up.
    """
    shoulder, elbow, wrist = (joints[:, row] for row in (arm.shoulder, arm.elbow, arm.wrist))
    rays = _through(shoulder, wrist)
    reach_m, upper_m, lower_m = (
        np.linalg.norm(b - a, axis=1)
        for a, b in ((shoulder, wrist), (shoulder, elbow), (elbow, wrist))
    )
    return rays, (reach_m > _LEAST_REACH * (upper_m + lower_m)) & _is_raised(rays)


def finger_rays(arm: Arm, joints: Array) -> tuple[Array, Array]:
    """Return rays from the knuckle through the fingertip, and whether the finger is pointing.

    A ray starts at the tip. The finger points if it is raised, and straighter than the others.
    """
    rays = _through(joints[:, arm.forefinger[0]], joints[:, arm.forefinger[-1]])
    bend_deg = _bend_deg(joints[:, arm.forefinger])
    others_deg = [_bend_deg(joints[:, finger]) for finger in arm.others] or [bend_deg + np.inf]
    alone = np.mean(others_deg, axis=0) > bend_deg + _CURLED_BY_DEG
    return rays, (bend_deg < _STRAIGHT_DEG) & alone & _is_raised(rays)


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 1e-6, lengths, np.nan))


def _through(behind: Array, origin: Array) -> Array:
    return np.hstack([origin, _unit(origin - behind)])


def _is_raised(rays: Array) -> Array:
    return np.asarray(-rays[:, 4] < np.cos(np.radians(_LEAST_RAISED_DEG)))


def _bend_deg(points: Array) -> Array:
    bones = _unit(np.diff(points, axis=1))
    cosines = np.sum(bones[:, :-1] * bones[:, 1:], axis=-1)
    return np.asarray(np.degrees(np.arccos(cosines.clip(-1, 1))).sum(axis=1))

"""Rays against boxes in Unity's own left-handed axes. It shares nothing with the product."""

import hashlib
from typing import NamedTuple

import numpy as np

BACKGROUND = (0, 0, 255)
SIGNS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


class Solid(NamedTuple):
    """`axes` has a unit vector a column."""

    tag: str
    centre: np.ndarray
    axes: np.ndarray
    half: np.ndarray
    shade: float = 0.6

    def corners(self):
        return self.centre + (SIGNS * self.half) @ self.axes.T


def xyz(vector):
    return np.array([vector["x"], vector["y"], vector["z"]], float)


def turn(euler):
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(xyz(euler))), np.sin(np.radians(xyz(euler)))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return about_y @ about_x @ about_z


def colour(tag):
    return list(hashlib.md5(tag.encode()).digest()[:3])


def trace(solids, position, rotation, fov, width, height, far):
    """Planar depth and the solid's index, or `far` and -1. Top row first."""
    focal = height / 2 / np.tan(np.radians(fov) / 2)
    across = (np.arange(width) + 0.5 - width / 2) / focal
    up = (height / 2 - np.arange(height) - 0.5) / focal
    eye, facing = xyz(position), turn(rotation)
    depth, hit = np.full((height, width), float(far)), np.full((height, width), -1)
    for index, solid in enumerate(solids):
        seen = (solid.corners() - eye) @ facing
        if seen[:, 2].max() <= 0:
            continue
        rows, columns = slice(None), slice(None)
        if seen[:, 2].min() > 0:
            x, y = (seen[:, :2] / seen[:, 2:]).T
            columns = slice(*np.searchsorted(across, [x.min(), x.max()]))
            rows = slice(*np.searchsorted(-up, [-y.max(), -y.min()]))
        enter, leave = -np.inf, np.inf
        starts = (eye - solid.centre) @ solid.axes
        for start, half, (a, b, c) in zip(starts, solid.half, solid.axes.T @ facing, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                slowness = 1 / (a * across[columns] + (b * up[rows, None] + c))
                one, other = (-half - start) * slowness, (half - start) * slowness
            enter = np.maximum(enter, np.minimum(one, other))
            leave = np.minimum(leave, np.maximum(one, other))
        nearer = (enter > 0) & (enter <= leave) & (enter < depth[rows, columns])
        depth[rows, columns][nearer] = enter[nearer]
        hit[rows, columns][nearer] = index
    return depth, hit

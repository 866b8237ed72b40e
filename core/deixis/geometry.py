"""Arithmetic on poses: xyz in metres, then a quaternion as xyzw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deixis.rotation import Rotation
from deixis.streams import Array, Bone

IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def parent_rows(bones: Sequence[Bone]) -> list[int | None]:
    """For each bone, the row of its parent."""
    rows = {bone.id: row for row, bone in enumerate(bones)}
    return [None if bone.parent is None else rows.get(bone.parent) for bone in bones]


def to_global(poses: Array, parents: Sequence[int | None]) -> NDArray[np.float64]:
    """Turn parent-relative poses, shaped (..., bones, 7), into global ones.

    A bone with no usable rotation (Motive sends zeros for some) turns with its parent.
    """
    result = np.array(poses, np.float64).reshape(-1, len(parents), 7)
    rotations = result[..., 3:]
    norms = np.linalg.norm(rotations, axis=-1)
    rotations[~np.isfinite(norms) | (norms < 1e-6)] = (0, 0, 0, 1)
    level = [row for row, parent in enumerate(parents) if parent is None]
    while level := [row for row, parent in enumerate(parents) if parent in level]:
        above, own = result[:, np.array([parents[row] for row in level])], result[:, level]
        rotation = Rotation(above[..., 3:])
        result[:, level, :3] = above[..., :3] + rotation.apply(own[..., :3])
        result[:, level, 3:] = (rotation * Rotation(own[..., 3:])).as_quat()
    return result.reshape(np.shape(poses))


def to_parent(poses: Array, parents: Sequence[int | None]) -> NDArray[np.float64]:
    """Turn global poses, shaped (..., bones, 7), into parent-relative ones."""
    above = poses[..., [row if parent is None else parent for row, parent in enumerate(parents)], :]
    is_root = np.array([parent is None for parent in parents])[:, None]
    return np.where(is_root, poses, compose(invert(above), poses))


def usable(poses: Array) -> NDArray[np.bool_]:
    finite = np.isfinite(poses).all(axis=-1)
    return np.asarray(finite & (np.abs(poses[..., 3:]) > 1e-6).any(axis=-1))


def _rotations(poses: Array) -> Rotation:
    """NaN for each pose that is not usable."""
    return Rotation(np.where(usable(poses)[..., None], poses[..., 3:], np.nan))


def turn(poses: ArrayLike, vectors: ArrayLike) -> NDArray[np.float64]:
    """Rotate vectors by the poses. Here and below, the result for an unusable pose is NaN."""
    return _rotations(np.asarray(poses, float)).apply(vectors)


def compose(outer: ArrayLike, inner: ArrayLike) -> NDArray[np.float64]:
    """`inner` is given in the frame of `outer`. The result is in the frame that `outer` is in."""
    a, b = np.asarray(outer, float), np.asarray(inner, float)
    rotation = _rotations(a)
    parts = [a[..., :3] + rotation.apply(b[..., :3]), (rotation * _rotations(b)).as_quat()]
    return np.where((usable(a) & usable(b))[..., None], np.concatenate(parts, axis=-1), np.nan)


def invert(poses: ArrayLike) -> NDArray[np.float64]:
    result: NDArray[np.float64] = np.array(poses, float) * (-1, -1, -1, -1, -1, -1, 1)
    result[..., :3] = turn(result, result[..., :3])
    return result


def apart(one: ArrayLike, other: ArrayLike) -> tuple[Array, Array]:
    """The distance between poses in metres, and the angle in degrees."""
    between = compose(invert(one), other)
    half_rad = np.arctan2(np.linalg.norm(between[..., 3:6], axis=-1), np.abs(between[..., 6]))
    return np.linalg.norm(between[..., :3], axis=-1), np.degrees(2 * half_rad)


def from_z_up(values: Array) -> Array:
    """Convert points or poses from z up to y up. A bone's own axes are renamed in the same way."""
    width = values.shape[-1]
    signs = np.array([1, 1, -1, 1, 1, -1, 1], values.dtype)
    return np.asarray(values[..., [0, 2, 1, 3, 5, 4, 6][:width]] * signs[:width])


def carry_rays(poses: ArrayLike, rays: Array) -> NDArray[np.float64]:
    """Transform rays, as origin and direction, from the poses' frames into their parent frame."""
    origins = np.asarray(poses)[..., :3] + turn(poses, rays[..., :3])
    return np.concatenate([origins, turn(poses, rays[..., 3:])], axis=-1)


def combined_ray(rays: Array, valid: Array) -> NDArray[np.float64]:
    """The mean of the valid eyes' rays, from (..., eyes, 6). NaN where none is valid.

    It has no depth: a headset may send one direction for both eyes.
    """
    counted = valid.astype(bool)[..., None]
    total = np.where(counted, rays, 0).sum(axis=-2, dtype=float)
    eyes, length = counted.sum(axis=-2), np.linalg.norm(total[..., 3:], axis=-1, keepdims=True)
    scale = np.concatenate([np.repeat(eyes, 3, -1), np.repeat(length, 3, -1)], axis=-1)
    return np.asarray(total / np.where(length > 0, scale, np.nan))

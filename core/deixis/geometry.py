"""Arithmetic on poses: xyz in metres, then a quaternion as xyzw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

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
        above = result[:, np.array([parents[row] for row in level])].reshape(-1, 7)
        own = result[:, level].reshape(-1, 7)
        turn = Rotation.from_quat(above[:, 3:])
        placed = [above[:, :3] + turn.apply(own[:, :3]), (turn * Rotation(own[:, 3:])).as_quat()]
        result[:, level] = np.hstack(placed).reshape(-1, len(level), 7)
    return result.reshape(np.shape(poses))


def to_parent(poses: Array, parents: Sequence[int | None]) -> NDArray[np.float64]:
    """Turn global poses, shaped (..., bones, 7), into parent-relative ones."""
    above = poses[..., [row if parent is None else parent for row, parent in enumerate(parents)], :]
    is_root = np.array([parent is None for parent in parents])[:, None]
    return np.where(is_root, poses, compose(invert(above), poses))


def usable(poses: Array) -> NDArray[np.bool_]:
    finite = np.isfinite(poses).all(axis=-1)
    return np.asarray(finite & (np.abs(poses[..., 3:]) > 1e-6).any(axis=-1))


def _turns(poses: Array) -> Rotation:
    """Flattened, and with no turn standing in for one that is unusable."""
    return Rotation(np.where(usable(poses)[..., None], poses, IDENTITY)[..., 3:].reshape(-1, 4))


def turn(poses: ArrayLike, vectors: ArrayLike) -> NDArray[np.float64]:
    """Vectors from the poses' own axes. Here and below, what has no usable pose is NaN."""
    given, inner = np.asarray(poses, float), np.asarray(vectors, float)
    shape = np.broadcast_shapes(given.shape[:-1], inner.shape[:-1])
    outer = np.broadcast_to(given, (*shape, 7))
    if not outer.size:
        return np.zeros((*shape, 3))
    turned = _turns(outer).apply(np.array(np.broadcast_to(inner, (*shape, 3))).reshape(-1, 3))
    return np.where(usable(outer)[..., None], turned.reshape(*shape, 3), np.nan)


def compose(outer: ArrayLike, inner: ArrayLike) -> NDArray[np.float64]:
    """`inner` is given in the frame of `outer`. The result is in the frame that `outer` is in."""
    a, b = np.broadcast_arrays(np.asarray(outer, float), np.asarray(inner, float))
    if not a.size:
        return a.copy()
    rotations = (_turns(a) * _turns(b)).as_quat().reshape(*a.shape[:-1], 4)
    result = np.concatenate([a[..., :3] + turn(a, b[..., :3]), rotations], axis=-1)
    return np.where((usable(a) & usable(b))[..., None], result, np.nan)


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
    """Points or poses with y up instead. A bone's own axes are renamed in the same way."""
    width = values.shape[-1]
    signs = np.array([1, 1, -1, 1, 1, -1, 1], values.dtype)
    return np.asarray(values[..., [0, 2, 1, 3, 5, 4, 6][:width]] * signs[:width])


def carry_rays(poses: ArrayLike, rays: Array) -> NDArray[np.float64]:
    """Rays, as origin and direction, from the poses' own frames."""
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

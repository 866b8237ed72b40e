"""Rotations as unit quaternions, in xyzw order.

The methods are named as in SciPy's `Rotation`. SciPy itself would double a capture PC's install.
"""

from functools import reduce
from operator import mul

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class Rotation:
    """Any number of rotations, from quaternions shaped (..., 4). Operations broadcast."""

    def __init__(self, quaternions: ArrayLike) -> None:
        given = np.asarray(quaternions, float)
        self._xyzw: Floats = given / np.sqrt(np.einsum("...i,...i", given, given))[..., None]

    @staticmethod
    def from_euler(axes: str, angles_rad: ArrayLike) -> "Rotation":
        """Intrinsic rotations about `axes`, such as "YXZ". Angles are shaped (..., len(axes))."""
        half = np.asarray(angles_rad, float) / 2
        steps = np.zeros((len(axes), *half.shape[:-1], 4))
        for step, axis in enumerate(axes):
            steps[step, ..., "XYZ".index(axis)] = np.sin(half[..., step])
            steps[step, ..., 3] = np.cos(half[..., step])
        return reduce(mul, map(Rotation, steps))

    def as_quat(self) -> Floats:
        return self._xyzw

    def as_euler_yxz(self) -> Floats:
        """One rotation's angles in radians. In gimbal lock, the last angle is zero."""
        x, y, z, w = self._xyzw
        up, down = complex(w + x, y - z), complex(w - x, y + z)
        pitch = 2 * np.arctan2(abs(up), abs(down)) - np.pi / 2
        if min(abs(up), abs(down)) < 1e-7:
            up = down = max(up, down, key=abs)
        return np.array([np.angle(down * up), pitch, np.angle(down / up)])

    def inv(self) -> "Rotation":
        return Rotation(self._xyzw * (-1, -1, -1, 1))

    def __mul__(self, inner: "Rotation") -> "Rotation":
        """First `inner`, then this one."""
        (x, y, z, w), (i, j, k, r) = _components(self._xyzw), _components(inner._xyzw)
        product = [
            w * i + x * r + y * k - z * j,
            w * j + y * r + z * i - x * k,
            w * k + z * r + x * j - y * i,
            w * r - x * i - y * j - z * k,
        ]
        return Rotation(np.stack(product, axis=-1))

    def apply(self, vectors: ArrayLike) -> Floats:
        """Rotate vectors, shaped (..., 3)."""
        (x, y, z, w), (i, j, k) = _components(self._xyzw), _components(np.asarray(vectors, float))
        # Infinite vectors come out as NaN, without a warning.
        with np.errstate(invalid="ignore"):
            a, b, c = 2 * (y * k - z * j), 2 * (z * i - x * k), 2 * (x * j - y * i)
            rotated = [
                i + w * a + y * c - z * b,
                j + w * b + z * a - x * c,
                k + w * c + x * b - y * a,
            ]
        return np.stack(rotated, axis=-1)


def _components(values: Floats) -> list[Floats]:
    return [values[..., column] for column in range(values.shape[-1])]

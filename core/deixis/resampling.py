"""Interpolation between samples. The samples passed must have no gap between them."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from deixis.clock_fit import Floats, Ints
from deixis.streams import Array

# How many samples of the slower rate `sound` looks at on each side.
SOUND_REACH = 64
# The same for `low_pass`.
LOW_PASS_REACH = 16
# With that reach: flat up to 0.38 of the new rate, and 60 dB down from half of it.
_CUTOFF, _KAISER_BETA = 0.44, 5.65


class Between(NamedTuple):
    """For each time, the samples before and after it, and its fraction of the way between."""

    before: Ints
    after: Ints
    share: Floats

    @classmethod
    def of(cls, sample_ns: Ints, at_ns: Ints) -> Self:
        last = len(sample_ns) - 1
        before = np.clip(np.searchsorted(sample_ns, at_ns, side="right") - 1, 0, last)
        after = np.minimum(before + (at_ns > sample_ns[before]), last)
        step_ns = np.maximum(sample_ns[after] - sample_ns[before], 1)
        return cls(before, after, np.where(after > before, at_ns - sample_ns[before], 0) / step_ns)

    @property
    def nearest(self) -> Ints:
        return np.where(self.share > 0.5, self.after, self.before)

    def linear(self, values: Array) -> Floats:
        start, end, share = self._ends(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(start + share * (end - start))

    def slerp(self, quaternions: Array) -> Floats:
        """Interpolate rotations the shorter way round. NaN next to an invalid quaternion."""
        start, end, share = self._ends(quaternions)
        start, end = unit(start), unit(end)
        cosine = np.sum(start * end, axis=-1, keepdims=True)
        angle = np.arccos(np.minimum(np.abs(cosine), 1)) / np.pi
        # As sinc, the weights stay exact where the angle is zero.
        blend = (1 - share) * np.sinc((1 - share) * angle) * start
        return unit(blend + share * np.sinc(share * angle) * np.copysign(1, cosine) * end)

    def poses(self, poses: Array) -> Floats:
        return np.concatenate([self.linear(poses[..., :3]), self.slerp(poses[..., 3:])], axis=-1)

    def rays(self, rays: Array) -> Floats:
        blended = self.linear(rays)
        return np.concatenate([blended[..., :3], unit(blended[..., 3:])], axis=-1)

    def _ends(self, values: Array) -> tuple[Floats, Floats, Floats]:
        share = self.share.reshape(-1, *[1] * (values.ndim - 1))
        return values[self.before].astype(float), values[self.after].astype(float), share


def unit(vectors: Floats) -> Floats:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(np.isfinite(length) & (length > 1e-6), length, np.nan))


def continued(quaternions: Floats) -> Floats:
    """Give each quaternion the sign nearest to the previous one, so that they can be filtered."""
    flips = np.cumsum(np.sum(quaternions[1:] * quaternions[:-1], axis=-1) < 0, axis=0) % 2
    return np.concatenate([quaternions[:1], quaternions[1:] * (1 - 2 * flips[..., None])])


def low_pass(values: Floats, rows: Ints, shares: Floats, step: float) -> Floats:
    """Evenly spaced values, shaped (samples, columns), without what a slower rate cannot hold.

    They are taken at `rows + shares`, which lie about `step` samples apart. The filter is
    symmetric, so it shifts nothing in time. Past each end, steady movement is taken to go on.
    """
    from scipy import sparse, special  # Agents use this module too, and have no SciPy.

    reach = math.floor(LOW_PASS_REACH * step)
    padded = np.pad(values, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    offsets = np.arange(1 - reach, reach + 1)
    apart = offsets - shares[:, None]
    weights = np.sinc(2 * _CUTOFF * apart / step)
    weights *= special.i0(_KAISER_BETA * np.sqrt(1 - (apart / reach) ** 2))
    weights /= weights.sum(axis=1, keepdims=True)
    taken, starts = rows[:, None] + offsets + reach, np.arange(len(rows) + 1) * len(offsets)
    matrix = sparse.csr_array((weights.ravel(), taken.ravel(), starts), (len(rows), len(padded)))
    return np.asarray(matrix @ padded)


def sound(audio: Array, positions: Floats, step: float) -> Array:
    """Audio, shaped (samples, channels), at positions that lie about `step` samples apart."""
    from scipy import ndimage

    channels: Iterable[Array] = audio.T
    if step > 1.01:
        from scipy import signal  # It would add a second to every start of the hub.

        # What the slower rate cannot hold would fold back as noise.
        taps = signal.firwin(2 * round(32 * step) + 1, 0.9 / step, window=("kaiser", 8))
        # One at a time, since filtering takes twenty times a channel's memory.
        channels = (signal.oaconvolve(each, taps, mode="same") for each in audio.T)
    taken = [ndimage.map_coordinates(c, [positions], order=5, mode="mirror") for c in channels]
    return np.stack(taken, axis=1)

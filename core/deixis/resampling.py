"""Values at times between samples. Callers pass one unbroken stretch, never two across a gap."""

from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from deixis.clock_fit import Floats, Ints
from deixis.streams import Array

# How many samples of the slower rate `sound` looks at on each side.
SOUND_REACH = 64


class Between(NamedTuple):
    """For each time, the samples before and after it, and the share of the way between them."""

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
        """The shorter way round, whatever their signs. NaN beside one that is no rotation."""
        start, end, share = self._ends(quaternions)
        start, end = _unit(start), _unit(end)
        cosine = np.sum(start * end, axis=-1, keepdims=True)
        angle = np.arccos(np.minimum(np.abs(cosine), 1)) / np.pi
        # As sinc, the weights stay exact where the angle is zero.
        blend = (1 - share) * np.sinc((1 - share) * angle) * start
        return _unit(blend + share * np.sinc(share * angle) * np.copysign(1, cosine) * end)

    def poses(self, poses: Array) -> Floats:
        return np.concatenate([self.linear(poses[..., :3]), self.slerp(poses[..., 3:])], axis=-1)

    def rays(self, rays: Array) -> Floats:
        blended = self.linear(rays)
        return np.concatenate([blended[..., :3], _unit(blended[..., 3:])], axis=-1)

    def _ends(self, values: Array) -> tuple[Floats, Floats, Floats]:
        share = self.share.reshape(-1, *[1] * (values.ndim - 1))
        return values[self.before].astype(float), values[self.after].astype(float), share


def _unit(vectors: Floats) -> Floats:
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(np.isfinite(length) & (length > 1e-6), length, np.nan))


def sound(audio: Array, positions: Floats, step: float) -> Array:
    """Audio, shaped (samples, channels), at positions that lie about `step` samples apart."""
    if step > 1.01:
        from scipy import signal  # It would add a second to every start of the hub.

        # What the slower rate cannot hold would fold back as noise.
        taps = signal.firwin(2 * round(32 * step) + 1, 0.9 / step, window=("kaiser", 8))
        audio = signal.oaconvolve(audio, taps[:, None], mode="same", axes=0)
    channels = [ndimage.map_coordinates(c, [positions], order=5, mode="mirror") for c in audio.T]
    return np.stack(channels, axis=1)

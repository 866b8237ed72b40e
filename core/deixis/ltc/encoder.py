"""Writes LTC. Any range of samples can be asked for, so blocks join without a seam."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deixis.ltc import word
from deixis.timecode import Label, TimecodeRate

_HALF_BITS = 2 * word.BITS
# From level to level, which gives the standard's 40 µs from 10% to 90%.
_RISE_S = 50e-6


@dataclass(frozen=True)
class LtcEncoder:
    """The frame `start` begins at sample 0. A sound card's true rate need not be whole."""

    rate: TimecodeRate
    start: Label
    sample_rate_hz: float = 48_000
    user_bits: int = 0
    peak: float = 0.25

    def render(self, first: int, count: int) -> NDArray[np.float32]:
        if not count:
            return np.zeros(0, np.float32)
        half_bits_per_s = _HALF_BITS * float(self.rate.fps)
        phase = np.arange(first, first + count) * (half_bits_per_s / self.sample_rate_hz)
        edges = np.rint(phase).astype(np.int64)
        frames = np.arange((edges[0] - 1) // _HALF_BITS, edges[-1] // _HALF_BITS + 1)
        labels = self.rate.labels(self.rate.count(self.start) + frames)
        bits = word.pack(labels, self.rate, self.user_bits)
        flips = np.stack([np.ones_like(bits), bits], axis=2)
        levels = np.cumsum(flips, dtype=np.int64) % 2 * 2 - 1
        rows = edges - frames[0] * _HALF_BITS
        # A ramp of at least two samples carries the edge's place between them.
        rise = half_bits_per_s * max(_RISE_S, 2 / self.sample_rate_hz)
        risen = np.clip((phase - edges) / rise + 0.5, 0, 1)
        wave = levels[rows - 1] * (1 - risen) + levels[rows] * risen
        return np.asarray(self.peak * wave, np.float32)

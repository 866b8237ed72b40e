"""Rough edge finders for LTC, one for each shape that input stages give the wave."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deixis.streams import Array

# Returns the signal from which to read the bits, and the sample positions of its edges.
Finder = Callable[[Array, float], tuple[Array, Array]]

# Holds a rise and a fall at any rate, and is too short for hum or speech to move much.
_WINDOW_S = 0.00133
# Under half of the shortest half bit, so that no edge can be predicted from the one before.
_PREDICTED_S = 90e-6
# Keeps the predictor from raising the noise in bands that hold no signal.
_NOISE_SHARE = 0.003
_SAG_S = 100e-6
# Fractions of the audio's length. They are random, because a fixed stride could fall on the same
# place in every bit.
_SAMPLED_AT = np.sort(np.random.default_rng(0).random(2000))
# Below this, a half bit has too few samples to show the shape of a spike.
_FINE_RATE_HZ = 40_000
_HALF_BIT_RATES_HZ = np.array([3840, 4000, 4800])


def window_samples(rate_hz: float) -> int:
    """A window's length.

    Audio that is cut at multiples of it is read the same wherever it is cut.
    """
    return round(_WINDOW_S * rate_hz)


def finders(rate_hz: float) -> tuple[Finder, ...]:
    """The edge finders to try, in order. The first works for nearly every signal."""
    coarse = (_upsampled,) if rate_hz < _FINE_RATE_HZ else ()
    return (*PLAIN_FINDERS, *coarse, _equalised, _by_slope, _differentiated, _squared)


def has_bit_clock(audio: Array, rate_hz: float) -> bool:
    """Whether bursts of slope come at a rate of LTC's bits, as they do whatever its shape.

    It costs far less than a finder does, so audio without timecode is soon passed over.
    """
    size = min(len(audio) - 1, 2 ** round(math.log2(0.04 * rate_hz)))
    # Any four frames in a row, which a lock needs, hold one of these stretches.
    stretches = sliding_window_view(audio, size + 1)[:: round(0.1 * rate_hz)]
    spectra = np.abs(np.fft.rfft(np.square(np.diff(stretches))))
    lines = np.rint(np.r_[_HALF_BIT_RATES_HZ, _HALF_BIT_RATES_HZ / 2] * size / rate_hz).astype(int)
    around = spectra.take(lines[:, None] + np.arange(-5, 6), axis=1, mode="clip")
    return bool((around[..., 5] > 5 * np.median(around, axis=2)).any())


def _as_it_is(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    return audio, _latch(_smooth(audio, 80e-6 * rate_hz), rate_hz, 0.5)[0]


def _deep_in_noise(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    return audio, _latch(_smooth(audio, 150e-6 * rate_hz), rate_hz, 0.4)[0]


PLAIN_FINDERS = (_as_it_is, _deep_in_noise)


def _squared(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    """Each side has its own threshold, so spikes may be clipped far more on one than the other."""
    low, middle, high = np.percentile(audio[(_SAMPLED_AT * len(audio)).astype(int)], (2, 50, 98))
    flips, rising = _flips(audio > (middle + high) / 2, audio < (middle + low) / 2)
    levels = np.r_[not rising[:1].any(), rising].astype(np.float32)
    return levels.repeat(np.diff(flips, prepend=0, append=len(audio))), flips


def _by_slope(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    """Find edges by their slope, which still shows in the ringing after a steep high-pass."""
    flips, rising = _latch(_smooth(np.square(np.gradient(audio)), 80e-6 * rate_hz), rate_hz, 0.25)
    return audio, flips[rising]


def _differentiated(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    """Undoes a low-pass that has left only ramps."""
    return _as_it_is(np.gradient(audio), rate_hz)


def _equalised(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    """Linear prediction takes away hum, ringing and slow tails, and leaves a spike at each edge.

    Each spike is then drawn out to a step that sags, which is a shape that reads well.
    """
    order = max(2, round(_PREDICTED_S * rate_hz))
    starts = (_SAMPLED_AT * (len(audio) - order)).astype(int)
    rows = sliding_window_view(audio, order + 1)[starts, ::-1].astype(float)
    rows -= rows.mean()
    products = rows.T @ rows
    floor = _NOISE_SHARE * np.square(rows[:, 0] - rows[:, 1]).sum() * np.eye(order)
    taps = np.linalg.lstsq(products[1:, 1:] + floor, products[1:, 0])[0]
    kernel = np.array([1, *-taps], np.float32)
    signal = np.convolve(_extended(audio, order, 0), kernel, "valid")
    sag = _SAG_S * rate_hz
    for lag in 2 ** np.arange(math.ceil(math.log2(3 * sag))):  # A one-pole filter, by doubling.
        signal[lag:] += math.exp(-lag / sag) * signal[:-lag]
    return signal, _latch(signal, rate_hz, 0.5)[0]


def _upsampled(audio: Array, rate_hz: float) -> tuple[Array, Array]:
    factor = math.ceil(_FINE_RATE_HZ / rate_hz)
    padded = _extended(audio, 12, 12)
    lags = np.arange(-12, 13) + np.arange(factor)[:, None] / factor
    kernels = (np.sinc(lags) * np.cos(lags * np.pi / 26) ** 2).astype(np.float32)
    fine = np.column_stack([np.convolve(padded, each / each.sum(), "valid") for each in kernels])
    return _as_it_is(fine.ravel(), factor * rate_hz)


def _extended(signal: Array, before: int, after: int) -> Array:
    """Pad as np.pad does with "edge", but without its fixed cost, which adds up in live audio."""
    if not (before or after):
        return signal
    return np.concatenate([signal[:1].repeat(before), signal, signal[-1:].repeat(after)])


def _smooth(signal: Array, samples: float) -> Array:
    width = max(1, round(samples))
    padded = _extended(signal, width // 2, (width - 1) // 2)
    return np.convolve(padded, np.ones(width, np.float32), "valid")


def _latch(signal: Array, rate_hz: float, share: float) -> tuple[Array, Array]:
    """Where the signal passes this share of its peak on the other side, and which are rises.

    Thresholds follow each window's own extremes, so level and offset do not matter. A latch
    holds its side where a high-passed signal sags back to the middle.
    """
    window = window_samples(rate_hz)
    whole = _extended(signal, 0, -len(signal) % window)
    windows, firsts = whole.reshape(-1, window), np.arange(0, len(whole), window)
    high, low = (each.reduceat(whole, firsts)[:, None] for each in (np.maximum, np.minimum))
    margin = (high - low) * ((1 - share) / 2)
    return _flips((windows > high - margin).ravel(), (windows < low + margin).ravel())


def _flips(above: Array, below: Array) -> tuple[Array, Array]:
    # Only the first sample of a stretch beyond a threshold can flip the latch.
    enters = (above[1:] > above[:-1]) | (below[1:] > below[:-1])
    decided = np.flatnonzero(np.concatenate([above[:1] | below[:1], enters]))
    sides = above[decided]
    flips = np.flatnonzero(sides[1:] != sides[:-1]) + 1
    return decided[flips], sides[flips]

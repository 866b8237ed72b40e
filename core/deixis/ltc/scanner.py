"""Finds well-formed frames in a stretch of audio. Some may be noise: the decoder decides.

A latch finds sync words roughly. Each frame is then placed by all of its edges, and its bits are
read from the steps at those places.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deixis.ltc import word
from deixis.streams import Array
from deixis.timecode import Label

_LABELS_PER_S = np.array([24, 25, 30])
_SPEED_TOLERANCE = 0.018
_HALF_BITS = 2 * word.BITS
# Where the sync word has its edges, in half bits from its first.
_SYNC_EDGES = np.flatnonzero(np.stack([np.ones_like(word.SYNC), word.SYNC], axis=1))
# Holds a rise and a fall at any rate, and is too short for hum or speech to move much.
_WINDOW_S = 0.00133
# The half bit's share over which each side of a step is measured, and the samples left out
# before the edge: most of it against noise, or little where a high-pass has left only spikes.
_STEPS = ((0.75, 0), (0.35, 1), (0.15, 0), (0.15, 1))
_EDGE_S = 42e-6
# How far before and after the latch an edge can lie. A latch may catch only its ringing.
_EDGE_SEARCH_S = (260e-6, 125e-6)


class Found(NamedTuple):
    """`position` is that of the edge that opens bit 0, in samples."""

    position: float
    labels_per_s: int
    label: Label
    drop_frame: bool
    user_bits: int


def window_samples(rate_hz: float) -> int:
    """Stretches that start at multiples of this are read alike, however they are cut."""
    return round(_WINDOW_S * rate_hz)


def scan(audio: Array, rate_hz: float) -> list[Found]:
    found: list[Found] = []
    for edges in _rough_edges(audio, rate_hz):
        starts, labels_per_s = _syncs(edges, rate_hz)
        # Frames are at least 1/30 s apart, so anything nearer is the same frame again.
        known = np.array([-np.inf, *(each.position for each in found)])
        new = starts - known[np.searchsorted(known, starts + rate_hz / 60) - 1] > rate_hz / 60
        half_bits = rate_hz / (_HALF_BITS * labels_per_s)
        new &= (starts > -half_bits) & (starts + (_HALF_BITS - 1) * half_bits < len(audio))
        if new.any():
            found = sorted(found + _read(audio, starts[new], labels_per_s[new], rate_hz))
        places = [0, *(each.position for each in found), len(audio) - rate_hz / 24]
        if found and np.diff(places).max() < 1.1 * rate_hz / found[0].labels_per_s:
            break
    return found


def _rough_edges(audio: Array, rate_hz: float) -> Iterator[Array]:
    """Three ways to find them. The first serves nearly every signal."""

    def smooth(signal: Array, seconds: float) -> Array:
        width = max(1, round(seconds * rate_hz))
        padded = np.pad(signal, (width // 2, (width - 1) // 2), "edge")
        return np.convolve(padded, np.ones(width, np.float32), "valid")

    window = window_samples(rate_hz)
    yield _latch(smooth(audio, 80e-6), window, 0.5)[0]
    # Under hum, or ringing after a steep high-pass, an edge still shows as a burst of slope.
    flips, rising = _latch(smooth(np.square(np.gradient(audio)), 80e-6), window, 0.25)
    yield flips[rising]
    yield _latch(smooth(audio, 150e-6), window, 0.4)[0]  # Deep in noise.


def _latch(signal: Array, window: int, share: float) -> tuple[Array, Array]:
    """Where the signal passes this share of its peak on the other side, and which are rises.

    Thresholds follow each window's own extremes, so level and offset do not matter. A latch
    holds its side where a high-passed signal sags back to the middle.
    """
    windows = np.pad(signal, (0, -len(signal) % window), "edge").reshape(-1, window)
    high, low = windows.max(axis=1, keepdims=True), windows.min(axis=1, keepdims=True)
    margin = (high - low) * ((1 - share) / 2)
    above = (windows > high - margin).ravel()
    decided = np.flatnonzero(above | (windows < low + margin).ravel())
    sides = above[decided]
    flips = np.flatnonzero(sides[1:] != sides[:-1]) + 1
    return decided[flips], sides[flips]


def _syncs(edges: Array, rate_hz: float) -> tuple[Array, Array]:
    """For each sync word among the edges, about where its frame starts, and its rate."""
    rows = np.arange(max(0, len(edges) - len(_SYNC_EDGES) + 1))
    half_bits = (edges[len(_SYNC_EDGES) - 1 :] - edges[: len(rows)]) / _SYNC_EDGES[-1]
    speeds = rate_hz / (_HALF_BITS * half_bits)
    rows = rows[(speeds > 23) & (speeds < 31)]
    rows = rows[edges[rows + 2] - edges[rows] > 3.4 * half_bits[rows]]
    nominal = _LABELS_PER_S[np.abs(speeds[rows, None] / _LABELS_PER_S - 1).argmin(axis=1)]
    half_bit = (rate_hz / (_HALF_BITS * nominal))[:, None]
    starts = edges[rows[:, None] + np.arange(len(_SYNC_EDGES))] - (
        (2 * word.SYNC_START + _SYNC_EDGES) * half_bit
    )
    start = starts.mean(axis=1, keepdims=True)
    synced = (np.abs(starts - start) < half_bit / 2).all(axis=1)
    synced &= np.abs(speeds[rows] / nominal - 1) < _SPEED_TOLERANCE
    return start[synced, 0], nominal[synced]


def _read(audio: Array, starts: Array, labels_per_s: Array, rate_hz: float) -> list[Found]:
    half_bit = rate_hz / (_HALF_BITS * labels_per_s)
    starts, half_bit = _place(audio, starts, half_bit, rate_hz)
    unread = (starts > -half_bit / 2) & (starts + (_HALF_BITS - 0.5) * half_bit < len(audio))
    places = starts[:, None] + np.arange(_HALF_BITS) * half_bit[:, None]
    # Before and after the audio it is taken to rest at its mean, so the first edge counts too.
    sums = np.concatenate([[0], np.cumsum(audio - audio.mean(), dtype=np.float64)])
    found = []
    for share, skip in _STEPS:
        if not len(rows := np.flatnonzero(unread)):
            break
        width = max(1, round(share * half_bit.min()))
        after = np.ceil(places[rows]).astype(np.int64)
        ends = sums.take(after[..., None] + (-width - skip, -skip, 0, width), mode="clip")
        bits, clear = _bits(ends @ (1, -1, -1, 1))
        labels, user_bits, sound = word.unpack(bits)
        unread[rows[clear & sound]] = False
        found += [
            Found(
                float(starts[rows[n]]),
                int(labels_per_s[rows[n]]),
                Label(*labels[n].tolist()),
                bool(bits[n, word.DROP_FRAME_BIT]),
                int(user_bits[n]),
            )
            for n in np.flatnonzero(clear & sound)
        ]
    return found


def _place(audio: Array, starts: Array, half_bit: Array, rate_hz: float) -> tuple[Array, Array]:
    """A line through the steepest points of all 80 bits, which noise and filters barely move."""
    back, ahead = (round(seconds * rate_hz) for seconds in _EDGE_SEARCH_S)
    span = max(1, round(_EDGE_S * rate_hz))
    near = np.rint(starts[:, None] + np.arange(0, _HALF_BITS, 2) * half_bit[:, None]).astype(int)
    around = audio.take(near[..., None] + np.arange(-back - span, ahead + 1), mode="clip")
    slopes = around[..., span:] - around[..., :-span]
    # Each half of the frame gives one point of the line.
    energy = np.square(slopes).reshape(len(near), 2, word.BITS // 2, -1).sum(axis=2)
    peak = energy[..., 1:-1].argmax(axis=2)[..., None] + np.arange(3)
    weights = np.take_along_axis(energy, peak, axis=2) + 1e-30
    shifts = (weights * peak).sum(axis=2) / weights.sum(axis=2) - back - span / 2
    early, late = (near.reshape(len(near), 2, -1).mean(axis=2) + shifts).T
    half_bit = (late - early) / word.BITS
    return early - (word.BITS // 2 - 1) * half_bit, half_bit


def _bits(steps: Array) -> tuple[Array, Array]:
    """The bits, and whether two readings of them agree.

    After a 1, the next bit opens in the same direction. A 1 also has a step in its middle, which
    must be larger than what any 0 of the frame has there.
    """
    directions = np.sign(steps[:, ::2])
    ones = directions[:, :-1] == directions[:, 1:]
    middles = (-directions * steps[:, 1::2])[:, :-1]
    agree = np.where(ones, middles, np.inf).min(1) > np.where(ones, -np.inf, middles).max(1)
    # The last bit would need the next frame, and is the sync word's.
    return np.pad(ones, ((0, 0), (0, 1)), constant_values=True).astype(np.int64), agree

"""Finds well-formed frames in a stretch of audio. Some may be noise: the decoder decides.

An edge finder shows sync words roughly. Each frame is then placed by all of its edges, and its
bits are read from the steps at those places.
"""

from functools import cache, partial
from itertools import compress, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deixis.ltc import edges, word
from deixis.streams import Array
from deixis.timecode import Label

_LABELS_PER_S = np.array([24, 25, 30])
_SPEED_TOLERANCE = 0.018
_HALF_BITS = 2 * word.BITS
# Where the sync word has its edges, in half bits from its first.
_SYNC_EDGES = np.flatnonzero(np.stack([np.ones_like(word.SYNC), word.SYNC], axis=1))
# The half bit's share over which each side of a step is measured, and the samples left out
# before the edge: most of it against noise, or little where a high-pass has left only spikes.
_STEPS = ((0.75, 0), (0.35, 1), (0.15, 0), (0.15, 1))
_EDGE_S = 42e-6
_PADDING = 256
# The chosen finder is kept if it reads this many frames a second. Others only fill its gaps.
_SERVED_PER_S = 18
# The widest spike, and the share of the steepest slope's energy that its rise has at least.
_SPIKE_S, _AS_STEEP = 60e-6, 0.45
# Halfway between 30 and 29.97 frames a second, either is 17 µs off.
_IN_STEP_S = 50e-6
# How far before and after the latch an edge can lie. A latch may catch only its ringing.
_EDGE_SEARCH_S = (260e-6, 125e-6)


class ScannedFrame(NamedTuple):
    """`position` is that of the edge that opens bit 0, in samples."""

    position: float
    labels_per_s: int
    label: Label
    drop_frame: bool
    user_bits: int


class Scanner:
    """Remembers which edge finder suits the signal, and tries that one first."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._finders = list(edges.finders(rate_hz))
        self._has_chosen = False

    def scan(self, audio: Array) -> list[ScannedFrame]:
        """Frames are timed by the finder that reads the most in sequence. Others fill its gaps."""
        rate_hz, best = self._rate_hz, self._finders[0]
        steady: list[ScannedFrame] = []
        stray: list[ScannedFrame] = []
        has_bit_clock = cache(partial(edges.has_bit_clock, audio, rate_hz))
        for finder in self._finders:
            if finder not in edges.PLAIN_FINDERS and not has_bit_clock():
                continue
            if self._has_chosen and len(steady) > _SERVED_PER_S * len(audio) / rate_hz:
                steady = self._filled(steady, self._frames(finder, audio, known=steady))
            else:
                own = self._frames(finder, audio, known=[])
                if len(in_step := _in_step(own, rate_hz)) > len(steady):
                    best, steady, in_step = finder, in_step, steady
                steady = self._filled(steady, in_step)
                stray = self._merged(stray, own)
            places = [0, *(each.position for each in steady), len(audio) - rate_hz / 24]
            if steady and np.diff(places).max() < 1.1 * rate_hz / steady[0].labels_per_s:
                break
        self._has_chosen = bool(steady)
        self._finders.sort(key=lambda finder: finder is not best)
        return self._filled(steady, stray)

    def _frames(
        self, finder: edges.Finder, audio: Array, known: list[ScannedFrame]
    ) -> list[ScannedFrame]:
        signal, rough = finder(audio, self._rate_hz)
        factor = len(signal) // len(audio)
        rate_hz = factor * self._rate_hz
        starts, labels_per_s = _syncs(rough, rate_hz)
        half_bits = rate_hz / (_HALF_BITS * labels_per_s)
        new = (starts > -half_bits) & (starts + (_HALF_BITS - 1) * half_bits < len(signal))
        new &= self._are_new(starts / factor, known)
        found = _read(signal, starts[new], labels_per_s[new], rate_hz) if new.any() else []
        if factor > 1:
            found = [each._replace(position=each.position / factor) for each in found]
        return sorted(found)

    def _are_new(self, starts: Array, known: list[ScannedFrame]) -> Array:
        """Frames are at least 1/30 s apart, so anything nearer is the same frame again."""
        places, near = np.array([-np.inf, *(each.position for each in known)]), self._rate_hz / 60
        return np.asarray(starts - places[np.searchsorted(places, starts + near) - 1] > near)

    def _filled(self, steady: list[ScannedFrame], more: list[ScannedFrame]) -> list[ScannedFrame]:
        """Add another finder's frames, shifted to match: finders time an edge differently."""
        if len(steady) < 2 or not more or len(merged := self._merged(steady, more)) == len(steady):
            return steady or more
        places = np.array([each.position for each in steady])
        periods = np.diff(places)
        periods = periods[periods < 1.5 * periods.min()]
        period, known = float(periods.mean()), set(steady)
        for row, each in enumerate(merged):
            if each not in known:
                nearest = places[np.abs(places - each.position).argmin()]
                frames = round((each.position - nearest) / period)
                due = float(nearest + frames * period)
                apart_s = abs(due - each.position) / self._rate_hz
                if abs(frames) <= min(3, len(periods) / 2) and apart_s < _EDGE_SEARCH_S[0]:
                    merged[row] = each._replace(position=due)
        return merged

    def _merged(self, better: list[ScannedFrame], rest: list[ScannedFrame]) -> list[ScannedFrame]:
        if not (better and rest):
            return better or rest
        new = self._are_new(np.array([each.position for each in rest]), better)
        return sorted([*better, *compress(rest, new)])


def _in_step(found: list[ScannedFrame], rate_hz: float) -> list[ScannedFrame]:
    """Select the frames that lie one frame from a neighbour, and whose label follows on from it."""
    fits = [False] * len(found)
    for row, (one, other) in enumerate(pairwise(found)):
        late_s = (other.position - one.position) / rate_hz - 1.0005 / one.labels_per_s
        is_next = other.label[3] == one.label[3] + 1 or other.label[3] <= 2 < one.label[3]
        if abs(late_s) < _IN_STEP_S and is_next and one.user_bits == other.user_bits:
            fits[row] = fits[row + 1] = True
    return list(compress(found, fits))


def _syncs(rough: Array, rate_hz: float) -> tuple[Array, Array]:
    """For each sync word among the edges, the rough start of its frame, and its rate."""
    rows = np.arange(max(0, len(rough) - len(_SYNC_EDGES) + 1))
    half_bits = (rough[len(_SYNC_EDGES) - 1 :] - rough[: len(rows)]) / _SYNC_EDGES[-1]
    speeds = rate_hz / (_HALF_BITS * half_bits)
    rows = rows[(speeds > 23) & (speeds < 31)]
    rows = rows[rough[rows + 2] - rough[rows] > 3.4 * half_bits[rows]]
    nominal = _LABELS_PER_S[np.abs(speeds[rows, None] / _LABELS_PER_S - 1).argmin(axis=1)]
    half_bit = (rate_hz / (_HALF_BITS * nominal))[:, None]
    starts = rough[rows[:, None] + np.arange(len(_SYNC_EDGES))] - (
        (2 * word.SYNC_START + _SYNC_EDGES) * half_bit
    )
    start = starts.mean(axis=1, keepdims=True)
    synced = (np.abs(starts - start) < half_bit / 2).all(axis=1)
    synced &= np.abs(speeds[rows] / nominal - 1) < _SPEED_TOLERANCE
    return start[synced, 0], nominal[synced]


def _read(audio: Array, starts: Array, labels_per_s: Array, rate_hz: float) -> list[ScannedFrame]:
    half_bit = rate_hz / (_HALF_BITS * labels_per_s)
    # The audio is padded with its mean, so that its first edge is found too.
    padded = np.zeros(len(audio) + 2 * _PADDING, np.float32)
    np.subtract(audio, audio.mean(), out=padded[_PADDING:-_PADDING])
    starts, half_bit, steepest = _place(padded, starts, half_bit, rate_hz)
    unread = (starts > -half_bit / 2) & (starts + (_HALF_BITS - 0.5) * half_bit < len(audio))
    places = starts[:, None] + np.arange(_HALF_BITS) * half_bit[:, None]
    found = []
    # A spike that rises within one sample may be easier to read where it falls.
    for delay, (share, skip) in product(sorted({0, steepest}, reverse=True), _STEPS):
        if not len(rows := np.flatnonzero(unread)):
            break
        width = max(1, round(share * half_bit.min()))
        step = np.repeat(np.array([-1, 0, 1], np.float32), (width, skip, width))
        after = np.ceil(places[rows]).astype(np.int64) + delay
        bits, clear = _bits(_stretches(padded, after - width - skip, len(step)) @ step)
        labels, user_bits, sound = word.unpack(bits)
        unread[rows[clear & sound]] = False
        found += [
            ScannedFrame(
                float(starts[rows[n]]),
                int(labels_per_s[rows[n]]),
                Label(*labels[n].tolist()),
                bool(bits[n, word.DROP_FRAME_BIT]),
                int(user_bits[n]),
            )
            for n in np.flatnonzero(clear & sound)
        ]
    return found


def _stretches(padded: Array, starts: Array, length: int) -> Array:
    firsts = (starts + _PADDING).clip(0, len(padded) - length)
    return np.asarray(sliding_window_view(padded, length)[firsts])


def _place(
    padded: Array, starts: Array, half_bit: Array, rate_hz: float
) -> tuple[Array, Array, int]:
    """A line through the edges of all 80 bits, which noise and filters barely move.

    Also says how many samples after its edges the wave is steepest.
    """
    back, ahead = (round(seconds * rate_hz) for seconds in _EDGE_SEARCH_S)
    span = max(1, round(_EDGE_S * rate_hz))
    near = np.rint(starts[:, None] + np.arange(0, _HALF_BITS, 2) * half_bit[:, None]).astype(int)
    around = _stretches(padded, near - back - span, back + span + ahead + 1)
    slopes = around[..., span:] - around[..., :-span]
    # Each half of the frame gives one point of the line.
    halves = slopes.reshape(len(near), 2, word.BITS // 2, -1)
    energy = np.einsum("fhbl,fhbl->fhl", halves, halves)
    lags = np.arange(energy.shape[2] - 2)
    profiles = energy.sum(axis=1)[:, 1:-1]
    # One peak is chosen for all frames, because with ringing each might choose another.
    profile = (profiles / (profiles.max(axis=1)[:, None] + 1e-30)).sum(axis=0)
    edge = _first_peak(profile, rate_hz)
    is_near = np.abs(lags - edge) <= (span + 1) // 2
    peak = (energy[..., 1:-1] * is_near).argmax(axis=2)[..., None] + np.arange(3)
    weights = np.take_along_axis(energy, peak, axis=2) + 1e-30
    shifts = (weights * peak).sum(axis=2) / weights.sum(axis=2) - back - span / 2
    early, late = (near.reshape(len(near), 2, -1).mean(axis=2) + shifts).T
    half_bit = (late - early) / word.BITS
    return early - (word.BITS // 2 - 1) * half_bit, half_bit, int(profile.argmax()) - edge


def _first_peak(energy: Array, rate_hz: float) -> int:
    """A spike falls as steeply as it rose, so its edge is the first of the peaks that lie close."""
    steep = energy >= _AS_STEEP * energy.max()
    steep[: max(0, energy.argmax() - int(_SPIKE_S * rate_hz))] = False
    steep[:-1] &= energy[:-1] >= energy[1:]
    return int(steep.argmax())


def _bits(steps: Array) -> tuple[Array, Array]:
    """The bits, and whether two readings of them agree.

    After a 1, the next bit opens in the same direction. A 1 also has a step in its middle, which
    must be larger than what any 0 of the frame has there.
    """
    directions = np.sign(steps[:, ::2])
    ones = directions[:, :-1] == directions[:, 1:]
    middles = (-directions * steps[:, 1::2])[:, :-1]
    agree = np.where(ones, middles, np.inf).min(1) > np.where(ones, -np.inf, middles).max(1)
    # Reading the last bit would need the next frame. It belongs to the sync word, and is always 1.
    return np.pad(ones, ((0, 0), (0, 1)), constant_values=True).astype(np.int64), agree

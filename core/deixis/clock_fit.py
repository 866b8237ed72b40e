"""Fits that map one clock's readings, or a device's frame numbers, to another clock."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from deixis.clocks import SECOND_NS, Probe
from deixis.fields import Frozen

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

# Drift follows temperature, so a line holds for about a minute and not for an hour.
_PROBES_PER_LINE = 30
_ANCHORS_PER_LINE = 300
_CRYSTAL_DRIFT = 200e-6
_DRIFT_WANDER = 20e-6
_DRIFT_KNOWN_AFTER_NS = 30 * SECOND_NS
_SLOPE_KNOWN_AFTER_NS = 2 * SECOND_NS
_STEP_NS = 500_000
_NEIGHBOURS = 5


class ClockMap(Frozen):
    """A rising, piecewise linear map through two or more knots, extended past both ends."""

    source: tuple[int, ...]
    target: tuple[int, ...]

    @classmethod
    def through(cls, source: ArrayLike, target: ArrayLike) -> Self:
        """Make a map from knots in rising source order. A knot that goes back in time is raised."""
        xs, first = np.unique(np.asarray(source, np.int64), return_index=True)
        steps = np.arange(len(xs))
        ys = np.maximum.accumulate(np.asarray(target, np.int64)[first] - steps) + steps
        return cls(source=xs.tolist(), target=ys.tolist())

    @classmethod
    def shift(cls, offset_ns: int, near_ns: int = 0) -> Self:
        source = np.array([near_ns, near_ns + SECOND_NS])
        return cls.through(source, source + offset_ns)

    def __call__(self, readings: ArrayLike) -> Ints:
        at = np.asarray(readings, np.int64)
        # An hour has hundreds of knots, and most calls lie between two of them.
        first, last = (_left_of(self.source, x) for x in _extent(at))
        xs, ys = np.array(self.source[first : last + 2]), np.array(self.target[first : last + 2])
        left = np.searchsorted(xs[1:-1], at, side="right") if first < last else 0
        slopes = np.diff(ys) / np.diff(xs)
        # Only differences become floats: a double cannot hold Unix nanoseconds.
        return np.asarray(ys[left] + np.rint((at - xs[left]) * slopes[left]).astype(np.int64))

    def at(self, reading: int) -> int:
        return _along(self.source, self.target, int(reading))

    def inverse(self) -> "ClockMap":
        return ClockMap(source=self.target, target=self.source)

    def later_by(self, delay_ns: int) -> "ClockMap":
        return ClockMap(source=self.source, target=tuple(ns + delay_ns for ns in self.target))

    def first_reaching(self, target: int) -> int:
        """The lowest whole reading that maps to `target` or later."""
        nearest = _along(self.target, self.source, int(target))
        return nearest + (self.at(nearest) < target)


def _extent(readings: Ints) -> tuple[int, int]:
    return (int(readings.min()), int(readings.max())) if readings.size else (0, 0)


def _left_of(xs: Sequence[int], x: int) -> int:
    return bisect_right(xs, x, 1, len(xs) - 1) - 1


def _along(xs: Sequence[int], ys: Sequence[int], x: int) -> int:
    """Map one value. It rounds as `ClockMap` does for an array, so that both results agree."""
    left = _left_of(xs, x)
    slope = float(ys[left + 1] - ys[left]) / float(xs[left + 1] - xs[left])
    return ys[left] + round((x - xs[left]) * slope)


@dataclass(frozen=True)
class ClockFit:
    map: ClockMap
    probed_error_ns: int
    first_probe_ns: int
    last_probe_ns: int

    def error_ns(self, since_ns: int, until_ns: int) -> int:
        """The error bound over an interval. It grows with the distance from the probes."""
        beyond_ns = max(0, self.first_probe_ns - since_ns, until_ns - self.last_probe_ns)
        known = self.last_probe_ns - self.first_probe_ns >= _DRIFT_KNOWN_AFTER_NS
        return self.probed_error_ns + round(
            beyond_ns * (_DRIFT_WANDER if known else _CRYSTAL_DRIFT)
        )


def fit_probes(probes: Sequence[Probe]) -> ClockFit:
    """Fit offset and drift to the probes of one pair of epochs."""
    ordered = sorted(probes, key=lambda probe: probe.local_ns)
    local = np.array([probe.local_ns for probe in ordered])
    reference = np.array([probe.reference_ns for probe in ordered])
    doubt_ns = np.array([max(probe.round_trip_ns / 2, 1e3) for probe in ordered])
    sane = _in_line(local, reference, doubt_ns)
    local, reference, doubt_ns = local[sane], reference[sane], doubt_ns[sane]

    def line(rows: Ints, x: Floats, y: Floats) -> tuple[float, float]:
        # Short trips count most, and a prior on drift keeps a few noisy probes from tilting it.
        weight = doubt_ns[rows] ** -2
        x_mean, y_mean = np.average(x, weights=weight), np.average(y - x, weights=weight)
        drift = np.sum(weight * (x - x_mean) * (y - x - y_mean)) / (
            np.sum(weight * (x - x_mean) ** 2) + _CRYSTAL_DRIFT**-2
        )
        return 1 + drift, y_mean - drift * x_mean

    fitted = _join_lines(local, reference, _PROBES_PER_LINE, line, least_span=SECOND_NS)
    bounds_ns = np.abs(fitted(local) - reference) + doubt_ns
    error_ns = max(np.median(bounds_ns[rows]) for rows in _windows(len(local), _PROBES_PER_LINE))
    # A long round trip explains a large miss. Any larger miss is a clock step that the agent did
    # not notice.
    if (missed := bounds_ns > 2 * doubt_ns + _STEP_NS).sum() > 1:
        error_ns = max(error_ns, 2 * (bounds_ns - doubt_ns)[missed].max())
    return ClockFit(fitted, math.ceil(error_ns), int(local[0]), int(local[-1]))


def _in_line(local: Ints, reference: Ints, doubt_ns: Floats) -> NDArray[np.bool_]:
    """False for each single probe that its neighbours contradict, however short its round trip."""
    if len(local) < _NEIGHBOURS:
        return np.ones(len(local), bool)
    steps_ns = np.maximum(np.diff(local), 1)
    offsets_ns = (reference - reference[0]) - (local - local[0])
    level_ns = offsets_ns - np.median(np.diff(offsets_ns) / steps_ns) * (local - local[0])

    def around(values: Floats) -> Floats:
        padded = np.pad(values, _NEIGHBOURS // 2, "reflect")
        return np.asarray(np.median(sliding_window_view(padded, _NEIGHBOURS), axis=1))

    wander_ns = _CRYSTAL_DRIFT * np.maximum(np.r_[0, steps_ns], np.r_[steps_ns, 0])
    allowed_ns = 2 * (doubt_ns + around(doubt_ns) + wander_ns) + _STEP_NS
    return np.asarray(np.abs(level_ns - around(level_ns)) < allowed_ns)


def fit_frames(frames: Ints, times_ns: Ints, period_ns: float) -> ClockMap:
    """Map rising frame numbers to time, along the earliest of the times seen for them.

    Delivery can only add delay, so the lower envelope is the truth plus the least latency.
    """

    def line(_rows: Ints, x: Floats, y: Floats) -> tuple[float, float]:
        slope = _lower_hull_slope(x, y) if y[-1] >= _SLOPE_KNOWN_AFTER_NS else period_ns
        return slope, float(np.min(y - slope * x))

    least_span = max(1, round(SECOND_NS / period_ns))
    return _join_lines(frames, times_ns, _ANCHORS_PER_LINE, line, least_span)


def _windows(count: int, size: int) -> list[Ints]:
    return np.array_split(np.arange(count), max(1, count // size))


def _join_lines(
    xs: Ints,
    ys: Ints,
    size: int,
    line: Callable[[Ints, Floats, Floats], tuple[float, float]],
    least_span: int,
) -> ClockMap:
    """Fit a line to each window, and join the lines at their middles, where they are most exact."""
    knots = []
    windows = _windows(len(xs), size)
    for number, rows in enumerate(windows):
        x0, y0 = int(xs[rows[0]]), int(ys[rows[0]])
        slope, intercept = line(rows, (xs[rows] - x0).astype(float), (ys[rows] - y0).astype(float))
        span = max(int(xs[rows[-1]]) - x0, least_span)
        places = [0] * (number == 0) + [span // 2] + [span] * (number == len(windows) - 1)
        knots += [(x0 + x, y0 + round(intercept + slope * x)) for x in places]
    return ClockMap.through(*zip(*knots, strict=True))


def _lower_hull_slope(x: Floats, y: Floats) -> float:
    """The slope of the lower convex hull at the mean of x.

    Of all lines below the points, that edge is the closest.
    """
    hull: list[tuple[float, float]] = []
    for cx, cy in zip(x.tolist(), y.tolist(), strict=True):
        while len(hull) > 1:
            (ax, ay), (bx, by) = hull[-2:]
            if (bx - ax) * (cy - ay) > (by - ay) * (cx - ax):
                break
            hull.pop()
        hull.append((cx, cy))
    middle = x.mean()
    right = next(index for index, point in enumerate(hull) if index and point[0] >= middle)
    (ax, ay), (bx, by) = hull[right - 1 : right + 1]
    return (by - ay) / (bx - ax)

"""Converts between a session's time and its timecode."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from deixis.clock_fit import ClockMap, Floats, Ints
from deixis.fields import Frozen
from deixis.streams import Array
from deixis.timecode import Label, TimecodeRate


class TimecodeSpan(Frozen):
    """Timecode that ran without a jump. The map takes frames since midnight."""

    source: str
    fps: str
    drop_frame: bool
    start_ns: int
    end_ns: int
    map: ClockMap = Field(repr=False)
    error_ns: int | None

    @property
    def rate(self) -> TimecodeRate:
        return TimecodeRate(Fraction(self.fps), self.drop_frame)

    def times_of(self, labels: ArrayLike, near_ns: ArrayLike) -> Ints:
        return self.map(self.rate.nearest(self.rate.counts(labels), self.map.inverse()(near_ns)))

    def frames_at(self, time_ns: Ints) -> tuple[Ints, Floats]:
        """The frame that each instant lies in, and how much of it has passed."""
        counts = self.map.inverse()(time_ns)
        counts = counts - (self.map(counts) > time_ns)
        began_ns = self.map(counts)
        return counts, (time_ns - began_ns) / (self.map(counts + 1) - began_ns)

    def text_at(self, time_ns: int) -> str:
        return self.rate.show(self.rate.label(int(self.frames_at(np.array([time_ns]))[0][0])))


class TimecodeRange(Frozen):
    source: str
    rate: str
    drop_frame: bool
    start_ns: int
    end_ns: int
    first: str
    last: str


def ranges_within(spans: Sequence[TimecodeSpan], duration_ns: int) -> list[TimecodeRange]:
    return [
        TimecodeRange(
            source=span.source,
            rate=span.fps,
            drop_frame=span.drop_frame,
            start_ns=start_ns,
            end_ns=end_ns,
            first=span.text_at(start_ns),
            last=span.text_at(end_ns - 1),
        )
        for span in spans
        if (start_ns := max(span.start_ns, 0)) < (end_ns := min(span.end_ns, duration_ns))
    ]


def _reigns(spans: Sequence[TimecodeSpan]) -> list[tuple[TimecodeSpan, int, int]]:
    """The time for which each span applies.

    It is extrapolated through dropouts and past both ends.
    """
    edges = [-(2**61), *(span.start_ns for span in spans[1:]), 2**61]
    return list(zip(spans, edges, edges[1:], strict=False))


def labels_at(
    spans: Sequence[TimecodeSpan], time_ns: Ints, snap_ns: int = 0
) -> tuple[Array, Floats]:
    """Each time's timecode, and the share of its frame that has passed.

    Frames begin `snap_ns` early.
    """
    texts, fractions = np.zeros(len(time_ns), "U11"), np.zeros(len(time_ns))
    for span, start_ns, end_ns in _reigns(spans):
        if (own := (start_ns <= time_ns) & (time_ns < end_ns)).any():
            counts, shares = span.frames_at(time_ns[own] + snap_ns)
            fractions[own] = np.maximum(shares - snap_ns / span.rate.period_ns, 0)
            distinct, rows = np.unique(counts, return_inverse=True)
            rate = span.rate
            shown = [rate.show(Label(*label)) for label in rate.labels(distinct).tolist()]
            texts[own] = np.array(shown)[rows]
    return texts, fractions


def times_of(spans: Sequence[TimecodeSpan], label: Label) -> list[int]:
    """When that frame began: no time if a jump skipped it, and two if a jump repeated it."""
    found = []
    for span, start_ns, end_ns in _reigns(spans):
        time_ns = int(span.times_of(label, (span.start_ns + span.end_ns) // 2))
        if span.rate.has(label) and start_ns <= time_ns < end_ns:
            found.append(time_ns)
    return found

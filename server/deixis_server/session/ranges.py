"""Arithmetic on half-open ranges of frames or nanoseconds."""

from collections.abc import Iterable, Sequence

import numpy as np

from deixis.streams import Array

Range = tuple[int, int]


def merged(ranges: Iterable[Range]) -> tuple[Range, ...]:
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return tuple(joined)


def outside(ranges: Iterable[Range], taken: Iterable[Range]) -> list[Range]:
    """The parts of the sorted `ranges` that lie outside `taken`. Adjoining parts are joined."""
    left: list[Range] = []
    holes = sorted(taken)
    for position, end in ranges:
        for first, last in [*holes, (end, end)]:
            if position < (until := min(first, end)):
                since = left.pop()[0] if left and left[-1][1] == position else position
                left.append((since, until))
            position = max(position, last)
    return left


def is_within(ranges: Sequence[Range], time_ns: Array) -> Array:
    """For each time, whether a range holds it. The ranges must be merged."""
    passed = np.searchsorted(np.array(ranges, np.int64).ravel(), time_ns, side="right")
    return np.asarray(passed % 2 == 1)

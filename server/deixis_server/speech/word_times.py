"""From where a CTC model heard letters to where the words begin and end."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

Times = tuple[float, float]

# CTC marks a letter in the midst of its sound, so a word is heard late and given up early.
_LATE_S = 0.05
_EARLY_S = 0.06
_SHORTEST_PAUSE_S = 0.2
_SHORTEST_ESTIMATE_S = 0.02


def widen(heard: Sequence[Times], duration_s: float) -> list[Times]:
    starts = [max(0.0, start - _LATE_S) for start, _ in heard]
    return [
        (start, following if following - end < _SHORTEST_PAUSE_S else end + _EARLY_S)
        for start, (_, end), following in zip(
            starts, heard, [*starts[1:], duration_s], strict=False
        )
    ]


def fill(times: Sequence[Times | None], weights: Sequence[int], duration_s: float) -> list[Times]:
    """Words without times share the gap between their neighbours, each by its weight."""
    filled: list[Times] = []
    for _, run in groupby(range(len(times)), lambda index: times[index] is None):
        indices = list(run)
        if known := [pair for index in indices if (pair := times[index])]:
            filled += [(max(start, filled[-1][1] if filled else 0), end) for start, end in known]
            continue
        following = next(iter(times[indices[-1] + 1 :][:1]), None)
        start, end = filled[-1][1] if filled else 0.0, following[0] if following else duration_s
        # Formats such as TextGrid have no place for a word that takes no time.
        lacking = max(0.0, _SHORTEST_ESTIMATE_S * len(indices) - (end - start))
        if filled:
            start -= min(lacking, (start - filled[-1][0]) / 2)
            filled[-1] = (filled[-1][0], start)
        elif following:
            end += min(lacking, (following[1] - end) / 2)
        shares = np.cumsum([0, *(weights[index] for index in indices)])
        edges = np.interp(shares, [0, shares[-1]], [start, end]).tolist()
        filled += pairwise(edges)
    return filled

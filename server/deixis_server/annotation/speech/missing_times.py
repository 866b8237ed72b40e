"""Estimates times for the words that could not be aligned."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

Times = tuple[float, float]

_SHORTEST_ESTIMATE_S = 0.02


def fill(times: Sequence[Times | None], weights: Sequence[int], duration_s: float) -> list[Times]:
    """Divide the gap between two timed words among the words in it, by their weights.

    Tokens without weight, such as a dash, take almost no time, so that a pause stays a pause.
    """
    filled: list[Times] = []
    for _, run in groupby(range(len(times)), lambda index: times[index] is None):
        indices = list(run)
        if known := [pair for index in indices if (pair := times[index])]:
            filled += [(max(start, filled[-1][1] if filled else 0), end) for start, end in known]
            continue
        following = next(iter(times[indices[-1] + 1 :][:1]), None)
        start, end = filled[-1][1] if filled else 0.0, following[0] if following else duration_s
        # Each word gets some time, because formats such as TextGrid cannot hold an empty interval.
        lacking = max(0.0, _SHORTEST_ESTIMATE_S * len(indices) - (end - start))
        if filled:
            start -= min(lacking, (start - filled[-1][0]) / 2)
            filled[-1] = (filled[-1][0], start)
        elif following:
            end += min(lacking, (following[1] - end) / 2)
        if not any(weights[index] for index in indices):
            end = min(end, start + _SHORTEST_ESTIMATE_S * len(indices))
        shares = np.cumsum([0, *(max(1, weights[index]) for index in indices)])
        edges = np.interp(shares, [0, shares[-1]], [start, end]).tolist()
        filled += pairwise(edges)
    return filled

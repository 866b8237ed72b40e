"""Bootstrap confidence intervals of ratios, such as matches per reference."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import stats

from deixis.streams import Array

Interval = tuple[float, float]

RESAMPLES = 2000


def ratio(above: Array, below: Array) -> float | None:
    return float(above.sum() / below.sum()) if below.any() else None


def ratio_interval(
    above: Array, below: Array, groups: Sequence[Hashable] | None = None, seed: int = 0
) -> Interval | None:
    """Return the 95% percentile interval.

    A group's rows are drawn together, as errors correlate.
    """
    if groups is not None:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(groups))}
        rows = [numbers[name] for name in groups]
        above, below = np.bincount(rows, above), np.bincount(rows, below)
    above, below = above[below > 0].astype(float), below[below > 0].astype(float)
    if len(above) < 2:
        return None
    low, high = stats.bootstrap(
        (above, below),
        lambda a, b, axis: a.sum(axis) / b.sum(axis),
        paired=True,
        n_resamples=RESAMPLES,
        batch=100,
        method="percentile",
        rng=seed,
    ).confidence_interval
    return float(low), float(high)

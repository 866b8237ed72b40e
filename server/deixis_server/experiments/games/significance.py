"""Statistical tests of a model against people, and of Directors' agreement on ranking Matchers."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from deixis_server.experiments.games.experiment import HumanBaseline
from deixis_server.experiments.games.models import GameSelection
from deixis_server.experiments.games.scoring import grouped


def against(selections: Sequence[GameSelection], baseline: HumanBaseline) -> float:
    """Return the two-sided p of Fisher's exact test, or of a binomial test if `n` is unknown."""
    right, count = sum(each.is_right for each in selections), len(selections)
    if not baseline.n:
        return float(stats.binomtest(right, count, baseline.accuracy).pvalue)
    theirs = round(baseline.accuracy * baseline.n)
    return float(stats.fisher_exact([[right, count - right], [theirs, baseline.n - theirs]]).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return list(map(float, np.minimum(1, np.maximum.accumulate(scaled))[np.argsort(order)]))


def rank_correlations(selections: Sequence[GameSelection]) -> Iterator[dict[str, Any]]:
    """Yield Spearman's rho of the Matchers' accuracies, or None if a Director's are all equal."""
    for (name, protocol, source), own in grouped(
        selections, lambda each: (each.set, each.protocol, each.descriptions)
    ).items():
        accuracies = {
            director: {
                matcher: fmean(each.is_right for each in theirs)
                for matcher, theirs in grouped(led, lambda e: (e.matcher, e.effort)).items()
            }
            for director, led in grouped(own, lambda each: each.director).items()
        }
        for (one, first), (other, second) in combinations(sorted(accuracies.items()), 2):
            if len(shared := sorted(first.keys() & second.keys())) > 1:
                columns = [[each[matcher] for matcher in shared] for each in (first, second)]
                is_defined = all(len(set(each)) > 1 for each in columns)
                yield {
                    **{"set": name, "protocol": protocol, "descriptions": source},
                    **{"director": one, "other_director": other, "matchers": len(shared)},
                    "spearman": float(stats.spearmanr(*columns).statistic) if is_defined else None,
                }

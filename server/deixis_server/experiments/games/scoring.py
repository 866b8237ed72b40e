"""Computes the paper's metrics from selections: accuracy, questions, calibration and repairs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from scipy import stats

from deixis.errors import BadInputError
from deixis_server.experiments.games.models import PROTOCOLS, GameSelection
from deixis_server.experiments.games.results import SELECTIONS
from deixis_server.experiments.user_files import read_json_lines

Figures = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)

REPAIRS = ("wrong_to_right", "right_to_wrong", "wrong_to_wrong")
_BINS = 10


class Bin(NamedTuple):
    n: int
    confidence: float
    accuracy: float


def read_selections(path: Path) -> list[GameSelection]:
    path = path / SELECTIONS if path.is_dir() else path
    if not (selections := read_json_lines(path, GameSelection)):
        raise BadInputError(f"{path} has no selections. Give a line of JSON for each.")
    return sorted(selections, key=lambda each: PROTOCOLS.index(each.protocol))


def grouped(
    selections: Iterable[GameSelection], key: Callable[[GameSelection], Key]
) -> dict[Key, list[GameSelection]]:
    groups = defaultdict(list)
    for each in selections:
        groups[key(each)].append(each)
    return dict(groups)


def figures(selections: Sequence[GameSelection]) -> Figures:
    right, count = sum(each.is_right for each in selections), len(selections)
    bins = calibration(selections)
    rated = sum(each.n for each in bins)
    repairs = Counter(
        f"{'right' if old == e.target else 'wrong'}_to_{'right' if new == e.target else 'wrong'}"
        for e in selections
        for old, new in pairwise((*e.earlier, e.selected))
        if old != new
    )

    def weighted(value: Callable[[Bin], float]) -> float | None:
        return sum(each.n * value(each) for each in bins) / rated if rated else None

    ends = stats.binomtest(right, count).proportion_ci(method="wilson")
    return {
        "n": count,
        "accuracy": right / count,
        "question_rate": fmean(each.questions for each in selections),
        "ece": weighted(lambda each: abs(each.accuracy - each.confidence)),
        "mean_confidence": weighted(lambda each: each.confidence),
        **{name: repairs[name] for name in REPAIRS},
        "malformed": sum(each.selected is None for each in selections),
        "director_faults": sum(each.director_faults for each in selections),
        "intervals": {"accuracy": (float(ends.low), float(ends.high))},
    }


def doubts(selections: Iterable[GameSelection]) -> Iterator[str]:
    for matcher, own in grouped(selections, lambda each: each.matcher or "the Matcher").items():
        if 0 < max(each.confidence or 0 for each in own) <= 1:
            yield (
                f"No confidence of {matcher} is over 1. They are read as percent, so its ECE is "
                "wrong if it meant fractions."
            )


def calibration(selections: Iterable[GameSelection]) -> list[Bin]:
    """Bin the selections that have a confidence.

    A bin includes its lower edge; the last also 100.
    """
    bins = defaultdict(list)
    for each in selections:
        if each.confidence is not None and each.selected is not None:
            number = min(int(each.confidence * _BINS // 100), _BINS - 1)
            bins[number].append((each.confidence / 100, each.is_right))
    return [Bin(len(own), *map(fmean, zip(*own, strict=True))) for _, own in sorted(bins.items())]

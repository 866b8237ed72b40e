"""What a row of the benchmark gives, and how it is printed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

HEAD = "| Measure | Deixis | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|"


class Line(NamedTuple):
    """`met` is None where there is no target."""

    measure: str
    deixis: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.met is None else "met" if self.met else "**missed**"
        return f"| {' | '.join([*self[:-1], verdict])} |"


def percentile(values: Iterable[float], rank: float) -> float:
    """One of the values, and never a blend that none of them was."""
    return float(np.percentile(list(values), rank, method="higher"))


def spread(values: list[float], unit: str, rank: int) -> str:
    middle, high = percentile(values, 50), percentile(values, rank)
    return f"{high:.0f} {unit} (median {middle:.0f}, worst {max(values):.0f}, n = {len(values):,})"

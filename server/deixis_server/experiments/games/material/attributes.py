"""The paper's checks that attributes are supported by their description, and cover all of it."""

import re
from collections.abc import Sequence
from statistics import fmean

from deixis_server.experiments.games.material.descriptions import Description

SUPPORTED_FROM = 0.45
PUBLISHED = {"support_rate": 0.998, "mean_support": 0.980, "coverage": 0.895}


def _tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def support(attribute: str, description: str) -> float:
    """Return 1 for a substring, and otherwise the share of its tokens in the description."""
    if not (own := _tokens(attribute)):
        return 0
    if " ".join(own) in " ".join(whole := _tokens(description)):
        return 1
    return len(set(own) & set(whole)) / len(set(own))


def coverage(attributes: Sequence[str], description: str) -> float:
    whole = set(_tokens(description))
    return len(whole & set(_tokens(" ".join(attributes)))) / len(whole) if whole else 0


def checks(descriptions: Sequence[Description]) -> dict[str, float | None]:
    split = [each for each in descriptions if each.attributes]
    supports = [support(own, each.description) for each in split for own in each.attributes]
    values: dict[str, Sequence[float]] = {
        "support_rate": [each >= SUPPORTED_FROM for each in supports],
        "mean_support": supports,
        "coverage": [coverage(each.attributes, each.description) for each in split],
    }
    return {name: fmean(own) if own else None for name, own in values.items()}

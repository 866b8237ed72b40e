"""Classifies a phrase by the first matching rule in rules.txt, which explains its own notation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import get_args

from deixis.models import Category
from deixis_server.annotation.references.phrases.tokens import Unit, at

_VERDICTS: dict[str, Category | None] = {"none": None} | {name: name for name in get_args(Category)}
# A bound on `*` keeps the time linear in the length of an utterance.
_MOST_REPEATS = 4


@dataclass(frozen=True)
class _Step:
    """Conditions on one unit: for each set of features, it must have one of them, or none."""

    conditions: tuple[tuple[frozenset[str], bool], ...]
    optional: bool

    def accepts(self, unit: Unit) -> bool:
        return all(unit.features.isdisjoint(some) != wanted for some, wanted in self.conditions)


@dataclass(frozen=True)
class _Rule:
    verdict: Category | None
    before: tuple[_Step, ...]  # The nearest unit comes first.
    focus: _Step
    after: tuple[_Step, ...]


def judge(units: Sequence[Unit], index: int) -> Category | None:
    """Return the category of the unit at `index`, or None if it refers to nothing in the room."""
    for rule in _rules_about(units[index].features):
        if _fits(rule.before, units, index, -1) and _fits(rule.after, units, index, 1):
            return rule.verdict
    return None


def _fits(steps: Sequence[_Step], units: Sequence[Unit], index: int, way: int) -> bool:
    if not steps:
        return True
    if steps[0].accepts(at(units, index + way)) and _fits(steps[1:], units, index + way, way):
        return True
    return steps[0].optional and _fits(steps[1:], units, index, way)


@lru_cache(maxsize=20_000)
def _rules_about(features: frozenset[str]) -> list[_Rule]:
    return [rule for rule in _rules() if rule.focus.accepts(Unit("", 0, 0, features))]


@cache
def _rules() -> list[_Rule]:
    text = files(__package__).joinpath("rules.txt").read_text(encoding="utf-8")
    return [_rule(line) for line in text.splitlines() if line and not line.startswith("#")]


def _rule(line: str) -> _Rule:
    verdict, pattern = line.split(maxsplit=1)
    before, focus, after = pattern.replace("]", "[").split("[")
    return _Rule(_VERDICTS[verdict], _steps(before)[::-1], _steps(focus)[0], _steps(after))


def _steps(pattern: str) -> tuple[_Step, ...]:
    steps: list[_Step] = []
    for term in pattern.split():
        conditions = tuple(
            (frozenset(part.removeprefix("!").split("|")), not part.startswith("!"))
            for part in term.rstrip("?*").split("&")
            if part != "_"
        )
        repeats = _MOST_REPEATS if term.endswith("*") else 1
        steps += [_Step(conditions, optional=term.endswith(("?", "*")))] * repeats
    return tuple(steps)

"""A click study's state: who sees which stimuli, and their clicks. It is rebuilt from a journal."""

import math
import random
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis_server.experiments.click_study.attention_checks import AttentionCheck
from deixis_server.experiments.click_study.links import make_secret
from deixis_server.experiments.grounding.benchmark import (
    Benchmark,
    BenchmarkSample,
    BenchmarkSource,
    Item,
)
from deixis_server.experiments.grounding.questions import Condition
from deixis_server.experiments.run_folders import Journal, claimed, read_plan

PLAN = "study.json"
# A participant's place is given to somebody else after this long without a click.
HELD_S = 30 * 60
_FAILURES_TO_EXCLUDE = 2


class StudyPlan(BenchmarkSample):
    conditions: tuple[Condition, ...]
    people: int = Field(ge=1)
    per_person: int = Field(ge=1)
    checks: int = Field(ge=0)


class ListAssignment(NamedTuple):
    list_number: int
    condition: Condition


class Click(Frozen):
    """`key` is None for an attention check, and `passed` is None for any other stimulus."""

    key: str | None
    passed: bool | None
    x_px: float
    y_px: float
    time_ms: int


class JournalEvent(Frozen):
    """A person's first event is their start, and the others are their clicks."""

    person: str
    seat: ListAssignment
    wall_s: float
    click: Click | None = None


@dataclass
class Visit:
    person: str
    seat: ListAssignment
    stimuli: list[Item | AttentionCheck]
    seen_wall_s: float
    clicks: list[Click] = field(default_factory=list)

    @property
    def failed_checks(self) -> int:
        return sum(each.passed is False for each in self.clicks)

    @property
    def current(self) -> Item | AttentionCheck | None:
        return self.stimuli[len(self.clicks)] if len(self.clicks) < len(self.stimuli) else None


Standing = Literal["counted", "spare", "excluded", "unfinished"]


class ClickStudy:
    def __init__(self, folder: Path, plan: StudyPlan, benchmark: Benchmark) -> None:
        self.folder, self.plan, self.benchmark = folder, plan, benchmark
        self.visits: dict[str, Visit] = {}
        # Items go to the lists in turn, so that one person seldom gets neighbouring utterances,
        # which would be unintended context.
        count = math.ceil(len(benchmark.items) / plan.per_person)
        self._lists = [benchmark.items[first::count] for first in range(count)]
        self._assignments = [
            ListAssignment(n, condition) for n in range(count) for condition in plan.conditions
        ]
        self._journal, self._lock = _journal(folder), threading.Lock()
        for event in self._journal.read():
            self._apply(event)

    @property
    def people_needed(self) -> int:
        return len(self._assignments) * self.plan.people

    @property
    def most_stimuli(self) -> int:
        return len(self._lists[0]) + self.plan.checks

    def start(self, person: str, wall_s: float) -> None:
        with self._lock:
            if person in self.visits:
                return
            if not (seat := self._free_assignment(wall_s)):
                raise ConflictError("This study has all the people it needs. Thank you for coming.")
            self._record(JournalEvent(person=person, seat=seat, wall_s=wall_s))

    def click(
        self, person: str, position: int, at: tuple[float, float], time_ms: int, wall_s: float
    ) -> None:
        """Store a click.

        `at` is in fractions of the picture. A repeated or stale one is ignored.
        """
        with self._lock:
            visit = self.visits.get(person)
            if not (visit and position == len(visit.clicks) and (shown := visit.current)):
                return
            width, height = (shown.background if isinstance(shown, AttentionCheck) else shown).size
            x_px = min(round(at[0] * width, 2), width - 0.01)
            y_px = min(round(at[1] * height, 2), height - 0.01)
            key, passed = (
                (None, shown.passed((x_px, y_px)))
                if isinstance(shown, AttentionCheck)
                else (shown.key, None)
            )
            click = Click(key=key, passed=passed, x_px=x_px, y_px=y_px, time_ms=time_ms)
            self._record(JournalEvent(person=person, seat=visit.seat, wall_s=wall_s, click=click))

    def standings(self) -> dict[str, Standing]:
        """Return each person's status. If too many finished a list, the later ones are spare."""
        found: dict[str, Standing] = {}
        filled = Counter[ListAssignment]()
        with self._lock:
            for each in sorted(self.visits.values(), key=lambda each: each.seen_wall_s):
                if self._is_excluded(each):
                    found[each.person] = "excluded"
                elif each.current:
                    found[each.person] = "unfinished"
                else:
                    filled[each.seat] += 1
                    found[each.person] = (
                        "counted" if filled[each.seat] <= self.plan.people else "spare"
                    )
        return found

    def _is_excluded(self, visit: Visit) -> bool:
        return visit.failed_checks >= max(1, min(_FAILURES_TO_EXCLUDE, self.plan.checks))

    def _free_assignment(self, wall_s: float) -> ListAssignment | None:
        """Fill a list before the next begins, so that an unfinished study has complete stimuli."""
        taken = Counter(
            each.seat
            for each in self.visits.values()
            if not self._is_excluded(each)
            and (not each.current or wall_s - each.seen_wall_s < HELD_S)
        )
        free = (seat for seat in self._assignments if taken[seat] < self.plan.people)
        return min(free, key=lambda seat: (seat.list_number, taken[seat]), default=None)

    def _record(self, event: JournalEvent) -> None:
        self._journal.add(event)
        self._apply(event)

    def _apply(self, event: JournalEvent) -> None:
        if event.person not in self.visits:
            stimuli = self._stimuli(event.person, self._lists[event.seat.list_number])
            self.visits[event.person] = Visit(event.person, event.seat, stimuli, event.wall_s)
        if event.click:
            self.visits[event.person].clicks.append(event.click)
            self.visits[event.person].seen_wall_s = event.wall_s

    def _stimuli(self, person: str, items: list[Item]) -> list[Item | AttentionCheck]:
        """Shuffle the items for one person, and insert an attention check into each equal part."""
        rng = random.Random(f"{self.plan.selection.seed} {person}")
        stimuli: list[Item | AttentionCheck] = list(rng.sample(items, len(items)))
        for stretch in reversed(range(self.plan.checks)):
            position = math.ceil((stretch + rng.random()) * len(items) / self.plan.checks)
            stimuli.insert(position, AttentionCheck.drawn(rng.choice(items), rng))
        return stimuli


def _journal(folder: Path) -> Journal[JournalEvent]:
    return Journal(folder / "clicks.jsonl", JournalEvent)


@contextmanager
def held_study(folder: Path, plan: StudyPlan, benchmark: Benchmark) -> Iterator[ClickStudy]:
    benchmark.check_pictures()
    with claimed(folder / PLAN, plan, _journal(folder)):
        make_secret(folder)
        yield ClickStudy(folder, plan, benchmark)


def open_study(folder: Path, source: BenchmarkSource) -> ClickStudy:
    """Open a study for reading. This also works while the study is being served."""
    plan = read_plan(folder / PLAN, StudyPlan)
    return ClickStudy(folder, plan, source.again(plan, folder))

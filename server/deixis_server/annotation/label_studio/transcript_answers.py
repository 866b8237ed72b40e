"""Compares the answers to one transcript task with its pre-filled regions, and with each other."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import NamedTuple

from pydantic import Field

from deixis.fields import Frozen
from deixis.models import UtteranceKind


class AnsweredRegion(Frozen):
    start_frame: int
    end_frame: int
    kind: UtteranceKind
    text: str
    speaker: str | None = Field(description="Null for whoever wears the microphone")
    author: str = Field(default="", description="Who last changed this region")

    def says(self) -> tuple[object, ...]:
        return self.start_frame, self.end_frame, self.kind, self.text, self.speaker


Regions = Mapping[str, AnsweredRegion]


class TranscriptAnswer(Frozen):
    """One annotation, with its regions by id."""

    annotation: str
    author: str = Field(description="Who last changed it")
    regions: dict[str, AnsweredRegion]
    disputed: tuple[str, ...] = Field(
        default=(), description="The regions that another answer changes differently"
    )

    def says(self) -> frozenset[tuple[object, ...]]:
        return frozenset(each.says() for each in self.regions.values())


class _Change(NamedTuple):
    region_id: str
    before: AnsweredRegion | None
    after: AnsweredRegion | None

    def says(self) -> tuple[object, ...]:
        """The change without the region's id, which each browser invents for a new region."""
        return tuple(each and each.says() for each in (self.before, self.after))

    def touches(self, other: "_Change") -> bool:
        ours, theirs = (filter(None, (each.before, each.after)) for each in (self, other))
        return any(
            a.start_frame < b.end_frame and b.start_frame < a.end_frame
            for a, b in product(ours, theirs)
        )


def _changes(offered: Regions, answer: TranscriptAnswer) -> Iterator[_Change]:
    for key in {**offered, **answer.regions}:
        change = _Change(key, offered.get(key), answer.regions.get(key))
        if len(set(change.says())) > 1:
            yield change


def _against(offered: Regions, one: TranscriptAnswer, other: TranscriptAnswer) -> set[str]:
    """The regions that `one` changes, where `other` makes a different change to the same sound."""
    ours, theirs = list(_changes(offered, one)), list(_changes(offered, other))
    shared = {each.says() for each in ours} & {each.says() for each in theirs}
    return {
        a.region_id
        for a, b in product(ours, theirs)
        if a.touches(b) and not {a.says(), b.says()} <= shared
    }


def with_disputes(offered: Regions, answers: Sequence[TranscriptAnswer]) -> list[TranscriptAnswer]:
    disputed: dict[str, set[str]] = {each.annotation: set() for each in answers}
    for one, other in permutations(answers, 2):
        disputed[one.annotation] |= _against(offered, one, other)
    return [
        each.model_copy(update={"disputed": tuple(sorted(disputed[each.annotation]))})
        for each in answers
    ]


def merged(
    offered: Regions, answers: Sequence[TranscriptAnswer], chosen: str | None
) -> tuple[dict[str, AnsweredRegion], dict[str, str]]:
    """Returns the regions with everybody's changes, and for each deleted region who deleted it.

    An annotator who leaves a region alone does not undo another's change. Of disputed changes, only
    those of the `chosen` answer count.
    """
    regions: dict[str, AnsweredRegion] = {}
    for answer in reversed(answers):
        changed = {each.region_id for each in _changes(offered, answer)}
        regions |= {key: each for key, each in answer.regions.items() if key not in changed}
    deleted_by, made = {}, set()
    for answer in sorted(answers, key=lambda each: each.annotation != chosen):
        for change in _changes(offered, answer):
            key, _, after = change
            if change.says() in made or (key in answer.disputed and answer.annotation != chosen):
                continue
            made.add(change.says())
            if after:
                regions[key] = after
            else:
                regions.pop(key, None)
                deleted_by[key] = answer.author
    return regions, deleted_by

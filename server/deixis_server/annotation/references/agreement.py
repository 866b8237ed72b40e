"""How much annotators changed, and how well they agree.

Counts are stored, so sessions can be summed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Self, get_args

from pydantic import Field
from rapidfuzz.distance import Levenshtein

from deixis.fields import Frozen
from deixis.models import Category
from deixis_server.annotation.references.labels import Answer, TaskContent
from deixis_server.annotation.references.verdicts import answers, verdict
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.transcripts import StoredUtterance


class Agreement(Frozen):
    """Agreement between each task's first two annotators, before any edit or settled dispute."""

    tasks: int
    identical: float | None = Field(description="The share of tasks in which all agrees")
    span_f1: float | None = Field(description="Spans that overlap are the same reference")
    category: float | None = Field(description="Of the references that both marked")
    category_kappa: float | None = Field(description="Cohen's")
    referents: float | None


class Figures(Frozen):
    """Statistics of the annotators' work. A share is null until there is something to count."""

    corrected_words: int
    word_error_rate: float | None = Field(description="The recogniser's, without case and tags")
    judged_proposals: int
    accepted: float | None = Field(description="Span, category and referents all left as proposed")
    added_references: int
    unaligned_chunks: int
    agreement: Agreement

    @classmethod
    def of(cls, tallies: Iterable[Mapping[str, int]]) -> Self:
        n = sum(map(Counter, tallies), Counter[str]())
        by_chance = sum(n[f"first {each}"] * n[f"second {each}"] for each in get_args(Category))
        return cls(
            corrected_words=n["words"],
            word_error_rate=_share(n["word errors"], n["words"]),
            judged_proposals=n["proposals"],
            accepted=_share(n["accepted"], n["proposals"]),
            added_references=n["added"],
            unaligned_chunks=n["unaligned"],
            agreement=Agreement(
                tasks=n["twice"],
                identical=_share(n["identical"], n["twice"]),
                span_f1=_share(2 * n["paired"], n["spans"]),
                category=_share(n["same category"], n["paired"]),
                category_kappa=_share(
                    n["same category"] * n["paired"] - by_chance, n["paired"] ** 2 - by_chance
                ),
                referents=_share(n["same referents"], n["paired"]),
            ),
        )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def tally_words(utterances: Sequence[StoredUtterance]) -> Counter[str]:
    """Counts word errors over each whole task, so that splitting an utterance is no error.

    `utterances` must be in spoken order.
    """
    by_task = defaultdict(list)
    for utterance in utterances:
        by_task[utterance.task_id].append(utterance)
    tally: Counter[str] = Counter()
    for own in by_task.values():
        if any(each.recognised and each.recognised.is_imported for each in own):
            continue  # An imported text's errors are not the recogniser's.
        if any(each.current.is_corrected for each in own):
            heard = _words(each.recognised.text for each in own if each.recognised)
            kept = (each.current for each in own if not each.current.deleted)
            said = _words(each.text for each in kept if each.kind == "speech")
            tally.update({"words": len(said), "word errors": Levenshtein.distance(heard, said)})
    return tally


def _words(texts: Iterable[str]) -> list[str]:
    plain = re.sub(r"\[.*?\]|<.*?>", " ", " ".join(texts).casefold().replace("\u2019", "'"))
    return re.findall(r"\w+(?:'\w+)*", plain)


def tally_task(task: ReferenceTask) -> Counter[str]:
    tally: Counter[str] = Counter()
    given, held = answers(task), verdict(task)
    if held is not None:
        # If several answers make up the verdict, the first is compared with its proposals.
        judge = next((each for each in given if each == held), given[0])
        offered = TaskContent(**task.offers[judge.offer]).labels
        verified = {each.says() for each in held.labels if each.state == "verified"}
        proposals = [each for each in offered if each.state == "proposed"]
        tally["proposals"] = len(proposals)
        tally["accepted"] = sum(each.says() in verified for each in proposals)
        tally["added"] = sum(not any(map(each.overlaps, offered)) for each in held.labels)
    if pair := next(_first_answers(task), None):
        tally += _compare(*pair)
    return tally


def _first_answers(task: ReferenceTask) -> Iterator[tuple[Answer, Answer]]:
    """Pairs of annotators' first answers to the same text.

    An answer is left out if somebody else edited it before the hub first fetched it.
    """
    first: dict[str, Answer] = {}
    for each in (Answer(**each) for each in task.annotations):
        first.setdefault(each.submitted_by or each.author, each)
    own = [each for each in first.values() if not each.submitted_by]
    return ((one, other) for one, other in combinations(own, 2) if one.text == other.text)


def _compare(first: Answer, second: Answer) -> Counter[str]:
    same = first.says() == second.says()
    tally = Counter(twice=1, identical=int(same), spans=len(first.labels) + len(second.labels))
    left = list(second.labels)
    for one in first.labels:
        if other := max(
            filter(one.overlaps, left), key=lambda o: o.says() == one.says(), default=None
        ):
            left.remove(other)
            tally.update(["paired", f"first {one.category}", f"second {other.category}"])
            tally["same category"] += one.category == other.category
            tally["same referents"] += set(one.referents) == set(other.referents)
    return tally

"""Moves verified labels onto a text that has been changed since."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from deixis_server.references.labels import Label, Labelling
from deixis_server.references.nouns import Phrase

_WORD = re.compile(r"\w+")


def carry(
    verified: Labelling, text: str, phrases: Sequence[Phrase]
) -> tuple[list[Label], list[Phrase]]:
    """The labels in the new text, and those of its `phrases` that nobody has seen.

    Case and punctuation change nothing. A label whose words have all gone goes with them.
    """
    if text == verified.text:
        return list(verified.labels), []
    old, new = (list(_WORD.finditer(each)) for each in (verified.text, text))
    edit = _Edit(*([word[0].casefold() for word in words] for words in (old, new)))
    unseen = [each for each in phrases if any(_covers(each, new[n]) for n in edit.added)]
    kept: list[Label] = []
    touched: list[Label] = []
    for label in verified.labels:
        became, sure = edit.follow([n for n, word in enumerate(old) if _covers(label, word)])
        if became:
            span = {"start": new[became[0]].start(), "end": new[became[-1]].end()}
            moved = label.model_copy(update=span)
            # "The sofa" is no longer what was verified once "table" is put after it.
            (kept if sure and not any(map(moved.overlaps, unseen)) else touched).append(moved)
    for label in touched:
        parts = [label, *filter(label.overlaps, phrases)]
        span = {"start": min(p.start for p in parts), "end": max(p.end for p in parts)}
        if not any(map(label.overlaps, kept)):
            kept.append(label.model_copy(update=span | {"state": "review"}))
    kept.sort(key=lambda each: each.start)
    return kept, [each for each in unseen if not any(label.overlaps(each) for label in kept)]


class _Edit:
    """From one list of words to another."""

    def __init__(self, was: list[str], now: list[str]) -> None:
        self._was, self._now = was, now
        self._steps = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
        self._new_runs = [(a, b) for tag, _, _, a, b in self._steps if tag != "equal" and a < b]
        self.added = [number for first, end in self._new_runs for number in range(first, end)]

    def follow(self, own: list[int]) -> tuple[list[int], bool]:
        """What some words became, and whether they are surely the very same."""
        became: list[int] = []
        sure, place = False, 0
        for tag, first, end, new_first, new_end in self._steps:
            if within := [number for number in own if first <= number < end]:
                same = [new_first + number - first for number in within]
                became += same if tag == "equal" else range(new_first, new_end)
                sure, place = tag == "equal" and within == own, new_first
        if became:
            return became, sure and not self._has_double(became[0], became[-1] + 1)
        # Of words that were said twice, the other saying may be the one that is left.
        words = [self._was[number] for number in own]
        firsts = (
            n for n in (place, place - len(own)) if n >= 0 and self._now[n:][: len(own)] == words
        )
        return next((list(range(n, n + len(own))) for n in firsts), []), False

    def _has_double(self, first: int, end: int) -> bool:
        """As in "it is old" made "it is new and it is old", where either may be the added one."""
        now = self._now
        return any(
            now[first:a] == now[b - a + first : b]
            if end <= a
            else now[b:end] == now[a : a + end - b]
            for a, b in self._new_runs
        )


def _covers(phrase: Phrase, word: re.Match[str]) -> bool:
    return phrase.start < word.end() and word.start() < phrase.end

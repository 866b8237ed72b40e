"""Moves verified labels onto a text that has been changed since."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deixis_server.annotation.references.labels import Frames, ReferenceLabel, Verified, word_frames
from deixis_server.annotation.references.models import Phrase
from deixis_server.storage.alignments import StoredAlignment

# Scores for pairing an old word with a new one, where the same spelling scores 1. The same time
# scores more, because it pairs a misheard word with its correction.
_WHOLE_OVERLAP, _SAME_PLACE = 1.5, 0.01


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    frames: Frames | None


def remap(
    verified: Verified, now: StoredAlignment, phrases: Sequence[Phrase]
) -> tuple[list[ReferenceLabel], list[Phrase]]:
    """Returns the labels moved onto the new text, and the `phrases` that no annotator has seen.

    A label stays verified only on the same words, spoken at the same time. Case and punctuation do
    not matter. A label is dropped if all its words were deleted.
    """
    old, new = _words(verified.text, verified.words), _words(now.text, word_frames(now))
    edit = _TextEdit(old, new, same_sound=verified.frames == (now.start_frame, now.end_frame))
    if verified.text == now.text and not edit.added:
        return list(verified.labels), []
    unseen = [each for each in phrases if edit.added.intersection(_covered(each, new))]
    new_phrases = [_covered(each, new) for each in unseen]
    kept: list[ReferenceLabel] = []
    touched: list[ReferenceLabel] = []
    for label in verified.labels:
        became, sure = edit.follow(_covered(label, old), new_phrases)
        if became:
            span = {"start": new[became[0]].start, "end": new[became[-1]].end}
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


class _TextEdit:
    """The differences between an old and a new list of words. Words are given by their indices."""

    def __init__(self, old: list[_Token], new: list[_Token], same_sound: bool) -> None:
        self._was, self._now = ([word.text for word in words] for words in (old, new))
        alike = self._was == self._now
        self._pairs = dict(enumerate(range(len(old)))) if alike else _paired(old, new)

        def is_same(one: _Token, other: _Token) -> bool:
            # If text and audio are unchanged, different times only mean another aligner.
            if (alike and same_sound) or not (one.frames and other.frames):
                return alike
            (a, b), (c, d) = one.frames, other.frames
            return one.text == other.text and 2 * (min(b, d) - max(a, c)) > min(b - a, d - c)

        same = {o: n for o, n in self._pairs.items() if is_same(old[o], new[n])}
        self._removed = set(range(len(old))) - same.keys()
        self.added = set(range(len(new))) - set(same.values())

    def follow(self, own: list[int], new_phrases: Iterable[list[int]]) -> tuple[list[int], bool]:
        """The new indices of some old words, and whether they are certainly the same words."""
        was, now, words = self._was, self._now, [self._was[number] for number in own]
        became = [self._pairs[number] for number in own if number in self._pairs]
        if not became:
            # If the words were said twice, the edit may have kept the other occurrence.
            beside = {self._pairs.get(number + step) for number in own for step in (-1, 1)}
            left = filter((beside - self.added).intersection, _occurrences(words, now))
            return next(left, []), False
        if self._removed.intersection(own) or became[-1] - became[0] >= len(own):
            return became, False
        # The aligner skips speech that a text lacks, so it may have given a misheard word the time
        # of a later one. The annotator labelled the word by its place in the sentence, which
        # another word now has: "I like that" has become "I like it. That is nice".
        added = [*new_phrases, *filter(self.added.intersection, _occurrences(words, now))]
        removed = filter(self._removed.intersection, _occurrences(words, was))
        rivals = [_neighbours(was, own) & _neighbours(now, each) for each in added]
        rivals += [_neighbours(was, each) & _neighbours(now, became) for each in removed]
        # The word may also have passed a neighbour: "above it, uh, that" is now "above that, uh".
        beside_then, beside_now = _neighbours(was, own), _neighbours(now, became)
        left_words = {word for _, word in beside_then - beside_now}
        rivals.append({each for each in beside_now - beside_then if each[1] in left_words})
        return became, not any(rivals)


def _paired(old: list[_Token], new: list[_Token]) -> dict[int, int]:
    """The best alignment that keeps the order (Needleman-Wunsch, with free gaps)."""
    texts = np.array([word.text for word in new], str)
    starts, ends = np.array([word.frames or (0, 0) for word in new]).reshape(-1, 2).T
    best = np.zeros((len(old) + 1, len(new) + 1))
    for row, word in enumerate(old):
        start, end = word.frames or (0, 0)
        shared = (np.minimum(end, ends) - np.maximum(start, starts)).clip(0)
        overlap = shared / (end - start + ends - starts - shared).clip(1)
        paired = best[row, :-1] + (texts == word.text) + _WHOLE_OVERLAP * overlap + _SAME_PLACE
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(best[row, 1:], paired))
    pairs, row, column = {}, len(old), len(new)
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs[row] = column
    return pairs


def _words(text: str, frames: Sequence[Frames | None]) -> list[_Token]:
    """The parts of a token such as "it's" share its time."""
    starts = [token.start() for token in re.finditer(r"\S+", text)]
    return [
        _Token(word[0].casefold(), *word.span(), frames[bisect_right(starts, word.start()) - 1])
        for word in re.finditer(r"\w+", text)
    ]


def _covered(phrase: Phrase, words: list[_Token]) -> list[int]:
    return [
        n for n, word in enumerate(words) if phrase.start < word.end and word.start < phrase.end
    ]


def _occurrences(words: list[str], text: list[str]) -> list[list[int]]:
    size = len(words)
    return [list(range(n, n + size)) for n in range(len(text)) if text[n : n + size] == words]


def _neighbours(text: list[str], own: list[int]) -> set[tuple[str, str]]:
    beside = ("before", own[0] - 1), ("after", own[-1] + 1)
    return {(side, text[number]) for side, number in beside if 0 <= number < len(text)}

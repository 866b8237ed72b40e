"""Finds each word's letters in the frames of a CTC model, with the Viterbi algorithm.

A text is seldom exactly what was said. So the search allows unwritten speech between two words, and
can skip a word that was not said. Both have a cost, and neither shifts the neighbouring words.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

# Log-probabilities of shape (frames, letters). The first two columns are the blank and the space.
Scores = NDArray[np.float32]
BLANK, SPACE = 0, 1
Letters = Sequence[int]

# Costs, in nats. A letter's cost is capped, because the model is overconfident when it is wrong.
_WORST_LETTER = 12.0
_UNWRITTEN_FRAME = 4.0
_UNSAID_LETTER = 8.0
# This cost keeps an unclear word from stretching across a pause to find a letter.
_FRAME_WITHIN_WORD = 0.05
_NEARBY_FRAMES = 10
# The search needs a byte per frame and state. A larger problem is first cut in two.
_MOST_CELLS = 20_000_000


class LetterSpan(NamedTuple):
    """A word's frames. `fit` is its letters' mean probability; other letters nearby count as 0."""

    first_frame: int
    end_frame: int
    fit: float


def frames_needed(words: Sequence[Letters]) -> int:
    return sum(len(word) + sum(a == b for a, b in pairwise(word)) for word in words)


def locate(scores: Scores, words: Sequence[Letters]) -> list[LetterSpan | None]:
    """Return each word's frames, or None for a word that has no letters or does not fit in."""
    spelled = [index for index, word in enumerate(words) if word]
    found = _divide(scores, [words[index] for index in spelled], 0)
    by_index = dict(zip(spelled, found, strict=True))
    return [by_index.get(index) for index in range(len(words))]


def _divide(scores: Scores, words: Sequence[Letters], offset: int) -> list[LetterSpan | None]:
    if not words or not len(scores):
        return [None] * len(words)
    if len(scores) * 2 * sum(map(len, words)) > _MOST_CELLS:
        if len(words) == 1:
            return [None]
        frame, word = _safest_cut(scores, words)
        before = _divide(scores[:frame], words[:word], offset)
        return before + _divide(scores[frame:], words[word:], offset + frame)
    return [
        span and LetterSpan(span.first_frame + offset, span.end_frame + offset, span.fit)
        for span in _viterbi(scores, words)
    ]


def _safest_cut(scores: Scores, words: Sequence[Letters]) -> tuple[int, int]:
    """Return a frame and a word to cut at, where the model's own reading agrees with the text."""
    best = scores.argmax(axis=1)
    frames = np.flatnonzero((best != BLANK) & (np.diff(best, prepend=BLANK) != 0))
    written = [letter for word in words for letter in (*word, SPACE)]
    spaces = np.array(list(accumulate(len(word) + 1 for word in words[:-1]))) - 1
    cuts = [(0.0, len(scores) // 2, len(words) // 2)]
    for block in Levenshtein.opcodes(written, best[frames].tolist()).as_matching_blocks():
        word = int(np.searchsorted(spaces, block.a + block.size // 3))
        if word < len(spaces) and spaces[word] < block.a + block.size - 1:
            balance = min(word + 1, len(spaces) - word) / len(words)
            frame = int(frames[block.b + spaces[word] - block.a])
            cuts.append((min(block.size, 30) * min(balance, 0.1) + balance / 100, frame, word + 1))
    return max(cuts)[1:]


def _viterbi(scores: Scores, words: Sequence[Letters]) -> list[LetterSpan | None]:
    """Align words. The states are a gap, a word's letters with blanks between, a gap, and so on."""
    gap = scores.shape[1]
    states = [gap]
    for word in words:
        states += [state for letter in word for state in (letter, BLANK)]
        states[-1] = gap
    columns = np.array(states)
    gaps = np.flatnonzero(columns == gap)
    between = np.maximum(np.logaddexp(*scores.T[:2]), scores.max(axis=1) - _UNWRITTEN_FRAME)
    scored = np.column_stack([np.maximum(scores, -_WORST_LETTER) - _FRAME_WITHIN_WORD, between])
    leap = np.full(len(columns), -np.inf)
    leap[3::2] = np.where(columns[3::2] != columns[1:-2:2], 0, -np.inf)
    passing = np.cumsum([0] + [_WORST_LETTER + len(word) * _UNSAID_LETTER for word in words])

    # How each state was reached: from 0, 1 or 2 states earlier, or (3) by skipping a word.
    came = np.zeros((len(scores) + 1, len(columns)), np.uint8)
    options = np.full((3, len(columns)), -np.inf)
    total = np.full(len(columns), -np.inf)
    total[gaps], came[0, gaps[1:]] = -passing, 3
    for frame, row in enumerate(scored, 1):
        options[0], options[1, 1:], options[2, 2:] = total, total[:-1], total[:-2] + leap[2:]
        came[frame] = options.argmax(axis=0)
        total = options.max(axis=0) + row[columns]
        direct = total[gaps] + passing
        passed = np.maximum.accumulate(direct)
        came[frame, gaps[passed > direct]] = 3
        total[gaps] = passed - passing

    state = len(columns) - (2 if total[-2] > total[-1] else 1)
    path = np.zeros(len(scores), np.intp)
    for frame in range(len(scores), 0, -1):
        while came[frame, state] == 3:
            state = int(gaps[np.searchsorted(gaps, state) - 1])
        path[frame - 1] = state
        state -= int(came[frame, state])
    return _spans(scores, columns[path], np.searchsorted(path, [gaps[:-1] + 1, gaps[1:]]).T)


def _spans(
    scores: Scores, taken: NDArray[np.intp], ranges: NDArray[np.intp]
) -> list[LetterSpan | None]:
    """`taken` has the chosen column of each frame, and `ranges` the frames of each word."""
    lettered = (taken != BLANK) & (taken < scores.shape[1])
    probability = np.exp(scores[np.arange(len(scores)), taken * lettered]) * lettered
    # Other letters nearby lower the fit, because any long speech contains the letters of a wrong
    # text somewhere.
    unexplained = ~lettered & (scores.argmax(axis=1) > SPACE)
    spans: list[LetterSpan | None] = []
    for first, end in ranges.tolist():
        around = unexplained[max(0, first - _NEARBY_FRAMES) : end + _NEARBY_FRAMES]
        fit = probability[first:end].sum() / max(1, lettered[first:end].sum() + around.sum())
        spans.append(LetterSpan(first, end, float(fit)) if first < end else None)
    return spans

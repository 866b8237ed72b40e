"""Packs chunks into Whisper's windows, and deals a window's words back to its chunks.

Whisper is both better and faster on half a minute of context than on each chunk alone.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from deixis.models import UtteranceKind

WINDOW_S = 28.0


class WhisperWord(NamedTuple):
    word: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Recognition:
    """Word times count from the start of the chunk."""

    words: tuple[WhisperWord, ...]
    flags: tuple[str, ...] = ()
    # Languages written without spaces must not gain any.
    text: str = ""
    kind: UtteranceKind = "speech"


def first_window(durations_s: Sequence[float]) -> int:
    """How many of the leading chunks fit one window: at least one, if there are any."""
    return min(len(durations_s), max(1, bisect_right(list(accumulate(durations_s)), WINDOW_S)))


def deal(words: Sequence[WhisperWord], durations_s: Sequence[float]) -> list[list[WhisperWord]]:
    """Split words timed across chunks laid end to end, each then timed within its own chunk."""
    starts_s = list(accumulate(durations_s[:-1], initial=0.0))
    dealt: list[list[WhisperWord]] = [[] for _ in durations_s]
    for word, start_s, end_s in words:
        # Whisper hands a pause to the word after it, so a word's end is the better witness.
        heard_s = max((start_s + end_s) / 2, end_s - 0.15)
        index = max(0, bisect_right(starts_s, heard_s) - 1)
        start_s, end_s = (
            min(max(time_s - starts_s[index], 0.0), durations_s[index])
            for time_s in (start_s, end_s)
        )
        dealt[index].append(WhisperWord(word, start_s, end_s))
    return dealt

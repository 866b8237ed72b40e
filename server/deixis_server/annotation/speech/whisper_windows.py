"""Packs utterances into Whisper's windows, and splits a window's words among its utterances.

Whisper is more accurate and faster on half a minute of speech than on each utterance alone.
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
    """The text of one utterance. Word times count from the utterance's start."""

    words: tuple[WhisperWord, ...]
    flags: tuple[str, ...] = ()
    # The text is kept beside the words, because some languages are written without spaces.
    text: str = ""
    kind: UtteranceKind = "speech"


def first_window(durations_s: Sequence[float]) -> int:
    """Return how many of the first utterances fit into one window: at least one, if any."""
    return min(len(durations_s), max(1, bisect_right(list(accumulate(durations_s)), WINDOW_S)))


def split_words(
    words: Sequence[WhisperWord], durations_s: Sequence[float]
) -> list[list[WhisperWord]]:
    """Split a window's words among its utterances, with times from each utterance's start."""
    starts_s = list(accumulate(durations_s[:-1], initial=0.0))
    by_utterance: list[list[WhisperWord]] = [[] for _ in durations_s]
    for word, start_s, end_s in words:
        # Whisper adds a pause to the word that follows it, so a word's end is more reliable than
        # its start.
        heard_s = max((start_s + end_s) / 2, end_s - 0.15)
        index = max(0, bisect_right(starts_s, heard_s) - 1)
        start_s, end_s = (
            min(max(time_s - starts_s[index], 0.0), durations_s[index])
            for time_s in (start_s, end_s)
        )
        by_utterance[index].append(WhisperWord(word, start_s, end_s))
    return by_utterance

"""Detects signs that Whisper's text is not what was said, and defines the flags for them."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from deixis_server.annotation.speech.vad import FRAME_S, RATE_HZ, Audio
from deixis_server.annotation.speech.whisper_windows import WhisperWord

LAUGHTER = "[laughter]"

# What each flag tells the annotator.
REASONS = {
    "no_words": "has no words, though it may be speech",
    "skipped_words": "has a stretch of sound without words",
    "doubtful": "may be misheard",
    "loud_without_speech": "is from a loud microphone in which no speech was found",
}

_LAUGH = re.compile(r"a?(h[aei]+h?)+")
_LONGEST_UNWRITTEN_S = 1.2
_LOUD = 10 ** (-40 / 20)
_SHORTEST_LOUD_S = 5


def tag_laughter(words: Sequence[WhisperWord]) -> list[WhisperWord]:
    """Replace spelt-out laughter with a tag. One syllable, or "he he", is kept as words."""

    def plain(word: WhisperWord) -> str:
        return re.sub(r"\W", "", word.word.lower())

    def may_be_laughter(word: WhisperWord) -> bool:
        return plain(word) not in ("he", "hi") and bool(_LAUGH.fullmatch(plain(word)))

    tagged: list[WhisperWord] = []
    for laughing, group in groupby(words, may_be_laughter):
        run = list(group)
        if laughing and len(re.findall("h[aei]", "".join(map(plain, run)))) > 1:
            run = [WhisperWord(f" {LAUGHTER}", run[0].start_s, run[-1].end_s)]
        tagged += run
    return tagged


def has_unwritten_speech(words: Sequence[WhisperWord], voiced: NDArray[np.bool_]) -> bool:
    """Whether Whisper skipped speech.

    It stretches a word over what it skips, so each word's voiced time is compared with the time
    that its letters could take.
    """
    ends = [round(word.end_s / FRAME_S) for word in words]
    spoken_s = [part.sum() * FRAME_S for part in np.split(voiced, ends)]
    written_s = [0.3 + 0.08 * len(word.word.encode()) for word in words]
    return bool(np.subtract(spoken_s, [*written_s, 0]).max() > _LONGEST_UNWRITTEN_S)


def is_loud(audio: Audio) -> bool:
    """Whether the audio is loud most of the time. A clap or a cough does not count."""
    seconds = audio[: len(audio) // RATE_HZ * RATE_HZ].reshape(-1, RATE_HZ)
    levels = [second.std() for second in seconds]
    return len(levels) >= _SHORTEST_LOUD_S and bool(np.median(levels) > _LOUD)

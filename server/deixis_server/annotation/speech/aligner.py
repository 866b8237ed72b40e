"""Forced alignment: finds the start and end of every word of a known text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deixis.errors import BadInputError
from deixis_server.annotation.speech import ctc_alignment, spelling, word_times
from deixis_server.annotation.speech.ctc_model import LetterModel
from deixis_server.annotation.speech.missing_times import Times, fill
from deixis_server.annotation.speech.vad import RATE_HZ, Audio
from deixis_server.settings import Settings

_SHORTEST_S = 0.025
# A text fits poorly if the mean probability of its letters is below this.
_POOR_FIT = 0.35
# Shorter texts are not judged, because the model knows few fillers and short replies.
_FEWEST_LETTERS_TO_JUDGE = 12


class AlignedWord(NamedTuple):
    """A word's times, in seconds into the audio. An `estimated` word's times are interpolated."""

    word: str
    start_s: float
    end_s: float
    estimated: bool


class Fit(NamedTuple):
    """The number of letters in a word, and their mean probability according to the model."""

    letters: int
    probability: float


@dataclass(frozen=True)
class TextAlignment:
    """One word for each token of the text, in order. `problem` is empty if there is none.

    `fits` has one entry for each word, unless the text could not be aligned at all.
    """

    words: tuple[AlignedWord, ...]
    problem: str = ""
    fits: tuple[Fit, ...] = ()


class Aligner:
    """Aligns a text with mono audio at `RATE_HZ`, of any length."""

    def __init__(self, settings: Settings) -> None:
        self.model_name = settings.aligner_model
        self._language = settings.language
        self._model = LetterModel(settings)
        if not spelling.can_spell(self._language, self._model.alphabet):
            raise BadInputError(
                f"{self.model_name} cannot spell the language {self._language!r}. Set "
                "DEIXIS_ALIGNER_MODEL to a CTC model for it."
            )

    def align(self, audio: Audio, text: str) -> TextAlignment:
        tokens, duration_s = text.split(), len(audio) / RATE_HZ
        alphabet, hop = self._model.alphabet, self._model.frame_samples
        spoken = spelling.spell(tokens, self._language, alphabet)
        words = [[alphabet.get(letter, ctc_alignment.SPACE) for letter in word] for word in spoken]

        def estimate(problem: str) -> TextAlignment:
            return TextAlignment(_place(tokens, [None] * len(tokens), duration_s), problem)

        if not any(words):
            wordless = not any(map(str.isalnum, spelling.without_tags(text)))
            return estimate("" if wordless else f"{self.model_name} knows none of the letters.")
        if duration_s < _SHORTEST_S or ctc_alignment.frames_needed(words) > len(audio) // hop:
            return estimate(f"The text is too long for {duration_s:.2f} s of audio.")
        audio = np.nan_to_num(audio, posinf=0, neginf=0)
        if not np.ptp(audio):
            return estimate("The audio is silent.")
        spans = ctc_alignment.locate(self._model.scores(audio), words)
        heard = [
            (span.first_frame * hop / RATE_HZ, span.end_frame * hop / RATE_HZ)
            for span in spans
            if span
        ]
        widened = iter(word_times.widen(heard, audio))
        times = [next(widened) if span else None for span in spans]
        fits = tuple(
            Fit(len(word), span.fit if span else 0) for word, span in zip(words, spans, strict=True)
        )
        return TextAlignment(_place(tokens, times, duration_s), judge(fits), fits)


def _place(
    tokens: Sequence[str], times: Sequence[Times | None], duration_s: float
) -> tuple[AlignedWord, ...]:
    filled = fill(times, [sum(map(str.isalnum, t)) for t in tokens], duration_s)
    return tuple(
        AlignedWord(token, *pair, estimated=heard is None)
        for token, pair, heard in zip(tokens, filled, times, strict=True)
    )


def judge(fits: Sequence[Fit]) -> str:
    """Return a warning if these words do not seem to be what was said, or an empty string."""
    letters = sum(fit.letters for fit in fits)
    heard = sum(fit.letters * fit.probability for fit in fits)
    if letters < _FEWEST_LETTERS_TO_JUDGE or heard >= _POOR_FIT * letters:
        return ""
    return f"The text fits the audio poorly ({heard / letters:.0%}), so its times may be wrong."

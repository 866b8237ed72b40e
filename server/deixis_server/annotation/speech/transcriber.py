"""Transcribes utterances with Whisper, and flags the doubtful ones."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from deixis.errors import BadInputError, UnavailableError, first_line
from deixis_server.annotation.speech import glossary, hallucinations
from deixis_server.annotation.speech.vad import RATE_HZ, Audio, VoiceDetector
from deixis_server.annotation.speech.whisper_models import require_speech_extra, whisper_folder
from deixis_server.annotation.speech.whisper_windows import Recognition, WhisperWord, split_words
from deixis_server.settings import Settings

# A limit on Whisper's own probability that a window holds no speech.
_DOUBTFUL_ABOVE = 0.6
# A limit on the mean probability of an utterance's words.
_DOUBTFUL_BELOW = 0.5


class _WhisperResult(NamedTuple):
    """Whisper's result for one utterance. `no_speech` and `looping` are of its whole window."""

    words: list[WhisperWord]
    probability: float = 0.0
    no_speech: bool = False
    looping: bool = False

    @property
    def text(self) -> str:
        return "".join(word.word for word in self.words).strip()

    @property
    def doubtful(self) -> bool:
        return self.no_speech or self.looping or self.probability < _DOUBTFUL_BELOW


def to_model_rate(parts: Iterable[Audio], rate_hz: int) -> Audio:
    import soxr

    resampler = soxr.ResampleStream(rate_hz, RATE_HZ, 1)
    resampled = [resampler.resample_chunk(np.ascontiguousarray(part)) for part in parts]
    resampled.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return np.concatenate(resampled, dtype=np.float32)


class Transcriber:
    """Finds and transcribes speech in mono audio at `RATE_HZ`."""

    def __init__(self, settings: Settings) -> None:
        require_speech_extra()
        self._glossary = glossary.read_glossary(settings.glossary)
        folder = whisper_folder(settings.whisper_model, settings.models)
        import torch
        from faster_whisper import WhisperModel

        self.model_name = settings.whisper_model
        self._settings = settings
        self._detector = VoiceDetector()
        try:
            self._whisper = WhisperModel(
                str(folder), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads()
            )
        except RuntimeError as error:
            raise UnavailableError(
                f"Cannot load the Whisper model in {folder}: {first_line(error)}. Delete the "
                "folder to have it fetched again."
            ) from error
        if settings.language not in self._whisper.supported_languages:
            raise BadInputError(
                f"{self.model_name} does not know the language {settings.language!r}. Set "
                "DEIXIS_LANGUAGE to a code such as en or sv."
            )

    def find_speech(self, audio: Audio) -> list[tuple[float, float]]:
        """Return the start and end of each utterance, in seconds."""
        return self._detector.find_speech(audio)

    def recognise(
        self, chunks: Sequence[Audio], vocabulary: Sequence[str] = ()
    ) -> list[Recognition]:
        """Transcribe utterances that fit into one window.

        They must hold speech, or Whisper invents text. `vocabulary` adds names to the glossary.
        """
        tokenizer = self._whisper.hf_tokenizer
        terms = glossary.choose(
            [*self._glossary, *vocabulary],
            lambda text: len(tokenizer.encode(text, add_special_tokens=False)),
        )
        results = self._listen(chunks, terms)
        return [
            self._review(chunk, result, terms, alone=len(chunks) == 1)
            for chunk, result in zip(chunks, results, strict=True)
        ]

    def _review(
        self, chunk: Audio, heard: _WhisperResult, terms: Sequence[str], alone: bool
    ) -> Recognition:
        """Check an utterance's text, since Whisper can skip speech or copy a name from its prompt.

        A suspect utterance is transcribed again, alone and without the names. If that result is
        used, it is flagged as doubtful.
        """
        voiced = self._detector.voiced(chunk)
        prompted = glossary.is_recited(heard.text, terms) or (
            heard.doubtful and glossary.mentions(heard.text, terms)
        )
        skipped = not heard.words or hallucinations.has_unwritten_speech(heard.words, voiced)
        doubtful = heard.doubtful
        if prompted or (skipped and (terms or not alone)):
            (again,) = self._listen([chunk], ())
            if again.no_speech or again.looping:
                again = again._replace(words=[])
            if prompted or len(again.words) > len(heard.words) or not heard.words:
                heard, doubtful = again, True
        if not heard.words:
            return Recognition((), ("no_words",), kind="noise" if heard.no_speech else "speech")
        skipped = hallucinations.has_unwritten_speech(heard.words, voiced)
        return Recognition(
            words=tuple(word._replace(word=word.word.strip()) for word in heard.words),
            flags=("doubtful",) * doubtful + ("skipped_words",) * skipped,
            text=heard.text,
            kind="laughter" if heard.text == hallucinations.LAUGHTER else "speech",
        )

    def _listen(self, chunks: Sequence[Audio], terms: Sequence[str]) -> list[_WhisperResult]:
        audio = np.concatenate(chunks)
        segments, _ = self._whisper.transcribe(
            audio * (0.9 / max(float(np.abs(audio).max(initial=0)), 0.01)),
            language=self._settings.language,
            initial_prompt=glossary.prompt(terms, self._settings.prompt) or None,
            beam_size=5,
            temperature=0,
            without_timestamps=True,
            word_timestamps=True,
            condition_on_previous_text=False,
        )
        # The first segment covers the whole window. Asking for more would make Whisper decode the
        # silence after the last word.
        segment = next(iter(segments), None)
        if segment is None:
            return [_WhisperResult([], no_speech=True) for _ in chunks]
        words = [WhisperWord(w.word, float(w.start), float(w.end)) for w in segment.words]
        probabilities = (float(word.probability) for word in segment.words)
        return [
            _WhisperResult(
                words=hallucinations.tag_laughter(own),
                probability=sum(islice(probabilities, len(own))) / max(1, len(own)),
                no_speech=bool(segment.no_speech_prob > _DOUBTFUL_ABOVE),
                looping=bool(segment.compression_ratio > 2.4),
            )
            for own in split_words(words, [len(chunk) / RATE_HZ for chunk in chunks])
        ]

"""Runs a CTC model of letters, such as wav2vec2, over audio of any length."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from deixis.errors import UnavailableError, first_line
from deixis_server.annotation.speech.ctc_alignment import Scores
from deixis_server.annotation.speech.vad import RATE_HZ, Audio
from deixis_server.annotation.speech.whisper_models import require_speech_extra
from deixis_server.settings import Settings

log = logging.getLogger(__name__)

# Audio is cut into windows, because attention's memory grows with the square of the length.
_WINDOW_S = 20
_CONTEXT_S = 2


class LetterModel:
    def __init__(self, settings: Settings) -> None:
        require_speech_extra()
        try:
            self._features, tokenizer, self._model = _load(settings)
            vocabulary = {token.lower(): index for token, index in tokenizer.get_vocab().items()}
            blank = tokenizer.pad_token_id
            space = vocabulary.get("|", vocabulary.get(" ", blank))
            letters = [token for token in vocabulary if len(token) == 1 and token not in "| "]
            self._columns = [blank, space, *(vocabulary[letter] for letter in letters)]
            short, long = (len(self._hear(np.zeros(n * RATE_HZ, np.float32))) for n in (1, 2))
        # Hugging Face's client and the loaders have no common error class.
        except Exception as error:
            raise UnavailableError(
                f"Cannot get the alignment model {settings.aligner_model}: {first_line(error)} "
                "Check the internet connection, or set DEIXIS_ALIGNER_MODEL to the id or folder "
                "of a CTC model."
            ) from error
        self.alphabet = {letter: column for column, letter in enumerate(letters, 2)}
        self.frame_samples = RATE_HZ // (long - short)

    def scores(self, audio: Audio) -> Scores:
        hop = self.frame_samples
        frames = len(audio) // hop
        context = _CONTEXT_S * RATE_HZ // hop
        windows = -(-len(audio) // (_WINDOW_S * RATE_HZ))
        parts = []
        for window in range(windows):
            first, end = frames * window // windows, frames * (window + 1) // windows
            lead = min(first, context)
            heard = audio[(first - lead) * hop : (end + context) * hop]
            # A frame needs samples beyond its own, so the last frame would be missing without
            # padding.
            parts.append(self._hear(np.pad(heard, (0, 2 * hop)))[lead : lead + end - first])
        return np.concatenate(parts)

    def _hear(self, audio: Audio) -> Scores:
        import torch

        with torch.inference_mode():
            logits = self._model(
                **self._features(audio, sampling_rate=RATE_HZ, return_tensors="pt")
            )
            return np.asarray(logits.logits[0].log_softmax(-1)[:, self._columns], np.float32)


def _load(settings: Settings) -> list[Any]:
    """Load the model. The network is only used if the model is not cached."""
    import transformers

    # Its warnings are about weights that only training uses.
    transformers.logging.set_verbosity(logging.ERROR)
    parts: list[Any] = [
        transformers.AutoFeatureExtractor,
        transformers.AutoTokenizer,
        transformers.AutoModelForCTC,
    ]

    def load(cached: bool) -> list[Any]:
        options = {"cache_dir": settings.models, "local_files_only": cached}
        return [part.from_pretrained(settings.aligner_model, **options) for part in parts]

    try:
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        return load(cached=True)
    except OSError:
        if not Path(settings.aligner_model).is_dir():
            log.info("Fetching %s. This is done once.", settings.aligner_model)
        return load(cached=False)

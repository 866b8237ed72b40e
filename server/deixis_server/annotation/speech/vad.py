"""Voice activity detection (VAD): finds the speech in audio, with Silero."""

import numpy as np
from numpy.typing import NDArray

from deixis_server.annotation.speech.whisper_models import require_speech_extra

Audio = NDArray[np.float32]

RATE_HZ = 16_000
DETECTOR = "silero-vad"
FRAME_S = 0.032
# Longer speech is cut at its longest pause, so that its text fits a box in Label Studio.
_LONGEST_CHUNK_S = 12


class VoiceDetector:
    """Detects speech in mono audio at `RATE_HZ`."""

    def __init__(self) -> None:
        require_speech_extra()
        import torch

        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # Importing silero_vad sets it to 1 for the whole process.
        self._vad = silero_vad.load_silero_vad(sequence=True)

    def find_speech(self, audio: Audio) -> list[tuple[float, float]]:
        """Return the start and end of each utterance, in seconds."""
        from silero_vad import get_speech_timestamps_sequence

        if len(audio) < RATE_HZ // 10:
            return []
        # These limits are looser than Silero's defaults, which miss short replies and quiet speech
        # over rumble.
        found = get_speech_timestamps_sequence(
            audio,
            self._vad,
            threshold=0.3,
            min_speech_duration_ms=150,
            min_silence_duration_ms=400,
            speech_pad_ms=400,
            max_speech_duration_s=_LONGEST_CHUNK_S,
        )
        return [(chunk["start"] / RATE_HZ, chunk["end"] / RATE_HZ) for chunk in found]

    def voiced(self, audio: Audio) -> NDArray[np.bool_]:
        """Whether each frame of `FRAME_S` is more likely speech than not."""
        return np.asarray(self._vad.audio_forward(audio, sampling_rate=RATE_HZ)) > 0.5

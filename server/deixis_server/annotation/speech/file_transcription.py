"""Transcribes an audio file, and treats each channel as one speaker."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from deixis.errors import BadInputError, first_line
from deixis.fields import Frozen
from deixis.models import UtteranceKind
from deixis.streams import to_full_scale
from deixis_server.annotation.speech import crosstalk, hallucinations
from deixis_server.annotation.speech.transcriber import Transcriber, to_model_rate
from deixis_server.annotation.speech.vad import RATE_HZ, Audio
from deixis_server.annotation.speech.whisper_models import require_speech_extra
from deixis_server.annotation.speech.whisper_windows import Recognition, first_window

# The two sides of a mono recording differ by less than this in every second. Two microphones differ
# by more.
_SAME_SIGNAL = 10 ** (-40 / 20)


class FileWord(Frozen):
    word: str
    start: float
    end: float


class FileSegment(Frozen):
    start: float
    end: float
    channel: int
    text: str
    words: list[FileWord]
    flags: tuple[str, ...]
    kind: UtteranceKind = "speech"


class FileTranscript(Frozen):
    model: str
    segments: list[FileSegment]
    warnings: tuple[str, ...] = ()


def read_channels(path: Path, only: int | None) -> dict[int, Audio]:
    """Return the audio by channel number, from 1. Copies of an earlier channel are left out."""
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            if only is not None and not 1 <= only <= file.channels:
                raise BadInputError(f"{path} has channels 1 to {file.channels}, not {only}.")
            require_speech_extra()
            channels: dict[int, Audio] = {}
            for number in [only] if only else range(1, file.channels + 1):
                file.seek(0)
                blocks = file.blocks(2**20, dtype="float32", always_2d=True)
                parts = (to_full_scale(block[:, number - 1]) for block in blocks)
                audio = to_model_rate(parts, file.samplerate)
                if not any(_is_same_signal(audio, other) for other in channels.values()):
                    channels[number] = audio
            return channels
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        raise BadInputError(
            f"{path} is not readable as audio ({first_line(error).rpartition(': ')[2]}) "
            "Convert it to WAV, FLAC, Ogg or MP3."
        ) from error


def _is_same_signal(one: Audio, other: Audio) -> bool:
    seconds = [slice(first, first + RATE_HZ) for first in range(0, len(one), RATE_HZ)]
    sign = np.sign(one @ other) or 1
    apart = max((np.linalg.norm(one[each] - sign * other[each]) for each in seconds), default=0.0)
    loudest = max((np.linalg.norm(one[each]) for each in seconds), default=0.0)
    return bool(apart <= _SAME_SIGNAL * loudest)


def read_with_neighbours(path: Path, only: int | None) -> dict[int, Audio]:
    """Like `read_channels`, but also return the channels that can bleed into the chosen one."""
    channels = read_channels(path, only)
    if only:
        everything = read_channels(path, None).items()
        channels |= {n: each for n, each in everything if not _is_same_signal(each, channels[only])}
    return channels


def without_bleed(
    channels: dict[int, Audio], number: int, find_speech: crosstalk.FindSpeech
) -> Audio:
    """Return a channel without the others' bleed. Earlier ones in `channels` have priority."""
    if len(channels) == 1:
        return channels[number]
    rank = list(channels).index
    parts = [np.zeros(0, np.float32)]
    for first, end, keep in crosstalk.blocks(0, len(channels[number]), RATE_HZ):
        block = {
            n: np.pad(audio[max(0, first) : end], (max(0, -first), 0))
            for n, audio in channels.items()
        }
        own = block.pop(number)
        others = [
            crosstalk.MicrophoneSignal(audio, rank(n) < rank(number)) for n, audio in block.items()
        ]
        parts.append(crosstalk.remove(own, others, find_speech)[keep])
    return np.concatenate(parts)


def transcribe(
    channels: dict[int, Audio],
    transcriber: Transcriber,
    on_progress: Callable[[float], object],
    only: int | None = None,
    keep_bleed: bool = False,
) -> FileTranscript:
    voices = {
        number: audio if keep_bleed else without_bleed(channels, number, transcriber.find_speech)
        for number, audio in channels.items()
        if only in (None, number)
    }
    found = {number: transcriber.find_speech(audio) for number, audio in voices.items()}
    total = sum(map(len, found.values()))
    segments: list[FileSegment] = []
    for number, waiting in found.items():
        while count := first_window([end - start for start, end in waiting]):
            window, waiting = waiting[:count], waiting[count:]
            clips = [voices[number][round(a * RATE_HZ) : round(b * RATE_HZ)] for a, b in window]
            for (start, end), heard in zip(window, transcriber.recognise(clips), strict=True):
                segments.append(_segment(number, start, end, heard))
            on_progress(len(segments) / total)
    segments.sort(key=lambda segment: segment.start)
    warnings = [_why_empty(n, channels[n], transcriber) for n in found if not found[n]]
    return FileTranscript(
        model=transcriber.model_name, segments=segments, warnings=tuple(filter(None, warnings))
    )


def _segment(channel: int, start_s: float, end_s: float, heard: Recognition) -> FileSegment:
    return FileSegment(
        start=round(start_s, 3),
        end=round(end_s, 3),
        channel=channel,
        text=heard.text,
        words=[
            FileWord(word=word, start=round(start_s + a, 3), end=round(start_s + b, 3))
            for word, a, b in heard.words
        ],
        flags=heard.flags,
        kind=heard.kind,
    )


def _why_empty(number: int, audio: Audio, transcriber: Transcriber) -> str:
    if transcriber.find_speech(audio):
        return f"Channel {number} holds only bleed from another. --keep-bleed transcribes it too."
    if hallucinations.is_loud(audio):
        return (
            f"Channel {number} is loud, but no speech was found in it. If it should hold any, "
            "listen for timecode, hum or noise."
        )
    return ""

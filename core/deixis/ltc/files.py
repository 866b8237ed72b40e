"""The timecode in an audio file."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from deixis.errors import BadInputError, first_line
from deixis.ltc.decoder import LtcDecoder, LtcFrame
from deixis.timecode import Label, TimecodeRate

_BLOCK_S = 4


@dataclass(frozen=True)
class LtcFileTrack:
    """`channel` counts from 1, and is None where none was asked for and none has timecode."""

    sample_rate_hz: int
    channel: int | None
    frames: list[LtcFrame]
    other_channels: tuple[int, ...] = ()

    @property
    def rate(self) -> TimecodeRate:
        """The rate of most frames."""
        return Counter(frame.rate for frame in self.frames).most_common(1)[0][0]

    def stretches(self) -> list[tuple[LtcFrame, LtcFrame]]:
        """The first and last frames of each run that has no dropout and no jump."""
        runs: list[tuple[LtcFrame, LtcFrame]] = []
        for frame in self.frames:
            longest = 1.5 * self.sample_rate_hz / frame.rate.labels_per_s
            joins = runs and frame.follows and frame.position - runs[-1][1].position < longest
            runs.append((runs.pop()[0] if joins else frame, frame))
        return runs

    def start(self) -> tuple[Label, float]:
        """Extrapolate the frame in which sample 0 lies, and the fraction that had passed."""
        first = self.frames[0]
        period = float(self.sample_rate_hz / first.rate.fps)
        # If the file was cut at a frame's edge, it must not seem to start in the previous frame.
        back = math.ceil((first.position - 2) / period)
        return first.rate.label(first.rate.count(first.label) - back), max(
            0, back - first.position / period
        )


def read_track(
    path: Path, channel: int | None = None, on_progress: Callable[[float], object] = lambda _: None
) -> LtcFileTrack:
    """Read a channel's LTC.

    By default it is the first channel on which LTC begins, or the loudest of several.
    """
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            if channel is not None and not 1 <= channel <= file.channels:
                raise BadInputError(f"{path} has channels 1 to {file.channels}, not {channel}.")
            if not file.frames:
                raise BadInputError(
                    f"By its header, {path} holds no audio. If its recorder lost power, have an "
                    "audio editor repair it."
                )
            others: tuple[int, ...] = ()
            numbers = [channel] if channel else range(1, file.channels + 1)
            decoders = {number: LtcDecoder(file.samplerate) for number in numbers}
            frames: list[LtcFrame] = []
            for block in file.blocks(_BLOCK_S * file.samplerate, dtype="float32", always_2d=True):
                heard = {
                    number: each.feed(block[:, number - 1]) for number, each in decoders.items()
                }
                if file.tell() == file.frames:
                    heard = {
                        number: heard[number] + each.finish() for number, each in decoders.items()
                    }
                if channel is None and any(heard.values()):
                    levels = np.nan_to_num(block).std(axis=0)
                    channel = max((n for n in heard if heard[n]), key=lambda n: levels[n - 1])
                    decoders = {channel: decoders[channel]}
                    others = tuple(n for n in heard if heard[n] and n != channel)
                frames += heard[channel] if channel else []
                on_progress(file.tell() / file.frames)
            return LtcFileTrack(file.samplerate, channel, frames, others)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        raise BadInputError(
            f"{path} is not readable as audio ({first_line(error).rpartition(': ')[2]}) "
            "Convert it to WAV or FLAC."
        ) from error

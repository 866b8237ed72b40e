"""Reads LTC from a file whose recorder ran 0.1% off the header's rate (film pull-up or pull-down).

The decoder rejects frames that are so far off their time, unless it is given the true rate.
"""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import soundfile

from deixis.ltc.decoder import LOWEST_SAMPLE_RATE_HZ, LtcDecoder
from deixis.ltc.files import LtcFileTrack

_BLOCK_S = 4
_PULL = 1.001


def read_track(
    path: Path, channel: int | None, progress: Callable[[float], object]
) -> LtcFileTrack:
    """Searches only the file's first seconds for LTC, and decodes the rest if it finds any."""
    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        marked_hz, length = file.samplerate, _BLOCK_S * file.samplerate
        opening = file.read(length, dtype="float32", always_2d=True)
        rates_hz = [round(marked_hz * pull) for pull in (_PULL, 1 / _PULL)]
        for number, hz in product([channel] if channel else range(1, file.channels + 1), rates_hz):
            if hz < LOWEST_SAMPLE_RATE_HZ:
                continue
            if frames := (decoder := LtcDecoder(hz)).feed(opening[:, number - 1]):
                for block in file.blocks(length, dtype="float32", always_2d=True):
                    frames += decoder.feed(block[:, number - 1])
                    progress(file.tell() / file.frames)
                return LtcFileTrack(marked_hz, number, frames + decoder.finish())
    return LtcFileTrack(marked_hz, None, [])

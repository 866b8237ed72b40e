"""An audio stream as a WAV file, from time zero, with silence for gaps."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import soundfile

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.streams import Array, StreamDescription
from deixis_server.formats.wav.riff import Wave
from deixis_server.formats.zip_stream import drain
from deixis_server.session.resampling.selection import Selected, Selection, select
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline

# RIFF counts bytes in 32 bits. RF64 is the standard way past that.
_RIFF_LIMIT_BYTES = 2**32 - 2**20


def container_for(size_bytes: float) -> str:
    return "WAV" if size_bytes < _RIFF_LIMIT_BYTES else "RF64"


def wav(
    recording: Recording,
    stream: StreamTimeline,
    scratch: Path,
    watched: Callable[[Selected], Selected] = lambda selected: selected,
) -> Iterator[bytes]:
    """A WAV file on the session's time.

    The samples are resampled only if they would drift from it.
    """
    _require_audio(stream.description)
    if not audio.drifts(recording, stream):
        return raw_wav(recording, stream, scratch)
    rate_hz = audio.rate_hz(stream)
    selected = watched(select(recording, stream, Selection(rate_hz=Fraction(rate_hz))))
    # The length is known, so the file is streamed. A client would not wait for an hour to be
    # resampled.
    frames = -(-recording.timeline.duration_ns * rate_hz // SECOND_NS)
    own = stream.description
    wave = Wave(rate_hz, own.shape[0], frames, own.dtype == "float32", _bits(own))
    return chain([wave.head({})], map(wave.encoded, _sound(selected)), [wave.tail()])


def raw_wav(recording: Recording, stream: StreamTimeline, scratch: Path) -> Iterator[bytes]:
    description, rate_hz = stream.description, audio.rate_hz(stream)
    _require_audio(description)
    stretches = audio.stretches(recording, stream)
    length = max([0, *(each.wav_sample + each.end_frame - each.first_frame for each in stretches)])
    if stream.gaps and stream.gaps[-1].end_ns == recording.timeline.duration_ns:
        length = max(length, recording.timeline.duration_ns * rate_hz // SECOND_NS)

    def silence(frames: int) -> Iterator[Array]:
        for done in range(0, frames, rate_hz):
            yield np.zeros((min(frames - done, rate_hz), *description.shape), description.dtype)

    def parts() -> Iterator[Array]:
        written = 0
        for run, first, end, wav_sample in stretches:
            yield from silence(wav_sample - written)
            written = wav_sample
            for block in recording.read_frames(stream, run, first, end):
                written += len(block)
                yield block.per_row["values"]
        yield from silence(length - written)

    return _written(description, parts(), length, scratch)


def resampled_wav(selected: Selected, longest_ns: int, scratch: Path) -> Iterator[bytes]:
    """Resampled audio, in which a position in the file is exactly the session's time."""
    _require_audio(selected.description)
    if (rate_hz := selected.description.nominal_rate_hz or 0) % 1:
        raise BadInputError(f"A WAV file needs a whole rate, not {rate_hz:g} Hz. Ask for .npz.")
    length = longest_ns * int(rate_hz) // SECOND_NS
    return _written(selected.description, _sound(selected), length, scratch)


def _sound(selected: Selected) -> Iterator[Array]:
    return (np.nan_to_num(block.per_row["values"]) for block in selected.blocks)


def _written(
    description: StreamDescription, parts: Iterable[Array], longest: int, scratch: Path
) -> Iterator[bytes]:
    rate_hz, (channels,) = max(1, round(description.nominal_rate_hz or 1)), description.shape
    subtype = "FLOAT" if description.dtype == "float32" else f"PCM_{_bits(description)}"
    container = container_for(longest * channels * _bits(description) / 8)
    with TemporaryFile(dir=scratch) as raw:
        with soundfile.SoundFile(raw, "w", rate_hz, channels, subtype, format=container) as file:
            for part in parts:
                file.write(part)
        yield from drain(raw)


def _bits(description: StreamDescription) -> int:
    return 16 if description.dtype == "int16" else 24 if description.bits == 24 else 32


def _require_audio(description: StreamDescription) -> None:
    if description.kind != "audio":
        raise BadInputError(f"{description.name} is not audio. Ask for .npz or .parquet.")

"""Reads a WAV file: its samples as they are, and its timecode from an LTC track or its header."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import get_args

import numpy as np
import soundfile
from wavinfo import WavInfoReader

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, first_line
from deixis.fields import Role
from deixis.ltc.decoder import LOWEST_SAMPLE_RATE_HZ
from deixis.ltc.files import read_track
from deixis.streams import Dtype, StreamDescription
from deixis.timecode import RATES, TimecodeRate
from deixis_server.formats import file_timecodes
from deixis_server.formats.recording_file import FileStream, FileTimecode, RecordingFile, SampleRows
from deixis_server.formats.wav import pulldown

# The types in which the audio agent stores samples. libsndfile puts narrower ones in the high bits.
_STORED: dict[str, tuple[Dtype, int]] = {
    "PCM_U8": ("int16", 16),
    "PCM_S8": ("int16", 16),
    "PCM_16": ("int16", 16),
    "PCM_24": ("int32", 24),
    "PCM_32": ("int32", 32),
    "FLOAT": ("float32", 32),
}
_BLOCK_S = 5
_RATES_HZ = (1000, 384_000)
# That of 64 channels at 96 kHz. Some seconds of all channels are in memory at once.
_MOST_SAMPLES_PER_S = 6_144_000
_DAY_S = 86_400
# For film, recorders run 0.1% off the rate that they write in the header.
_MOST_PULL = 0.002


def read(
    path: Path, timecode_channel: int | None, progress: Callable[[float], object]
) -> tuple[RecordingFile, set[int]]:
    """Returns the file's contents, and the channels that carry LTC, counted from 0."""
    info = _info(path)
    dtype, bits = _STORED[info.subtype]
    description = StreamDescription(
        name="audio",
        kind="audio",
        timing="samples",
        dtype=dtype,
        bits=bits,
        shape=(info.channels,),
        speakers=(None,) * info.channels,
        rate_hz=str(info.samplerate),
    )

    block_frames = min(_BLOCK_S * info.samplerate, _MOST_SAMPLES_PER_S // info.channels)

    def rows() -> Iterator[SampleRows]:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            for block in file.blocks(block_frames, dtype=dtype, always_2d=True):
                yield SampleRows(
                    np.arange(file.tell() - len(block), file.tell()), {"values": block}
                )

    rate_hz, series = Fraction(info.samplerate), [FileStream(description, rows)]
    contents = RecordingFile(
        path.name, info.format.removesuffix("EX"), rate_hz, 0, info.frames, series
    )
    if info.format in ("WAV", "WAVEX", "RF64") and (header := _header(path, contents)):
        contents.timecode = _stamp(header, contents)
        named = description.model_copy(update={"speakers": _roles(header, info.channels)})
        contents.series = [FileStream(named, rows)]
    if info.samplerate < LOWEST_SAMPLE_RATE_HZ and not timecode_channel:
        return contents, set()
    track = read_track(path, timecode_channel, progress)
    if not track.frames:
        track = pulldown.read_track(path, timecode_channel, progress)
    if not (track.channel and track.frames):
        if timecode_channel:
            raise BadInputError(
                f"{path.name} has no LTC on channel {timecode_channel}. Leave out "
                "--timecode-channel to have all of them searched."
            )
        return contents, set()
    stamp, ltc = contents.timecode, file_timecodes.from_ltc(track, contents.duration_ns)
    apart_s = (stamp.start_of_day_ns - ltc.start_of_day_ns) / SECOND_NS if stamp else 0
    if abs(apart_s) > 0.05:
        contents.notes.append(
            f"Its time reference is {apart_s:+.3f} s from its LTC, and is unused."
        )
    contents.timecode = ltc
    taken = {number - 1 for number in (track.channel, *track.other_channels)}
    # Channels are named as the audio agent names them, so that the review page plays no LTC.
    names = tuple("timecode" if n in taken else f"channel {n + 1}" for n in range(info.channels))
    (whole,) = contents.series
    contents.series = [FileStream(whole.description.model_copy(update={"channels": names}), rows)]
    return contents, taken


def _info(path: Path) -> "soundfile._SoundFileInfo":
    try:
        with path.open("rb") as raw:
            info = soundfile.info(raw)
    except soundfile.LibsndfileError as error:
        raise BadInputError(
            f"{path.name} is not readable as audio ({first_line(error).rpartition(': ')[2]}) "
            "Convert it to WAV or FLAC."
        ) from error
    if info.subtype not in _STORED:
        raise BadInputError(
            f"{path.name} holds {info.subtype_info}, which cannot be stored as it is. Save it "
            "as PCM or as 32-bit float."
        )
    if not _RATES_HZ[0] <= info.samplerate <= _RATES_HZ[1]:
        raise BadInputError(
            f"The header of {path.name} states a sample rate of {info.samplerate:,} Hz, and sound "
            f"must have {_RATES_HZ[0]:,} to {_RATES_HZ[1]:,} Hz. If the header is damaged, set "
            "the true rate in an audio editor."
        )
    if info.channels * info.samplerate > _MOST_SAMPLES_PER_S:
        raise BadInputError(
            f"{path.name} has {info.channels} channels at {info.samplerate:,} Hz, and at that rate "
            f"a file may have {_MOST_SAMPLES_PER_S // info.samplerate}. Split it by channel."
        )
    if not info.frames:
        raise BadInputError(
            f"By its header, {path.name} holds no audio. If its recorder lost power, have an audio "
            "editor repair it."
        )
    return info


def _header(path: Path, contents: RecordingFile) -> WavInfoReader | None:
    try:
        header = WavInfoReader(path, bext_encoding="latin_1")
    except Exception as error:  # Its type depends on which byte is wrong.
        contents.notes.append(f"Its metadata is damaged ({first_line(error)}), and is unused.")
        return None
    if header.data.frame_count > contents.end_frame:
        contents.notes.append("It ends before its header says. Was it copied whole?")
    return header


def _roles(header: WavInfoReader, channels: int) -> tuple[str | None, ...]:
    """Each track's role, if the track is named after one, as in our own exports."""
    tree = header.ixml.raw_xml if header.ixml else None
    names = {
        track.findtext("INTERLEAVE_INDEX"): (track.findtext("NAME") or "").partition(" (")[0]
        for track in (() if tree is None else tree.iterfind("TRACK_LIST/TRACK"))
    }
    own = (names.get(str(number), "").lower() for number in range(1, channels + 1))
    return tuple(name if name in get_args(Role) else None for name in own)


def _stamp(header: WavInfoReader, contents: RecordingFile) -> FileTimecode | None:
    """The time reference counts real samples since midnight's timecode, at any frame rate."""
    if not header.bext:
        return None
    contents.form = "Broadcast WAV"
    # Programs that know no timecode write zero.
    if not header.bext.time_reference:
        return None

    def speed(key: str) -> str:
        tree = header.ixml.raw_xml if header.ixml else None
        return "" if tree is None else (tree.findtext(f"SPEED/{key}") or "").strip()

    def rate_hz(key: str) -> Fraction:
        stated = re.fullmatch(r"[1-9]\d{0,6}", speed(key), re.ASCII)
        return Fraction(stated[0]) if stated else contents.rate_hz

    seconds = header.bext.time_reference / rate_hz("TIMESTAMP_SAMPLE_RATE")
    if seconds > 2 * _DAY_S:
        contents.notes.append("Its time reference is no time of day, and is unused.")
        return None
    rate = _rate(speed("TIMECODE_RATE"), speed("TIMECODE_FLAG") == "DF", header.bext.description)
    pace = contents.rate_hz / rate_hz("DIGITIZER_SAMPLE_RATE")
    # A larger difference comes from a sample rate conversion, which kept the duration.
    if not 0 < abs(pace - 1) < _MOST_PULL:
        pace = Fraction(1)
    else:
        contents.notes.append(
            f"It was recorded at {contents.rate_hz / pace} Hz, and is marked {contents.rate_hz}."
        )
    return file_timecodes.from_stamp(round(seconds * SECOND_NS), contents.duration_ns, pace, rate)


def _rate(fraction: str, drop_frame: bool, description: str) -> TimecodeRate | None:
    """The timecode rate from iXML, or else from a description such as `sSPEED=023.976-ND`."""
    if given := re.fullmatch(r"(\d{1,6}(?:\.\d{1,9})?)(?:/([1-9]\d{0,5}))?", fraction):
        fps = float(given[1]) / int(given[2] or 1)
    elif given := re.search(r"SPEED=(\d{1,3}\.\d{1,9})-?(D)?", description):
        fps, drop_frame = float(given[1]), bool(given[2])
    else:
        return None
    known = (rate.fps for rate in RATES.values() if abs(rate.fps - fps) < 0.01)
    return next((TimecodeRate(each, drop_frame and each > 29) for each in known), None)

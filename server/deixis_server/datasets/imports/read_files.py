"""Reads and checks all of an import's files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from deixis.errors import BadInputError, describe_invalid
from deixis.streams import StreamDescription
from deixis.timecode import TimecodeRate
from deixis_server.datasets.imports.request import ImportFile, NewImport
from deixis_server.datasets.imports.streams import AGENT
from deixis_server.formats.c3d import reader as c3d_reader
from deixis_server.formats.motive_csv import reader as motive_csv_reader
from deixis_server.formats.recording_file import RecordingFile
from deixis_server.formats.spill_file import SpillFile
from deixis_server.formats.transcripts.models import Options, ParsedTranscript
from deixis_server.formats.transcripts.reader import read_transcript
from deixis_server.formats.wav import reader as wav_reader
from deixis_server.jobs.work import Progress


@dataclass
class Sources:
    """The files that were read. `timecode_channels` is keyed by file name, and counts from 0."""

    options: Options
    recordings: list[RecordingFile] = field(default_factory=list)
    texts: dict[str, ParsedTranscript] = field(default_factory=dict)
    timecode_channels: dict[str, set[int]] = field(default_factory=dict)


def read_all(
    request: NewImport,
    paths: Sequence[Path],
    likely_rate: TimecodeRate | None,
    spill: SpillFile,
    progress: Progress,
) -> Sources:
    options = Options(
        speakers=request.labels,
        tiers=request.tiers,
        corrected=request.corrected,
        replace=request.replace,
    )
    sources, done = Sources(options), 0
    total = sum(file.size for file in request.files)

    def report(file: ImportFile, share: float) -> None:
        progress((done + share * file.size) / total, f"Reading {file.name}")

    # Transcripts come first because they fail fastest. Audio precedes Motive's files, which may
    # need its timecode rate.
    order = ("transcript", "audio", "motive", "c3d")
    listed = zip(request.files, paths, strict=True)
    for file, path in sorted(listed, key=lambda each: order.index(each[0].kind)):
        rates = (c.timecode.rate for c in sources.recordings if c.timecode and c.timecode.rate)
        report(file, 0)
        try:
            if file.kind == "transcript":
                sources.texts[file.name] = read_transcript(path, options)
                continue
            if file.kind == "audio":
                contents, channels = wav_reader.read(
                    path, request.timecode_channel, partial(report, file)
                )
                sources.timecode_channels[file.name] = channels
            elif file.kind == "motive":
                rate = likely_rate or next(rates, None)
                contents = motive_csv_reader.read(
                    path, request.up_axis, rate, spill, partial(report, file)
                )
            else:
                contents = c3d_reader.read(path, request.up_axis)
            sources.recordings.append(_named(contents, file.name))
        except OSError as error:
            raise BadInputError(f"Cannot read {file.name}: {error.strerror}.") from error
        except ValidationError as error:
            raise BadInputError(
                f"{file.name} cannot be stored: {describe_invalid(error.errors()[:1])}."
            ) from error
        done += file.size
    return sources


def _named(contents: RecordingFile, name: str) -> RecordingFile:
    """Names each stream `import/FILE/`, followed by the NatNet agent's name for it."""

    def renamed(description: StreamDescription) -> StreamDescription:
        own = "" if contents.is_audio else f"/{description.name}"
        return StreamDescription(**dict(description) | {"name": f"{AGENT}/{name}{own}"})

    contents.name = name
    contents.series = [
        each._replace(description=renamed(each.description)) for each in contents.series
    ]
    return contents

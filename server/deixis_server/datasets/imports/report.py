"""Says what each file held and how it was placed."""

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.streams import StreamDescription
from deixis.timecode import TimecodeRate
from deixis_server.datasets.imports import timecode_placement
from deixis_server.datasets.imports.request import FileSummary
from deixis_server.datasets.imports.timecode_placement import FilePlacement
from deixis_server.formats.recording_file import RecordingFile
from deixis_server.formats.session_zip.reader import SessionZip
from deixis_server.formats.transcripts.models import ParsedTranscript


def of_recording(
    contents: RecordingFile, placement: FilePlacement, rate: TimecodeRate | None
) -> FileSummary:
    timecode, notes = contents.timecode, list(contents.notes)
    if timecode and not (timecode.rate or rate):
        notes.append(
            "It states no frame rate. With --timecode-rate, a new session gets its labels."
        )
    summary = FileSummary(
        name=contents.name,
        format=contents.form,
        holds=[_stream(each.description) for each in contents.series],
        duration_s=contents.duration_ns / SECOND_NS,
        timecode=timecode and timecode_placement.show_range(timecode, rate),
        notes=notes,
    )
    return _placed(summary, placement)


def of_text(name: str, read: ParsedTranscript, placement: FilePlacement) -> FileSummary:
    words = sum(len(utterance.text.split()) for utterance in read.utterances)
    summary = FileSummary(
        name=name,
        format=read.format,
        holds=[
            f"{len(read.utterances)} utterances with {words} words, by {', '.join(read.speakers)}"
        ],
        duration_s=read.end_s,
        notes=list(read.notes),
    )
    return _placed(summary, placement)


def of_zip(bundle: SessionZip, notes: list[str]) -> FileSummary:
    session = bundle.manifest["session"]
    return FileSummary(
        name=bundle.path.name,
        format="session zip",
        holds=[stream["name"] for stream in session["streams"]],
        duration_s=session["duration_ns"] / SECOND_NS,
        notes=notes,
    )


def _placed(summary: FileSummary, placement: FilePlacement) -> FileSummary:
    error_ns = placement.error_ns
    return summary.model_copy(
        update={
            "placed_by": placement.by,
            "start_s": placement.start_ns / SECOND_NS,
            "error_ms": None if error_ns is None else round(error_ns / MILLISECOND_NS, 3),
            "drift_ppm": round((1 / placement.pace - 1) * 1e6, 2) if placement.measured else None,
        }
    )


def _stream(description: StreamDescription) -> str:
    parts = [f"{description.nominal_rate_hz:g} Hz"]
    if description.kind == "audio":
        parts.append(f"speakers {','.join(each or '-' for each in description.speakers)}")
    else:
        parts.append(description.coordinate_frame.rpartition(", ")[2])
    if description.items:
        parts.append(f"{len(description.items)} {'bones' if description.bones else 'markers'}")
    return f"{description.name}: {', '.join(parts)}"

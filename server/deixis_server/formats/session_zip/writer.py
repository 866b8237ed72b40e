"""Writes a whole session as one zip."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

import deixis
from deixis.fields import Frozen, file_name
from deixis_server.formats.parquet import parquet
from deixis_server.formats.session_zip.restore_record import transfer_files
from deixis_server.formats.session_zip.scene import scene_files
from deixis_server.formats.session_zip.sync_plot import sync_plot
from deixis_server.formats.wav.writer import raw_wav, wav
from deixis_server.formats.zip_stream import stream_zip
from deixis_server.session.model import Session
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.summary import SessionSummary, summarise
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.session.sync_report import sync_report


class ArchivedFile(Frozen):
    path: str
    stream_id: str | None
    size: int
    sha256: str


class ZipManifest(Frozen):
    format: Literal["deixis-session"] = "deixis-session"
    format_version: int = 1
    deixis_version: str = deixis.__version__
    session: SessionSummary
    files: list[ArchivedFile]


def session_stem(recording: Recording) -> str:
    return f"{file_name(recording.session.name)}-take{recording.session.take}"


def stream_stem(session: Session, stream: StreamTimeline) -> str:
    return f"{file_name(session.wearers[stream.id].stream)}-{stream.id[:8]}"


def raw_path(path: str) -> str:
    """The path of the recorded samples, for an audio file that had to be resampled."""
    return path.replace("/", "/raw/", 1)


def _values(recording: Recording, stream: StreamTimeline) -> int:
    return 1 + recording.count(stream) * math.prod(stream.description.shape)


def archive(
    session: Session, scratch: Path, reached: Callable[[float], object] = lambda share: None
) -> Iterator[bytes]:
    """After each stream, `reached` is called with the share of all values that are written."""
    recording = session.recording
    files: list[ArchivedFile] = []

    def member(
        path: str, parts: Iterable[bytes], stream_id: str | None = None
    ) -> tuple[str, Iterator[bytes]]:
        def listed() -> Iterator[bytes]:
            digest, size = hashlib.sha256(), 0
            for part in parts:
                digest.update(part)
                size += len(part)
                yield part
            sha256 = digest.hexdigest()
            files.append(ArchivedFile(path=path, stream_id=stream_id, size=size, sha256=sha256))

        return path, listed()

    def members() -> Iterator[tuple[str, Iterable[bytes]]]:
        yield member("transcript.json", [session.transcript.model_dump_json(indent=1).encode()])
        if (found := session.references).utterances:
            yield member("references.json", [found.model_dump_json(indent=1).encode()])
        yield member("sync.json", [sync_report(recording).model_dump_json(indent=1).encode()])
        yield member("sync.svg", [sync_plot(recording.timeline)])
        written = np.cumsum([_values(recording, each) for each in recording.timeline.streams])
        for stream, values in zip(recording.timeline.streams, written, strict=True):
            stem = stream_stem(session, stream)
            yield member(f"streams/{stem}.parquet", parquet(recording, stream, scratch), stream.id)
            if stream.description.kind == "audio":
                path = f"audio/{stem}.wav"
                yield member(path, wav(recording, stream, scratch), stream.id)
                if audio.drifts(recording, stream):
                    yield member(raw_path(path), raw_wav(recording, stream, scratch))
            reached(float(values / written[-1]))
        for path, parts in scene_files(session):
            yield member(path, parts)
        for path, parts in transfer_files(session.scene):
            yield member(path, parts)
        # Last, because it holds the others' checksums.
        manifest = ZipManifest(session=summarise(recording, session.quality), files=files)
        yield "manifest.json", [manifest.model_dump_json(indent=1).encode()]

    return stream_zip(members())

"""Broadcast WAV: a file for each sound card, whose sample n is at n / rate of the session."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

from deixis.fields import file_name
from deixis.streams import StreamDescription
from deixis_server.formats.motion import about
from deixis_server.formats.motion.names import UniqueNames
from deixis_server.formats.motion.series import JoinedStream, frame_count, series_of
from deixis_server.formats.wav.bext import Slate
from deixis_server.formats.wav.riff import Wave
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.samples import audio


def write(session: Session, folder: Path, progress: Progress) -> None:
    names = UniqueNames()
    omitted = about.without_samples(session, _is_audio)
    found = [s for s in series_of(session, _is_audio) if not audio.is_silence(s.streams[0])]
    if not found:
        raise about.nothing_to_export(session, "audio for Broadcast WAV", omitted)
    files = [
        _write(
            series,
            folder / f"{names.take(file_name(series.name))}.wav",
            about.share_of(progress, number, len(found), series.name),
        )
        for number, series in enumerate(found)
    ]
    about.write_about(folder, session, files=files, left_out=omitted)


def _is_audio(description: StreamDescription) -> bool:
    return description.kind == "audio"


def _write(series: JoinedStream, path: Path, progress: Callable[[float], None]) -> dict[str, Any]:
    recording, description = series.recording, series.description
    rate_hz = Fraction(audio.rate_hz(series.streams[0]))
    frames = frame_count(recording, rate_hz)
    wave = Wave(int(rate_hz), description.shape[0], frames, floats=description.dtype == "float32")
    slate, tracks = Slate.of(recording, wave, bool(series.gaps)), _track_names(series)
    with path.open("wb") as file:
        file.write(wave.head({b"bext": slate.bext(), b"iXML": slate.ixml(path.name, tracks)}))
        done = 0
        for samples in series.on_grid(rate_hz, range(frames)):
            file.write(wave.encoded(samples))
            done += len(samples)
            progress(done / frames)
        file.write(wave.tail())
    return {
        "file": path.name,
        **about.source(series),
        "rate_hz": str(rate_hz),
        "frames": frames,
        "tracks": tracks,
        "time_reference": slate.time_reference if slate.rate else None,
        "note": slate.note,
    }


def _track_names(series: JoinedStream) -> list[str]:
    worn: dict[str, str] = {p.role: p.pseudonym for p in series.recording.session.participants}
    return [
        f"{speaker} ({worn[speaker]})" if speaker in worn else speaker or f"channel {number}"
        for number, speaker in enumerate(series.description.speakers, 1)
    ]

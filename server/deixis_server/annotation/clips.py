"""The audio of a task, as a file: a browser can seek only in what is served by ranges."""

from pathlib import Path

import numpy as np
import soundfile

from deixis.errors import NotFoundError
from deixis_server.caching import written_whole
from deixis_server.capture import audio
from deixis_server.capture.recordings import Recording, Recordings
from deixis_server.storage import tasks
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import Source

_PEAK = 0.7
_MAX_GAIN = 30


def clip_file(database: Database, recordings: Recordings, cache: Path, task_id: str) -> Path:
    """The cache can be deleted at any time."""
    with database.read() as tx:
        task = tasks.get(tx, task_id)
    if task is None:
        raise NotFoundError(f"There is no task {task_id!r} in this hub's database.")
    path = cache / f"{task.id}.wav"
    if not path.exists():
        recording = recordings.open(task.source.session_id)
        write_clip(recording, task.source, task.start_frame, task.end_frame, path)
    return path


def write_clip(recording: Recording, source: Source, first: int, end: int, path: Path) -> None:
    samples = np.concatenate(list(audio.read_channel(recording, source, first, end)))
    # Lapel microphones are set low, and nobody should ride the volume for thousands of clips.
    samples *= _PEAK / max(float(np.abs(samples).max()), _PEAK / _MAX_GAIN)
    rate_hz = audio.rate_hz(recording.stream(source.stream_id))
    with written_whole(path) as partial:
        soundfile.write(partial, samples, rate_hz, "PCM_16", format="WAV")

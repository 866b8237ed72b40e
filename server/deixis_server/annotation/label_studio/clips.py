"""A task's audio clip as a cached file, because browsers need range requests to seek."""

from pathlib import Path

import numpy as np
import soundfile

from deixis.errors import NotFoundError
from deixis_server.session.model import Sessions
from deixis_server.session.samples import audio
from deixis_server.storage import tasks
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import get as get_session
from deixis_server.storage.transcripts import AudioSource

_PEAK = 0.7
_MAX_GAIN = 30


def clip_file(database: Database, sessions: Sessions, task_id: str) -> Path:
    with database.read() as tx:
        task = tasks.get(tx, task_id)
    if task is None:
        raise NotFoundError(f"There is no task {task_id!r} in this hub's database.")
    return sound_file(database, sessions, task.id, task.source, (task.start_frame, task.end_frame))


def sound_file(
    database: Database, sessions: Sessions, name: str, source: AudioSource, frames: tuple[int, int]
) -> Path:
    """A browser requests a clip many times, and a growing session is slow to open.

    So the session is opened only when the clip is not in the cache.
    """

    def write(path: Path) -> None:
        recording = sessions.open(source.session_id).recording
        samples = np.concatenate(list(audio.read_channel(recording, source, *frames)))
        # Lapel microphones are quiet, and annotators should not have to adjust each clip's volume.
        samples *= _PEAK / max(float(np.abs(samples).max()), _PEAK / _MAX_GAIN)
        rate_hz = audio.rate_hz(recording.stream(source.stream_id))
        soundfile.write(path, samples, rate_hz, "PCM_16", format="WAV")

    with database.read() as tx:
        session = get_session(tx, source.session_id)
    # Until the session is complete, a gap can fill without a new revision.
    made_from = session.revision, session.state, source, frames
    return sessions.cache.file(source.session_id, f"clip-{name}.wav", made_from, write)

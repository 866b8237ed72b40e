"""A reference task's audio and views, as files in a cache that can be deleted at any time."""

from pathlib import Path

from deixis.errors import NotFoundError
from deixis_server.annotation.clips import write_clip
from deixis_server.annotation.sheet import draw_sheet
from deixis_server.caching import written_whole
from deixis_server.capture.recordings import Recordings
from deixis_server.references.labels import Offer
from deixis_server.scenes.recorded import RecordedScenes
from deixis_server.storage import reference_tasks, transcripts
from deixis_server.storage.database import Database
from deixis_server.storage.reference_tasks import ReferenceTask


def utterance_file(
    database: Database, recordings: Recordings, cache: Path, task_id: str, version: int
) -> Path:
    task, offer = _offer(database, task_id, version)
    path = cache / f"{task.id}-{version}.wav"
    if not path.exists():
        with database.read() as tx:
            (chunk,) = transcripts.of_id(tx, task.chunk_id)
        write_clip(recordings.open(task.session_id), chunk.source, *offer.frames, path)
    return path


def views_file(
    database: Database, scenes: RecordedScenes, cache: Path, task_id: str, version: int
) -> Path:
    task, offer = _offer(database, task_id, version)
    scene = scenes.open(task.session_id)
    path = cache / f"{task.id}-{version}-{scene.recording.session.revision}.png"
    if not path.exists():
        with written_whole(path) as partial:
            partial.write_bytes(draw_sheet(scene, offer))
    return path


def _offer(database: Database, task_id: str, version: int) -> tuple[ReferenceTask, Offer]:
    with database.read() as tx:
        task = reference_tasks.get(tx, task_id)
    if task is None or version not in range(len(task.offers)):
        raise NotFoundError(f"There is no task {task_id!r} in this hub's database.")
    return task, Offer(**task.offers[version])

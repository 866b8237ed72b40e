"""A reference task's audio and views, as files in a cache that can be deleted at any time."""

from pathlib import Path

from deixis.errors import NotFoundError
from deixis_server.annotation.label_studio.clips import sound_file
from deixis_server.annotation.label_studio.reference_picture import draw_sheet
from deixis_server.annotation.references.labels import TaskContent
from deixis_server.session.model import Sessions
from deixis_server.storage import reference_tasks, transcripts
from deixis_server.storage.database import Database
from deixis_server.storage.reference_tasks import ReferenceTask


def utterance_file(database: Database, sessions: Sessions, task_id: str, version: int) -> Path:
    task, offer = _offer(database, task_id, version)
    with database.read() as tx:
        (utterance,) = transcripts.of_id(tx, task.chunk_id)
    return sound_file(database, sessions, f"{task.id}-{version}", utterance.source, offer.frames)


def views_file(database: Database, sessions: Sessions, task_id: str, version: int) -> Path:
    task, offer = _offer(database, task_id, version)
    session = sessions.open(task.session_id)
    return sessions.cache.file(
        session.id,
        f"views-{task.id}-{version}.png",
        session.recording_version,
        lambda path: path.write_bytes(draw_sheet(session.scene, offer)),
    )


def _offer(database: Database, task_id: str, version: int) -> tuple[ReferenceTask, TaskContent]:
    with database.read() as tx:
        task = reference_tasks.get(tx, task_id)
    if task is None or version not in range(len(task.offers)):
        raise NotFoundError(f"There is no task {task_id!r} in this hub's database.")
    return task, TaskContent(**task.offers[version])

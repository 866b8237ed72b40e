"""Syncs transcript tasks with their project in Label Studio."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from deixis_server.annotation.label_studio import links, transcript_revisions
from deixis_server.annotation.label_studio.client import RemoteTask
from deixis_server.annotation.label_studio.project_sync import ProjectSync
from deixis_server.annotation.label_studio.transcript_payload import Payloads, speakers
from deixis_server.annotation.label_studio.transcript_revisions import Annotation
from deixis_server.session.samples import audio
from deixis_server.storage import tasks
from deixis_server.storage.database import Transaction
from deixis_server.storage.tasks import Task


class TranscriptExchange(ProjectSync[Task]):
    _store = tasks

    def _session_id(self, task: Task) -> str:
        return task.source.session_id

    def _payloads(self, waiting: Sequence[Task]) -> list[dict[str, Any]]:
        session_ids = {task.source.session_id for task in waiting}
        makers = {each: Payloads(self._sessions.open(each).recording) for each in session_ids}
        payloads = []
        for task in waiting:
            # A task stores the speaker that it was sent with, which its answer is read against.
            with self._database.read() as tx:
                wearer = transcript_revisions.wearer_of(tx, task)
            if wearer != task.speaker:
                with self._database.write() as tx:
                    tasks.update(tx, [task.id], speaker=wearer)
            maker, clip_url = makers[task.source.session_id], self._links(task.id, {})["audio"]
            payloads.append(maker.make(replace(task, speaker=wearer), clip_url))
        return payloads

    def _media(self, task_id: str, data: dict[str, Any]) -> dict[str, str]:
        return {"audio": links.CLIP_PATH.format(task_id=task_id)}

    def _applying(
        self, task: Task, annotations: Sequence[Annotation]
    ) -> Callable[[Transaction], None]:
        recording = self._sessions.open(task.source.session_id).recording
        rate_hz, known = audio.rate_hz(recording.stream(task.source.stream_id)), speakers(recording)
        return lambda tx: transcript_revisions.apply(tx, task, annotations, rate_hz, known)

    def _is_answered(self, task: Task) -> bool:
        return task.is_answered

    def _note_drafts(self, session_id: str, listed: Sequence[RemoteTask]) -> None:
        begun = {remote.hub_key for remote in listed if remote.has_draft}
        with self._database.write() as tx:
            for task in tasks.of_session(tx, session_id):
                if bool(task.has_draft) != (task.id in begun):
                    tasks.update(tx, [task.id], has_draft=task.id in begun)

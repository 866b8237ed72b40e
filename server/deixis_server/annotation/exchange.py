"""The transcript project's tasks, to Label Studio and back."""

from collections.abc import Callable, Sequence
from typing import Any

from deixis_server.annotation import corrections, links
from deixis_server.annotation.corrections import Annotation
from deixis_server.annotation.mirror import RESEND_AFTER_NS, Mirror
from deixis_server.annotation.payload import Payloads, speakers
from deixis_server.capture import audio
from deixis_server.storage import tasks
from deixis_server.storage.database import Transaction
from deixis_server.storage.tasks import Task

__all__ = ["RESEND_AFTER_NS", "Exchange"]


class Exchange(Mirror[Task]):
    _store = tasks

    def _session_id(self, task: Task) -> str:
        return task.source.session_id

    def _payloads(self, waiting: Sequence[Task]) -> list[dict[str, Any]]:
        session_ids = {task.source.session_id for task in waiting}
        makers = {each: Payloads(self._recordings.open(each)) for each in session_ids}
        return [
            makers[task.source.session_id].make(task, self._links(task.id, {})["audio"])
            for task in waiting
        ]

    def _links(self, task_id: str, data: dict[str, Any]) -> dict[str, str]:
        return {"audio": links.clip_url(self._database, self._hub_url, task_id)}

    def _applying(
        self, task: Task, annotations: Sequence[Annotation]
    ) -> Callable[[Transaction], None]:
        recording = self._recordings.open(task.source.session_id)
        rate_hz = audio.rate_hz(recording.stream(task.source.stream_id))
        return lambda tx: corrections.apply(tx, task, annotations, rate_hz, speakers(recording))

    def _is_answered(self, task: Task) -> bool:
        return task.state == "corrected"

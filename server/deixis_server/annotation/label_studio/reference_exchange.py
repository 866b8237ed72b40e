"""Syncs reference tasks with their project in Label Studio."""

from collections.abc import Callable, Sequence
from typing import Any

from deixis_server.annotation.label_studio import (
    links,
    personal_spans,
    reference_answers,
    reference_form,
)
from deixis_server.annotation.label_studio.project_sync import ProjectSync
from deixis_server.annotation.label_studio.transcript_form import PREDICTION_VERSION
from deixis_server.annotation.label_studio.transcript_payload import title_of
from deixis_server.annotation.label_studio.transcript_revisions import Annotation
from deixis_server.annotation.references.labels import TaskContent
from deixis_server.annotation.references.verdicts import answers
from deixis_server.storage import personal_ranges, reference_tasks, sessions
from deixis_server.storage.database import Transaction
from deixis_server.storage.reference_tasks import ReferenceTask


class ReferenceExchange(ProjectSync[ReferenceTask]):
    _store = reference_tasks

    def push(self, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Also updates or withdraws the outdated tasks that no annotator has begun."""
        super().push(may_go_on)
        with self._database.read() as tx:
            outdated = reference_tasks.outdated(tx)
        for task in outdated:
            if not may_go_on():
                return
            self._refresh(task)

    def _refresh(self, task: ReferenceTask) -> None:
        changes: dict[str, Any] = {"outdated": False}
        # A task that an annotator has begun keeps its old text. Its labels are remapped on Submit.
        if remote := self._remote.untouched(task.remote_id or 0, task.id):
            if task.withdrawn:
                self._remote.delete(remote)
                changes["remote_id"] = None
            else:
                (payload,) = self._payloads([task])
                self._remote.replace_task(remote, payload)
        with self._database.write() as tx:
            now = reference_tasks.lock(tx, task)
            changes["outdated"] = (now.offers, now.withdrawn) != (task.offers, task.withdrawn)
            reference_tasks.update(tx, [task.id], **changes)

    def _arrived(self, arrivals: Sequence[tuple[ReferenceTask, int]]) -> None:
        for task, remote_id in arrivals:
            if task.annotators > 1:
                self._remote.ask_for_annotators(remote_id, task.annotators)
        super()._arrived(arrivals)

    def _session_id(self, task: ReferenceTask) -> str:
        return task.session_id

    def _payloads(self, waiting: Sequence[ReferenceTask]) -> list[dict[str, Any]]:
        with self._database.read() as tx:
            known = {each: sessions.get(tx, each) for each in {t.session_id for t in waiting}}
            cleared = {each: personal_ranges.of_session(tx, each, cleared=True) for each in known}
        payloads = []
        for task in waiting:
            session, offer = known[task.session_id], TaskContent(**task.offers[-1])
            title = title_of(session, offer.start_ns)
            keys = {"session_id": session.id, "hub_key": task.id, "version": len(task.offers) - 1}
            data = reference_form.to_data(offer, title) | keys | self._links(task.id, keys)
            if names := personal_spans.proposed_spans(offer, cleared[session.id]):
                data["proposals"] = f"{data['proposals']}\n{personal_spans.PROPOSAL_HELP}"
            result = reference_form.to_results(task) + names
            prediction = {"model_version": PREDICTION_VERSION, "result": result}
            payloads.append({"data": data, "predictions": [prediction]})
        return payloads

    def _media(self, task_id: str, data: dict[str, Any]) -> dict[str, str]:
        named = {"task_id": task_id, "version": data.get("version", 0)}
        paths = {"audio": links.UTTERANCE_PATH, "views": links.VIEWS_PATH}
        return {field: path.format(**named) for field, path in paths.items()}

    def _applying(
        self, task: ReferenceTask, annotations: Sequence[Annotation]
    ) -> Callable[[Transaction], None]:
        return lambda tx: reference_answers.apply(tx, task, annotations)

    def _is_answered(self, task: ReferenceTask) -> bool:
        return bool(answers(task))

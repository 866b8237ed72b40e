"""Keeps a Label Studio project in step with the tasks in our database, which are authoritative."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from deixis.clocks import SECOND_NS
from deixis_server.annotation.label_studio import links
from deixis_server.annotation.label_studio.client import LabelStudio, RemoteTask
from deixis_server.annotation.label_studio.transcript_revisions import Annotation
from deixis_server.session.model import Sessions
from deixis_server.storage import sessions
from deixis_server.storage.database import Transaction, wall_ns
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.remote_tasks import RemoteTasks
from deixis_server.storage.tasks import Task

_TASKS_PER_IMPORT = 100
# A renewal takes three calls, so thousands at once would delay answers for minutes.
_RENEWALS_PER_PULL = 200
# If an import's reply was lost, the import may still be running, with its tasks not yet listed.
RESEND_AFTER_NS = 60 * SECOND_NS
# Label Studio's commits do not become visible in the order of their timestamps.
_OVERLAP = timedelta(seconds=60)

Stored = TypeVar("Stored", Task, ReferenceTask)


class TaskStore(Protocol[Stored]):
    REMOTE: RemoteTasks

    def get(self, tx: Transaction, task_id: str) -> Stored | None: ...
    def unsent(self, tx: Transaction, limit: int) -> list[Stored]: ...
    def update(self, tx: Transaction, task_ids: Iterable[str], **changes: Any) -> None: ...


class ProjectSync(ABC, Generic[Stored]):
    _store: TaskStore[Stored]

    def __init__(
        self,
        sessions: Sessions,
        remote: LabelStudio,
        project: int,
        hub_url: str,
        resend_after_ns: int = RESEND_AFTER_NS,
    ) -> None:
        self._sessions = sessions
        self._database = sessions.database
        self._remote = remote
        self._project = project
        self._hub_url = hub_url
        self._resend_after_ns = resend_after_ns
        self._newest_change: datetime | None = None
        self._stale_links: dict[int, RemoteTask] = {}

    @abstractmethod
    def _session_id(self, task: Stored) -> str: ...

    @abstractmethod
    def _payloads(self, waiting: Sequence[Stored]) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _media(self, task_id: str, data: dict[str, Any]) -> dict[str, str]:
        """The fields of the task's data that link to the hub, each with its path."""

    @abstractmethod
    def _applying(
        self, task: Stored, annotations: Sequence[Annotation]
    ) -> Callable[[Transaction], None]:
        """Does the slow reading now, and returns the write, so that the transaction is short."""

    @abstractmethod
    def _is_answered(self, task: Stored) -> bool: ...

    def _note_drafts(self, session_id: str, listed: Sequence[RemoteTask]) -> None:
        """Stores which tasks have a draft. Only a project whose tasks imports replace needs it."""

    def _links(self, task_id: str, data: dict[str, Any]) -> dict[str, str]:
        return {
            field: links.signed_url(self._database, self._hub_url, path)
            for field, path in self._media(task_id, data).items()
        }

    def _arrived(self, arrivals: Sequence[tuple[Stored, int]]) -> None:
        """Stores that the tasks are in Label Studio. Each comes with its id there."""
        with self._database.write() as tx:
            for task, remote_id in arrivals:
                self._store.update(tx, [task.id], state="open", remote_id=remote_id)

    def push(self, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Sends every unsent task, in the order of the queue."""
        while may_go_on():
            with self._database.read() as tx:
                waiting = self._store.unsent(tx, _TASKS_PER_IMPORT)
            if not waiting or not self._push(waiting):
                return

    def pull(self, *, everything: bool = False) -> None:
        """Fetches the annotators' changes. Deleted tasks are noticed only with `everything`."""
        since = None if everything or not self._newest_change else self._newest_change - _OVERLAP
        listed = self._remote.tasks(self._project, changed_after=since)
        self._take_in_changed(listed)
        if since is None:
            self._notice_deletions({remote.hub_key for remote in listed})
        self._newest_change = max((r.updated_at for r in listed), default=self._newest_change)
        self._renew_links()

    def evict(self, session_id: str) -> None:
        """Fetches a session's answers, and then deletes its obsolete tasks from Label Studio.

        A task is obsolete if it was erased or replaced in the hub, or if its session is marked. A
        marked session's task stays if it has a draft, because the mark can be removed again but a
        deleted draft is lost.
        """
        listed = self._remote.tasks(self._project, session_id=session_id)
        self._take_in_changed(listed)
        staying = []
        for remote in listed:
            with self._database.read() as tx:
                is_known = self._store.REMOTE.last_seen(tx, remote.hub_key) is not None
                stays = is_known and (remote.has_draft or not sessions.get(tx, session_id).mark)
            if stays:
                staying.append(remote)
            else:
                self._remote.delete(remote)
        self._notice_deletions({remote.hub_key for remote in staying}, session_id)
        self._note_drafts(session_id, staying)

    def _renew_links(self) -> None:
        """Begins with the tasks that annotators will get next."""
        waiting = sorted(self._stale_links.values(), key=lambda each: (each.is_answered, each.id))
        for remote in waiting[:_RENEWALS_PER_PULL]:
            self._remote.replace_links(remote, partial(self._links, remote.hub_key))
            del self._stale_links[remote.id]

    def _take_in_changed(self, listed: Sequence[RemoteTask]) -> None:
        copies = defaultdict(list)
        for remote in listed:
            copies[remote.hub_key].append(remote)
        for key, found in copies.items():
            with self._database.read() as tx:
                seen = self._store.REMOTE.last_seen(tx, key)
                changed = [seen] != [(each.id, each.updated_at.isoformat()) for each in found]
                task = self._store.get(tx, key) if changed else None
            for remote in found if seen else ():
                if not all(
                    links.is_fresh(self._database, self._hub_url, path, remote.data.get(field))
                    for field, path in self._media(key, remote.data).items()
                ):
                    self._stale_links[remote.id] = remote
            if task:
                self._take_in(task, found)

    def _push(self, waiting: list[Stored]) -> bool:
        """Returns False if the remaining tasks must wait for an earlier import."""
        # Only a task that we tried to send can already be in Label Studio. After a restore from a
        # backup others can be too, but the first full pull has found those.
        there = {
            remote.hub_key: remote.id
            for session_id in {self._session_id(task) for task in waiting if task.sent_wall_ns}
            for remote in self._remote.tasks(self._project, session_id=session_id)
        }
        self._arrived([(task, there[task.id]) for task in waiting if task.id in there])
        absent = [task for task in waiting if task.id not in there]
        if not absent:
            return True
        with self._database.read() as tx:
            now_ns = wall_ns(tx)
        if any(0 <= now_ns - task.sent_wall_ns < self._resend_after_ns for task in absent):
            return False
        payload = self._payloads(absent)
        with self._database.write() as tx:
            self._store.update(tx, [task.id for task in absent], sent_wall_ns=now_ns)
        remote_ids = self._remote.import_tasks(self._project, payload)
        self._arrived(list(zip(absent, remote_ids, strict=True)))
        return True

    def _take_in(self, task: Stored, copies: list[RemoteTask]) -> None:
        if task.remote_id is not None and task.remote_id not in [remote.id for remote in copies]:
            # Only a duplicate of the task has changed. It must not replace the original's answers.
            listed = self._remote.tasks(self._project, session_id=self._session_id(task))
            copies = [remote for remote in listed if remote.hub_key == task.id]
        fetched = [(remote, self._remote.annotations(remote)) for remote in copies]
        present = [(remote, found) for remote, found in fetched if found is not None]
        if not present:
            return
        kept, _ = max(present, key=lambda pair: (bool(pair[1]), pair[0].has_draft, -pair[0].id))
        for remote, found in present:
            if remote is not kept and not (found or remote.has_draft):
                self._remote.delete(remote)
        if kept.id != task.remote_id:
            self._arrived([(task, kept.id)])
        apply = self._applying(task, [annotation for _, found in present for annotation in found])
        with self._database.write() as tx:
            apply(tx)
            self._store.update(tx, [task.id], remote_updated_at=kept.updated_at.isoformat())

    def _notice_deletions(self, present: set[str], session_id: str | None = None) -> None:
        """A deleted task is sent again if it has no answer. Otherwise its answers are kept."""
        with self._database.read() as tx:
            sent = self._store.REMOTE.sent_ids(tx, session_id)
        for task_id in sent - present:
            with self._database.write() as tx:
                gone = {"remote_id": None, "remote_updated_at": None, "sent_wall_ns": 0}
                task = self._store.get(tx, task_id)
                again = (
                    {} if task and self._is_answered(task) else {"state": "unsent", "detail": ""}
                )
                self._store.update(tx, [task_id], **gone, **again)

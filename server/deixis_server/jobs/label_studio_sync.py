"""The worker's periodic sync with Label Studio, and the status that it reports to the operator."""

import time
from collections.abc import Callable

from deixis.errors import UnavailableError
from deixis_server.annotation.label_studio import links
from deixis_server.annotation.label_studio.client import REFERENCES, TRANSCRIPTS, LabelStudio
from deixis_server.annotation.label_studio.reference_exchange import ReferenceExchange
from deixis_server.annotation.label_studio.transcript_exchange import TranscriptExchange
from deixis_server.datasets.privacy.erasure import forget_deleted_tasks
from deixis_server.session.model import Sessions
from deixis_server.settings import Settings
from deixis_server.storage import reference_tasks, task_removals, tasks
from deixis_server.storage.database import Database, get_property, set_property

_FULL_PASS_S = 600


class LabelStudioSync:
    def __init__(self, database: Database, settings: Settings, url: str, token: str) -> None:
        self._database = database
        self._settings = settings
        self._public_url = settings.label_studio_public_url or url
        self._remote = LabelStudio(url, token)
        self._exchanges: list[TranscriptExchange | ReferenceExchange] = []
        self._hub_url = self._webhook = self._summary = ""
        self._connected_s = self._pulled_s = 0.0

    def close(self) -> None:
        self._remote.close()

    def step(self, may_go_on: Callable[[], bool]) -> str:
        """Does what is due, and returns a status line."""
        # After a failure, the next step connects again.
        exchanges, self._exchanges = self._exchanges, []
        hub_url, webhook = links.hub_url(self._database), links.last_webhook(self._database)
        if not hub_url:
            raise UnavailableError("No hub has used this database yet. Start `deixis serve`.")
        now_s = time.monotonic()
        anew = not exchanges or hub_url != self._hub_url or now_s - self._connected_s > _FULL_PASS_S
        if anew:
            exchanges = self._connect(hub_url)
        # Erased sessions come first, so that an error in another task cannot keep their tasks
        # there.
        with self._database.read() as tx:
            leaving = task_removals.pending(tx)
        for session_id in leaving:
            for exchange in exchanges:
                exchange.evict(session_id)
            forget_deleted_tasks(self._database, self._settings, session_id)
            with self._database.write() as tx:
                task_removals.remove(tx, session_id)
        if (
            anew
            or webhook != self._webhook
            or now_s - self._pulled_s > self._settings.poll_interval_s
        ):
            for exchange in exchanges:
                exchange.pull(everything=anew)
            self._pulled_s = time.monotonic()
            self._connected_s = self._pulled_s if anew else self._connected_s
        for exchange in exchanges:
            exchange.push(may_go_on)
        self._exchanges, self._hub_url, self._webhook = exchanges, hub_url, webhook
        return self._summary

    def _connect(self, hub_url: str) -> list[TranscriptExchange | ReferenceExchange]:
        database, settings, remote = self._database, self._settings, self._remote
        with database.read() as tx:
            suffix = " (restored copy)" * bool(get_property(tx, "copy_of"))
        transcripts, references = (
            remote.ensure_project(database.id, each._replace(title=each.title + suffix))
            for each in (TRANSCRIPTS, REFERENCES)
        )
        paths = {
            tasks.PROJECT_URL: f"/projects/{transcripts}",
            reference_tasks.PROJECT_URL: f"/projects/{references}",
            reference_tasks.INVITATION_URL: remote.invitation(),
        }
        with database.write() as tx:
            for name, path in paths.items():
                set_property(tx, name, path and self._public_url + path)
        hook = (settings.webhook_hub_url or hub_url) + links.WEBHOOK_PATH
        headers = {links.WEBHOOK_HEADER: links.sign(database, links.WEBHOOK_PATH)}
        refusals = [
            remote.ensure_webhook(each, hook, headers) for each in (transcripts, references)
        ]
        self._summary = "Connected."
        if refusal := next(filter(None, refusals), None):
            self._summary += (
                f" Corrections are fetched every {settings.poll_interval_s:g} s. Label Studio "
                f"refused the webhook, because {refusal}."
            )
        sessions = Sessions(database, settings.data_folder())
        return [
            TranscriptExchange(sessions, remote, transcripts, hub_url),
            ReferenceExchange(sessions, remote, references, hub_url),
        ]

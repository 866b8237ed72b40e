"""The calls that Deixis makes to Label Studio. Each failure becomes a message for the operator."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from deixis.errors import UnavailableError, first_line
from deixis_server.annotation.label_studio import personal_spans, reference_form
from deixis_server.annotation.label_studio.transcript_form import LABEL_CONFIG, PREDICTION_VERSION

_TIMEOUT_S = 60


class Project(NamedTuple):
    title: str
    about: str
    mark: str
    label_config: str


TRANSCRIPTS = Project("Deixis transcripts", "Speech to correct", "Deixis database", LABEL_CONFIG)
REFERENCES = Project(
    "Deixis references",
    "References to verify",
    "References of",
    reference_form.LABEL_CONFIG,
)


class RemoteTask(NamedTuple):
    id: int
    data: dict[str, Any]
    updated_at: datetime
    is_answered: bool = False
    has_draft: bool = False

    @property
    def hub_key(self) -> str:
        return str(self.data.get("hub_key"))


class LabelStudio:
    def __init__(self, url: str, token: str) -> None:
        if not find_spec("label_studio_sdk"):
            raise UnavailableError(
                "The Label Studio client is not installed. In the Deixis folder, run: "
                'pip install ".[annotation]" -c constraints.txt'
            )
        import httpx
        from label_studio_sdk import LabelStudio as Client

        self._url = url
        self._http = httpx.Client(timeout=_TIMEOUT_S, follow_redirects=True)
        with self._explaining():
            # The SDK's own retries would import tasks twice if only the reply was lost.
            self._client = Client(
                base_url=url, api_key=token, max_retries=0, httpx_client=self._http
            )

    def close(self) -> None:
        self._http.close()

    def ensure_project(self, database_id: str, wanted: Project = TRANSCRIPTS) -> int:
        """The id of this database's project, which is created if needed.

        It is found by a mark in its description, because titles are not unique and ids are reused.
        """
        mark = f"{wanted.mark} {database_id}"
        with self._explaining():
            listed: Any = self._client.projects.list(include="id,description")
            ours = [project.id for project in listed if mark in (project.description or "")]
            project_id = min(filter(None, ours), default=None) or (
                self._client.projects.create(
                    title=wanted.title,
                    description=f"{wanted.about}. Keep these words here: {mark}",
                    label_config=wanted.label_config,
                    model_version=PREDICTION_VERSION,
                ).id
            )
            config = self._client.projects.get(int(project_id or 0)).label_config or ""
            if (newer := personal_spans.upgraded(config)) != config:
                self._client.projects.update(int(project_id or 0), label_config=newer)
        return int(project_id or 0)

    def invitation(self) -> str:
        """The path at which anybody can make an account. Empty if the token may not invite."""
        from label_studio_sdk.core.api_error import ApiError

        with self._explaining():
            try:
                link = urlsplit(
                    self._client.organizations.invites.get_invite_link().invite_url or ""
                )
            except ApiError as error:
                if error.status_code != 403:
                    raise
                return ""
        return f"{link.path}?{link.query}"

    def ensure_webhook(self, project: int, url: str, headers: dict[str, str]) -> str | None:
        """Returns Label Studio's reason if it refused the webhook. Polling works without one."""
        from label_studio_sdk.core.api_error import ApiError

        with self._explaining():
            for hook in self._client.webhooks.list(project=str(project)):
                if (hook.url, hook.headers) == (url, headers):
                    return None
                if headers.keys() <= (hook.headers or {}).keys():  # Our old hook.
                    self._client.webhooks.delete(hook.id)
            try:
                self._client.webhooks.create(
                    url=url, project=project, headers=headers, send_payload=False
                )
            except ApiError as error:
                if error.status_code not in (400, 403):
                    raise
                private = "it does not call private addresses"
                return private if error.status_code == 403 else "it wants a host name with a dot"
        return None

    def tasks(
        self, project: int, *, session_id: str | None = None, changed_after: datetime | None = None
    ) -> list[RemoteTask]:
        filters = []
        if session_id:
            filters.append(_filter("data.session_id", "equal", "String", session_id))
        if changed_after:
            moment = changed_after.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            filters.append(_filter("updated_at", "greater", "Datetime", moment))
        query = {"filters": {"conjunction": "and", "items": filters}, "ordering": ["tasks:id"]}
        with self._explaining():
            pages: Any = self._client.tasks.list(
                project=project,
                query=json.dumps(query),
                include="id,data,updated_at,is_labeled,draft_exists",
            )
            found = {
                t.id: RemoteTask(t.id, t.data, t.updated_at, t.is_labeled, t.draft_exists)
                for t in pages
            }
        return list(found.values())

    def annotations(self, task: RemoteTask) -> list[dict[str, Any]] | None:
        """The task's annotations, or None if the task was deleted since it was listed."""
        content = self._get(task.id, task.hub_key)
        return None if content is None else list(content.get("annotations") or [])

    def untouched(self, remote_id: int, hub_key: str) -> RemoteTask | None:
        """The task, if it still exists and has neither an answer nor a draft."""
        content = self._get(remote_id, hub_key)
        # `drafts` lists only the drafts of our own account, so it cannot be used.
        if content is None or content["draft_exists"]:
            return None
        answered = any(not each.get("was_cancelled") for each in content.get("annotations") or [])
        return None if answered else RemoteTask(remote_id, content["data"], content["updated_at"])

    def _get(self, remote_id: int, hub_key: str) -> dict[str, Any] | None:
        """None if the task was deleted, also if Label Studio has reused its id for another."""
        from label_studio_sdk.core.api_error import ApiError

        with self._explaining():
            try:
                found = self._client.tasks.get(str(remote_id))
            except ApiError as error:
                if error.status_code == 404:
                    return None
                raise
        content: dict[str, Any] = found.model_dump(warnings=False)
        return content if str(content["data"].get("hub_key")) == hub_key else None

    def import_tasks(self, project: int, tasks: list[dict[str, Any]]) -> list[int]:
        payload: Any = tasks
        with self._explaining():
            result = self._client.projects.import_tasks(
                project, request=payload, return_task_ids=True
            )
        return list(result.model_dump()["task_ids"])

    def replace_links(self, task: RemoteTask, links: Callable[[dict[str, Any]], Any]) -> None:
        """Fetches the task again first, because its data may be newer than its listing."""
        if content := self._get(task.id, task.hub_key):
            self.replace_data(task, content["data"] | links(content["data"]))

    def replace_data(self, task: RemoteTask, data: dict[str, Any]) -> None:
        with self._explaining():
            self._client.tasks.update(str(task.id), data=data)

    def replace_task(self, task: RemoteTask, payload: dict[str, Any]) -> None:
        """Replaces the task's data and predictions. The task keeps its place in the queue."""
        self.replace_data(task, payload["data"])
        with self._explaining():
            for old in self._client.predictions.list(task=task.id):
                self._client.predictions.update(old.id, **payload["predictions"][0])

    def ask_for_annotators(self, remote_id: int, count: int) -> None:
        with self._explaining():
            self._client.tasks.update(str(remote_id), overlap=count)

    def delete(self, task: RemoteTask) -> None:
        with self._explaining():
            self._client.tasks.delete(str(task.id))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        import httpx
        from label_studio_sdk.core.api_error import ApiError

        try:
            yield
        except httpx.HTTPError as error:
            raise UnavailableError(
                f"Label Studio at {self._url} does not answer ({first_line(error)}). Start it, or "
                "check DEIXIS_LABEL_STUDIO_URL."
            ) from error
        except ApiError as error:
            if error.status_code == 401:
                raise UnavailableError(
                    f"Label Studio at {self._url} refuses the token. Set DEIXIS_LABEL_STUDIO_TOKEN "
                    "to a personal access token from its Account & Settings page; a legacy token "
                    "works only where the organisation has enabled those."
                ) from error
            detail = error.body.get("detail", "") if isinstance(error.body, dict) else ""
            raise UnavailableError(
                f"Label Studio at {self._url} answered {error.status_code} {detail}".strip()
                + ". Check its log, and that the address is Label Studio's."
            ) from error


def _filter(field: str, operator: str, kind: str, value: str) -> dict[str, str]:
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}

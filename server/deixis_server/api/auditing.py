"""Puts a request into the audit log, with the status of its reply."""

import logging
from functools import partial

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deixis.errors import UnavailableError
from deixis_server.api.hub import Hub
from deixis_server.storage.audit import AuditEntry

log = logging.getLogger(__name__)

_LONGEST_PATH = 500


def shown_path(request: Request) -> str:
    """The path for the audit log, without the query or any unprintable character."""
    path = request.scope["path"]
    # A review's many parts count as one read.
    if request.scope["route"].path.endswith("/{number}"):
        path = path.rpartition("/")[0]
    return "".join(c if c.isprintable() else "?" for c in path[:_LONGEST_PATH])


async def begin(hub: Hub, request: Request, entry: AuditEntry) -> None:
    if request.method == "GET":
        request.state.conclude = lambda status: hub.audit.note_reading(
            entry._replace(status=status)
        )
    else:
        entry_id = await run_in_threadpool(hub.audit.begin, entry)
        request.state.conclude = partial(hub.audit.end, entry_id)


class _UnrecordedError(Exception):
    """The audit log cannot be written, so the reply that the app has begun must not be sent."""


class Auditing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.setdefault("state", {})

        async def send_recorded(message: Message) -> None:
            if message["type"] == "http.response.start" and "conclude" in state:
                try:
                    await run_in_threadpool(state["conclude"], message["status"])
                except UnavailableError as error:
                    if scope["method"] == "GET":
                        raise _UnrecordedError(error) from error
                    log.warning("The audit log lacks the outcome of a request: %s", error)
            await send(message)

        try:
            await self._app(scope, receive, send_recorded)
        except* _UnrecordedError as errors:
            cause = errors.exceptions[0]
            detail = f"Nothing is given out while the audit log cannot be written. {cause}"
            await JSONResponse({"detail": detail}, 503)(scope, receive, send)

"""Bounds the bodies of requests and replies that the hub holds in memory.

FastAPI reads and parses a request's body whole, on the event loop, before it asks for a token.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Any

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deixis.fields import count_json_values
from deixis_server.api.queues import Queue

MAX_BODY_BYTES = 4 * 2**20
MAX_BODY_VALUES = 100_000
PATIENCE_S = 120

# Marks a route that takes a file. Such a route checks the token first, and has its own size limit.
FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}

# A Record request with the longest notes counts as small, so it never waits in the queue.
_SMALL_BYTES, _SMALL_VALUES = 2**17, 5000
_LARGE_AT_ONCE = 4
_REPLY_PART_BYTES = 2**18


class _StalledError(Exception):
    """The caller has stopped reading the reply."""


class BoundedBodies:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._large = Queue(_LARGE_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        with suppress(_StalledError):
            async with AsyncExitStack() as turns:
                scope.setdefault("state", {})["turns"] = turns
                await self._app(scope, self._bounded(scope, receive, turns), _paced(send, turns))
        return None

    def _bounded(self, scope: Scope, receive: Receive, turns: AsyncExitStack) -> Receive:
        size, values, is_large, is_whole = 0, 0, False, False

        async def receive_bounded() -> Message:
            nonlocal size, values, is_large, is_whole
            if is_whole:  # After the body, only a disconnect can follow.
                return await receive()
            is_file = getattr(scope.get("route"), "openapi_extra", None) == FILE_BODY
            if not is_file:
                _refuse_over_limit(int(Headers(scope=scope).get("content-length", 0)), 0)
            try:
                async with asyncio.timeout(PATIENCE_S):
                    message = await receive()
            except TimeoutError:
                detail = f"Nothing of the request came for {PATIENCE_S} s. Send it again."
                raise HTTPException(408, detail) from None
            is_whole = not message.get("more_body")
            if not is_file:
                size += len(part := message.get("body", b""))
                values += count_json_values(part)
                _refuse_over_limit(size, values)
                if not is_large and (is_large := size > _SMALL_BYTES or values > _SMALL_VALUES):
                    await turns.enter_async_context(self._large.turn())
            return message

        return receive_bounded


def _refuse_over_limit(size: int, values: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The request is over {MAX_BODY_BYTES // 2**20} MiB. Send less.")
    if values > MAX_BODY_VALUES:
        raise HTTPException(413, f"The request holds over {MAX_BODY_VALUES:,} values. Send fewer.")


def _paced(send: Send, turns: AsyncExitStack) -> Send:
    """Sends a reply in parts, so that its request holds its place in the queue until it is read."""

    async def send_paced(message: Message) -> None:
        if message["type"] != "http.response.body":
            return await send(message)
        body, is_streamed = message.get("body", b""), message.get("more_body", False)
        if is_streamed:
            await turns.aclose()
        # uvicorn buffers each message whole, and waits for a slow reader only between messages.
        for start in range(0, len(body) or 1, _REPLY_PART_BYTES):
            end = start + _REPLY_PART_BYTES
            part = {"body": body[start:end], "more_body": is_streamed or end < len(body)}
            try:
                async with asyncio.timeout(PATIENCE_S):
                    await send({**message, **part})
            except TimeoutError:
                raise _StalledError from None
        return None

    return send_paced

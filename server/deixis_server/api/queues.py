"""Queues requests, so that many at once need no more memory than a few."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import Semaphore
from fastapi import HTTPException
from fastapi.responses import StreamingResponse
from starlette.requests import HTTPConnection

AT_ONCE_PER_ROUTE, AT_ONCE_PER_GROUP = 4, 2
MAX_WAITING = 200

# Record, Stop and markers get their time when they run, so they are never queued.
_PRESSES = ("/sessions", "/sessions/{session_id}/stop", "/sessions/{session_id}/markers")
# These routes, named by the ends of their paths, share a queue, because each can take 100 MB.
_GROUPS = (
    ("/transcript", "/words", "/references", "/reference-tasks", "/names", "/talk"),
    ("/view.zip",),
)


class Queue:
    """Limits how many requests run at once. A request that waits here holds no thread."""

    def __init__(self, at_once: int) -> None:
        self._turns = Semaphore(at_once, fast_acquire=True)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._turns.statistics().tasks_waiting >= MAX_WAITING:
            detail = f"{MAX_WAITING} such requests are already waiting. Send fewer at once."
            raise HTTPException(503, detail, {"Retry-After": "5"})
        async with self._turns:
            yield


class RouteQueues:
    """A dependency with a queue for each route or group, so a flood delays no other route."""

    def __init__(self) -> None:
        self._queues: dict[object, Queue] = defaultdict(lambda: Queue(AT_ONCE_PER_ROUTE))
        self._queues |= {group: Queue(AT_ONCE_PER_GROUP) for group in _GROUPS}

    async def __call__(self, connection: HTTPConnection) -> None:
        method, route = connection.scope.get("method"), connection.scope["route"]
        is_press = method == "POST" and route.path.removeprefix("/api/v1") in _PRESSES
        # Sockets stay open, and downloads have queues of their own.
        if method and not is_press and route.response_class is not StreamingResponse:
            key = next((g for g in _GROUPS if route.path.endswith(g)), (method, route.path))
            await connection.state.turns.enter_async_context(self._queues[key].turn())

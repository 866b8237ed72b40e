"""Limits the connections to the hub. At the limit, the longest idle one is closed for a new one.

uvicorn's own limit refuses the newest connection, which could be the one that presses Stop.
"""

import asyncio
import time
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from deixis import wire

# The sum stays under the 1,024 open files that Linux allows a process by default.
MAX_HTTP_CONNECTIONS, MAX_SOCKETS = 300, 550
MAX_BUFFERED_BYTES = 2 * wire.MAX_MESSAGE_BYTES
_SMALL_BYTES = 2**17


def _others(own: "HttpConnection | SocketConnection") -> list[Any]:
    alike = (each for each in own.connections if type(each) is type(own) and each is not own)
    return [each for each in alike if not each.is_ending()]


class _Droppable:
    transport: asyncio.Transport
    heard_s = 0.0
    scheme: Any
    is_dropped = False

    def is_ending(self) -> bool:
        """asyncio ends a closing TLS connection within 30 s, and may fail any call on it."""
        return self.is_dropped or (self.scheme in ("https", "wss") and self.transport.is_closing())

    def drop(self) -> None:
        self.is_dropped = True
        self.transport.abort()


class HttpConnection(H11Protocol, _Droppable):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.heard_s = time.monotonic()
        if len(others := _others(self)) >= MAX_HTTP_CONNECTIONS:
            min(others, key=lambda each: (each.awaits_the_hub(), each.heard_s)).drop()

    def data_received(self, data: bytes) -> None:
        self.heard_s = time.monotonic()
        super().data_received(data)

    def resume_writing(self) -> None:
        self.heard_s = time.monotonic()
        super().resume_writing()

    def awaits_the_hub(self) -> bool:
        cycle = self.cycle
        return bool(cycle) and not (cycle.more_body or cycle.response_started)


class SocketConnection(WebSocketsSansIOProtocol, _Droppable):
    """An agent that is dropped keeps its spool, and connects again."""

    _unread_bytes = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(others := _others(self)) >= MAX_SOCKETS:
            min(others, key=lambda each: (each.is_agent(), each.heard_s)).drop()

    def data_received(self, data: bytes) -> None:
        self.heard_s = time.monotonic()
        self._unread_bytes += len(data)
        if not self.is_ending() and self.buffered_bytes() > _SMALL_BYTES:
            sockets = [self, *_others(self)]
            if sum(each.buffered_bytes() for each in sockets) > MAX_BUFFERED_BYTES:
                min(sockets, key=lambda each: (-each.buffered_bytes(), each.heard_s)).drop()
        if not self.is_dropped:
            super().data_received(data)

    async def receive(self) -> Any:
        message = await super().receive()
        self._unread_bytes = 0
        return message

    def buffered_bytes(self) -> int:
        return self._unread_bytes + self.transport.get_write_buffer_size()

    def is_agent(self) -> bool:
        return self.handshake_complete and self.scope["path"] == wire.AGENT_PATH

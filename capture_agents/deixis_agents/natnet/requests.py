"""Motive's responses do not say what they answer, so one request is in flight at a time."""

from collections import deque

from deixis.clocks import MILLISECOND_NS
from deixis_agents.natnet.packets import MessageId
from deixis_agents.natnet.sockets import Sockets

_UNANSWERED_NS = 200 * MILLISECOND_NS


class Requests:
    def __init__(self, sockets: Sockets) -> None:
        self._sockets = sockets
        self._waiting: deque[str] = deque()
        self._sent_ns: int | None = None

    def send(self, now_ns: int, *commands: str) -> None:
        """Queue these requests, and send the next one unless a response is still awaited."""
        self._waiting.extend(command for command in commands if command not in self._waiting)
        if self._waiting and (self._sent_ns is None or now_ns - self._sent_ns > _UNANSWERED_NS):
            self._sockets.send(MessageId.REQUEST, self._waiting.popleft().encode() + b"\0")
            self._sent_ns = now_ns

    def answered(self, now_ns: int) -> None:
        self._sent_ns = None
        self.send(now_ns)

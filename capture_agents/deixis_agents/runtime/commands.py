"""Passes the hub's commands from the uplink to a device, and the device's replies back."""

import logging
import queue
from collections.abc import Callable, Iterable

from deixis.errors import DeixisError, first_line
from deixis.simulator_commands import Action, Order, Picture
from deixis.wire import Command, Offer, Reply

log = logging.getLogger(__name__)

_MOST_WAITING = 16


class Commands:
    def __init__(self) -> None:
        self.offered: Offer | None = None
        self.replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._waiting: queue.Queue[Command] = queue.Queue(_MOST_WAITING)

    def offer(self, rooms: Iterable[str], actions: Iterable[Action]) -> None:
        """Tell the hub what this device can do. The hub sends no command before that."""
        self.offered = Offer(rooms=tuple(rooms), actions=tuple(actions))

    def hear(self, command: Command) -> None:
        try:
            self._waiting.put_nowait(command)
        except queue.Full:
            self.replies.put(Reply(id=command.id, error="The agent is busy. Try again shortly."))

    def serve(self, obey: Callable[[Order], Picture | None], wait_s: float = 0) -> None:
        """Run one command, if one comes in time. A failure is sent back in the reply."""
        try:
            command = self._waiting.get(timeout=wait_s)
        except queue.Empty:
            return
        try:
            reply = Reply(id=command.id, picture=obey(command.order))
        except Exception as error:
            if not isinstance(error, DeixisError):
                log.exception("Could not %s.", command.order.action)
            reply = Reply(id=command.id, error=first_line(error)[:2000])
        self.replies.put(reply)

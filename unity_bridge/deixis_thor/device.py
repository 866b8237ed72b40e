"""The agent's device: obeys the hub, keeps Unity running, and streams the live room."""

import time
from pathlib import Path
from typing import get_args

from deixis.errors import BadInputError, DeixisError, NotFoundError
from deixis.scene import ObjectState, RoomDescription
from deixis.simulator_commands import Action, Load, Move, Order, Picture, Replay, Reset
from deixis_agents.runtime.collector import Collector
from deixis_agents.scene import SceneSender
from deixis_thor.saved_room import SavedRoom, read_saved_room, save_room
from deixis_thor.settings import ThorSettings
from deixis_thor.simulator import Simulator
from deixis_thor.unity import Unity

_POLL_S, _MOVING_POLL_S = 0.5, 0.05
# Arrangements are stored permanently, so a room that never comes to rest sends one this often.
_RESTLESS_S = 2.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 30.0
# The alarm stays this long, since a restart can be over before the operator has seen it.
_SHOWN_S = 10.0


class Thor:
    """Restores the saved room, unless it was saved by a run with another `first_room`."""

    def __init__(
        self, settings: ThorSettings, saved_file: Path, first_room: str | None = None
    ) -> None:
        # Finds or fetches the build, so that a bad setting ends the command.
        Unity(settings)
        self._settings, self._saved_file, self._first_room = settings, saved_file, first_room

    def __call__(self, collector: Collector) -> None:
        with Simulator(self._settings, collector.stopping) as simulator:
            _ThorLoop(simulator, collector, self._saved_file, self._first_room).run()


class _ThorLoop:
    def __init__(
        self, simulator: Simulator, collector: Collector, saved_file: Path, first_room: str | None
    ) -> None:
        self._simulator, self._collector = simulator, collector
        self._saved_file, self._first_room = saved_file, first_room
        self._sender = SceneSender(collector)
        self._begun = False
        self._room: RoomDescription | None = None
        self._changes: dict[str, ObjectState] = {}
        self._due_s = self._sent_s = self._failed_s = 0.0
        self._retry_s = _FIRST_RETRY_S
        self._failure: str | None = None

    def run(self) -> None:
        collector = self._collector
        while not collector.stopping.is_set():
            if time.monotonic() >= self._due_s:
                try:
                    self._tend()
                except DeixisError as error:
                    self._fail(error)
            wait_s = min(max(self._due_s - time.monotonic(), 0), 0.2)
            collector.commands.serve(self._obey, wait_s)

    def _tend(self) -> None:
        simulator = self._simulator
        if not self._begun:
            rooms = simulator.rooms()
            try:
                self._begin()
            finally:
                # A room that crashes Unity must not keep the operator from loading another.
                self._collector.commands.offer(rooms, get_args(Action))
            self._begun = True
        before = simulator.changes
        simulator.poll()
        moving, now_s = simulator.changes != before, time.monotonic()
        if not moving or now_s - self._sent_s > _RESTLESS_S:
            self._send()
        self._due_s = now_s + (_MOVING_POLL_S if moving else _POLL_S)
        if self._failure and now_s - self._failed_s < _SHOWN_S:
            self._collector.set_problem("simulator", f"{self._failure} It is running again.")
        elif self._failure:
            self._collector.set_problem("simulator", None)
            self._failure, self._retry_s = None, _FIRST_RETRY_S

    def _begin(self) -> None:
        try:
            saved = read_saved_room(self._saved_file)
        except BadInputError as error:
            saved = None
            self._collector.set_problem("room", None if self._first_room else str(error))
        try:
            if saved and self._first_room in (None, saved.first_room):
                self._simulator.load(saved.room, saved.mocap_origin, saved.changes)
            elif self._first_room:
                self._simulator.load(self._first_room)
        except (BadInputError, NotFoundError) as error:
            self._collector.set_problem("room", str(error))
        self._send()

    def _fail(self, error: DeixisError) -> None:
        if self._collector.stopping.is_set():
            return
        self._failure = str(error)
        self._collector.set_problem("simulator", f"{error} Trying again.")
        self._failed_s = self._due_s = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)

    def _obey(self, order: Order) -> Picture | None:
        match order:
            case Replay():
                return self._simulator.replay(order)
            case Load():
                self._simulator.load(order.room, order.mocap_origin)
                self._collector.set_problem("room", None)
                self._room, self._begun = None, True
            case Reset():
                self._simulator.reset()
                self._room = None
            case Move():
                self._simulator.move(order.name, order.pose)
        self._send(always=True)
        self._due_s = time.monotonic() + _MOVING_POLL_S
        return None

    def _send(self, always: bool = False) -> None:
        room, changes = self._simulator.room, self._simulator.changes
        if room is None or (room is self._room and changes == self._changes and not always):
            return
        host_ns = self._collector.clock.counter_ns()
        if room is not self._room:
            self._sender.describe(room, host_ns)
        if room is self._room or changes:
            self._sender.arrange(changes, host_ns)
        self._room, self._changes, self._sent_s = room, changes, time.monotonic()
        saved = SavedRoom(
            room=room.name,
            mocap_origin=room.mocap_origin,
            changes=changes,
            first_room=self._first_room,
        )
        try:
            save_room(self._saved_file, saved)
            self._collector.set_problem("saved room", None)
        except DeixisError as error:
            self._collector.set_problem("saved room", str(error))

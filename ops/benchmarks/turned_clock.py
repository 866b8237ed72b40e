"""Records faster than real time: a real hub process whose clock the sender turns.

Ticks are the real collector's, 100 ms each, and go through the real socket into PostgreSQL.
"""

import shlex
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from websockets.sync.client import ClientConnection

from benchmarks import agent, rig
from deixis import wire
from deixis.clocks import MILLISECOND_NS, SECOND_NS, HostClock, Instant, Probe
from deixis_agents.runtime.collector import Collector

_TICK_NS = 100 * MILLISECOND_NS
_PROBE_EVERY_NS = 2 * SECOND_NS
# Of ticks, about 6 MB. An idle hub holds 20.
_IN_FLIGHT = 60


class TurnedClock:
    """Its reading lies in a file, which both processes map."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ns = np.asarray(np.memmap(path, np.int64, "r+" if path.exists() else "w+", shape=1))
        wall_ns = time.time_ns()
        self.host = HostClock(self.now_ns, lambda: wall_ns + self.now_ns(), self.now_ns)

    def now_ns(self) -> int:
        return int(self._ns[0])

    def turn(self, by_ns: int) -> None:
        self._ns[0] += by_ns

    def program(self) -> str:
        """One that stands in for `deixis`."""
        command = shlex.join([sys.executable, "-m", "benchmarks.turned_clock", str(self._path)])
        (path := self._path.with_suffix(".sh")).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return str(path)


class Sender:
    def __init__(self, socket: ClientConnection, clock: TurnedClock, arrays: rig.Arrays) -> None:
        self._socket, self._clock, self._arrays = socket, clock, arrays
        self._collector = Collector("rig", clock.host)
        self._streams = {s: self._collector.open(s.description()) for s in rig.SOURCES}
        self._in_flight: deque[int] = deque()
        hello = wire.Hello(protocol=wire.PROTOCOL_VERSION, agent="rig", run=self._collector.run)
        socket.send(hello.model_dump_json())
        if not isinstance(answer := self._hear(), wire.Welcome):
            raise ValueError(f"The hub answered {answer}")

    def run(self, seconds: int) -> None:
        for _ in range(seconds * SECOND_NS // _TICK_NS):
            if (since_ns := self._clock.now_ns()) % _PROBE_EVERY_NS == 0:
                self._probe()
            self._clock.turn(_TICK_NS)
            sources = list(rig.SOURCES)
            for push in rig.between(self._arrays, sources, 0, since_ns, since_ns + _TICK_NS):
                agent.add(self._streams[push.source], push)
            tick = self._collector.tick()
            self._socket.send(tick.to_bytes())
            self._in_flight.append(tick.header.sequence)
            while len(self._in_flight) > _IN_FLIGHT:
                self._hear()

    def _probe(self) -> None:
        self._socket.send(wire.Ping().model_dump_json())
        while not isinstance(pong := self._hear(), wire.Pong):
            pass
        now, hub = self._clock.host.now(), Instant(pong.hub_epoch, pong.hub_ns)
        probe, wall_ns = Probe.from_round_trip(now, hub, now.ns), self._clock.host.wall_offset_ns()
        self._socket.send(wire.ClockReport(probe=probe, wall_offset_ns=wall_ns).model_dump_json())

    def _hear(self) -> Any:
        message = wire.parse_hub_message(self._socket.recv(timeout=120))
        while isinstance(message, wire.Ack) and message.sequence in self._in_flight:
            self._in_flight.popleft()
        return message


if __name__ == "__main__":
    from deixis_server.cli.main import main

    with patch(
        "deixis_server.api.hub.HostClock", return_value=TurnedClock(Path(sys.argv.pop(1))).host
    ):
        main()

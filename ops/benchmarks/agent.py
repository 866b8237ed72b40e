"""The rig as a device of the real agent runtime, spool and all, with its acks timed."""

import sys
import time
from collections import deque
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import rig
from benchmarks.children import say, when_told_to_stop
from deixis.clocks import MILLISECOND_NS
from deixis.streams import POSE_CHANNELS, StreamDescription
from deixis.wire import Tick
from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_agents.runtime.collector import Collector, OpenStream
from deixis_agents.runtime.spool import Spool

# The dashboard draws it, and its x is its frame number.
BEACON = StreamDescription(
    name="beacon",
    kind="rigid_body",
    timing="frames",
    dtype="float32",
    shape=(7,),
    channels=POSE_CHANNELS,
    rate_hz=str(rig.SOURCES[0].rate_hz),
)


def add(stream: OpenStream, push: rig.Push) -> None:
    """A call for each frame, as a device's reader makes them, and one for a block of sound."""
    if push.source.is_audio:
        stream.add(push.rows, frame=push.first, host_ns=push.made_ns(len(push.rows) - 1))
        return
    for row, values in enumerate(push.rows):
        stream.add(values, frame=push.first + row, host_ns=push.made_ns(row))


def main(folder: str, name: str, hub: str, token: str, spool: str, *options: str) -> None:
    arrays, sources = rig.Arrays(Path(folder)), rig.sources_of(name)
    closed_ns: deque[int] = deque()
    waits: list[tuple[int, float]] = []
    handed_ns: list[int] = []
    close, acknowledge = Collector.tick, Spool.acknowledge

    def device(collector: Collector) -> None:
        streams = {source: collector.open(source.description()) for source in sources}
        beacon = collector.open(BEACON) if "beacon" in options else None
        for push in rig.paced(arrays, sources, collector.stopping.is_set):
            add(streams[push.source], push)
            if beacon and push.source is rig.SOURCES[0]:
                for row in range(len(push.rows)):
                    beacon.add([push.first + row, 0, 0, 0, 0, 0, 1], host_ns=push.made_ns(row))
                    handed_ns.append(time.time_ns())

    def timed_close(collector: Collector, **given: Any) -> Tick:
        tick = close(collector, **given)
        closed_ns.append(tick.header.host_ns)
        return tick

    def timed_acknowledge(spool: Spool, position: Any, host_ns: int | None, *more: Any) -> None:
        now_ns = time.perf_counter_ns()
        while closed_ns and closed_ns[0] <= (host_ns or 0):
            waits.append((closed_ns[0], (now_ns - closed_ns.popleft()) / MILLISECOND_NS))
        acknowledge(spool, position, host_ns, *more)

    agent = Agent(device, AgentSettings(name, hub, token, Path(spool)))
    when_told_to_stop(agent.stop)
    with (
        patch.object(Collector, "tick", timed_close),
        patch.object(Spool, "acknowledge", timed_acknowledge),
    ):
        agent.run()
    say({"waits_ms": waits, "handed_wall_ns": handed_ns})


if __name__ == "__main__":
    main(*sys.argv[1:])

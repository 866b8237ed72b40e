"""Relates Motive's clock, which stamps the middle of each exposure, to the agent's."""

from deixis.clocks import SECOND_NS, Instant, Probe
from deixis_agents.runtime.device_clock import DeviceClock


class ServerClock:
    def __init__(self, ticks_per_s: int) -> None:
        self._ticks_per_s = ticks_per_s
        self._clock = DeviceClock()

    def instant(self, ticks: int, host_ns: int | None = None) -> Instant | None:
        """Convert Motive's time.

        The frame's arrival time shows a clock step before any echo does.
        """
        device_ns = ticks * SECOND_NS // self._ticks_per_s
        if host_ns is not None:
            return self._clock.stamped(device_ns, host_ns)
        return Instant(self._clock.epoch, device_ns) if 0 < device_ns < 2**62 else None

    def echoed(self, sent: Instant, ticks: int, received_ns: int) -> Probe | None:
        return self._clock.echoed(sent, ticks * SECOND_NS // self._ticks_per_s, received_ns)

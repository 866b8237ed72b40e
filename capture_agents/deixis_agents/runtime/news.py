"""The news that an agent can subscribe to: the running timecode, and the take being recorded."""

from fractions import Fraction
from typing import NamedTuple

from deixis.clocks import SECOND_NS, HostClock, Probe
from deixis.timecode import Label, TimecodeRate
from deixis.wire import RunningTimecode, TakeNews, Topic

# Timecode is extrapolated for at most this long: two crystals drift a frame apart in minutes.
_COUNTED_ON_NS = 60 * SECOND_NS
_LOCKED_NS = 2 * SECOND_NS


class TimecodeReading(NamedTuple):
    label: Label
    rate: TimecodeRate
    fraction: float
    locked: bool

    def __str__(self) -> str:
        return self.rate.show(self.label)


class News:
    """The uplink writes here, and the device reads."""

    def __init__(self, clock: HostClock) -> None:
        self.topics: frozenset[Topic] = frozenset()
        self.take: TakeNews | None = None
        self._clock = clock
        self._timecode: tuple[RunningTimecode, str, int] | None = None

    def follow(self, topic: Topic) -> None:
        self.topics |= {topic}

    def hear_timecode(self, running: RunningTimecode | None, probe: Probe) -> None:
        if running is None:
            self._timecode = None
        elif running.hub_epoch == probe.reference_epoch:
            self._timecode = (running, probe.epoch, running.hub_ns - probe.offset_ns)

    def timecode(self, host_ns: int | None = None) -> TimecodeReading | None:
        """The timecode at `host_ns`, or now. The first call subscribes, and so returns None."""
        self.follow("timecode")
        now, heard = self._clock.now(), self._timecode
        if heard is None or heard[1] != now.epoch or now.ns - heard[2] > _COUNTED_ON_NS:
            return None
        running, _, began_ns = heard
        rate = TimecodeRate(Fraction(running.rate), running.drop_frame)
        passed_ns = (now.ns if host_ns is None else host_ns) - began_ns
        frames, fraction = divmod(passed_ns / rate.period_ns, 1)
        locked = running.locked and now.ns - began_ns < _LOCKED_NS
        return TimecodeReading(rate.label(running.frame + int(frames)), rate, fraction, locked)

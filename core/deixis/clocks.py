"""Host clocks, their epochs, and probes that compare two clocks."""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from pydantic import Field

from deixis.fields import Frozen, Id, Int63, new_id

MILLISECOND_NS = 1_000_000
SECOND_NS = 1_000_000_000

# Well above the time that can pass between reading two clocks on a busy machine.
_SLEEP_NS = 500 * MILLISECOND_NS


class Instant(NamedTuple):
    """A clock reading. It can be compared only with readings of the same epoch."""

    epoch: str
    ns: int


class Probe(Frozen):
    """`epoch` read `local_ns` when `reference_epoch` read `reference_ns`, ± half the trip."""

    epoch: Id
    local_ns: Int63
    reference_epoch: Id
    reference_ns: Int63
    round_trip_ns: Int63 = Field(ge=0)

    @classmethod
    def from_round_trip(cls, sent: Instant, remote: Instant, received_ns: int) -> Self:
        return cls(
            epoch=sent.epoch,
            local_ns=(sent.ns + received_ns) // 2,
            reference_epoch=remote.epoch,
            reference_ns=remote.ns,
            round_trip_ns=received_ns - sent.ns,
        )

    @property
    def offset_ns(self) -> int:
        return self.reference_ns - self.local_ns

    def inverse(self) -> "Probe":
        return Probe(
            epoch=self.reference_epoch,
            local_ns=self.reference_ns,
            reference_epoch=self.epoch,
            reference_ns=self.local_ns,
            round_trip_ns=self.round_trip_ns,
        )


def _sleepless_ns() -> int:
    """A clock that cannot be set, and whose offset to the counter changes while the PC sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    elif sys.platform == "win32":  # noqa: RET505 (mypy needs the chain to tell platforms apart)
        # On Windows the counter runs on during sleep, and this clock pauses.
        ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(ticks := ctypes.c_uint64()))
        return ticks.value * 100
    else:
        return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


class HostClock:
    """This machine's performance counter, with a new epoch after each sleep.

    The wall clock takes no part in finding a sleep, so an NTP step changes nothing.
    """

    def __init__(
        self,
        counter_ns: Callable[[], int] = time.perf_counter_ns,
        wall_ns: Callable[[], int] = time.time_ns,
        sleepless_ns: Callable[[], int] = _sleepless_ns,
    ) -> None:
        self.counter_ns = counter_ns
        self.wall_ns = wall_ns
        self._sleepless_ns = sleepless_ns
        self._lock = threading.Lock()
        self._epoch = new_id()
        self._slept_ns = sleepless_ns() - counter_ns()

    def now(self) -> Instant:
        with self._lock:
            before_ns = self.counter_ns()
            sleepless_ns = self._sleepless_ns()
            now_ns = self.counter_ns()
            # The counter is read before and after, so that a delayed thread is not taken for a
            # sleep.
            earliest_ns, latest_ns = sleepless_ns - now_ns, sleepless_ns - before_ns
            if not earliest_ns - _SLEEP_NS < self._slept_ns < latest_ns + _SLEEP_NS:
                self._epoch = new_id()
            # The two clocks may drift apart, and that must not add up to a sleep.
            self._slept_ns = min(max(self._slept_ns, earliest_ns), latest_ns)
            return Instant(self._epoch, now_ns)

    def wall_offset_ns(self) -> int:
        """What to add to the counter to get Unix time, as this machine now believes it."""
        return self.wall_ns() - self.counter_ns()

"""The hub's clock: steady within an epoch, and in order across epochs."""

import threading

from deixis.clocks import SECOND_NS, HostClock, Instant

# The latest stored reading can be a few seconds older than the last one made.
_UNSTORED_NS = 10 * SECOND_NS


class HubClock:
    """Each epoch starts at the wall time, and from there follows the performance counter.

    If the wall clock was set back, the epoch starts after the previous one instead: a running
    session must not find its new samples before its own start.
    """

    def __init__(self, host: HostClock, latest_stored_ns: int = 0) -> None:
        self.host = host
        self._lock = threading.Lock()
        self._epoch = ""
        self._offset_ns = 0
        self._latest_ns = latest_stored_ns

    def now(self) -> Instant:
        with self._lock:
            epoch, counter_ns = self.host.now()
            if epoch != self._epoch:
                wall_ns = self.host.wall_ns()
                begin_ns = wall_ns if wall_ns > self._latest_ns else self._latest_ns + _UNSTORED_NS
                self._epoch, self._offset_ns = epoch, begin_ns - counter_ns
            self._latest_ns = counter_ns + self._offset_ns
            return Instant(epoch, self._latest_ns)

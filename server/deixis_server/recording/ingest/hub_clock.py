"""The hub's clock, which is steady within an epoch and never goes back between epochs."""

import threading

from deixis.clocks import SECOND_NS, HostClock, Instant

# The last reading that was stored can be a few seconds older than the last reading that was made.
_UNSTORED_NS = 10 * SECOND_NS


class HubClock:
    """Each epoch starts at the wall time, and then follows the performance counter.

    If the wall clock was set back, the epoch starts after the previous epoch instead. Otherwise a
    running session would get new samples from before its own start.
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

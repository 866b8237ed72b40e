"""Puts frames that UDP swapped back in order, and drops those that it repeated."""

from collections import deque
from collections.abc import Hashable
from typing import NamedTuple, TypeVar

from deixis.clocks import MILLISECOND_NS
from deixis_agents.natnet.frames import Frame

Key = TypeVar("Key")

_WAIT_FOR_MISSING_NS = 100 * MILLISECOND_NS
# If it were longer, a short take that Motive plays in a loop would count as duplicates.
_REMEMBERED_NS = 400 * MILLISECOND_NS
_LONGEST_HOLE = 100


class Arrival(NamedTuple):
    frame: Frame
    host_ns: int


class FrameQueue:
    """A frame that comes after the wait for it has ended is dropped, so that order is kept."""

    def __init__(self) -> None:
        self._waiting: deque[Arrival] = deque()
        self._seen_ns: dict[Hashable, int] = {}
        self._missed_ns: dict[int, int] = {}
        self._newest: int | None = None
        self._last_taken: int | None = None

    def put(self, arrival: Arrival) -> None:
        frame, now_ns = arrival
        _forget(self._seen_ns, now_ns)
        _forget(self._missed_ns, now_ns)
        identity = (frame.number, frame.seconds, frame.ticks)
        if identity in self._seen_ns:
            return
        self._seen_ns[identity] = now_ns
        if self._missed_ns.pop(frame.number, None) is not None:
            later = [n for n, each in enumerate(self._waiting) if each.frame.number > frame.number]
            if later and self._is_awaited(frame.number):
                self._waiting.insert(later[0], arrival)
            return
        if self._newest is not None and frame.number <= self._newest:
            self._missed_ns.clear()  # The count has begun again.
        elif self._newest is not None and frame.number - self._newest <= _LONGEST_HOLE:
            self._missed_ns |= dict.fromkeys(range(self._newest + 1, frame.number), now_ns)
        self._newest = frame.number
        self._waiting.append(arrival)

    def peek(self, now_ns: int) -> Arrival | None:
        """The next frame, unless one before it may still come."""
        if not self._waiting:
            return None
        head = self._waiting[0]
        awaited = any(n < head.frame.number and self._is_awaited(n) for n in self._missed_ns)
        return None if awaited and now_ns - head.host_ns < _WAIT_FOR_MISSING_NS else head

    def pop(self) -> None:
        self._last_taken = self._waiting.popleft().frame.number

    def _is_awaited(self, number: int) -> bool:
        return self._last_taken is None or number > self._last_taken


def _forget(noted_ns: dict[Key, int], now_ns: int) -> None:
    """Entries are in the order of their times."""
    while noted_ns and now_ns - noted_ns[oldest := next(iter(noted_ns))] > _REMEMBERED_NS:
        del noted_ns[oldest]

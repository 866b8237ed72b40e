"""Joins the messages of one stream into samples, however they are spread over packets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from deixis.clocks import MILLISECOND_NS, Instant

# How long a sample waits for a swapped packet once the next has begun, and for any part at all.
_WAIT_FOR_SWAPPED_NS = 30 * MILLISECOND_NS
_WAIT_FOR_PARTS_NS = 250 * MILLISECOND_NS
# If a frame number goes back further or later than this, the sender has restarted.
_STRAGGLER_FRAMES = 50
_STRAGGLER_NS = 500 * MILLISECOND_NS


class Stamp(NamedTuple):
    host_ns: int
    frame: int | None = None
    device_time: Instant | None = None


@dataclass
class Sample:
    """The parts of one sample. Its time is that of its first part."""

    stamp: Stamp
    parts: dict[str, list[float]] = field(default_factory=dict)


class Assembler:
    """Groups parts by frame number. If there is none, a repeated part begins a new sample."""

    def __init__(self, record: Callable[[Sample], None]) -> None:
        self._record = record
        self._waiting: list[Sample] = []
        self._recorded: Stamp | None = None

    def add(self, stamp: Stamp, part: str, values: list[float], opens: bool = False) -> None:
        """`opens` marks a sample's first part. It begins a sample even if parts were lost."""
        same = [sample for sample in self._waiting if sample.stamp.frame == stamp.frame]
        if same and stamp.frame is None:
            joins = not opens and part not in same[-1].parts
        elif same:
            joins = same[-1].stamp.device_time == stamp.device_time or part not in same[-1].parts
            joins = joins and str(same[-1].parts.get(part, values)) == str(values)
        elif self._is_straggler(stamp):
            return
        if same and joins:
            same[-1].parts[part] = values
            return
        self._waiting.insert(self._place(stamp.frame), Sample(stamp, {part: values}))

    def flush(self, now_ns: int) -> None:
        while self._waiting:
            oldest, *later = (sample.stamp.host_ns for sample in self._waiting[:2])
            overtaken = later and now_ns - max(oldest, *later) > _WAIT_FOR_SWAPPED_NS
            if not overtaken and now_ns - oldest < _WAIT_FOR_PARTS_NS:
                return
            sample = self._waiting.pop(0)
            self._recorded = sample.stamp
            self._record(sample)

    def _is_straggler(self, stamp: Stamp) -> bool:
        """Whether a part is a duplicate, or too late to be put in order. Such a part is dropped."""
        last = self._recorded
        if last is None or last.frame is None or stamp.frame is None:
            return False
        recent = stamp.host_ns - last.host_ns < _STRAGGLER_NS
        return recent and 0 <= last.frame - stamp.frame < _STRAGGLER_FRAMES

    def _place(self, frame: int | None) -> int:
        place = len(self._waiting)
        while frame is not None and place:
            before = self._waiting[place - 1].stamp.frame
            if before is None or not 0 < before - frame < _STRAGGLER_FRAMES:
                break
            place -= 1
        return place

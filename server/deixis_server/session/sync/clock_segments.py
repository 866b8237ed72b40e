"""A clock segment: a part of a stream whose samples one fitted map puts on the session's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deixis.clock_fit import ClockMap, Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.fields import Frozen
from deixis.models import LatencySource, SyncMethod
from deixis_server.storage.streams import BatchInfo, StoredStream

BATCHES_PER_BOOKMARK = 16
# A device stamp outside this window around its arrival comes from some other clock.
BELIEVABLE_LATENCY_NS = (-20 * MILLISECOND_NS, SECOND_NS)


class Uneven(Frozen):
    """The extra facts of an uneven stream: each span's frames, and the samples before each
    bookmark.

    `held_up` has the ranges of arrivals in which samples may have been delayed for long.
    `held_up_ns` is the part of the error bound that applies only there.
    """

    period_ns: float
    frames: tuple[tuple[int, int], ...]
    counted: tuple[int, ...]
    held_up: tuple[tuple[int, int], ...] = ()
    held_up_ns: int = 0


class ClockSegment(Frozen):
    """Batches of one run that a single map places. `by` names the map's input.

    `spans` are the half-open ranges of that input which have samples. A bookmark is the input at
    the start of a batch, and that batch's sequence. `latency_ns` is already subtracted in the map.
    `clock_error_ns` is the part of `error_ns` by which all times may be off together.
    """

    run: str
    epoch: str
    map: ClockMap
    method: SyncMethod
    error_ns: int | None
    spans: tuple[tuple[int, int], ...]
    bookmarks: tuple[tuple[int, int], ...]
    last_sequence: int
    by: Literal["frame", "host_ns", "device_ns"] = "frame"
    latency_ns: int = 0
    latency_from: LatencySource | None = None
    uneven: Uneven | None = None
    clock_error_ns: int = 0

    @property
    def latency_known(self) -> bool:
        """Whether the error bound refers to the event itself, and not to its delayed report."""
        return self.method in ("device_clock", "file") or self.latency_from is not None

    @property
    def usual_error_ns(self) -> int | None:
        """The error bound outside the times in which samples were delayed."""
        return self.error_ns and self.error_ns - (self.uneven.held_up_ns if self.uneven else 0)

    @property
    def extent_ns(self) -> tuple[int, int]:
        start_ns, end_ns = self.map([self.spans[0][0], self.spans[-1][1]]).tolist()
        return start_ns, end_ns

    @property
    def all_sequences(self) -> range:
        return range(self.bookmarks[0][1], self.last_sequence + 1)

    def less_latency(self, latency_ns: int, source: LatencySource | None) -> Self:
        changes = {"latency_ns": self.latency_ns + latency_ns, "latency_from": source}
        return self.model_copy(update=changes | {"map": self.map.later_by(-latency_ns)})

    def widened(self, by_ns: int) -> Self:
        if self.error_ns is None or not by_ns:
            return self
        return self.model_copy(update={"error_ns": self.error_ns + by_ns})

    def spans_within(self, start_ns: int, end_ns: int) -> list[tuple[int, int]]:
        low, high = self.map.first_reaching(start_ns), self.map.first_reaching(end_ns)
        clipped = [(max(first, low), min(end, high)) for first, end in self.spans]
        return [(first, end) for first, end in clipped if first < end]

    def sequences(self, low: int, high: int) -> range:
        """The batches that may hold the map's inputs from `low` up to `high`."""
        before = [sequence for at, sequence in self.bookmarks if at < low]
        after = (sequence for at, sequence in self.bookmarks if at >= high)
        first = before[-1] if before else self.bookmarks[0][1]
        return range(first, next(after, self.last_sequence + 1))


@dataclass
class Placed:
    """A stream while its timeline is being computed."""

    stream: StoredStream
    batches: list[BatchInfo]
    clock_segments: list[ClockSegment]


def frame_spans(batches: Sequence[BatchInfo]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for batch in batches:
        joins = spans and spans[-1][1] == batch.first_frame
        spans.append((spans.pop()[0] if joins else batch.first_frame, batch.last_frame + 1))
    return tuple(spans)


def lasting_lateness_ns(late_ns: Ints) -> int:
    """The lateness that counts as error.

    Brief lateness is the delivery's, but lasting may be the fit's.
    """
    lasting_ns = sliding_window_view(late_ns, min(len(late_ns), 10)).min(axis=1).max()
    return int(max(lasting_ns, np.median(late_ns), -late_ns.min()))

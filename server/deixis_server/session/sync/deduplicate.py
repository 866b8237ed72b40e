"""Removes duplicate samples, which arise when two runs of one agent capture a device at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deixis.clock_fit import ClockMap
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.streams import StreamDescription
from deixis_server.session.sync.clock_segments import ClockSegment, Placed
from deixis_server.session.sync.session_clock import HostTime

# Two runs that count from zero give one frame number times further apart than this, because an
# agent takes longer to start.
_SAME_FRAME_NS = SECOND_NS // 4
# The wall clock of an agent that was never probed is taken to be off by less than this.
_WALL_ERROR_NS = 10 * SECOND_NS
# How far apart two agents may receive one event, beyond the errors of their clocks.
_DELIVERY_NS = 2 * MILLISECOND_NS


class _Extent(NamedTuple):
    by_wall_time: bool
    start_ns: int
    end_ns: int

    def doubles(self, other: "_Extent") -> bool:
        overlap_ns = min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns)
        if not (self.by_wall_time or other.by_wall_time):
            return overlap_ns > 0
        # Wall time is too rough to tell a short overlap from two adjoining runs.
        return overlap_ns >= min(self.end_ns - self.start_ns, _WALL_ERROR_NS)


def without_doubles(
    description: StreamDescription, segments: Sequence[ClockSegment]
) -> list[ClockSegment]:
    """Cuts the overlaps out of `segments`, which are in order of time. No stored sample is deleted.

    The earlier run is cut: it was disconnected, so the later run's samples arrived first and may be
    transcribed by now. Of an uneven stream the later run is cut, because it has fewer seams to
    match and may show another scene. A run that is placed by wall time is cut before any other.
    """
    runs = list(dict.fromkeys(segment.run for segment in segments))
    if description.timing == "state" or len(runs) < 2:
        return list(segments)
    if description.timing != "uneven":
        runs.reverse()
    kept: list[ClockSegment] = []
    for segment in sorted(
        segments, key=lambda segment: (segment.error_ns is None, runs.index(segment.run))
    ):
        parts, duplicates = [segment], [other for other in kept if _is_double(segment, other)]
        for other in duplicates:
            for span in other.spans:
                low, high = _covered(other, span, segment)
                parts = [rest for part in parts for rest in _outside(part, low, high)]
        # Segments are read one after another, so one whose hole is now filled must be split there.
        for other in duplicates:
            kept.remove(other)
            kept += _parted_around(other, parts)
        kept += parts
    return sorted(kept, key=lambda segment: segment.extent_ns)


def remove_doubled_state(streams: Sequence[Placed], hosts: Mapping[str, HostTime]) -> None:
    """A room or other state comes from the earlier run for as long as that run captured.

    If the later run goes on after that, its latest state comes into force at that instant.
    """
    states = [each for each in streams if each.stream.description.timing == "state"]
    for placed in (
        each for each in states if len({segment.run for segment in each.clock_segments}) > 1
    ):
        lives = _lives([s for s in streams if s.stream.agent == placed.stream.agent], hosts)
        runs = sorted({segment.run for segment in placed.clock_segments}, key=lives.__getitem__)
        for rank, run in enumerate(runs):
            for earlier in (lives[each] for each in runs[:rank] if lives[run].doubles(lives[each])):
                _yield_state(placed, run, earlier, goes_on=lives[run].end_ns > earlier.end_ns)


def _lives(streams: Sequence[Placed], hosts: Mapping[str, HostTime]) -> dict[str, _Extent]:
    """When each run captured: until its last frame, or without frames until its last batch."""
    ticks: dict[str, list[_Extent]] = defaultdict(list)
    frames_ns: dict[str, list[int]] = defaultdict(list)
    for placed in streams:
        firsts = {(batch.run, batch.epoch): batch for batch in reversed(placed.batches)}
        for (run, epoch), last in {(b.run, b.epoch): b for b in placed.batches}.items():
            edges_ns = hosts[epoch].map([firsts[run, epoch].since_host_ns, last.until_host_ns])
            ticks[run].append(_Extent(hosts[epoch].error_ns is None, *edges_ns.tolist()))
        for segment in placed.clock_segments if placed.stream.description.continuous else ():
            frames_ns[segment.run].append(segment.extent_ns[1])
    return {
        run: _Extent(
            all(each.by_wall_time for each in own),
            min(each.start_ns for each in own),
            max(frames_ns[run] or [each.end_ns for each in own]),
        )
        for run, own in ticks.items()
    }


def _yield_state(placed: Placed, run: str, earlier: _Extent, goes_on: bool) -> None:
    segments, in_force = [], []
    for segment in placed.clock_segments:
        if segment.run != run:
            segments.append(segment)
            continue
        low, high = (segment.map.first_reaching(ns) for ns in (earlier.start_ns, earlier.end_ns))
        segments += _outside(segment, low, high)
        own = (b for b in placed.batches if (b.run, b.epoch) == (run, segment.epoch))
        arrivals_ns = [
            b.last_host_ns for b in own if b.sample_count and low <= b.last_host_ns < high
        ]
        if goes_on and arrivals_ns:
            at = max(arrivals_ns)
            later = {"spans": ((at, at + 1),), "map": ClockMap.shift(earlier.end_ns - at, at)}
            in_force = [segment.model_copy(update=later)]
    placed.clock_segments = sorted(segments + in_force, key=lambda segment: segment.extent_ns)


def _is_double(segment: ClockSegment, other: ClockSegment) -> bool:
    if segment.run == other.run:
        return False
    own, others = (_Extent(each.error_ns is None, *each.extent_ns) for each in (segment, other))
    overlaps = own.start_ns < others.end_ns and others.start_ns < own.end_ns
    if segment.by == "host_ns" and not own.by_wall_time:  # A lone event has no length.
        low, high = _covered(other, (other.spans[0][0], other.spans[-1][1]), segment)
        return segment.spans[0][0] < high and low < segment.spans[-1][1]
    return own.doubles(others) or (overlaps and _count_alike(segment, other, segment.spans[0][0]))


def _covered(source: ClockSegment, span: tuple[int, int], target: ClockSegment) -> tuple[int, int]:
    """The range of the target's inputs that the source's span duplicates."""
    if source.by == "frame" or _count_alike(source, target, span[0]):
        return _counterpart(source, span[0], target), _counterpart(source, span[1], target)
    # The span runs from sample to sample, and each one's duplicate may lie a little to either side.
    if source.uneven:
        near_ns = round(source.uneven.period_ns / 2)
    else:
        near_ns = (source.error_ns or 0) + (target.error_ns or 0) + _DELIVERY_NS
    start_ns, end_ns = source.map(span).tolist()
    return target.map.first_reaching(start_ns - near_ns), target.map.first_reaching(
        end_ns + near_ns
    )


def _count_alike(one: ClockSegment, other: ClockSegment, at: int) -> bool:
    """Whether both have the device's own frame numbers, or its own stamps."""
    same_kind = one.by == other.by != "host_ns"
    return same_kind and abs(one.map.at(at) - other.map.at(at)) < _SAME_FRAME_NS


def _counterpart(source: ClockSegment, at: int, target: ClockSegment) -> int:
    """The target's input for the source's `at`: the same number if they count alike, else the
    nearest.
    """
    if _count_alike(source, target, at):
        return at
    return target.map.first_reaching((source.map.at(at - 1) + source.map.at(at)) // 2)


def _outside(segment: ClockSegment, low: int, high: int) -> list[ClockSegment]:
    """The two parts outside that range. A segment with a hole would still be read whole."""
    if not any(first < high and low < end for first, end in segment.spans):
        return [segment]
    return _split(segment, low, high)


def _parted_around(segment: ClockSegment, fillers: Sequence[ClockSegment]) -> list[ClockSegment]:
    parts = [segment]
    for filler in fillers:
        at = _counterpart(filler, sum(filler.spans[0]) // 2, segment)
        parts = [rest for part in parts for rest in _split(part, at, at)]
    return parts


def _split(segment: ClockSegment, low: int, high: int) -> list[ClockSegment]:
    spans = list(enumerate(segment.spans))
    before = {row: (first, min(end, low)) for row, (first, end) in spans if first < low}
    after = {row: (max(first, high), end) for row, (first, end) in spans if end > high}
    parts = []
    for part in filter(None, (before, after)):
        uneven = segment.uneven and segment.uneven.model_copy(
            update={"frames": tuple(segment.uneven.frames[row] for row in part)}
        )
        parts.append(segment.model_copy(update={"spans": tuple(part.values()), "uneven": uneven}))
    return parts

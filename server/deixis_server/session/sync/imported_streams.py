"""Adds imported streams to a timeline. Their times were set at import, and are not fitted again."""

from collections.abc import Mapping, Sequence
from typing import Any

from deixis.models import Gap
from deixis.rig import Rig
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.session.sync.latency import remove_latency
from deixis_server.session.sync.models import StreamTimeline, Timeline
from deixis_server.session.sync.timecode_axis import TimecodeSpan
from deixis_server.session.sync.timecode_sync import Timecodes
from deixis_server.storage.calibrations import SessionCalibration
from deixis_server.storage.imported import ImportedPart
from deixis_server.storage.streams import StoredStream

# Names of imported parts: a whole restored zip, and the prefix for timecode. Any other part is
# named by a stream's id.
RESTORED = "restored"
TIMECODE = "timecode"

_BEFORE = {"cause": "not_started", "detail": "The file had not begun."}
_WITHIN = {"cause": "frames_lost", "detail": "The file lacks these frames."}
_AFTER = {"cause": "ended", "detail": "The file had ended."}


def part_timeline(**content: Any) -> Timeline:
    empty: dict[str, Any] = {"joined_by_wall_time": False, "markers": (), "streams": ()}
    return Timeline(duration_ns=0, **empty | content)


def with_imported(
    timeline: Timeline,
    parts: Mapping[str, ImportedPart],
    rig: Rig,
    refits: Sequence[SessionCalibration],
) -> Timeline:
    if not parts:
        return timeline
    given = {name: Timeline.model_validate_json(part.content) for name, part in parts.items()}
    if restored := given.pop(RESTORED, None):
        of_this_hub = {"markers": timeline.markers, "damage": (), "lost_agents": {}}
        timeline = _refitted(restored, rig, refits).model_copy(update=of_this_hub)
    added = [_with_gaps(s, timeline.duration_ns) for each in given.values() for s in each.streams]
    sources = {span.source for span in timeline.timecodes.spans}
    if all(
        p.latency_known
        for s in timeline.streams
        if s.description.name in sources
        for p in s.clock_segments
    ):
        added = [_without_latency(stream) for stream in added]
    streams = sorted([*timeline.streams, *added], key=lambda stream: stream.description.name)
    spans = [span for each in given.values() for span in each.timecodes.spans]
    timecodes = timeline.timecodes
    if spans and not timecodes.spans:
        timecodes = _in_turn(spans, timeline.duration_ns)
    return timeline.model_copy(update={"streams": tuple(streams), "timecodes": timecodes})


def _without_latency(stream: StreamTimeline) -> StreamTimeline:
    """A file that is placed by timecode shares the latency of the session's timecode source."""
    segments = (
        p.less_latency(0, "timecode") if p.method == "timecode" else p
        for p in stream.clock_segments
    )
    return stream.model_copy(update={"clock_segments": tuple(segments)})


def _with_gaps(stream: StreamTimeline, duration_ns: int) -> StreamTimeline:
    """The gaps are computed at each read, because the session may have been lengthened."""
    (segment,) = stream.clock_segments
    low, high = segment.map.first_reaching(0), segment.map.first_reaching(duration_ns)
    edges = [low, *(frame for span in segment.spans for frame in span), high]
    edges_ns = [0, *segment.map(edges[1:-1]).tolist(), duration_ns]
    causes = [_BEFORE, *[_WITHIN] * (len(segment.spans) - 1), _AFTER]
    gaps = [
        Gap(start_ns=edges_ns[at], end_ns=edges_ns[at + 1], **cause)
        for at, cause in zip(range(0, len(edges), 2), causes, strict=True)
        # A rounded-up session length may leave room for one last frame, which is no gap.
        if edges[at + 1] - edges[at] > (cause is _AFTER)
    ]
    return stream.model_copy(update={"gaps": tuple(gaps)})


def _in_turn(spans: list[TimecodeSpan], duration_ns: int) -> Timecodes:
    """Joins imported timecode spans in order.

    A span that only continues the previous one is dropped.
    """
    kept: list[TimecodeSpan] = []
    for span in sorted(spans, key=lambda each: each.start_ns):
        if kept and kept[-1].rate == span.rate:
            due_ns = int(kept[-1].times_of(span.rate.label(span.map.source[0]), span.start_ns))
            if abs(due_ns - span.start_ns) < span.rate.period_ns / 2:
                continue
        kept.append(span)
    edges_ns = [min(0, kept[0].start_ns), *(span.start_ns for span in kept[1:]), duration_ns]
    spans = [
        span.model_copy(update={"start_ns": start_ns, "end_ns": max(start_ns, end_ns)})
        for span, start_ns, end_ns in zip(kept, edges_ns, edges_ns[1:], strict=False)
    ]
    return Timecodes(anchor=spans[0].source, spans=tuple(spans))


def _refitted(timeline: Timeline, rig: Rig, refits: Sequence[SessionCalibration]) -> Timeline:
    """A refit in this hub replaces the latency that the exporting hub had subtracted."""
    refitted = {each.wearer for each in refits}
    now = (*refits, *(c for c in timeline.calibrations if not (c.refit or c.wearer in refitted)))
    if now == timeline.calibrations:
        return timeline
    streams = tuple(_moved(stream, rig, timeline, now) for stream in timeline.streams)
    return timeline.model_copy(update={"calibrations": now, "streams": streams})


def _moved(
    stream: StreamTimeline, rig: Rig, timeline: Timeline, now: Sequence[SessionCalibration]
) -> StreamTimeline:
    def under(calibrations: Sequence[SessionCalibration]) -> Placed:
        plain = [segment.less_latency(0, None) for segment in stream.clock_segments]
        placed = Placed(StoredStream(stream.id, stream.agent, stream.description), [], plain)
        remove_latency(placed, rig, calibrations)
        return placed

    segments, earlier_ns = [], 0
    for segment, old, new in zip(
        stream.clock_segments,
        under(timeline.calibrations).clock_segments,
        under(now).clock_segments,
        strict=True,
    ):
        earlier_ns = new.latency_ns - old.latency_ns
        wider_ns = (new.error_ns or 0) - (old.error_ns or 0)
        moved = segment.widened(wider_ns).less_latency(earlier_ns, new.latency_from)
        segments.append(segment if new == old else moved)

    def shifted(time_ns: int) -> int:
        inside = stream.description.continuous and 0 < time_ns < timeline.duration_ns
        return min(max(time_ns - earlier_ns, 0), timeline.duration_ns) if inside else time_ns

    gaps = [
        gap.model_copy(update={"start_ns": shifted(gap.start_ns), "end_ns": shifted(gap.end_ns)})
        for gap in stream.gaps
    ]
    return stream.model_copy(update={"clock_segments": tuple(segments), "gaps": tuple(gaps)})

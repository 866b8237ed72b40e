"""Adds to a layout what came from files, whose times were given and are not fitted again."""

from collections.abc import Mapping, Sequence
from typing import Any

from deixis.rig import Rig
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.session.sync.gaps import Gap
from deixis_server.session.sync.latency import remove_latency
from deixis_server.session.sync.models import Layout, StreamLayout
from deixis_server.session.sync.timecode_axis import TimecodeSpan
from deixis_server.session.sync.timecode_sync import Timecodes
from deixis_server.storage.calibrations import SessionCalibration
from deixis_server.storage.imported import Part
from deixis_server.storage.streams import Stream

# Names of parts: all that another hub's zip held, and the start of each timecode's name.
# Any other is the id of a stream.
RESTORED = "restored"
TIMECODE = "timecode"

_BEFORE = {"cause": "not_started", "detail": "The file had not begun."}
_WITHIN = {"cause": "frames_lost", "detail": "The file lacks these frames."}
_AFTER = {"cause": "ended", "detail": "The file had ended."}


def part_layout(**content: Any) -> Layout:
    empty: dict[str, Any] = {"joined_by_wall_time": False, "markers": (), "streams": ()}
    return Layout(duration_ns=0, **empty | content)


def with_imported(
    layout: Layout, parts: Mapping[str, Part], rig: Rig, refits: Sequence[SessionCalibration]
) -> Layout:
    if not parts:
        return layout
    given = {name: Layout.model_validate_json(part.content) for name, part in parts.items()}
    if restored := given.pop(RESTORED, None):
        of_this_hub = {"markers": layout.markers, "damage": (), "lost_agents": {}}
        layout = _refitted(restored, rig, refits).model_copy(update=of_this_hub)
    added = [_with_gaps(s, layout.duration_ns) for each in given.values() for s in each.streams]
    sources = {span.source for span in layout.timecodes.spans}
    if all(
        p.latency_known for s in layout.streams if s.description.name in sources for p in s.pieces
    ):
        added = [_without_latency(stream) for stream in added]
    streams = sorted([*layout.streams, *added], key=lambda stream: stream.description.name)
    spans = [span for each in given.values() for span in each.timecodes.spans]
    timecodes = layout.timecodes
    if spans and not timecodes.spans:
        timecodes = _in_turn(spans, layout.duration_ns)
    return layout.model_copy(update={"streams": tuple(streams), "timecodes": timecodes})


def _without_latency(stream: StreamLayout) -> StreamLayout:
    """A file that timecode places is as late as the session's source of timecode."""
    pieces = (p.less_latency(0, "timecode") if p.method == "timecode" else p for p in stream.pieces)
    return stream.model_copy(update={"pieces": tuple(pieces)})


def _with_gaps(stream: StreamLayout, duration_ns: int) -> StreamLayout:
    """Found anew each time, since the session may have been lengthened."""
    (piece,) = stream.pieces
    low, high = piece.map.first_reaching(0), piece.map.first_reaching(duration_ns)
    edges = [low, *(frame for span in piece.spans for frame in span), high]
    edges_ns = [0, *piece.map(edges[1:-1]).tolist(), duration_ns]
    causes = [_BEFORE, *[_WITHIN] * (len(piece.spans) - 1), _AFTER]
    gaps = [
        Gap(start_ns=edges_ns[at], end_ns=edges_ns[at + 1], **cause)
        for at, cause in zip(range(0, len(edges), 2), causes, strict=True)
        # A length that was rounded up has room for a frame that nobody would miss.
        if edges[at + 1] - edges[at] > (cause is _AFTER)
    ]
    return stream.model_copy(update={"gaps": tuple(gaps)})


def _in_turn(spans: list[TimecodeSpan], duration_ns: int) -> Timecodes:
    """Labels that only go on from those before them are no jump."""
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


def _refitted(layout: Layout, rig: Rig, refits: Sequence[SessionCalibration]) -> Layout:
    """A refit in this hub exchanges the latency that the other had taken off."""
    refitted = {each.wearer for each in refits}
    now = (*refits, *(c for c in layout.calibrations if not (c.refit or c.wearer in refitted)))
    if now == layout.calibrations:
        return layout
    streams = tuple(_moved(stream, rig, layout, now) for stream in layout.streams)
    return layout.model_copy(update={"calibrations": now, "streams": streams})


def _moved(
    stream: StreamLayout, rig: Rig, layout: Layout, now: Sequence[SessionCalibration]
) -> StreamLayout:
    def under(calibrations: Sequence[SessionCalibration]) -> Placed:
        plain = [piece.less_latency(0, None) for piece in stream.pieces]
        placed = Placed(Stream(stream.id, stream.agent, stream.description), [], plain)
        remove_latency(placed, rig, calibrations)
        return placed

    pieces, earlier_ns = [], 0
    for piece, old, new in zip(
        stream.pieces, under(layout.calibrations).pieces, under(now).pieces, strict=True
    ):
        earlier_ns = new.latency_ns - old.latency_ns
        wider_ns = (new.error_ns or 0) - (old.error_ns or 0)
        moved = piece.widened(wider_ns).less_latency(earlier_ns, new.latency_from)
        pieces.append(piece if new == old else moved)

    def shifted(time_ns: int) -> int:
        inside = stream.description.continuous and 0 < time_ns < layout.duration_ns
        return min(max(time_ns - earlier_ns, 0), layout.duration_ns) if inside else time_ns

    gaps = [
        gap.model_copy(update={"start_ns": shifted(gap.start_ns), "end_ns": shifted(gap.end_ns)})
        for gap in stream.gaps
    ]
    return stream.model_copy(update={"pieces": tuple(pieces), "gaps": tuple(gaps)})

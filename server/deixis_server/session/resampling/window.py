"""Turns the ends of a window, as seconds or timecode, into a session's time."""

import math

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.timecode import Label
from deixis_server.session.sync.models import Timeline
from deixis_server.session.sync.timecode_axis import TimecodeSpan, ranges_within, times_of

_FURTHEST_S = 1e9


Moment = str | float | None


def parse_window(start: Moment, end: Moment) -> tuple[int | Label | None, int | Label | None]:
    """Each end as nanoseconds or a label. This much can be checked without a session."""
    ends = _parse("start", start), _parse("end", end)
    if isinstance(ends[0], int) and isinstance(ends[1], int) and ends[1] < ends[0]:
        raise BadInputError(f"end ({end}) is before start ({start}). Swap them.")
    return ends


def window_ns(timeline: Timeline, start: Moment, end: Moment, snap_ns: int = 0) -> tuple[int, int]:
    """The window, clipped to the session. A timecode frame is taken to begin `snap_ns` early."""
    ends = parse_window(start, end)
    first, last = (
        _labelled_ns(timeline, each) - snap_ns if isinstance(each, Label) else each for each in ends
    )
    start_ns, end_ns = first or 0, timeline.duration_ns if last is None else last
    if None not in ends and end_ns < start_ns:
        raise BadInputError(f"end ({end}) is before start ({start}). Swap them.")
    labelled = any(isinstance(each, Label) for each in ends)
    if labelled and (end_ns <= 0 or start_ns >= timeline.duration_ns):
        raise BadInputError(f"That window is outside the session. {_ranges(timeline)}")
    return max(start_ns, 0), min(end_ns, timeline.duration_ns)


def instant_ns(timeline: Timeline, at: Moment) -> int:
    """The session time of `at`, which is by default the session's start."""
    given = _parse("at", at)
    time_ns = _labelled_ns(timeline, given) if isinstance(given, Label) else given or 0
    if not 0 <= time_ns <= timeline.duration_ns:
        length = f"It is {timeline.duration_ns // 10**6 / 1000} s long."
        hint = _ranges(timeline) if isinstance(given, Label) else length
        raise BadInputError(f"{at} is outside the session. {hint}")
    return time_ns


def timecode_spans(timeline: Timeline) -> tuple[TimecodeSpan, ...]:
    if not timeline.timecodes.spans:
        raise BadInputError("This session has no timecode. Use seconds since its start.")
    return timeline.timecodes.spans


def _parse(name: str, given: Moment) -> int | Label | None:
    if given is None:
        return None
    if isinstance(given, str) and ":" in given:
        return Label.parse(given)
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not abs(seconds) <= _FURTHEST_S:
        raise BadInputError(
            f"{name} must be seconds, such as 1.5, or a timecode, such as 10:00:00:00, and not "
            f"{str(given)[:40]!r}."
        )
    return round(seconds * SECOND_NS)


def _labelled_ns(timeline: Timeline, label: Label) -> int:
    spans = timecode_spans(timeline)
    text = spans[0].rate.show(label)
    if not any(span.rate.has(label) for span in spans):
        raise BadInputError(f"Timecode at {spans[0].rate} has no frame {text}.")
    found = times_of(spans, label)
    inside = [ns for ns in found if 0 <= ns <= timeline.duration_ns]
    if len(inside) > 1:
        seconds = " and ".join(f"{ns / SECOND_NS:.3f}" for ns in inside)
        raise BadInputError(
            f"The timecode jumped back, so {text} came at {seconds} s. Use seconds."
        )
    if not found:
        raise BadInputError(f"The timecode jumped over {text}. {_ranges(timeline)}")
    return (inside or found)[0]


def _ranges(timeline: Timeline) -> str:
    within = ranges_within(timeline.timecodes.spans, timeline.duration_ns)
    ranges = [f"{each.first} to {each.last}" for each in within]
    return f"Its timecode runs from {', and from '.join(ranges[:5]) or 'before its start'}."

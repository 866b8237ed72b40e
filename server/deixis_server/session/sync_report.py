"""The sync report: how each of a session's streams got its times, and how far to trust them."""

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis.models import Gap, Placement, SyncMethod
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import PlacedFinding, StreamTimeline
from deixis_server.session.sync.timecode_axis import TimecodeRange, ranges_within
from deixis_server.session.sync.timecode_sync import Comparison
from deixis_server.storage.calibrations import SessionCalibration

_BEST_TO_WORST: tuple[SyncMethod, ...] = (
    "file",
    "device_clock",
    "timecode",
    "arrival",
    "stated",
    "wall_time",
)
# Over a shorter time, jitter would be mistaken for drift.
_DRIFT_KNOWN_AFTER_NS = 10 * SECOND_NS


class StreamSync(Frozen):
    id: str
    name: str
    kind: str
    nominal_rate_hz: float | None
    placement: Placement | None = Field(description="Null if there is no sample to place")
    gaps: tuple[Gap, ...]
    clock_breaks_ns: tuple[int, ...] = Field(description="Where a clock stepped or began anew")


class SyncReport(Frozen):
    session_id: str
    duration_ns: int
    joined_by_wall_time: bool
    streams: list[StreamSync]
    timecode: list[TimecodeRange] = Field(description="One for each stretch without a jump")
    timecode_sources: tuple[Comparison, ...]
    calibrations: tuple[SessionCalibration, ...]
    findings: tuple[PlacedFinding, ...]


def sync_report(recording: Recording) -> SyncReport:
    timeline = recording.timeline
    streams = [
        StreamSync(
            id=stream.id,
            name=stream.description.name,
            kind=stream.description.kind,
            nominal_rate_hz=stream.description.nominal_rate_hz,
            placement=placement(stream, timeline.duration_ns),
            gaps=stream.gaps,
            clock_breaks_ns=stream.clock_breaks_ns,
        )
        for stream in timeline.streams
    ]
    return SyncReport(
        session_id=recording.session.id,
        duration_ns=timeline.duration_ns,
        joined_by_wall_time=timeline.joined_by_wall_time,
        streams=streams,
        timecode=ranges_within(timeline.timecodes.spans, timeline.duration_ns),
        timecode_sources=timeline.timecodes.comparisons,
        calibrations=timeline.calibrations,
        findings=timeline.findings,
    )


def segments_in_session(stream: StreamTimeline, duration_ns: int) -> list[ClockSegment]:
    continuous = stream.description.continuous
    return [
        segment
        for segment in stream.clock_segments
        if not continuous or segment.spans_within(0, duration_ns)
    ]


def placement(stream: StreamTimeline, duration_ns: int) -> Placement | None:
    description = stream.description
    if not (segments := segments_in_session(stream, duration_ns)):
        return None
    errors_ns = [segment.error_ns for segment in segments if segment.error_ns is not None]
    longest = max(segments, key=lambda segment: segment.extent_ns[1] - segment.extent_ns[0])
    rate_hz = drift_ppm = None
    if description.regular:
        frames = sum(segment.map.source[-1] - segment.map.source[0] for segment in segments)
        span_ns = sum(segment.map.target[-1] - segment.map.target[0] for segment in segments)
        rate_hz = frames * SECOND_NS / span_ns
        if description.nominal_rate_hz and span_ns > _DRIFT_KNOWN_AFTER_NS:
            drift_ppm = 1e6 * (rate_hz / description.nominal_rate_hz - 1)
    elif longest.uneven and longest.uneven.period_ns > 1:
        rate_hz = SECOND_NS / longest.uneven.period_ns
    rate_hz, drift_ppm = stream.measured or (rate_hz, drift_ppm)
    error_ns = max(errors_ns) if len(errors_ns) == len(segments) else None
    latency_known = all(segment.latency_known for segment in segments)
    return Placement(
        method=max((segment.method for segment in segments), key=_BEST_TO_WORST.index),
        error_ns=error_ns if latency_known else None,
        error_without_latency_ns=error_ns,
        measured_rate_hz=rate_hz,
        drift_ppm=drift_ppm,
        latency_known=latency_known,
        latency_ns=longest.latency_ns,
        latency_from=longest.latency_from,
    )

"""The sync report: how each of a session's streams got its times, and how far to trust them."""

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.clock_segments import LatencySource, Method, Piece
from deixis_server.session.sync.gaps import Gap
from deixis_server.session.sync.timecode_axis import TimecodeRange, ranges_within
from deixis_server.session.sync.timecode_sync import Comparison
from deixis_server.session.sync.timeline import PlacedFinding, StreamLayout
from deixis_server.storage.calibrations import SessionCalibration

_BEST_TO_WORST: tuple[Method, ...] = (
    "file",
    "device_clock",
    "timecode",
    "arrival",
    "stated",
    "wall_time",
)
# Over less, jitter would pass for drift.
_DRIFT_KNOWN_AFTER_NS = 10 * SECOND_NS


class Placement(Frozen):
    method: Method = Field(description="The weakest used for any of the stream's samples")
    error_ns: int | None = Field(
        description="Against the moment itself. Null if that, or the device's latency, is unknown"
    )
    error_without_latency_ns: int | None = Field(
        default=None, description="The same, but for any constant latency that is unknown"
    )
    measured_rate_hz: float | None
    drift_ppm: float | None = Field(
        default=None, description="How much faster than nominal it ran, by the hub's clock"
    )
    latency_known: bool = False
    latency_ns: int = Field(default=0, description="Already taken off its times")
    latency_from: LatencySource | None = None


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
    layout = recording.layout
    streams = [
        StreamSync(
            id=stream.id,
            name=stream.description.name,
            kind=stream.description.kind,
            nominal_rate_hz=stream.description.nominal_rate_hz,
            placement=placement(stream, layout.duration_ns),
            gaps=stream.gaps,
            clock_breaks_ns=stream.clock_breaks_ns,
        )
        for stream in layout.streams
    ]
    return SyncReport(
        session_id=recording.session.id,
        duration_ns=layout.duration_ns,
        joined_by_wall_time=layout.joined_by_wall_time,
        streams=streams,
        timecode=ranges_within(layout.timecodes.spans, layout.duration_ns),
        timecode_sources=layout.timecodes.comparisons,
        calibrations=layout.calibrations,
        findings=layout.findings,
    )


def pieces_in_session(stream: StreamLayout, duration_ns: int) -> list[Piece]:
    continuous = stream.description.continuous
    return [
        piece for piece in stream.pieces if not continuous or piece.spans_within(0, duration_ns)
    ]


def placement(stream: StreamLayout, duration_ns: int) -> Placement | None:
    description = stream.description
    if not (pieces := pieces_in_session(stream, duration_ns)):
        return None
    errors_ns = [piece.error_ns for piece in pieces if piece.error_ns is not None]
    longest = max(pieces, key=lambda piece: piece.extent_ns[1] - piece.extent_ns[0])
    rate_hz = drift_ppm = None
    if description.regular:
        frames = sum(piece.map.source[-1] - piece.map.source[0] for piece in pieces)
        span_ns = sum(piece.map.target[-1] - piece.map.target[0] for piece in pieces)
        rate_hz = frames * SECOND_NS / span_ns
        if description.nominal_rate_hz and span_ns > _DRIFT_KNOWN_AFTER_NS:
            drift_ppm = 1e6 * (rate_hz / description.nominal_rate_hz - 1)
    elif longest.uneven and longest.uneven.period_ns > 1:
        rate_hz = SECOND_NS / longest.uneven.period_ns
    rate_hz, drift_ppm = stream.measured or (rate_hz, drift_ppm)
    error_ns = max(errors_ns) if len(errors_ns) == len(pieces) else None
    latency_known = all(piece.latency_known for piece in pieces)
    return Placement(
        method=max((piece.method for piece in pieces), key=_BEST_TO_WORST.index),
        error_ns=error_ns if latency_known else None,
        error_without_latency_ns=error_ns,
        measured_rate_hz=rate_hz,
        drift_ppm=drift_ppm,
        latency_known=latency_known,
        latency_ns=longest.latency_ns,
        latency_from=longest.latency_from,
    )

"""A session as the API and the zip's manifest describe it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen, Role
from deixis.models import Gap, Mark, Marker, Participant, Placement, SessionState
from deixis.quality import BadSegment
from deixis.streams import StreamDescription
from deixis_server.scenes.history import has_room
from deixis_server.scenes.targets.participants import ParticipantStreams
from deixis_server.scenes.targets.streams import derived_streams
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.wearers import wearers
from deixis_server.session.sync.models import PlacedFinding
from deixis_server.session.sync.timecode_axis import TimecodeRange, ranges_within
from deixis_server.session.sync_report import placement
from deixis_server.storage.calibrations import SessionCalibration
from deixis_server.storage.sessions import StoredSession


class StreamSummary(Frozen):
    id: str
    name: str
    kind: str
    agent: str
    wearer: Role | None
    samples: int
    gaps: tuple[Gap, ...]
    placement: Placement | None = Field(description="Null if there is no sample to place")
    description: StreamDescription


class DerivedSummary(Frozen):
    """A stream that is computed when it is read, through the same routes as a recorded one."""

    id: str
    description: StreamDescription


class SessionHeader(Frozen):
    id: str
    name: str
    take: int
    state: SessionState
    room: str
    scenario: str
    participants: tuple[Participant, ...]
    notes: str
    started_at: datetime
    awaiting: list[str] = Field(description="Agents that have yet to send all of the session")
    mark: Mark = Field(default="", description="A marked session is not annotated or released")
    imported: bool = False

    @classmethod
    def of(cls, session: StoredSession, **more: Any) -> Self:
        started_at = datetime.fromtimestamp(session.start_wall_ns / SECOND_NS, UTC)
        derived = {"started_at": started_at, "awaiting": sorted(session.awaiting)}
        return cls(**(vars(session) | derived | more))


class SessionSummary(SessionHeader):
    duration_ns: int
    revision: int = Field(description="Rises with a refit, late data or damage")
    joined_by_wall_time: bool = Field(
        description="The hub restarted and no agent's clock spanned it, so later times are rough"
    )
    markers: tuple[Marker, ...]
    streams: list[StreamSummary]
    missing: tuple[str, ...] = Field(default=(), description="Required streams that have nothing")
    rig: dict[str, Any]
    timecode: tuple[TimecodeRange, ...] = ()
    calibrations: tuple[SessionCalibration, ...] = ()
    findings: tuple[PlacedFinding, ...] = ()
    derived: tuple[DerivedSummary, ...] = ()
    quality: tuple[BadSegment, ...] = ()
    version: str = Field(default="", description="Changes with anything that a reader could see")


def summarise(
    recording: Recording, quality: Sequence[BadSegment] = (), version: str = ""
) -> SessionSummary:
    timeline, worn = recording.timeline, wearers(recording)
    streams = [
        StreamSummary(
            id=stream.id,
            name=stream.description.name,
            kind=stream.description.kind,
            agent=stream.agent,
            wearer=worn[stream.id].role,
            samples=recording.count(stream),
            gaps=stream.gaps,
            placement=placement(stream, timeline.duration_ns),
            description=stream.description,
        )
        for stream in timeline.streams
    ]
    derived = derived_streams(ParticipantStreams(recording)) if has_room(timeline) else []
    return SessionSummary.of(
        recording.session,
        duration_ns=timeline.duration_ns,
        joined_by_wall_time=timeline.joined_by_wall_time,
        markers=timeline.markers,
        streams=streams,
        missing=timeline.missing,
        timecode=ranges_within(timeline.timecodes.spans, timeline.duration_ns),
        calibrations=timeline.calibrations,
        findings=timeline.findings,
        quality=quality,
        version=version,
        derived=[DerivedSummary(id=d.id, description=d.description) for d in derived],
    )

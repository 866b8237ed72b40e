"""The data classes of a session's timeline."""

from collections.abc import Iterable
from functools import reduce

from pydantic import Field

from deixis.clocks import MILLISECOND_NS
from deixis.fields import Frozen, stored_as
from deixis.models import Gap, Marker
from deixis.streams import StreamDescription
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.timecode_sync import Timecodes
from deixis_server.storage.calibrations import SessionCalibration
from deixis_server.storage.findings import Finding
from deixis_server.storage.timelines import TimelineSummary


class StreamTimeline(Frozen):
    id: str
    agent: str
    description: StreamDescription
    clock_segments: tuple[ClockSegment, ...] = stored_as("pieces")
    gaps: tuple[Gap, ...]
    clock_breaks_ns: tuple[int, ...] = ()
    # The rate and drift that another hub measured, if a zip gave those without the fits.
    measured: tuple[float | None, float | None] | None = None

    def segment_near(self, run: str, frame: int) -> ClockSegment:
        """The clock segment that holds an audio frame, or lies nearest to it."""
        return min(
            (segment for segment in self.clock_segments if segment.run == run),
            key=lambda segment: max(segment.spans[0][0] - frame, frame + 1 - segment.spans[-1][1]),
        )


def shared_gaps(streams: Iterable[StreamTimeline]) -> list[Gap]:
    """The gaps in which none of the streams has samples."""
    return reduce(_shared, (list(stream.gaps) for stream in streams))


def _shared(ones: list[Gap], others: list[Gap]) -> list[Gap]:
    shared = []
    for one in ones:
        for other in others:
            earlier, later = sorted((one, other), key=lambda gap: (gap.start_ns, -gap.end_ns))
            # Where one stream takes over from another, their fits differ a little.
            if earlier.end_ns >= later.end_ns or earlier.end_ns - later.start_ns > MILLISECOND_NS:
                shared.append(later.model_copy(update={"end_ns": min(one.end_ns, other.end_ns)}))
    return shared


class PlacedFinding(Finding):
    start_ns: int
    end_ns: int | None = Field(description="Null if it lasted to the end")
    preflight: bool = Field(description="It was present when Record was pressed")


class PlacedStaging(Frozen):
    """A room or arrangement that the hub itself set.

    Its time is negative if that was before Record.
    """

    time_ns: int
    kind: str
    content: str


class Damage(Frozen):
    """Consecutive batches that were stored, and can no longer be read."""

    stream_id: str
    run: str
    first_sequence: int
    last_sequence: int

    @property
    def sequences(self) -> range:
        return range(self.first_sequence, self.last_sequence + 1)


class Timeline(Frozen):
    """While a session records, `duration_ns` reaches as far as its stored batches."""

    duration_ns: int
    joined_by_wall_time: bool
    markers: tuple[Marker, ...]
    streams: tuple[StreamTimeline, ...]
    timecodes: Timecodes = Timecodes()
    calibrations: tuple[SessionCalibration, ...] = ()
    findings: tuple[PlacedFinding, ...] = ()
    staged: tuple[PlacedStaging, ...] = ()
    missing: tuple[str, ...] = Field(default=(), description="Required streams that have nothing")
    # The timeline is computed again when one of these changes.
    damage: tuple[Damage, ...] = ()
    lost_agents: dict[str, str] = Field(default={}, description="The epoch each was last seen in")

    def holes(self, stream: StreamTimeline) -> list[Gap]:
        """The stream's gaps, except where it continued under the same name with a changed
        description.
        """
        name = stream.description.name
        return shared_gaps(each for each in self.streams if each.description.name == name)

    def summary(self) -> TimelineSummary:
        """Overlapping gaps count as one, because an agent's outage is one event for all its
        streams.
        """
        count, end_ns = 0, -1
        holes = (gap for stream in self.streams for gap in self.holes(stream))
        for gap in sorted(holes, key=lambda gap: gap.start_ns):
            count += gap.start_ns > end_ns
            end_ns = max(end_ns, gap.end_ns)
        return TimelineSummary(self.duration_ns, count, self.missing)

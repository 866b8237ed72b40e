"""What the review page needs of a session before anything else."""

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis.models import Marker
from deixis.quality import BadSegment
from deixis.streams import StreamDescription
from deixis_server.scenes.history import has_room
from deixis_server.session.model import Session
from deixis_server.session.samples import audio
from deixis_server.session.summary import SessionHeader
from deixis_server.session.sync.models import PlacedFinding, StreamTimeline
from deixis_server.session.sync.timecode_axis import TimecodeSpan


class Microphone(Frozen):
    stream_id: str
    channel: int
    name: str
    speaker: str = Field(description="Empty if nobody wore it")


class Sound(Frozen):
    id: str
    name: str
    speakers: list[str] = Field(description="One for each channel, that of timecode too")


class Worn(Frozen):
    id: str
    name: str
    kind: str
    wearer: str | None


class Opening(SessionHeader):
    revision: int
    duration_s: float
    has_room: bool
    microphones: list[Microphone] = Field(description="In the order of the sound and the peaks")
    sounds: list[Sound]
    worn: list[Worn] = Field(description="Skeletons, and what headsets and gloves send")
    markers: tuple[Marker, ...]
    gaps: list[BadSegment]
    quality: list[BadSegment] = Field(description="The rest of the quality list")
    findings: tuple[PlacedFinding, ...]
    timecodes: tuple[TimecodeSpan, ...] = Field(description="Maps take frames since midnight")


def heard_channels(stream: StreamTimeline) -> list[int]:
    """The channels to play: all except timecode, and the silence under an imported transcript."""
    if audio.is_silence(stream):
        return []
    names, (count,) = stream.description.channels, stream.description.shape
    return [each for each in range(count) if names[each : each + 1] != ("timecode",)]


def opening(session: Session) -> Opening:
    recording, timeline = session.recording, session.timeline
    sounds = [
        Sound(id=s.id, name=s.description.name, speakers=[n or "" for n in s.description.speakers])
        for s in audio.audio_streams(recording)
    ]
    return Opening.of(
        recording.session,
        duration_s=timeline.duration_ns / SECOND_NS,
        has_room=has_room(timeline),
        microphones=[
            Microphone(
                stream_id=sound.id,
                channel=channel,
                name=f"{sound.name} {channel + 1}",
                speaker=sound.speakers[channel],
            )
            for sound in sounds
            for channel in heard_channels(recording.stream(sound.id))
        ],
        sounds=sounds,
        worn=[
            Worn(id=s.id, name=about.name, kind=about.kind, wearer=session.wearers[s.id].role)
            for s in timeline.streams
            if _is_worn(about := s.description)
        ],
        markers=timeline.markers,
        gaps=[each for each in session.quality if each.kind == "missing"],
        quality=[each for each in session.quality if each.kind != "missing"],
        findings=timeline.findings,
        timecodes=timeline.timecodes.spans,
    )


def _is_worn(description: StreamDescription) -> bool:
    return description.kind == "skeleton" or description.wearer is not None

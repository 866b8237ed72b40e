"""Finds a session's unfit data, and gives the session's scene without it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from deixis.quality import BadSegment
from deixis_server.scenes import room_state
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.session.model import Session
from deixis_server.session.ranges import Range, is_within, merged
from deixis_server.session.samples.recording import Block, Recording, select_samples
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import StreamTimeline

_EVER_NS = 2**61


def without(ranges: Sequence[Range], blocks: Iterable[Block]) -> Iterator[Block]:
    kept = (select_samples(b, ~is_within(ranges, b.per_sample["time_ns"])) for b in blocks)
    return filter(len, kept)


@dataclass(frozen=True)
class _CutRecording(Recording):
    cuts: Mapping[str, Sequence[Range]] = field(default_factory=dict)

    def read_around(self, stream: StreamTimeline, start_ns: int, end_ns: int) -> Iterator[Block]:
        return without(self.cuts.get(stream.id, ()), super().read_around(stream, start_ns, end_ns))


class Fitness:
    """What a release must cut from one session. `recording` has only the people who consented.

    `quality` is the quality list of those streams, plus the stretches in which rays are unknown.
    `unfit` is the part of that list whose samples exist but cannot be trusted. `cuts` are the times
    that are left out of each stream, by its id.
    """

    def __init__(
        self,
        session: Session,
        recording: Recording,
        keep_unfit: bool,
        progress: Callable[[float], None],
    ) -> None:
        self.keeps_unfit, self._session = keep_unfit, session
        described = {each.id: each.description for each in recording.timeline.streams}
        # A required stream that was never recorded has no id.
        self.quality = [each for each in session.quality if each.stream_id in ("", *described)]
        frames = {key for key, each in described.items() if room_state.is_frame(each)}
        self._of_room = frames | {
            key for key, each in described.items() if room_state.is_moves(each)
        }
        # A simulator reports where its headset is in the room, so that headset needs no
        # calibration.
        drawn_for = {self.wearer(each) for each in frames}
        self.unfit = [
            each
            for each in self.quality
            if each.kind != "missing"
            if each.kind != "uncalibrated" or self.wearer(each.stream_id) not in drawn_for
        ]
        cut = [] if keep_unfit else self.unfit
        # These are not cut from the scene's input: the scene already handles uncalibrated
        # stretches, and it would freeze the room's last state over a cut.
        unread = [s for s in cut if s.kind != "uncalibrated" and s.stream_id not in self._of_room]
        readable = _CutRecording(**vars(recording), cuts=self._ranges(unread))
        self.scene = RecordedScene(readable, session.scene.library)
        absent = [each.model_copy(update={"kind": "missing"}) for each in unread]
        self.quality += self._unknown_rays([*self.quality, *absent], progress)
        rays = [
            each.model_copy(update={"stream_id": derived.id, "stream": derived.description.name})
            for each in self.unfit
            if each.stream_id in self._of_room
            for derived in self.scene.derived()
        ]
        self.quality, self.unfit = self.quality + rays, self.unfit + rays
        self._is_unfit = set(self.unfit)
        self.cuts = self._ranges([] if keep_unfit else self.unfit)

    def wearer(self, stream_id: str) -> str:
        """The wearer of a headset's or simulator's stream. If none is named, it is `main`."""
        return self._session.wearers[stream_id].role or "main"

    def leaves_out(self, segment: BadSegment) -> bool:
        return not self.keeps_unfit and segment in self._is_unfit

    def clock_segments(self, stream: StreamTimeline) -> tuple[ClockSegment, ...]:
        """The stream's clock segments that are not wholly cut, with the error bound of what
        remains.
        """
        cuts, duration_ns = self.cuts.get(stream.id, ()), self._session.timeline.duration_ns
        return tuple(
            each if self.keeps_unfit else each.model_copy(update={"error_ns": each.usual_error_ns})
            for each in stream.clock_segments
            for start_ns, end_ns in [each.extent_ns]
            if not any(a <= max(start_ns, 0) and min(end_ns, duration_ns) <= b for a, b in cuts)
        )

    def untimed(self, microphone_id: str, start_ns: int, end_ns: int) -> BadSegment | None:
        """The bad segment, if any, that keeps speech in that span from being matched with the room.

        Always None if the request keeps unfit data.
        """
        found = (
            each
            for each in overlapping(self.unfit, start_ns, end_ns)
            if each.stream_id == microphone_id or each.stream_id in self._of_room
        )
        return None if self.keeps_unfit else next(found, None)

    def _ranges(self, segments: Iterable[BadSegment]) -> dict[str, tuple[Range, ...]]:
        """Merged ranges by stream id.

        A range that reaches an end of the session covers its margin too.
        """
        duration_ns, found = self._session.timeline.duration_ns, defaultdict(list)
        for each in segments:
            end_ns = each.end_ns if each.end_ns < duration_ns else _EVER_NS
            found[each.stream_id].append((each.start_ns or -_EVER_NS, end_ns))
        return {key: merged(ranges) for key, ranges in found.items()}

    def _unknown_rays(
        self, quality: Sequence[BadSegment], progress: Callable[[float], None]
    ) -> list[BadSegment]:
        if not self.scene.derived():
            return []
        gathering = self.scene.gathering(quality=quality)
        for share in gathering:
            progress(share)
        return [
            BadSegment(**dict(gap), stream_id=each.id, stream=f"derived/{each.id}", kind="missing")
            for each in gathering.report().streams
            for gap in each.unknown
        ]


def overlapping(segments: Iterable[BadSegment], start_ns: int, end_ns: int) -> list[BadSegment]:
    return [each for each in segments if each.start_ns < end_ns and start_ns < each.end_ns]

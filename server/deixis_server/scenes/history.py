"""A session's scene over time: its rooms, their arrangements, and objects' movements."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from deixis.clock_fit import Ints
from deixis.clocks import SECOND_NS
from deixis.errors import NotFoundError
from deixis.models import Gap
from deixis.scene import ROOM_KIND, Arrangement, ObjectDescription, ObjectState, RoomDescription
from deixis.streams import Array, StreamDescription
from deixis.wire import UNEVEN_PAUSE_NS
from deixis_server.scenes import room_state
from deixis_server.scenes.graph import some
from deixis_server.scenes.room_state import HUB_FILE, RoomState, SceneMessage
from deixis_server.scenes.targets.moving_room import NO_MOVES, Moves
from deixis_server.session.samples.recording import Block, Recording, concatenate
from deixis_server.session.sync.models import StreamTimeline, Timeline

_EVER_NS = 2**60
_HOW_TO_ADD_A_ROOM = "Load one before recording, or choose one with Correct…; see docs/scenes.md."
_Kept = TypeVar("_Kept")


def has_room(timeline: Timeline) -> bool:
    """Whether a session has any room. This is much faster than building a `History`."""
    by_agent = any(s.description.kind == ROOM_KIND and s.clock_segments for s in timeline.streams)
    return by_agent or any(each.kind == ROOM_KIND and each.content for each in timeline.staged)


def gaps_in(holes: Iterable[Gap], start_ns: int, end_ns: int) -> str:
    """Describe the gaps in an interval for a note. Gaps shorter than a blink are left out."""
    gaps = [
        f"from {gap.start_ns / SECOND_NS:.2f} to {gap.end_ns / SECOND_NS:.2f} s"
        for gap in holes
        if gap.start_ns < end_ns and start_ns < gap.end_ns
        if gap.end_ns - gap.start_ns >= UNEVEN_PAUSE_NS
    ]
    return some(tuple(gaps))


def rows_at(block: Block, time_ns: Ints) -> Ints:
    """Return the row of the latest sample at each time, or -1 if there is none."""
    return np.searchsorted(block.per_sample["time_ns"], time_ns, side="right") - 1


class RoomSpan(NamedTuple):
    """A stretch of a session in which one room is loaded."""

    start_ns: int
    end_ns: int
    source: str
    room: RoomDescription


class _MessageDeduplicator:
    """Shares equal objects between messages to save memory, as each repeats most of the last."""

    def __init__(self) -> None:
        self._objects: dict[str, ObjectDescription] = {}
        self._states: dict[str, ObjectState] = {}

    def __call__(self, message: SceneMessage) -> SceneMessage:
        if isinstance(room := message.content, RoomDescription):
            objects = tuple(_shared(self._objects, each.name, each) for each in room.objects)
            return message._replace(content=room.model_copy(update={"objects": objects}))
        if isinstance(message.content, Arrangement):
            changes = message.content.changes
            changes |= {name: _shared(self._states, name, each) for name, each in changes.items()}
        return message


def _shared(latest: dict[str, _Kept], name: str, value: _Kept) -> _Kept:
    if latest.get(name) != value:
        latest[name] = value
    return latest[name]


class History:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        messages = list(map(_MessageDeduplicator(), self._messages()))
        drawing = {
            s.agent for s in recording.timeline.streams if room_state.is_moves(s.description)
        }
        self.problems = tuple(dict.fromkeys(each.problem for each in messages if each.problem))
        self.stagings = room_state.stagings(messages, drawing)
        self.since_ns = np.array([each.since_ns for each in self.stagings])
        self._sent_ns = np.array([each.sent_ns for each in self.stagings])

    def acts(self, start_ns: int, end_ns: int) -> list[RoomSpan]:
        found: list[RoomSpan] = []
        ends_ns = [*self.since_ns[1:].tolist(), end_ns]
        for each, until_ns in zip(self.stagings, ends_ns, strict=True):
            since_ns, until_ns = max(each.since_ns, start_ns), min(until_ns, end_ns)
            if each.room and since_ns < until_ns:
                if found and found[-1].room is each.room and found[-1].end_ns == since_ns:
                    since_ns = found.pop().start_ns
                found.append(RoomSpan(since_ns, until_ns, each.source, each.room))
        return found

    def during(self, act: RoomSpan) -> list[RoomState]:
        first, last = self.chosen(np.array([act.start_ns, act.end_ns - 1]))
        return self.stagings[first : last + 1]

    def at(self, time_ns: int) -> tuple[RoomState, RoomDescription]:
        """Return the scene of the latest frame. Poses are not interpolated, as nobody saw those."""
        found = self.stagings[self.chosen(np.array([time_ns]))[0]]
        if found.room is None:
            raise self.no_room(f" at {time_ns / SECOND_NS:.3f} s")
        moves = self.moves(
            self.recent(found.source, room_state.is_moves, time_ns, time_ns), np.array([time_ns])
        )
        return found.with_moves(moves.instance, moves.pose), found.room

    def no_room(self, when: str = "") -> NotFoundError:
        advice = " ".join(self.problems) or _HOW_TO_ADD_A_ROOM
        return NotFoundError(f"{self.recording.session.name} has no room{when}. {advice}")

    def chosen(self, time_ns: Ints) -> Ints:
        """Return the index of the room state that applies at each time."""
        return np.searchsorted(self.since_ns, time_ns, side="right") - 1

    def moves(self, block: Block | None, time_ns: Ints) -> Moves:
        """Return the moving objects at each time. `block` is a part of the stream of moves."""
        if not block:
            return NO_MOVES
        rows = rows_at(block, time_ns)
        sample_ns, all_counts = block.per_sample["time_ns"], block.per_sample["counts"]
        current = (rows >= 0) & (sample_ns[rows] >= self._sent_ns[self.chosen(time_ns)])
        counts = all_counts[rows] * current
        starts = (np.cumsum(all_counts) - all_counts)[rows] - (np.cumsum(counts) - counts)
        picked = np.repeat(starts, counts) + np.arange(counts.sum())
        instances, poses = (block.per_row[name][picked] for name in ("instance", "values"))
        return Moves(np.repeat(np.arange(len(rows)), counts), instances.astype(int), poses)

    def stream_of(
        self, source: str, wanted: Callable[[StreamDescription], bool]
    ) -> StreamTimeline | None:
        own = (s for s in self.recording.timeline.streams if s.agent == source and s.clock_segments)
        return next((stream for stream in own if wanted(stream.description)), None)

    def recent(
        self, source: str, wanted: Callable[[StreamDescription], bool], first_ns: int, last_ns: int
    ) -> Block | None:
        """Return the samples that applied at these times. In a gap, that is the last one before."""
        if not (stream := self.stream_of(source, wanted)):
            return None
        gaps_ns = [gap.start_ns for gap in stream.gaps if gap.start_ns <= first_ns <= gap.end_ns]
        since_ns = min([first_ns, *gaps_ns]) - 5 * UNEVEN_PAUSE_NS
        return concatenate(stream, self.recording.read_around(stream, since_ns, last_ns + 1))

    def doubts(self, source: str, start_ns: int, end_ns: int) -> list[str]:
        """Return notes on the gaps in which the scene is only the last known one."""
        stream = self.stream_of(source, room_state.is_moves) or self.stream_of(
            source, room_state.is_room_stream
        )
        gaps = stream and gaps_in(stream.gaps, start_ns, end_ns)
        return [f"{source} sent nothing {gaps}, so objects are where they last were."] * bool(gaps)

    def _messages(self) -> Iterator[SceneMessage]:
        timeline = self.recording.timeline
        for each in timeline.staged:
            yield room_state.parse(each.time_ns, HUB_FILE, each.kind, each.content)
        for stream in (s for s in timeline.streams if room_state.is_room_stream(s.description)):
            for block in self.recording.read_around(stream, -_EVER_NS, timeline.duration_ns + 1):
                texts = room_state.samples_of(block.per_row["values"], block.per_sample["counts"])
                times_ns: Array = block.per_sample["time_ns"]
                for time_ns, text in zip(times_ns.tolist(), texts, strict=True):
                    yield room_state.parse(time_ns, stream.agent, stream.description.kind, text)

"""A session's scene over time: its stagings, and what moved between them frame by frame."""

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
from deixis_server.scenes.room_state import HUB_FILE, SceneMessage, Staging
from deixis_server.scenes.targets.moving_room import NO_MOVES, Moves
from deixis_server.session.samples.recording import Block, Recording, concatenate
from deixis_server.session.sync.models import StreamTimeline, Timeline

_EVER_NS = 2**60
_HOW_TO_ADD_A_ROOM = "Load one before recording, or choose one with Correct…; see docs/scenes.md."
_Kept = TypeVar("_Kept")


def was_told_of_a_room(timeline: Timeline) -> bool:
    """Far cheaper than a history."""
    by_agent = any(s.description.kind == ROOM_KIND and s.clock_segments for s in timeline.streams)
    return by_agent or any(each.kind == ROOM_KIND and each.content for each in timeline.staged)


def gaps_in(holes: Iterable[Gap], start_ns: int, end_ns: int) -> str:
    """In words, or empty. Less than a blink is not worth a note."""
    gaps = [
        f"from {gap.start_ns / SECOND_NS:.2f} to {gap.end_ns / SECOND_NS:.2f} s"
        for gap in holes
        if gap.start_ns < end_ns and start_ns < gap.end_ns
        if gap.end_ns - gap.start_ns >= UNEVEN_PAUSE_NS
    ]
    return some(tuple(gaps))


def rows_at(block: Block, time_ns: Ints) -> Ints:
    """The latest sample at each time, or -1."""
    return np.searchsorted(block.per_sample["time_ns"], time_ns, side="right") - 1


class Act(NamedTuple):
    """A stretch with one room."""

    start_ns: int
    end_ns: int
    source: str
    room: RoomDescription


class _Sharing:
    """Each sample repeats most of the one before. An hour of them need not all be in memory."""

    def __init__(self) -> None:
        self._objects: dict[str, ObjectDescription] = {}
        self._states: dict[str, ObjectState] = {}

    def __call__(self, told: SceneMessage) -> SceneMessage:
        if isinstance(room := told.content, RoomDescription):
            objects = tuple(_shared(self._objects, each.name, each) for each in room.objects)
            return told._replace(content=room.model_copy(update={"objects": objects}))
        if isinstance(told.content, Arrangement):
            changes = told.content.changes
            changes |= {name: _shared(self._states, name, each) for name, each in changes.items()}
        return told


def _shared(latest: dict[str, _Kept], name: str, value: _Kept) -> _Kept:
    if latest.get(name) != value:
        latest[name] = value
    return latest[name]


class History:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        told = list(map(_Sharing(), self._told()))
        drawing = {
            s.agent for s in recording.timeline.streams if room_state.is_moves(s.description)
        }
        self.problems = tuple(dict.fromkeys(each.problem for each in told if each.problem))
        self.stagings = room_state.stagings(told, drawing)
        self.since_ns = np.array([each.since_ns for each in self.stagings])
        self._told_ns = np.array([each.told_ns for each in self.stagings])

    def acts(self, start_ns: int, end_ns: int) -> list[Act]:
        found: list[Act] = []
        ends_ns = [*self.since_ns[1:].tolist(), end_ns]
        for each, until_ns in zip(self.stagings, ends_ns, strict=True):
            since_ns, until_ns = max(each.since_ns, start_ns), min(until_ns, end_ns)
            if each.room and since_ns < until_ns:
                if found and found[-1].room is each.room and found[-1].end_ns == since_ns:
                    since_ns = found.pop().start_ns
                found.append(Act(since_ns, until_ns, each.source, each.room))
        return found

    def during(self, act: Act) -> list[Staging]:
        first, last = self.chosen(np.array([act.start_ns, act.end_ns - 1]))
        return self.stagings[first : last + 1]

    def at(self, time_ns: int) -> tuple[Staging, RoomDescription]:
        """As the latest frame had it. Poses are never blended: nobody saw those between."""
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
        """The staging of each time."""
        return np.searchsorted(self.since_ns, time_ns, side="right") - 1

    def moves(self, block: Block | None, time_ns: Ints) -> Moves:
        """`block` has the recent samples of the stream of moves."""
        if not block:
            return NO_MOVES
        rows = rows_at(block, time_ns)
        sample_ns, all_counts = block.per_sample["time_ns"], block.per_sample["counts"]
        current = (rows >= 0) & (sample_ns[rows] >= self._told_ns[self.chosen(time_ns)])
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
        """The samples that held at those times. Through a gap, that is the one before it."""
        if not (stream := self.stream_of(source, wanted)):
            return None
        gaps_ns = [gap.start_ns for gap in stream.gaps if gap.start_ns <= first_ns <= gap.end_ns]
        since_ns = min([first_ns, *gaps_ns]) - 5 * UNEVEN_PAUSE_NS
        return concatenate(stream, self.recording.read_around(stream, since_ns, last_ns + 1))

    def doubts(self, source: str, start_ns: int, end_ns: int) -> list[str]:
        """Where the scene is only the last that was known."""
        stream = self.stream_of(source, room_state.is_moves) or self.stream_of(
            source, room_state.is_told
        )
        gaps = stream and gaps_in(stream.gaps, start_ns, end_ns)
        return [f"{source} sent nothing {gaps}, so objects are where they last were."] * bool(gaps)

    def _told(self) -> Iterator[SceneMessage]:
        timeline = self.recording.timeline
        for each in timeline.staged:
            yield room_state.parse(each.time_ns, HUB_FILE, each.kind, each.content)
        for stream in (s for s in timeline.streams if room_state.is_told(s.description)):
            for block in self.recording.read_around(stream, -_EVER_NS, timeline.duration_ns + 1):
                texts = room_state.samples_of(block.per_row["values"], block.per_sample["counts"])
                times_ns: Array = block.per_sample["time_ns"]
                for time_ns, text in zip(times_ns.tolist(), texts, strict=True):
                    yield room_state.parse(time_ns, stream.agent, stream.description.kind, text)

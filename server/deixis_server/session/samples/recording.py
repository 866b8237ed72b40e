"""Reads a session's samples back, with their times, a few seconds at a time."""

import json
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, groupby

import numpy as np

from deixis import codec
from deixis.errors import NotFoundError
from deixis.streams import Array, Samples, StreamDescription
from deixis_server.session.samples import damage
from deixis_server.session.samples.corrections import corrected
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import Damage, StreamTimeline, Timeline
from deixis_server.session.sync.timeline import compute_timeline
from deixis_server.storage import sessions, streams, timelines
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import StoredSession
from deixis_server.storage.streams import Batch

log = logging.getLogger(__name__)

_DECODED_AT_ONCE_BYTES = 32 * 2**20
_BEGINNING_NS = -(2**61)

# Computes a timeline in another process, or returns None to leave it to the caller.
TimelineSource = Callable[[Database, StoredSession], Timeline | None]


@dataclass(frozen=True)
class Block:
    """Consecutive samples. `per_sample` has `time_ns`, `frame`, raw stamps and ragged `counts`."""

    per_sample: dict[str, Array]
    per_row: dict[str, Array]

    def __len__(self) -> int:
        return len(self.per_sample["time_ns"])


@dataclass(frozen=True)
class Recording:
    database: Database
    session: StoredSession
    timeline: Timeline
    _uncorrected: "Recording | None" = field(default=None, compare=False, repr=False)

    @property
    def as_recorded(self) -> "Recording":
        """Without the later corrections of its room, wearers and speakers."""
        return self._uncorrected or self

    def stream(self, stream_id: str) -> StreamTimeline:
        for stream in self.timeline.streams:
            if stream.id == stream_id:
                return stream
        raise NotFoundError(
            f"Session {self.session.id} has no stream {stream_id!r}. "
            f"GET /api/v1/sessions/{self.session.id} lists the ids."
        )

    def count(self, stream: StreamTimeline) -> int:
        # A clock segment's own counts still include any samples that were lost to damage.
        if stream.description.timing == "uneven" and not _damaged_ns(stream):
            return sum(
                self._count_before(stream, segment, self.timeline.duration_ns)
                - self._count_before(stream, segment, 0)
                for segment in stream.clock_segments
            )
        if not stream.description.regular:
            return sum(map(len, self.read(stream)))
        spans = [
            s for p in stream.clock_segments for s in p.spans_within(0, self.timeline.duration_ns)
        ]
        return sum(end - first for first, end in spans)

    def read(
        self, stream: StreamTimeline, start_ns: int = 0, end_ns: int | None = None
    ) -> Iterator[Block]:
        """The samples with start <= t < end, within the session.

        A state stream begins with the sample that was in force at `start_ns`, dated `start_ns`.
        """
        duration_ns = self.timeline.duration_ns
        start_ns, end_ns = (
            max(start_ns, 0),
            min(duration_ns if end_ns is None else end_ns, duration_ns),
        )
        if start_ns >= end_ns:
            return
        if stream.description.timing == "state":
            yield from self._state_at(stream, start_ns)
        yield from self.read_around(stream, start_ns, end_ns)

    def read_frames(
        self, stream: StreamTimeline, run: str, first: int, end: int
    ) -> Iterator[Block]:
        """The frames of a regular stream that one run of its agent numbered first <= n < end."""
        for segment in stream.clock_segments:
            if segment.run == run and first < segment.spans[-1][1] and segment.spans[0][0] < end:
                yield from self._read_segment(stream, segment, first, end)

    def read_around(self, stream: StreamTimeline, start_ns: int, end_ns: int) -> Iterator[Block]:
        """Like `read`, but also into the session's margins, for code that needs a sample's
        neighbours.
        """
        for segment in stream.clock_segments:
            if spans := segment.spans_within(start_ns, end_ns):
                yield from self._read_segment(stream, segment, spans[0][0], spans[-1][1])

    def _count_before(self, stream: StreamTimeline, segment: ClockSegment, at_ns: int) -> int:
        # A clock segment that was cut to remove duplicates keeps the bookmarks of the whole.
        high = min(
            max(segment.map.first_reaching(at_ns), segment.spans[0][0]), segment.spans[-1][1]
        )
        marks = zip(
            segment.bookmarks, segment.uneven.counted if segment.uneven else (), strict=True
        )
        for (low, sequence), counted in reversed(list(marks)):
            if low < high:
                blocks = self._read_segment(stream, segment, low, high, first_sequence=sequence)
                return counted + sum(map(len, blocks))
        return 0

    def _state_at(self, stream: StreamTimeline, at_ns: int) -> Iterator[Block]:
        for segment in reversed(stream.clock_segments):
            if segment.map.at(segment.spans[0][0]) < at_ns:
                high = segment.map.first_reaching(at_ns)
                checked = self.check(stream, segment.run, [segment.sequences(_BEGINNING_NS, high)])
                # If a later state was damaged, the one before it was no longer in force.
                if any(start_ns <= at_ns < end_ns for start_ns, end_ns in _damaged_ns(checked)):
                    return
                for block in list(self._read_segment(stream, segment, _BEGINNING_NS, high))[-1:]:
                    latest = select_samples(block, np.arange(len(block)) == len(block) - 1)
                    latest.per_sample["time_ns"][:] = at_ns
                    yield latest
                    return

    def _read_segment(
        self,
        stream: StreamTimeline,
        segment: ClockSegment,
        low: int,
        high: int,
        first_sequence: int = 0,
    ) -> Iterator[Block]:
        """`low` and `high` are inputs of the clock segment's map."""
        description = stream.description
        sequences = segment.sequences(low, high)
        sequences = range(max(sequences.start, first_sequence), sequences.stop)
        for batches in self._sound_batches(stream, segment, sequences, low, high):
            sizes = accumulate(info.unpacked_bytes(description) for info, _ in batches)
            numbered = zip((size // _DECODED_AT_ONCE_BYTES for size in sizes), batches, strict=True)
            for _, some in groupby(numbered, lambda each: each[0]):
                decoded = _decode(description, [batch for _, batch in some])
                block = _join(decoded, stamped=description.timing != "samples")
                position = block.per_sample[segment.by]
                block.per_sample["time_ns"] = segment.map(position)
                if len(block := select_samples(block, (low <= position) & (position < high))):
                    yield block

    def _sound_batches(
        self, stream: StreamTimeline, segment: ClockSegment, sequences: range, low: int, high: int
    ) -> Iterator[list[Batch]]:
        """Yields the intact batches that have samples. A damaged or missing one becomes a gap."""
        frames = range(low, high) if stream.description.regular else None
        next_sequence, next_frame = sequences.start, low

        def passed_over(sequence: int, frame: int) -> list[range]:
            # Of a regular stream, only the batches that hold the wanted frames are read.
            is_due = (max(a, next_frame) < min(b, frame) for a, b in segment.spans)
            is_missed = sequence > next_sequence and (frames is None or any(is_due))
            return [range(next_sequence, sequence)] * is_missed

        for batches in damage.read_sound(self.database, stream.id, segment.run, sequences, frames):
            missed = []
            for info in (i for i, _ in batches if i.sample_count or frames is None):
                missed += passed_over(info.sequence, info.first_frame)
                next_sequence, next_frame = info.sequence + 1, info.last_frame + 1
            self.check(stream, segment.run, missed)
            yield [batch for batch in batches if batch.info.sample_count]
        self.check(stream, segment.run, passed_over(sequences.stop, high))

    def check(self, stream: StreamTimeline, run: str, sequences: list[range]) -> StreamTimeline:
        """Checks these batches against their checksums, and returns the stream with any new gaps.

        For a complete session the gaps are also stored, and show when it is next opened.
        """
        found = [d for each in sequences for d in damage.find(self.database, stream.id, run, each)]
        if (timeline := damage.with_damage(self.database, self.timeline, found)) is self.timeline:
            return stream
        if self.session.state == "complete":
            damage.note(self.database, self.session.id, found)
        return next(each for each in timeline.streams if each.id == stream.id)


def _damaged_ns(stream: StreamTimeline) -> list[tuple[int, int]]:
    return [(gap.start_ns, gap.end_ns) for gap in stream.gaps if gap.cause == "damaged"]


def empty_block(stream: StreamTimeline) -> Block:
    """A block with no samples, which has the names, types and shapes of the stream's blocks."""
    description = stream.description
    nothing = codec.decode(description, b"", "raw", 0, 0)
    return _join([nothing], stamped=description.timing != "samples")


def concatenate(stream: StreamTimeline, blocks: Iterable[Block]) -> Block:
    return join_blocks(list(blocks) or [empty_block(stream)])


def join_blocks(blocks: Iterable[Block]) -> Block:
    """There must be at least one block."""
    both = zip(*((block.per_sample, block.per_row) for block in blocks), strict=True)
    return Block(*({k: np.concatenate([each[k] for each in own]) for k in own[0]} for own in both))


def _decode(description: StreamDescription, batches: list[Batch]) -> list[Samples]:
    alike = defaultdict(list)
    for number, (info, _) in enumerate(batches):
        alike[info.encoding, info.sample_count, info.row_count].append(number)
    decoded: dict[int, Samples] = {}
    for form, numbers in alike.items():
        payloads = [batches[number].payload for number in numbers]
        decoded |= zip(numbers, codec.decode_alike(description, payloads, *form), strict=True)
    return [decoded[number] for number in range(len(batches))]


def _join(parts: list[Samples], stamped: bool) -> Block:
    frames = np.concatenate([part.frames for part in parts])
    per_sample: dict[str, Array] = {"time_ns": np.zeros_like(frames), "frame": frames}
    if stamped:
        stamps = np.concatenate([part.stamps for part in parts])
        per_sample |= {"host_ns": stamps[:, 1], "device_ns": stamps[:, 2]}
    if counts := [part.counts for part in parts if part.counts is not None]:
        per_sample["counts"] = np.concatenate(counts)
    per_row = {name: np.concatenate([p.arrays[name] for p in parts]) for name in parts[0].arrays}
    return Block(per_sample, per_row)


def select_samples(block: Block, wanted: Array) -> Block:
    if wanted.all():
        return block
    counts = block.per_sample.get("counts")
    rows = wanted if counts is None else np.repeat(wanted, counts)
    return Block(
        {name: array[wanted] for name, array in block.per_sample.items()},
        {name: array[rows] for name, array in block.per_row.items()},
    )


class Recordings:
    """Opens recordings.

    A complete session's timeline is computed once, and again if data comes late.
    """

    def __init__(self, database: Database, elsewhere: TimelineSource | None = None) -> None:
        """`elsewhere` gets the first chance to compute each timeline."""
        self._database = database
        self._elsewhere = elsewhere
        self._settled_timeline = lru_cache(maxsize=8)(self._load_timeline)
        self._computing = threading.Lock()
        self._preparing = threading.Lock()

    def open(self, session_id: str) -> Recording:
        recorded = self._open_as_recorded(session_id)
        return Recording(self._database, *corrected(recorded.session, recorded.timeline), recorded)

    def open_checked(self, session_id: str, stream_id: str | None = None) -> Recording:
        """Finds all damage first, or one stream's, so that all parts of an exported file agree."""
        recorded, database = self._open_as_recorded(session_id), self._database
        found = [
            each
            for stream in recorded.timeline.streams
            if stream_id in (None, stream.id)
            for segment in stream.clock_segments
            for each in damage.find(database, stream.id, segment.run, segment.all_sequences)
        ]
        timeline = damage.with_damage(database, recorded.timeline, found)
        if timeline is not recorded.timeline and recorded.session.state == "complete":
            damage.note(database, session_id, found)
            recorded = self._open_as_recorded(session_id)
            timeline = damage.with_damage(database, recorded.timeline, found)
        return Recording(database, *corrected(recorded.session, timeline), recorded)

    def _open_as_recorded(self, session_id: str) -> Recording:
        with self._database.read() as tx:
            session = sessions.get(tx, session_id)
        if session.state != "complete":
            return Recording(self._database, session, self._compute(session))
        timeline = self._settled_timeline(session.id, session.revision)
        if self._is_outdated(timeline):
            with self._database.write() as tx:
                timelines.renew(tx, session.id, session.revision)
                session = sessions.get(tx, session_id)
            timeline = self._settled_timeline(session.id, session.revision)
        return Recording(self._database, session, timeline)

    def _is_outdated(self, timeline: Timeline) -> bool:
        """Whether a gap has closed, or has another cause, although no sample has arrived."""
        if timeline.lost_agents:
            with self._database.read() as tx:
                now = {name: agent.epoch for name, agent in streams.load_agents(tx).items()}
            if any(now.get(name, epoch) != epoch for name, epoch in timeline.lost_agents.items()):
                return True
        return any(damage.is_mended(self._database, each) for each in timeline.damage)

    def prepare(self, session_ids: list[str]) -> None:
        """Computes timelines in the background, unless that is already going on.

        An hour's timeline takes some seconds, for which a list of sessions must not wait.
        """

        def work() -> None:
            for session_id in session_ids:
                try:
                    self.open(session_id)
                except Exception:  # A user who opens it gets the same error.
                    log.exception("Could not compute the timeline of session %s.", session_id)
            self._preparing.release()

        if session_ids and self._preparing.acquire(blocking=False):
            threading.Thread(target=work, name="timelines", daemon=True).start()

    def _load_timeline(self, session_id: str, _revision: int) -> Timeline:
        if timeline := self._stored_timeline(session_id):
            return timeline
        with self._computing:
            if timeline := self._stored_timeline(session_id):  # Another caller was first.
                return timeline
            database = self._database
            with database.read() as tx:
                session, (outdated, _) = (
                    sessions.get(tx, session_id),
                    timelines.load(tx, session_id),
                )
            # A timeline is computed from headers alone, so it would forget the damaged payloads.
            known = [Damage(**each) for each in json.loads(outdated or "{}").get("damage", ())]
            found = (
                d for k in known for d in damage.find(database, k.stream_id, k.run, k.sequences)
            )
            timeline = damage.with_damage(database, self._compute(session), found)
            with database.write() as tx:
                timelines.save(
                    tx, session.id, session.revision, timeline.summary(), timeline.model_dump_json()
                )
            return timeline

    def _compute(self, session: StoredSession) -> Timeline:
        if self._elsewhere and (timeline := self._elsewhere(self._database, session)):
            return timeline
        with self._database.read() as tx:
            return compute_timeline(tx, session)

    def _stored_timeline(self, session_id: str) -> Timeline | None:
        with self._database.read() as tx:
            stored, is_current = timelines.load(tx, session_id)
        return Timeline.model_validate_json(stored) if stored and is_current else None

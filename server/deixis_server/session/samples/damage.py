"""Finds stored batches that can no longer be read, and makes them gaps in a session's timeline.

The other samples keep their times, because nothing is fitted again.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from itertools import chain

from deixis.errors import UnavailableError
from deixis.models import Gap
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.gaps import explained
from deixis_server.session.sync.models import Damage, StreamTimeline, Timeline
from deixis_server.storage import batch_checksums, imported, sessions, streams, timelines
from deixis_server.storage.database import Database, get_property, set_property
from deixis_server.storage.streams import Batch, BatchInfo
from deixis_server.storage.throttle import throttled_write

log = logging.getLogger(__name__)

_BATCHES_PER_QUERY = 50
_CHECKSUMS_UP_TO = "checksums_up_to"
_STEP_S = 0.5
_NEIGHBOURS_PER_QUERY = 4


def read_sound(
    database: Database, stream_id: str, run: str, sequences: range, frames: range | None = None
) -> Iterator[list[Batch]]:
    """Yields the undamaged batches, a few seconds at a time."""
    for first in sequences[::_BATCHES_PER_QUERY]:
        some = range(first, min(first + _BATCHES_PER_QUERY, sequences.stop))
        yield _read(database, stream_id, run, some, frames)


def _read(
    database: Database, stream_id: str, run: str, sequences: range, frames: range | None = None
) -> list[Batch]:
    try:
        with database.read() as tx:
            return streams.read_batches(tx, stream_id, run, sequences[0], sequences[-1], frames)
    except Exception as error:
        if not batch_checksums.is_corruption(error):
            raise
    singles = [range(each, each + 1) for each in sequences] if len(sequences) > 1 else []
    return [batch for one in singles for batch in _read(database, stream_id, run, one, frames)]


def find(database: Database, stream_id: str, run: str, sequences: range) -> Iterator[Damage]:
    """Each stretch of these batches that is damaged or absent."""
    own, first = {"stream_id": stream_id, "run": run}, sequences.start
    read = read_sound(database, stream_id, run, sequences)
    for sequence in chain((b.info.sequence for some in read for b in some), [sequences.stop]):
        if first < sequence:
            yield Damage(**own, first_sequence=first, last_sequence=sequence - 1)
        first = sequence + 1


def is_mended(database: Database, damage: Damage) -> bool:
    """Whether the batches can be read again, as after a restore or a fault in a cable."""
    return not any(find(database, damage.stream_id, damage.run, damage.sequences))


def note(database: Database, session_id: str, found: Iterable[Damage]) -> None:
    """Adds the damage to the stored timeline, and raises the session's revision."""
    with database.write() as tx:
        imported.lock_session(tx, session_id)
        content, is_current = timelines.load(tx, session_id)
        if not (content and is_current):  # The next read finds the damage again.
            return
        stored = Timeline.model_validate_json(content)
        if (timeline := with_damage(database, stored, found)) is not stored:
            session = sessions.get(tx, session_id)
            sessions.raise_revision(tx, session_id)
            content = timeline.model_dump_json()
            timelines.save(tx, session_id, session.revision + 1, timeline.summary(), content)
            log.error(
                "%s, take %s has damaged samples. Run `deixis verify`.", session.name, session.take
            )


def with_damage(database: Database, timeline: Timeline, found: Iterable[Damage]) -> Timeline:
    """Returns the same `timeline` object if the damage causes no new gap."""
    for damage in (each for each in found if each not in timeline.damage):
        for row, stream in enumerate(timeline.streams):
            if stream.id == damage.stream_id:
                cut = _without(database, stream, damage, timeline.duration_ns)
                if cut is not stream:
                    changed = (*timeline.streams[:row], cut, *timeline.streams[row + 1 :])
                    changes = {"streams": changed, "damage": (*timeline.damage, damage)}
                    timeline = timeline.model_copy(update=changes)
    return timeline


def _without(
    database: Database, stream: StreamTimeline, damage: Damage, duration_ns: int
) -> StreamTimeline:
    segments, lost_ns = [], []
    for segment in stream.clock_segments:
        own = segment.all_sequences
        if (
            segment.run != damage.run
            or own.stop <= damage.first_sequence
            or damage.last_sequence < own.start
        ):
            segments.append(segment)
            continue
        low, high = _lost_inputs(database, stream, segment, damage)
        lost = [(max(first, low), min(end, high)) for first, end in segment.spans]
        own_ns = [
            (segment.map.at(first), segment.map.at(end)) for first, end in lost if first < end
        ]
        if own_ns and stream.description.timing == "state":
            own_ns = _while_in_force(database, stream, segment, damage, *own_ns[0])
        lost_ns += own_ns
        if own_ns and stream.description.regular:
            kept = [(first, min(end, low)) for first, end in segment.spans if first < low]
            kept += [(max(first, high), end) for first, end in segment.spans if end > high]
            # The segment stays even with no sample left, because its map still times the
            # transcript.
            segment = segment.model_copy(update={"spans": tuple(kept or [(low, low)])})
        segments.append(segment)
    new = [
        explained("damaged", max(start_ns, 0), min(end_ns, duration_ns))
        for start_ns, end_ns in lost_ns
        if start_ns < duration_ns and end_ns > 0
    ]
    # Batches that never arrived are absent too, but already have their gap.
    if not (
        new := [gap for gap in new if stream.description.regular or not _is_known(gap, stream)]
    ):
        return stream
    return stream.model_copy(
        update={"clock_segments": tuple(segments), "gaps": _merged([*stream.gaps, *new])}
    )


def _lost_inputs(
    database: Database, stream: StreamTimeline, segment: ClockSegment, damage: Damage
) -> tuple[int, int]:
    """The inputs of the clock segment's map that lie between the intact batches on either side."""
    own, filled = segment.all_sequences, stream.description.continuous
    before = _nearest(database, damage, range(damage.first_sequence - 1, own.start - 1, -1), filled)
    after = _nearest(database, damage, range(damage.last_sequence + 1, own.stop), filled)
    if filled and before and after and after.first_frame == before.last_frame + 1:
        # The missing batches were empty, and the hub drops those outside every session.
        return 0, 0
    names = ("until_host_ns", "since_host_ns")
    last, first = (f"last_{segment.by}", f"first_{segment.by}") if filled else names
    return (
        getattr(before, last) + filled if before else segment.spans[0][0],
        getattr(after, first) if after else segment.spans[-1][1],
    )


def _nearest(
    database: Database, damage: Damage, sequences: range, filled: bool
) -> BatchInfo | None:
    """The first intact batch, in the order of `sequences`."""
    while sequences:
        some, sequences = sequences[:_NEIGHBOURS_PER_QUERY], sequences[_NEIGHBOURS_PER_QUERY:]
        rising = some[:: some.step]
        for info, _ in _read(database, damage.stream_id, damage.run, rising)[:: some.step]:
            if info.sample_count or not filled:
                return info
    return None


def _while_in_force(
    database: Database,
    stream: StreamTimeline,
    segment: ClockSegment,
    damage: Damage,
    start_ns: int,
    end_ns: int,
) -> list[tuple[int, int]]:
    """The gap that a lost state leaves, which lasts until the next state arrived."""
    with database.read() as tx:
        is_stored = streams.has_any(tx, stream.id, segment.run, damage.sequences)
    own = segment.all_sequences
    # Between sessions, a state stream's empty batches are not kept.
    if not (is_stored or own[0] in damage.sequences or own[-1] in damage.sequences):
        return [(start_ns, end_ns)]
    next_filled = _nearest(database, damage, range(damage.last_sequence + 1, own.stop), filled=True)
    later_ns = [each.extent_ns[0] for each in stream.clock_segments if each.extent_ns[0] > start_ns]
    return [
        (
            start_ns,
            segment.map.at(next_filled.first_host_ns)
            if next_filled
            else min(later_ns, default=2**62),
        )
    ]


def _is_known(gap: Gap, stream: StreamTimeline) -> bool:
    shared_ns = (
        min(gap.end_ns, g.end_ns) - max(gap.start_ns, g.start_ns)
        for g in stream.gaps
        if g.cause != "damaged"
    )
    return any(2 * ns > gap.end_ns - gap.start_ns for ns in shared_ns)


def _merged(gaps: list[Gap]) -> tuple[Gap, ...]:
    """Joins adjoining gaps that damage caused."""
    merged: list[Gap] = []
    for gap in sorted(gaps, key=lambda each: each.start_ns):
        last = merged[-1] if merged else None
        if last and last.cause == gap.cause == "damaged" and gap.start_ns <= last.end_ns:
            merged[-1] = last.model_copy(update={"end_ns": max(last.end_ns, gap.end_ns)})
        else:
            merged.append(gap)
    return tuple(merged)


class OldBatches:
    """Adds checksums to the batches that were stored before Deixis had any."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.is_done = False

    def step(self) -> None:
        """Does a little of the work, and none while a session is being recorded."""
        until_s = time.monotonic() + _STEP_S
        try:
            while not self.is_done and time.monotonic() < until_s and self._add_some():
                pass
        except UnavailableError:
            raise
        except Exception:
            log.exception("Some older samples could not be given checksums. Run `deixis verify`.")
            self.is_done = True

    def _add_some(self) -> bool:
        with self._database.read() as tx:
            after = json.loads(get_property(tx, _CHECKSUMS_UP_TO) or "null")
            self.is_done = after == []
            if self.is_done or imported.recording_since_hub_ns(tx) is not None:
                return False
        with throttled_write(self._database) as tx:
            last = streams.add_checksums(tx, after or (), _BATCHES_PER_QUERY)
            set_property(tx, _CHECKSUMS_UP_TO, json.dumps(last))
        return True

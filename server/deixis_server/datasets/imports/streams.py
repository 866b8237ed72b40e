"""Adds imported streams and timecode to a session."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deixis.clock_fit import ClockMap
from deixis.clocks import SECOND_NS, Instant
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.fields import new_id
from deixis.models import Participant, SyncMethod
from deixis.rig import Rig
from deixis.streams import Array, StreamDescription
from deixis.timecode import TimecodeRate
from deixis_server.datasets.imports.batches import Attempt, SegmentWriter, overtaken
from deixis_server.datasets.privacy import withdrawn
from deixis_server.recording.control import NewSession
from deixis_server.session.samples.blocks import rows_of
from deixis_server.session.samples.recording import Block
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.imported_streams import RESTORED, TIMECODE, part_timeline
from deixis_server.session.sync.models import StreamTimeline, Timeline
from deixis_server.session.sync.timecode_axis import TimecodeSpan
from deixis_server.session.sync.timecode_sync import Timecodes
from deixis_server.storage import imported, personal_ranges, sessions, streams
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.imported import ImportedPart
from deixis_server.storage.personal_ranges import Tag
from deixis_server.storage.sessions import StoredSession
from deixis_server.storage.streams import StoredStream

AGENT = "import"
_DAY_S = 86_400


class Frames(NamedTuple):
    """A few seconds of a series. Frame numbers only rise, and a jump is a gap.

    `frames` has a number for each sample, or is the first one's if they are consecutive.
    `values` and `extras` have a row for each sample, or `counts` rows if the stream is ragged.
    """

    frames: ArrayLike
    values: Array
    extras: Mapping[str, Array] = {}
    counts: Array | None = None


class StreamTiming(NamedTuple):
    """Frame 0 lies at `start_ns` in the session."""

    start_ns: int
    rate_hz: Fraction | float
    method: SyncMethod
    error_ns: int | None


class StagedStream(NamedTuple):
    """A stream that is stored but not published.

    `digest` also covers samples outside the session.
    """

    attempt: Attempt
    stream: StreamTimeline
    digest: str


def new_session(
    database: Database,
    name: str,
    duration_ns: int,
    room: str = "",
    scenario: str = "",
    participants: Iterable[Participant] = (),
    notes: str = "",
    start_wall_ns: int | None = None,
    session_id: str | None = None,
) -> StoredSession:
    """Creates an empty, complete session.

    If `session_id` exists, that session is returned as it is.
    """
    if not 0 < duration_ns <= _DAY_S * SECOND_NS:
        raise BadInputError(
            f"A session lasts up to a day, not {duration_ns / SECOND_NS:g} s. Check the times."
        )
    wall_ns = time.time_ns() if start_wall_ns is None else start_wall_ns
    request = NewSession(
        name=name, room=room, scenario=scenario, participants=tuple(participants), notes=notes
    )
    begun = replace(request.begin(Rig(), Instant("", 0), wall_ns), id=session_id or new_id())
    with database.write() as tx:
        with suppress(NotFoundError):
            return sessions.get(tx, begun.id)
        take = sessions.next_take(tx, begun.name)
        session = as_imported(tx, replace(begun, take=take), duration_ns)
        sessions.save(tx, session)
    return session


def as_imported(tx: Transaction, session: StoredSession, duration_ns: int) -> StoredSession:
    """An import's hub times only sort it among the sessions, before any running recording."""
    newest_ns = imported.recording_since_hub_ns(tx) or time.time_ns()
    start = Instant(imported.new_epoch(session.id), min(session.start_wall_ns, newest_ns - 1))
    stop = start._replace(ns=start.ns + duration_ns)
    revision = max(session.revision, withdrawn.readmit(tx, session.id))
    return replace(
        session, state="complete", imported=True, start=start, stop=stop, revision=revision
    )


def can_lengthen(tx: Transaction, session: StoredSession) -> bool:
    """Whether the session was created by an import of files, so that more files may lengthen it."""
    return session.imported and RESTORED not in imported.parts_of(tx, session.id)


def lengthen(database: Database, session_id: str, duration_ns: int) -> None:
    """Makes the session at least that long. Samples that were cut off must be imported again."""
    with database.write() as tx:
        imported.lock_session(tx, session_id)
        session = sessions.get(tx, session_id)
        if not can_lengthen(tx, session):
            raise ConflictError(
                f"{session.name} was recorded or restored, and keeps its length. "
                "Import into a new session."
            )
        if session.stop and session.stop.ns < session.start.ns + duration_ns:
            imported.move_stop(tx, session.id, session.start.ns + duration_ns)
            sessions.raise_revision(tx, session.id)


def add_timecode(
    database: Database,
    session_id: str,
    source: str,
    rate: TimecodeRate,
    count: int,
    start_ns: int,
    error_ns: int | None = 0,
    measured_fps: Fraction | float | None = None,
) -> None:
    """The frame `count` frames after midnight began at `start_ns`.

    Labels count on from there until the next one that is added, and back from the earliest.
    A session that has recorded timecode keeps its own.
    """
    span = TimecodeSpan(
        source=source,
        fps=str(rate.fps),
        drop_frame=rate.drop_frame,
        start_ns=start_ns,
        end_ns=start_ns,
        map=_steady(count, start_ns, measured_fps or rate.fps),
        error_ns=error_ns,
    )
    content = part_timeline(timecodes=Timecodes(anchor=source, spans=(span,))).model_dump_json()
    part = ImportedPart(session_id, f"{TIMECODE} {start_ns}", "", "", content)
    with database.write() as tx:
        sessions.get(tx, session_id)
        if imported.parts_of(tx, session_id).get(part.name) != part:
            imported.save_part(tx, part)
            sessions.raise_revision(tx, session_id)


@contextmanager
def staged(
    database: Database,
    session_id: str,
    duration_ns: int,
    description: StreamDescription,
    blocks: Iterable[Frames],
    placing: StreamTiming,
) -> Iterator[StagedStream]:
    """Stores the samples that lie within the session.

    They are deleted unless they are published.
    """
    placed = _steady(0, placing.start_ns, placing.rate_hz)
    within = placed.first_reaching(0), placed.first_reaching(duration_ns)
    stream = StoredStream(_hashed(AGENT, description.content_id()), AGENT, description)
    attempt, run = Attempt(database, session_id), _hashed(session_id, stream.id)
    writer, digests = SegmentWriter(attempt, stream.id, description, run), _Digests()
    with imported.attempting(database, attempt.epoch, [stream.id]):
        spans: list[tuple[int, int]] = []
        for block in _checked(description, blocks, placed):
            digests.add(block)
            block = rows_of(block, *np.searchsorted(block.per_sample["frame"], within))
            writer.add(block, frames := block.per_sample["frame"])
            extend_spans(spans, frames)
        if not spans:
            raise ConflictError(
                f"No sample of {description.name} lies within the session. Check its times."
            )
        segment = ClockSegment(
            run=run,
            epoch="",
            map=placed,
            method=placing.method,
            error_ns=placing.error_ns,
            spans=tuple(spans),
            bookmarks=(),
            last_sequence=0,
        )
        timeline = StreamTimeline(
            **stream._asdict(), clock_segments=(writer.finish(segment),), gaps=()
        )
        attempt.flush()
        yield StagedStream(attempt, timeline, digests.hex())


def extend_spans(spans: list[tuple[int, int]], frames: Array) -> None:
    """Adds rising frame numbers, all later than those in `spans`, to that list of ranges."""
    for part in np.split(frames, np.flatnonzero(np.diff(frames) != 1) + 1) if len(frames) else ():
        first = spans.pop()[0] if spans and spans[-1][1] == part[0] else int(part[0])
        spans.append((first, int(part[-1]) + 1))


def keep_streams(
    tx: Transaction, session_id: str, attempt: Attempt, stored: Sequence[StreamTimeline]
) -> None:
    streams.add_streams(
        tx, [StoredStream(each.id, each.agent, each.description) for each in stored]
    )
    if imported.keep(tx, session_id, attempt.epoch, [each.id for each in stored]) < attempt.stored:
        raise overtaken()


def publish(tx: Transaction, session_id: str, series: StagedStream) -> None:
    """Makes a staged stream part of the session.

    The same samples, imported again, change nothing, or move with their transcript if their times
    differ. Other samples under the same description are refused.
    """
    attempt, stream, digest = series
    imported.lock_session(tx, session_id)
    session = sessions.get(tx, session_id)  # The session may have been erased meanwhile.
    if before := imported.parts_of(tx, session_id).get(stream.id):
        if before.digest != digest:
            raise ConflictError(
                f"{session.name} already has other samples as {stream.description.name}. "
                "Rename the file, and import it again."
            )
        (earlier,) = Timeline.model_validate_json(before.content).streams
        if _placing(earlier) == _placing(stream):
            return
        if stream.description.kind == "audio":
            _take_tags_along(tx, session_id, earlier)
        imported.give_up(tx, before.epoch, stream.id)
    keep_streams(tx, session_id, attempt, [stream])
    content = part_timeline(streams=(stream,)).model_dump_json()
    imported.save_part(tx, ImportedPart(session_id, stream.id, attempt.epoch, digest, content))
    sessions.raise_revision(tx, session_id)


def _take_tags_along(tx: Transaction, session_id: str, stream: StreamTimeline) -> None:
    """Anchors personal ranges to the audio before it moves, so the same speech stays hidden."""
    (segment,) = stream.clock_segments
    for tag in personal_ranges.of_session(tx, session_id):
        if not tag.stream_id and (spans := segment.spans_within(tag.start, tag.end)):
            held = spans[0][0], spans[-1][1], tag.author, stream.id, segment.run
            personal_ranges.add(tx, [Tag(new_id(), session_id, *held)])


def _placing(stream: StreamTimeline) -> object:
    return stream.clock_segments[0].model_dump(include={"map", "method", "error_ns", "spans"})


def _steady(first: int, start_ns: int, rate_hz: Fraction | float) -> ClockMap:
    if not 0 < rate_hz < 10**7:
        raise BadInputError(f"{float(rate_hz):g} Hz is no rate to place samples by.")
    # The map's two knots are a day apart, so that rounding them moves no sample.
    frames = math.ceil(_DAY_S * rate_hz)
    end_ns = start_ns + round(frames * SECOND_NS / Fraction(rate_hz))
    return ClockMap.through([first, first + frames], [start_ns, end_ns])


def _checked(
    description: StreamDescription, blocks: Iterable[Frames], placed: ClockMap
) -> Iterator[Block]:
    """Checks the frames, and yields blocks as a read would. `host_ns` is 0, as nothing arrived."""
    last = -(2**62)
    for numbers, values, extras, counts in (Frames(*each) for each in blocks):
        frames = np.asarray(numbers, np.int64)
        if not frames.ndim:
            frames = frames + np.arange(len(values if counts is None else counts))
        if not len(frames):
            continue
        if (np.diff(frames, prepend=last) <= 0).any():
            raise BadInputError(f"The frame numbers of {description.name} repeat or go back.")
        last = int(frames[-1])
        own_ns = np.rint(frames * (SECOND_NS / (description.nominal_rate_hz or math.inf)))
        per_sample: dict[str, Array] = {"time_ns": placed(frames), "frame": frames}
        per_sample |= {"host_ns": np.zeros_like(frames), "device_ns": own_ns.astype(np.int64)}
        if description.ragged:
            per_sample["counts"] = np.asarray(counts, np.int32)
        rows = int(per_sample["counts"].sum()) if description.ragged else len(frames)
        given = {"values": values, **extras}
        per_row = {
            c.name: np.asarray(given[c.name], c.dtype).reshape(rows, *c.shape)
            for c in description.columns
        }
        yield Block(per_sample, per_row)


class _Digests:
    """One hash for each array, so that the result does not depend on where blocks were cut."""

    def __init__(self) -> None:
        self._of: dict[str, hashlib._Hash] = {}

    def add(self, block: Block) -> None:
        for name, array in (block.per_row | {"frame": block.per_sample["frame"]}).items():
            self._of.setdefault(name, hashlib.sha256()).update(array.tobytes())

    def hex(self) -> str:
        return _hashed(*(each.hexdigest() for each in self._of.values()))


def _hashed(*texts: str) -> str:
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:16]

"""The files under restore/ in a session zip, which another hub needs to restore the session."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from deixis import codec
from deixis.columns import holds_json
from deixis.fields import Frozen, Id, Label, Name, Text, stored_as
from deixis.models import Mark, SessionState
from deixis.scene import RoomDescription
from deixis_server.recording.control import Participants
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.session import people
from deixis_server.session.samples.blocks import rows_of, samples_of, sizes_of
from deixis_server.session.samples.recording import Block, Recording, concatenate
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import StreamTimeline, Timeline
from deixis_server.storage import transfers
from deixis_server.storage.consents import Consent
from deixis_server.storage.rooms import Aliases

VERSION = 1
RECORD = "restore/session.json.gz"
MARGINS = "restore/margins.bin"

_EVER_NS = 2**60
_PAYLOAD_BYTES = 2**20


class Payload(NamedTuple):
    samples: int
    rows: int
    size: int


class SampleCounts(Frozen):
    """Where one clock segment's samples are in the zip.

    The payloads follow each other in the margins file. Only an earlier Deixis wrote any `after`.
    """

    before: tuple[Payload, ...] = ()
    listed: int = Field(description="The number of its samples in the Parquet or WAV file")
    after: tuple[Payload, ...] = ()


class Details(Frozen):
    id: Id
    name: Name
    take: int
    room: Label
    scenario: Label
    notes: Text
    participants: Participants
    rig: dict[str, Any]
    state: SessionState
    start_wall_ns: int
    revision: int
    mark: Mark = ""
    corrections: dict[str, Any] = Field(default={})


class Transfer(Frozen):
    """`timeline` is from before any correction, and has no keys of stored batches."""

    version: int = VERSION
    session: Details
    timeline: Timeline = stored_as("layout")
    holdings: dict[str, list[SampleCounts]] = Field(
        description="By stream, one for each clock segment"
    )
    aliases: dict[str, Aliases]
    consents: tuple[Consent, ...] = ()
    rows: transfers.Rows


def transfer_files(scene: RecordedScene) -> Iterator[tuple[str, Iterable[bytes]]]:
    """The zip's restore/ files. Read each to its end before asking for the next."""
    recording, shown = scene.recording, _rooms(scene)
    rooms = shown
    if recording.session.corrections:
        recording = recording.as_recorded
        rooms = shown + _rooms(RecordedScene(recording, scene.library))
    # A correction can be undone, and the room that it replaced is not in scene/.
    for sha256 in sorted(_geometry(rooms) - _geometry(shown)):
        if content := scene.library.geometry(sha256):
            yield f"restore/{sha256}.bin", [content]
    holdings: dict[str, list[SampleCounts]] = {}
    yield MARGINS, _unlisted(recording, holdings)
    session, timeline = recording.session, recording.timeline
    with recording.database.read() as tx:
        rows = transfers.rows_of(tx, session.id)
        given = people.consents_in(tx, session)
    used = transfers.runs_in(rows) | {
        p.run for each in timeline.streams for p in each.clock_segments
    }
    runs = {run: f"{number:06}" for number, run in enumerate(sorted(used))}
    streams = [
        each.model_copy(
            update={"clock_segments": tuple(_portable(p, runs[p.run]) for p in each.clock_segments)}
        )
        for each in timeline.streams
    ]
    names = sorted({room.name for room in rooms})
    transfer = Transfer(
        session=Details(**vars(session)),
        timeline=timeline.model_copy(update={"streams": tuple(streams)}),
        holdings=holdings,
        aliases={name: scene.library.settings(name).aliases for name in names},
        consents=tuple(sorted(given.values())),
        rows={name: [transfers.renamed(row, runs) for row in own] for name, own in rows.items()},
    )
    yield RECORD, [gzip.compress(transfer.model_dump_json().encode(), 6, mtime=0)]


def _rooms(scene: RecordedScene) -> list[RoomDescription]:
    return [act.room for act in scene.history.acts(0, scene.recording.timeline.duration_ns)]


def _geometry(rooms: Iterable[RoomDescription]) -> set[str]:
    return {each.geometry for room in rooms for each in room.objects if each.geometry}


def _portable(segment: ClockSegment, run: str) -> ClockSegment:
    uneven = segment.uneven and segment.uneven.model_copy(update={"counted": ()})
    changes = {"run": run, "epoch": "", "bookmarks": (), "last_sequence": 0, "uneven": uneven}
    return segment.model_copy(update=changes)


def _unlisted(recording: Recording, holdings: dict[str, list[SampleCounts]]) -> Iterator[bytes]:
    """The payloads that no table holds: the state in force at Record, and streams with inexact
    tables.

    Nothing else from outside the session is included, because it is other people's speech, or
    another take.
    """
    for stream in recording.timeline.streams:
        description, holdings[stream.id] = stream.description, []
        is_listed = _has_exact_table(recording, stream)
        in_force: dict[int, Block] = {}
        for number, segment in enumerate(
            stream.clock_segments if description.timing == "state" else ()
        ):
            alone = stream.model_copy(update={"clock_segments": (segment,)})
            for block in recording.read_around(alone, -_EVER_NS, 0):
                in_force = {number: rows_of(block, len(block) - 1, len(block))}
        for number, segment in enumerate(stream.clock_segments):
            alone = stream.model_copy(update={"clock_segments": (segment,)})
            own = recording.read_around(
                alone, 0, 0 if is_listed else recording.timeline.duration_ns
            )
            before = []
            for block in _evened(alone, chain(filter(None, [in_force.get(number)]), own)):
                samples = samples_of(description, block)
                yield (payload := codec.encode(samples))
                before.append(Payload(len(samples), samples.rows, len(payload)))
            listed = _count(recording, alone) if is_listed else 0
            holdings[stream.id].append(SampleCounts(before=before, listed=listed))


def _has_exact_table(recording: Recording, stream: StreamTimeline) -> bool:
    """JSON samples are written as text, which can hold neither extras nor invalid bytes."""
    description = stream.description
    if not holds_json(description):
        return True
    texts = (
        text.tobytes()
        for block in recording.read(stream)
        for text in np.split(block.per_row["values"], np.cumsum(block.per_sample["counts"]))
    )
    plain = not description.extras and not description.shape
    return plain and all(text.decode(errors="replace").encode() == text for text in texts)


def _count(recording: Recording, stream: StreamTimeline) -> int:
    if stream.description.regular:
        return recording.count(stream)
    return sum(map(len, recording.read_around(stream, 0, recording.timeline.duration_ns)))


def _evened(stream: StreamTimeline, blocks: Iterable[Block]) -> Iterator[Block]:
    """Cuts blocks by size and at skipped frames, so that the file does not depend on stored
    batches.
    """
    held: list[Block] = []
    total, last = 0, (-1, 0)
    for block in blocks:
        sizes, frames = sizes_of(stream.description, block), block.per_sample["frame"]
        numbers = (total + np.cumsum(sizes)) // _PAYLOAD_BYTES
        begins = np.diff(numbers, prepend=last[0]) != 0
        if stream.description.timing == "samples":
            begins |= np.diff(frames, prepend=last[1]) != 1
        total, last = total + int(sizes.sum()), (int(numbers[-1]), int(frames[-1]))
        for first, end in pairwise(np.union1d(np.flatnonzero(begins), [0, len(block)]).tolist()):
            if held and begins[first]:
                yield concatenate(stream, held)
                held = []
            held.append(rows_of(block, first, end))
    if held:
        yield concatenate(stream, held)

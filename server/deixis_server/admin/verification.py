"""`deixis verify`: reads everything in a database, and reports what is damaged."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from deixis.client.builds import Progress
from deixis.fields import Frozen
from deixis.streams import StreamDescription
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import Timeline
from deixis_server.storage import batch_checksums
from deixis_server.storage.sha256sums import sha256_of
from deixis_server.storage.snapshots import DatabaseSnapshot, Row, UnreadableError
from deixis_server.storage.streams import BatchInfo

_LISTED = 100


class VerificationResult(Frozen):
    """`damaged` is the number of faults that were found, and `damage` lists the first ones."""

    sessions: int = 0
    batches: int = 0
    rows: int = 0
    damaged: int = 0
    damage: tuple[str, ...] = ()

    @classmethod
    def of(cls, findings: Iterator[str]) -> "VerificationResult":
        listed = [each for _, each in zip(range(_LISTED), findings, strict=False)]
        return cls(damaged=len(listed) + sum(1 for _ in findings), damage=tuple(listed))


def release_files(snapshot: DatabaseSnapshot) -> dict[str, str]:
    """The SHA-256 of each finished release, by its path in the data folder."""
    done = snapshot.rows("builds", kind="release", state="done")
    return {f"builds/{r['id']}/{r['file_name']}": r["sha256"] for r in done if r["file_name"]}


def verify(snapshot: DatabaseSnapshot, data: Path, progress: Progress) -> VerificationResult:
    """Verify a database, and the files of its releases in the folder `data`."""
    return _Verification(snapshot, progress).run(data)


class _Verification:
    def __init__(self, snapshot: DatabaseSnapshot, progress: Progress) -> None:
        self._snapshot = snapshot
        self._progress = progress
        self._counts: dict[str, int] = {}
        self._read = 0
        self._descriptions: dict[str, StreamDescription | None] = {}
        self._held: dict[tuple[str, str], list[tuple[range, str]]] | None = None

    def run(self, data: Path) -> VerificationResult:
        result = VerificationResult.of(self._findings(data))
        counts = {name: self._counts.get(name, 0) for name in ("sessions", "batches")}
        return result.model_copy(update=counts | {"rows": sum(self._counts.values())})

    def _findings(self, data: Path) -> Iterator[str]:
        checks: list[Callable[[], Iterator[str]]] = [self._structure, self._streams]
        checks += [partial(self._table, name) for name in self._snapshot.tables]
        checks += [self._geometry, self._sessions, partial(self._releases, data)]
        for check in checks:
            try:
                yield from check()
            except UnreadableError as error:
                yield str(error)
                if self._snapshot.is_postgres:  # On PostgreSQL, an error ends the snapshot.
                    return

    def _structure(self) -> Iterator[str]:
        self._progress(0, "Checking the database's structure")
        yield from (f"The database file: {fault}." for fault in self._snapshot.faults())
        for name in self._snapshot.tables:
            self._counts[name] = self._snapshot.count(name)

    def _streams(self) -> Iterator[str]:
        for row in self._snapshot.rows("streams"):
            try:
                description = StreamDescription.model_validate_json(row["description"])
            except ValidationError:
                description = None
                yield f"The description of stream {row['id']} is not valid."
            self._descriptions[row["id"]] = description

    def _table(self, name: str) -> Iterator[str]:
        keys = [column.name for column in self._snapshot.tables[name].primary_key]
        json_columns, total = self._snapshot.json_columns(name), sum(self._counts.values())
        for page in self._snapshot.pages(name):
            for row in page:
                for column in json_columns:
                    try:
                        json.loads(row[column] or "null")
                    except ValueError:
                        key = ", ".join(str(row[each]) for each in keys)
                        yield f"The {column} of {key} in {name} is not JSON."
                if name == "batches":
                    yield from self._batch(row)
            self._read += len(page)
            self._progress(self._read / max(total, self._read), f"Reading {name}")

    def _batch(self, row: Row) -> Iterator[str]:
        stream_id = row["stream_id"]
        if stream_id not in self._descriptions:
            self._descriptions[stream_id] = None
            # A withdrawal deletes a stream first, and then its batches.
            if not any(
                build["state"] != "done"
                for build in self._snapshot.rows("builds", "state", kind="withdrawal")
            ):
                yield f"Stream {stream_id} has batches, but no description."
        description = self._descriptions[stream_id]
        info = BatchInfo(*(row[name] for name in BatchInfo._fields))
        stored, fault = (row.get("header_crc"), row.get("payload_crc")), None
        if stored != (None, None):
            fault = batch_checksums.fault(info, row["payload"], stored)
        elif description:
            fault = batch_checksums.fault_in_content(info, row["payload"], description)
        if fault:
            name = description.name if description else stream_id
            in_sessions = self._in_sessions(stream_id, info)
            yield f"Batch {info.sequence} of {name}, run {info.run}{in_sessions}: {fault}."

    def _in_sessions(self, stream_id: str, info: BatchInfo) -> str:
        """Name the sessions whose stored timelines hold a batch, for a message."""
        if self._held is None:
            self._held = defaultdict(list)
            for title, timeline in self._timelines():
                for stream in timeline.streams if timeline else ():
                    for segment in stream.clock_segments:
                        self._held[stream.id, segment.run].append((segment.all_sequences, title))
        held = self._held.get((stream_id, info.run), ())
        titles = dict.fromkeys(title for sequences, title in held if info.sequence in sequences)
        return f" (in {' and '.join(titles)})" if titles else ""

    def _geometry(self) -> Iterator[str]:
        for sha256 in [row["sha256"] for row in self._snapshot.rows("geometry", "sha256", part=0)]:
            digest = hashlib.sha256()
            for part in self._snapshot.geometry(sha256):
                digest.update(part)
            if digest.hexdigest() != sha256:
                yield f"The geometry {sha256} does not match its checksum."

    def _timelines(self) -> Iterator[tuple[str, Timeline | None]]:
        """Yield each session's title and stored timeline, which is None if it is not valid."""
        for session in list(self._snapshot.rows("sessions", "id", "name", "take", "revision")):
            title = f"{session['name']}, take {session['take']}"
            own = {"session_id": session["id"], "revision": session["revision"]}
            for row in list(self._snapshot.rows("layouts", "content", **own)):
                try:
                    yield title, Timeline.model_validate_json(row["content"])
                except ValidationError:
                    yield title, None

    def _sessions(self) -> Iterator[str]:
        """Find lost samples, by comparing the batches with each session's stored timeline."""
        for title, timeline in self._timelines():
            self._progress(1, f"Looking for lost frames in {title}")
            if timeline is None:
                if self._snapshot.is_current:  # In an older schema, the migration will delete it.
                    yield f"The timeline of {title} is not valid."
                continue
            for stream in timeline.streams:
                name, segments = (
                    stream.description.name,
                    stream.clock_segments * stream.description.regular,
                )
                if lost := sum(self._lost(stream.id, p, timeline.duration_ns) for p in segments):
                    yield f"{title} has lost {lost} samples of {name}."
                for each in (d for d in timeline.damage if d.stream_id == stream.id):
                    kept = self._snapshot.count_batches(stream.id, each.run, each.sequences)
                    if gone := len(each.sequences) - kept:
                        yield f"{title} has lost {gone} batches of {name}."

    def _lost(self, stream_id: str, segment: ClockSegment, duration_ns: int) -> int:
        lost = 0
        for first, end in segment.spans_within(0, duration_ns):
            stored = self._snapshot.frames(stream_id, segment.run, segment.sequences(first, end))
            lost += max(
                0, end - first - sum(max(0, min(b, end) - max(a, first)) for a, b in stored)
            )
        return lost

    def _releases(self, data: Path) -> Iterator[str]:
        for name, sha256 in release_files(self._snapshot).items():
            self._progress(1, f"Reading {name}")
            try:
                if sha256_of(data / name) != sha256:
                    yield f"The release {data / name} does not match its checksum."
            except OSError as error:
                yield f"The release {data / name} cannot be read: {error.strerror}."

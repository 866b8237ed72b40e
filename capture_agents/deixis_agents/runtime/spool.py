"""The spool keeps every tick on disk, in order, until the hub has acknowledged it."""

import logging
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from filelock import FileLock, Timeout

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.wire import GapReport, Tick
from deixis_agents.runtime.holds import Holds
from deixis_agents.runtime.segments import FIRST_OFFSET, SpoolSegment, TornRecordError, next_number

log = logging.getLogger(__name__)

DEFAULT_LIMIT_BYTES = 20 * 10**9
SYNC_AFTER_NS = 5 * SECOND_NS
_SEGMENT_BYTES = 8 * 2**20
_SEGMENT_TICKS = 300
_MEMORY_LIMIT_BYTES = 256 * 2**20
_UNASSIGNED = "unassigned"
_LOSS_SHOWN_TICKS = 100


@dataclass(frozen=True)
class Position:
    """The place in the spool just after one record."""

    segment: SpoolSegment
    offset: int


class Spool:
    """One thread appends while another reads and acknowledges.

    Each database has a folder of its own, so a hub on the wrong one cannot empty the backlog.
    """

    def __init__(self, folder: Path, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> None:
        self.folder = folder
        self._limit_bytes = limit_bytes
        self._process_lock = FileLock(folder / "lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._process_lock.acquire(blocking=False)
        except Timeout as error:
            raise ConflictError(
                f"Another agent is using the spool {folder}. Stop it, or give this one its own "
                "--spool and --name."
            ) from error
        except OSError as error:
            raise BadInputError(
                f"Cannot use {folder} as a spool: {error.strerror}. Choose another with --spool."
            ) from error
        self._lock = threading.Lock()
        self._marker = folder / "database"
        self._loss, self._loss_ticks = "", 0
        marked = self._marker.read_text(errors="replace") if self._marker.exists() else ""
        # A power cut can leave the marker empty, or full of zeros.
        self._open(marked if re.fullmatch(r"[\w-]+", marked) else _UNASSIGNED)
        self.holds = Holds(self._home, limit_bytes // 2)

    def _open(self, database_id: str) -> None:
        self._home = self.folder / database_id
        with suppress(OSError):  # On a full disk, ticks wait in memory.
            self._home.mkdir(exist_ok=True)
        self._segments = [
            SpoolSegment(path, new=False) for path in sorted(self._home.glob("*.ticks"))
        ]
        self._next_number = next_number(self._home)
        self._active: SpoolSegment | None = None
        self._active_ticks = 0
        self._read: Position | None = None
        self._acknowledged: Position | None = None
        self._unacknowledged_ns: list[int] = []
        self._has_shed = False

    def close(self) -> None:
        with self._lock:
            self.holds.sync()
            if self._active and self._is_empty():
                self._active.delete()
            else:
                self._flush()
                self._sync()
                if any(segment.memory for segment in self._segments):
                    log.error("The disk of %s is full, so unsent samples are lost.", self.folder)
        self._process_lock.release()

    def append(self, make_tick: Callable[[bool], Tick]) -> None:
        """`make_tick` is told whether its tick opens a segment, and so must declare all streams."""
        with self._lock:
            segment_bytes = min(_SEGMENT_BYTES, self._limit_bytes // 8)
            if self._active and (
                self._active.size >= segment_bytes or self._active_ticks >= _SEGMENT_TICKS
            ):
                self._active = None
            self._flush()
            self._loss_ticks -= 1
            tick = make_tick(self._active is None)
            if self._active is None:
                self._active = SpoolSegment(self._home / f"{self._next_number:012}.ticks", new=True)
                self._segments.append(self._active)
                self._next_number += 1
                self._active_ticks = 0
                self._shed()
                self.holds.open_segments()
            self._active.append(message := tick.to_bytes())
            self.holds.append(message)
            self._active_ticks += 1
            self._unacknowledged_ns.append(tick.header.host_ns)
            if tick.header.host_ns - self._unacknowledged_ns[0] >= SYNC_AFTER_NS:
                self._sync()

    def rewind(self) -> None:
        """Read again from the first tick that is not acknowledged."""
        with self._lock:
            self._read = self._acknowledged

    def read(self) -> tuple[bytes, Position] | None:
        with self._lock:
            while position := self._next_unread():
                try:
                    message, end = position.segment.read(position.offset)
                except TornRecordError as error:
                    log.warning("%s. Its whole records are sent; the rest shows as a gap.", error)
                    self._show_loss(
                        "The spool was damaged, as by a power cut. What could not be read shows "
                        "as a gap. If the power did not fail, check this PC's disk."
                    )
                    end = position.segment.next_whole_record(position.offset)
                    self._read = Position(position.segment, end)
                else:
                    self._read = Position(position.segment, end)
                    return message, self._read
            return None

    def acknowledge(self, position: Position, host_ns: int | None, hold: str | None = None) -> None:
        """`host_ns` is the tick's time, if it is of this run. `hold` names an unfinished take."""
        with self._lock:
            self.holds.hear(hold)
            self._acknowledged = position
            while self._segments[0] is not position.segment:
                self._segments.pop(0).delete()
            if host_ns is not None:
                self._unacknowledged_ns = [ns for ns in self._unacknowledged_ns if ns > host_ns]
            if self._has_shed and self._is_empty():
                self._has_shed = False
                self._show_loss(
                    "The spool was full, so the middle of the outage is a gap. Raise --spool-gb."
                )

    def is_empty(self) -> bool:
        with self._lock:
            return self._is_empty()

    def assign(self, database_id: str) -> bool:
        """Switch to this database's folder. Returns True if the spool served another one before."""
        with self._lock:
            if database_id == (before := self._home.name):
                return False
            self._flush()
            self._sync()
            self.holds.change_home(self.folder / database_id, hold=before != _UNASSIGNED)
            if before == _UNASSIGNED:
                self._move_to(self.folder / database_id)
            else:
                self._open(database_id)
            # Without the marker, the next run finds its folder once a hub has answered.
            with suppress(OSError):
                pending = self._marker.with_suffix(".new")
                pending.write_text(database_id)
                pending.replace(self._marker)
            return before != _UNASSIGNED

    def problem(self) -> str | None:
        with self._lock:
            if self._active and self._active.disk_error:
                return (
                    f"Cannot write to the spool {self.folder}: {self._active.disk_error.strerror}. "
                    "Samples wait in memory and would not survive a crash. Free some disk space."
                )
            if self._has_shed:
                return (
                    "The spool is full, so the middle of this outage is being dropped and will "
                    "show as a gap. Reconnect the hub, or raise --spool-gb."
                )
            return self._loss if self._loss_ticks > 0 else None

    def _show_loss(self, message: str) -> None:
        self._loss, self._loss_ticks = message, _LOSS_SHOWN_TICKS

    def _move_to(self, home: Path) -> None:
        """Move the segments behind those in the folder, which a run that lost its marker left."""
        with suppress(OSError):
            home.mkdir(exist_ok=True)
        earlier = [SpoolSegment(path, new=False) for path in sorted(home.glob("*.ticks"))]
        shift = next_number(home)
        for segment in self._segments:
            name = segment.path.name
            path = home / f"{int(name[:12]) + shift:012}{name[12:]}"
            with suppress(FileNotFoundError):  # It is in memory, or stays where it is.
                segment.path = segment.path.rename(path)
            if not segment.disk_bytes:
                segment.path = path
        with suppress(OSError):
            self._home.rmdir()
        self._home, self._segments = home, earlier + self._segments
        self._next_number += shift

    def _flush(self) -> None:
        for segment in self._segments:
            if segment.memory:
                with suppress(OSError):
                    self._home.mkdir(parents=True, exist_ok=True)
                segment.flush()
                if segment.memory:
                    return

    def _is_empty(self) -> bool:
        if not self._segments:
            return True
        return self._acknowledged == Position(self._segments[-1], self._segments[-1].size)

    def _next_unread(self) -> Position | None:
        if self._read and self._read.offset < self._read.segment.size:
            return self._read
        following = self._segments.index(self._read.segment) + 1 if self._read else 0
        unread = (s for s in self._segments[following:] if s.size > FIRST_OFFSET)
        return next((Position(segment, FIRST_OFFSET) for segment in unread), None)

    def _sync(self) -> None:
        for segment in self._segments:
            if not segment.synced:
                segment.sync()
        self._unacknowledged_ns = []

    def _shed(self) -> None:
        """Drop ticks from the middle, since a session is likeliest at an outage's start or end."""
        while True:
            over_disk = sum(segment.size for segment in self._segments) > self._limit_bytes
            over_memory = sum(len(s.memory) for s in self._segments) > _MEMORY_LIMIT_BYTES
            unread = self._segments.index(self._read.segment) + 1 if self._read else 0
            whole = [
                segment
                for segment in self._segments[unread:-1]
                if ".shed" not in segment.path.name and (over_disk or segment.memory)
            ]
            if not (over_disk or over_memory) or not whole:
                return
            # One gap that grows is of less harm than several.
            after_gap = (b for a, b in pairwise(self._segments) if ".shed" in a.path.name)
            victim = next((each for each in after_gap if each in whole), whole[len(whole) // 2])
            stub = SpoolSegment(victim.path.with_suffix(".shed.ticks"), new=True)
            for tick in _remains([Tick.from_bytes(message) for message in victim.messages()]):
                stub.append(tick.to_bytes())
            stub.sync()
            self._segments[self._segments.index(victim)] = stub
            victim.delete()
            self._has_shed = True


def _remains(ticks: list[Tick]) -> list[Tick]:
    """The ticks that replace dropped ones. They keep descriptions and state, and report a gap."""
    streams = {key: value for tick in ticks for key, value in tick.header.streams.items()}
    state = {key for key, description in streams.items() if description.timing == "state"}
    remains: list[Tick] = []
    for _, same_epoch in groupby(ticks, lambda tick: tick.header.epoch):
        group = list(same_epoch)
        gap = GapReport(
            since_host_ns=group[0].header.since_host_ns,
            until_host_ns=group[-1].header.host_ns,
            cause="spool_full",
            detail="The agent's spool filled up while the hub was out of reach.",
        )
        for tick in group:
            kept = [
                (batch, payload)
                for batch, payload in zip(tick.header.batches, tick.payloads, strict=True)
                if batch.stream in state and batch.count
            ]
            if kept or tick is group[-1]:
                changes = {
                    "streams": {} if remains else streams,
                    "batches": tuple(batch for batch, _ in kept),
                    "gaps": (gap,) if tick is group[-1] else (),
                    "probes": (),
                }
                header = tick.header.model_copy(update=changes)
                remains.append(Tick(header, tuple(payload for _, payload in kept)))
    return remains

"""Collects a device's samples into ticks. Nothing here waits for the network or the disk."""

import json
import logging
import math
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deixis import codec
from deixis.clocks import MILLISECOND_NS, SECOND_NS, HostClock, Instant, Probe
from deixis.fields import new_id
from deixis.scene import STAMPED_WHEN_MADE
from deixis.streams import Array, Samples, StreamDescription
from deixis.wire import (
    MAX_REACH_NS,
    PAUSE_NS,
    UNEVEN_PAUSE_NS,
    BatchHeader,
    GapReport,
    Tick,
    TickHeader,
)
from deixis_agents.runtime.commands import Commands
from deixis_agents.runtime.news import News

log = logging.getLogger(__name__)

# Reached only when the spool's disk stalls, and low enough for any tick to fit one message.
MAX_WAITING_BYTES = 24 * 2**20
_STAMP_BYTES = 24
_MAX_WAITING_PROBES = 1000
# Samples that were unread when the PC fell asleep arrive within this time after it wakes. They look
# like new samples, and would be timed too late by the length of the sleep.
_WAKING_NS = 400 * MILLISECOND_NS


@dataclass
class _OpenBatch:
    epochs: tuple[str, str | None]  # Of the host's clock, and of the device's.
    since_host_ns: int
    # Flat, since adding to a list is the cheapest thing to do hundreds of times a second.
    stamps: list[int] = field(default_factory=list)
    parts: list[bytes] = field(default_factory=list)


class OpenStream:
    """One open stream. A batch of a continuous stream holds consecutive frames only."""

    def __init__(self, collector: "Collector", description: StreamDescription) -> None:
        self.description = description
        self.id = description.content_id()
        self._collector = collector
        self._batches: list[_OpenBatch] = []
        self._sequence = 0
        # A device that knows of lost frames may raise this.
        self.next_frame = self._end_frame = 0
        self._epoch, self._since_host_ns = collector.clock.now()
        self._waking: Instant | None = None
        self._last_host_ns: int | None = None
        self._usual_wait_ns = PAUSE_NS + SECOND_NS / (description.nominal_rate_hz or math.inf)
        self._last_device_ns = 0
        self._closing = False
        self._in_force: list[bytes] = []
        self._columns = [(c.name, np.dtype(c.dtype), c.row_bytes) for c in description.columns]
        self._timing, self._continuous = description.timing, description.continuous
        self._one_row = not (description.timing == "samples" or description.ragged)

    def add(
        self,
        values: ArrayLike,
        *,
        frame: int | None = None,
        host_ns: int | None = None,
        device_time: Instant | None = None,
        **extras: ArrayLike,
    ) -> None:
        """Add one sample or, with timing "samples", a block that starts at `frame`.

        `frame` is the device's own count; left out, samples are numbered as they come. `host_ns`
        is the time of arrival and defaults to now. The arrays are copied.
        """
        extras["values"] = values
        part, size, rows = [], 0, 1 if self._one_row else None
        for name, dtype, row_bytes in self._columns:
            part.append(data := np.asarray(extras[name], dtype).tobytes())
            size, rows = size + len(data), len(data) // row_bytes if rows is None else rows
            if len(data) != rows * row_bytes:
                raise ValueError(
                    f"The {name} of {self.description.name} must be {rows * row_bytes} bytes "
                    f"in rows of {row_bytes}, not {len(data)}: extras need a row per row of values"
                )
        timing, collector = self._timing, self._collector
        if not (count := rows if timing == "samples" else 1):
            return
        first = self.next_frame if frame is None else frame
        follows = first == self._end_frame or not self._continuous
        self.next_frame = self._end_frame = first + count
        epoch, now_ns = collector.clock.now()
        host_ns = now_ns if host_ns is None else host_ns
        if epoch != self._epoch and self._is_waking(epoch, now_ns):
            return
        device_epoch, device_ns = device_time or (None, 0)
        last_ns = self._last_host_ns if self._continuous and follows else None
        if last_ns is not None and timing != "samples":
            # A pause begins a new batch, because the hub looks for pauses only between batches.
            if timing == "uneven":
                step_ns = device_ns - self._last_device_ns
                follows = host_ns - last_ns < UNEVEN_PAUSE_NS and 0 <= step_ns < UNEVEN_PAUSE_NS
            else:
                follows = host_ns - last_ns < self._usual_wait_ns
        self._last_host_ns, self._last_device_ns = host_ns, device_ns
        with collector._lock:
            if not collector._admit(size, host_ns):
                return
            batches = self._batches
            if not (batches and follows and batches[-1].epochs == (epoch, device_epoch)):
                # Samples that arrive late may still belong to a session that has stopped meanwhile.
                since_ns = host_ns if last_ns is None else max(last_ns, host_ns - MAX_REACH_NS)
                batches.append(_OpenBatch((epoch, device_epoch), min(host_ns, since_ns)))
            batches[-1].stamps += (first + count - 1, host_ns, device_ns)
            batches[-1].parts += part
            if timing == "state":
                self._in_force = part

    def add_json(self, value: Any) -> None:
        """Add a sample to a stream from `Collector.open_json`."""
        self.add(np.frombuffer(json.dumps(value).encode(), np.uint8))

    def close(self) -> None:
        self._closing = True

    def _is_waking(self, epoch: str, now_ns: int) -> bool:
        """Whether a sample that comes in a new epoch may be from before the sleep."""
        if self._continuous and self.description.kind not in STAMPED_WHEN_MADE:
            if self._waking is None or self._waking.epoch != epoch:
                self._waking = Instant(epoch, now_ns)
            if now_ns - self._waking.ns < _WAKING_NS:
                return True
        self._epoch = epoch
        return False

    def _samples(self, batch: _OpenBatch) -> Samples:
        stamps = batch.stamps[-3:] if self._timing == "samples" else batch.stamps
        counts = None
        if self.description.ragged:
            sizes = [len(data) for data in batch.parts[:: len(self._columns)]]
            counts = np.array(sizes, np.int32) // self.description.columns[0].row_bytes
        return Samples(np.array(stamps, np.int64).reshape(-1, 3), self._arrays(batch.parts), counts)

    def _arrays(self, parts: list[bytes]) -> dict[str, Array]:
        """`parts` has each sample's columns in turn."""
        columns = self.description.columns
        return {
            column.name: np.frombuffer(b"".join(parts[at :: len(columns)]), column.dtype).reshape(
                -1, *column.shape
            )
            for at, column in enumerate(columns)
        }

    def _encode(
        self, batches: list[_OpenBatch], now_ns: int, last: bool
    ) -> list[tuple[BatchHeader, bytes]]:
        # An empty batch tells the hub that the silence is the device's and not the agent's.
        due = last or not self._sequence or now_ns - self._since_host_ns >= SECOND_NS * 9 // 10
        if not batches and not due:
            return []
        encoded = []
        for batch in batches or [_OpenBatch(("", None), now_ns)]:
            samples = self._samples(batch) if batch.stamps else None
            payload = b"" if samples is None else codec.encode(samples)
            header = BatchHeader(
                stream=self.id,
                sequence=self._sequence,
                since_host_ns=min(self._since_host_ns, batch.since_host_ns),
                count=0 if samples is None else len(samples),
                rows=0 if samples is None else samples.rows,
                encoding="delta-zstd",
                size=len(payload),
                device_epoch=batch.epochs[1],
                last=last and (not batches or batch is batches[-1]),
            )
            encoded.append((header, payload))
            self._sequence += 1
        self._since_host_ns = now_ns
        return encoded


class Collector:
    """Gathers an agent's streams, gaps and problems, and turns them into ticks."""

    def __init__(self, agent: str, clock: HostClock) -> None:
        self.agent = agent
        self.clock = clock
        self.run = new_id()
        self.stopping = threading.Event()
        self.news = News(clock)
        self.commands = Commands()
        self._lock = threading.RLock()
        self._streams: dict[str, OpenStream] = {}
        self._closed: dict[str, OpenStream] = {}
        self._declared: set[str] = set()
        self._gaps: dict[tuple[str | None, str], GapReport] = {}
        self._probes: list[Probe] = []
        self._problems: dict[str, str] = {}
        self._waiting_bytes = 0
        self._sequence = 0
        self._epoch = clock.now().epoch

    def open(self, description: StreamDescription) -> OpenStream:
        """Open `agent/name`. An open stream of that name with another description is closed."""
        name = f"{self.agent}/{description.name}"[:200]
        new = OpenStream(self, description.model_copy(update={"name": name}))
        with self._lock:
            for stream in self._streams.values():
                if stream.description.name == name:
                    stream.close()
            if closed := self._closed.pop(new.id, None):
                # A batch's key must not come twice in a run.
                new._sequence, new.next_frame = closed._sequence, closed.next_frame
            stream = self._streams.setdefault(new.id, new)
            stream._closing = False
            return stream

    def open_json(self, name: str, kind: str, *, state: bool = False) -> OpenStream:
        """Open a stream of events, or of rarely changing state, with a JSON value a sample."""
        return self.open(
            StreamDescription(
                name=name,
                kind=kind,
                timing="state" if state else "events",
                dtype="uint8",
                ragged=True,
                units="json",
            )
        )

    def repeat_state(self) -> None:
        """Send the latest sample of each state stream again, for a database that lacks it."""
        with self._lock:
            host_ns = self.clock.counter_ns()
            for stream in self._streams.values():
                if stream._in_force and not stream._closing:
                    given: dict[str, Any] = stream._arrays(stream._in_force)
                    stream.add(host_ns=host_ns, **given)

    def report_gap(
        self, cause: str, detail: str, since_host_ns: int, stream: OpenStream | None = None
    ) -> None:
        """Report the cause of a gap that lasts from `since_host_ns` until now."""
        with self._lock:
            self._note_gap(cause, detail, since_host_ns, stream.id if stream else None)

    def report_probe(self, probe: Probe) -> None:
        """Compare the device's clock (`epoch`) with this host's (`reference_epoch`)."""
        with self._lock:
            self._probes = [*self._probes[-_MAX_WAITING_PROBES:], probe]

    def set_problem(self, topic: str, message: str | None) -> None:
        """Show the operator what is wrong and what to do about it. None clears the topic."""
        with self._lock:
            before = self._problems.pop(topic, None)
            if message is not None:
                self._problems[topic] = message
        if message is not None and before is None:
            log.warning("%s: %s", self.agent, message)
        elif message is None and before is not None:
            log.info("%s: the problem with the %s is over.", self.agent, topic)

    def problems(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(message for _, message in sorted(self._problems.items()))

    def tick(self, *, declare_all: bool = False, closing: bool = False) -> Tick:
        """Take everything that was collected since the last tick. Only one thread may call this."""
        with self._lock:
            now = self.clock.now()
            # After a sleep, the samples from before it go into a last tick of the old epoch.
            epoch, self._epoch = self._epoch, now.epoch
            deferred = None if closing or epoch == now.epoch else now.epoch
            taken = []
            for stream in self._streams.values():
                due = [batch for batch in stream._batches if batch.epochs[0] != deferred]
                stream._batches = stream._batches[len(due) :]
                taken.append((stream, due, (stream._closing or closing) and not stream._batches))
            gaps, probes = tuple(self._gaps.values()), tuple(self._probes)
            self._gaps, self._probes, self._waiting_bytes = {}, [], 0
        encoded = [
            pair
            for stream, batches, last in taken
            for pair in stream._encode(batches, now.ns, last)
        ]
        with self._lock:
            for stream, _, last in taken:
                if last and stream._closing and not stream._batches:
                    self._closed[stream.id] = self._streams.pop(stream.id)
        known = set() if declare_all else self._declared
        self._declared = {stream.id for stream, _, _ in taken}
        header = TickHeader(
            run=self.run,
            sequence=self._sequence,
            epoch=epoch,
            host_ns=now.ns,
            wall_offset_ns=self.clock.wall_offset_ns(),
            streams={s.id: s.description for s, _, _ in taken if s.id not in known},
            batches=tuple(header for header, _ in encoded),
            gaps=gaps,
            probes=probes,
            closing=closing,
        )
        self._sequence += 1
        return Tick(header, tuple(payload for _, payload in encoded))

    def _admit(self, size: int, host_ns: int) -> bool:
        if self._waiting_bytes + size > MAX_WAITING_BYTES:
            # The queue counts as full until the next tick, so that no smaller sample gets in.
            self._waiting_bytes = MAX_WAITING_BYTES + 1
            self._note_gap("agent_overrun", "The agent's disk could not keep up.", host_ns, None)
            return False
        self._waiting_bytes += size + _STAMP_BYTES
        return True

    def _note_gap(self, cause: str, detail: str, since_host_ns: int, stream: str | None) -> None:
        earlier = self._gaps.get((stream, cause))
        self._gaps[stream, cause] = GapReport(
            stream=stream,
            since_host_ns=earlier.since_host_ns if earlier else since_host_ns,
            until_host_ns=self.clock.counter_ns(),
            cause=cause,
            detail=detail,
        )

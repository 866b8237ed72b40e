"""Keeps the last few seconds of every agent and stream. Viewers only read, so none can slow it."""

from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from deixis.clocks import SECOND_NS, Instant, Probe
from deixis.streams import Array, Samples
from deixis_server.recording.ingest.validation import CheckedTick
from deixis_server.session.sync.models import Timeline
from deixis_server.storage.sessions import StoredSession
from deixis_server.storage.streams import BatchInfo, StoredStream

_RATE_WINDOW_NS = 10 * SECOND_NS
_PAUSE_NS = 3 * SECOND_NS // 2
# A running agent sends a ping twice a second.
_ALIVE_NS = 3 * SECOND_NS // 2
# The signal checks need a few seconds of samples. A calibration needs more of the head's poses.
_RECENT_NS = 4 * SECOND_NS
_HEAD_RECENT_NS = 12 * SECOND_NS
# A batch of 1 kB can unpack to 32 MiB. The demo rig holds 5 MB in all.
_MOST_HELD_BYTES = 128 * 2**20


@dataclass
class Recent:
    """A recent batch. `levels` caches its audio levels, once they were measured."""

    info: BatchInfo
    samples: Samples
    size: int
    levels: tuple[Array, Array] | None = None


@dataclass
class StreamWatch:
    """The recent samples of one stream.

    Its times are when the agent got the data, so that a backlog is not mistaken for a live stream.
    """

    stream: StoredStream
    sample_hub_ns: int | None = None
    batch_hub_ns: int = 0
    latest: Samples | None = None
    gaps: int = 0
    recent: deque[Recent] = field(default_factory=lambda: deque(maxlen=2000))
    latest_info: BatchInfo | None = None
    _counts: deque[tuple[int, int]] = field(default_factory=deque)

    @property
    def rate_hz(self) -> float | None:
        if len(self._counts) < 2 or self._counts[-1][0] <= self._counts[0][0]:
            return None
        (first_ns, _), *rest = self._counts
        return sum(count for _, count in rest) * SECOND_NS / (rest[-1][0] - first_ns)

    def held_bytes(self) -> int:
        infos = [each.info for each in self.recent]
        if not infos and self.latest is not None and self.latest_info:
            infos = [self.latest_info]
        return sum(info.unpacked_bytes(self.stream.description) for info in infos)

    def last(self, span_ns: int) -> list[Recent]:
        """Return the batches of the last `span_ns` before the latest sample."""
        since_ns = self.recent[-1].info.last_host_ns - span_ns if self.recent else 0
        newest = takewhile(lambda each: each.info.last_host_ns > since_ns, reversed(self.recent))
        return list(newest)[::-1]

    def see(
        self, info: BatchInfo, samples: Samples, offset_ns: int, start_ns: int | None, size: int = 0
    ) -> None:
        self.batch_hub_ns = info.until_host_ns + offset_ns
        if not info.sample_count:
            return
        last = self.latest_info
        if last and last.run == info.run and last.sequence >= info.sequence:
            return  # The batch was sent again after a reconnection.
        if last and self.stream.description.continuous:
            broken = info.run != last.run or info.first_frame > last.last_frame + 1
            paused = info.first_host_ns - last.last_host_ns > _PAUSE_NS
            if broken or paused:
                self.gaps += start_ns is not None and self.batch_hub_ns > start_ns
            if paused or info.epoch != last.epoch:
                self._counts.clear()
        if last and (last.run, last.epoch) != (info.run, info.epoch):
            self.recent.clear()
        self.recent.append(Recent(info, samples, size))
        posed = self.stream.description.kind in ("skeleton", "rigid_body", "head_pose")
        kept_ns = _HEAD_RECENT_NS if posed else _RECENT_NS
        while info.last_host_ns - self.recent[0].info.last_host_ns > kept_ns:
            self.recent.popleft()
        self.latest_info, self.latest = info, samples
        self.sample_hub_ns = info.last_host_ns + offset_ns
        self._counts.append((info.last_host_ns, info.sample_count))
        while info.last_host_ns - self._counts[0][0] > _RATE_WINDOW_NS:
            self._counts.popleft()


@dataclass
class AgentWatch:
    connected: bool = True
    problems: tuple[str, ...] = ()
    probe: Probe | None = None
    refusal: str = ""
    refusal_hub_ns: int = 0
    probes: deque[Probe] = field(default_factory=lambda: deque(maxlen=15))
    device_probes: deque[Probe] = field(default_factory=lambda: deque(maxlen=30))
    heard_hub_ns: int = 0

    def is_heard(self, now_ns: int) -> bool:
        """Whether the agent answers. A pulled cable or a sleeping PC does not close the socket."""
        return self.connected and now_ns - self.heard_hub_ns < _ALIVE_NS


class Monitor:
    """The recent state of all agents and streams. Only the event loop may use it."""

    def __init__(self) -> None:
        self.agents: dict[str, AgentWatch] = {}
        self.streams: dict[str, StreamWatch] = {}
        self._counting_for: str | None = None
        self._added_bytes = 0

    def watch(self, stream: StoredStream) -> StreamWatch:
        if stream.id not in self.streams:
            self.streams[stream.id] = StreamWatch(stream)
        return self.streams[stream.id]

    def forget_all_but(self, stream_ids: set[str]) -> None:
        """Free the samples of streams that have ended, which would otherwise stay in memory."""
        for stream_id in self.streams.keys() - stream_ids:
            self.streams[stream_id].recent.clear()

    def resume(self, recording: StoredSession, timeline: Timeline) -> None:
        """Continue counting the gaps of a session that began before the hub restarted."""
        self.follow(recording)
        for stream in timeline.streams:
            watch = self.watch(StoredStream(stream.id, stream.agent, stream.description))
            # A gap at the very end is not counted, because its samples may still arrive.
            ended = sum(gap.cause != "agent_lost" for gap in stream.gaps)
            watch.gaps = max(watch.gaps, ended)

    def follow(self, recording: StoredSession | None) -> None:
        """Reset the counts of gaps when a new session begins."""
        if recording and recording.id != self._counting_for:
            self._counting_for = recording.id
            for watch in self.streams.values():
                watch.gaps = 0

    def see(
        self,
        agent: str,
        tick: CheckedTick,
        samples: list[Samples],
        catalogue: dict[str, StoredStream],
        recording: StoredSession | None,
        now: Instant,
    ) -> None:
        self.follow(recording)
        watch = self.agents[agent]
        if tick.refusals:
            watch.refusal, watch.refusal_hub_ns = tick.refusals[-1], now.ns
        watch.device_probes += tick.header.probes
        probed = watch.probe and watch.probe.epoch == tick.header.epoch
        offset_ns = watch.probe.offset_ns if watch.probe and probed else tick.header.wall_offset_ns
        start_ns = recording.start.ns if recording else None
        for (info, payload), content in zip(tick.batches, samples, strict=True):
            stream = self.watch(catalogue[info.stream_id])
            stream.see(info, content, offset_ns, start_ns, len(payload))
            self._added_bytes += info.unpacked_bytes(stream.stream.description)
        if self._added_bytes > _MOST_HELD_BYTES // 4:
            self._added_bytes = 0
            self._drop_the_largest()

    def _drop_the_largest(self) -> None:
        """Limit the memory. Only the live view loses these samples; they are still stored."""
        held = sorted(self.streams.values(), key=StreamWatch.held_bytes)
        for watch, total in zip(held, accumulate(map(StreamWatch.held_bytes, held)), strict=True):
            if total > _MOST_HELD_BYTES:
                watch.recent.clear()
                watch.latest = None

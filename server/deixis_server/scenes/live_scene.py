"""Follows the current scene, from agents' latest messages and the room that the hub loaded."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from deixis import codec
from deixis.clocks import SECOND_NS
from deixis.scene import ROOM_KIND, RoomDescription
from deixis.streams import Array, Samples
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.health import Health
from deixis_server.recording.live.monitor import Monitor, StreamWatch
from deixis_server.scenes import room_state
from deixis_server.scenes.room_state import HUB_FILE, RoomState, SceneMessage, SourceChoice
from deixis_server.scenes.rooms.library import Choices, Library
from deixis_server.storage import streams
from deixis_server.storage.database import Database
from deixis_server.storage.findings import Finding
from deixis_server.storage.streams import BatchInfo

# A room's geometry normally arrives within this time after its description.
_UPLOAD_NS = 5 * SECOND_NS


@dataclass(frozen=True)
class CurrentScene:
    """The current scene.

    `moved` also has the latest frame's moves. `watches` are the streams that are arriving.
    """

    staging: RoomState
    moved: RoomState
    messages: list[SceneMessage] = field(default_factory=list)
    watches: list[StreamWatch] = field(default_factory=list)
    awaited_geometry: frozenset[str] = frozenset()
    drawing: frozenset[str] = frozenset()


class SceneMonitor:
    """Keeps the current scene up to date, and finds its faults. Only the event loop may use it."""

    def __init__(
        self, database: Database, library: Library, writer: Writer, monitor: Monitor, health: Health
    ) -> None:
        self._database = database
        self._library = library
        self._writer = writer
        self._monitor = monitor
        self._health = health
        self._lock = asyncio.Lock()
        # For each stream, a key that identifies its last sample, and the parsed sample.
        self._messages: dict[str, tuple[object, SceneMessage | None]] = {}
        self._offsets_ns: dict[str, int] = {}
        self._stored: set[str] = set()
        # The library's change count and the loaded room at the last comparison, and then its
        # results.
        self._compared: tuple[int, RoomDescription | None] = (-1, None)
        self._choices, self._is_outdated = Choices(rooms=[]), False
        self.now = CurrentScene(RoomState(0), RoomState(0))

    async def refresh(self) -> CurrentScene:
        async with self._lock:
            listed = [stream for stream in self._health.status().streams if stream.id]
            watches = [self._monitor.streams[stream.id or ""] for stream in listed]
            own = [
                watch for watch in watches if room_state.is_room_stream(watch.stream.description)
            ]
            messages = self._of_hub() + [
                each for watch in own if (each := await self._of_agent(watch))
            ]
            drawing = {w.stream.agent for w in watches if room_state.is_moves(w.stream.description)}
            current = room_state.stagings(messages, drawing)[-1]
            objects = current.room.objects if current.room else ()
            if awaited := {each.geometry for each in objects if each.geometry} - self._stored:
                self._stored |= await asyncio.to_thread(self._library.stored, awaited)
            changes, filed = self._library.changes, current.room
            filed = filed if current.source == HUB_FILE else None
            if changes != self._compared[0] or filed is not self._compared[1]:
                self._choices, self._is_outdated = await asyncio.to_thread(self._compare, filed)
                self._compared = (changes, filed)
            states = (stream.state in ("live", "not_stored") for stream in listed)
            arriving = [watch for watch, is_so in zip(watches, states, strict=True) if is_so]
            moved, awaited = self._moved(current, arriving), awaited - self._stored
            self.now = CurrentScene(
                current, moved, messages, arriving, frozenset(awaited), frozenset(drawing)
            )
            return self.now

    def findings(self) -> list[Finding]:
        now, current = self.now, self.now.staging
        found = [
            Finding(code="bad_room", subject=each.source, message=f"{each.problem} Fix its sender.")
            for each in now.messages
            if each.problem
        ]

        def warn(code: str, subject: str, message: str) -> None:
            found.append(Finding(code=code, subject=subject, severity="warning", message=message))

        if current.room is None:
            able = {
                w.stream.agent
                for w in now.watches
                if room_state.is_room_stream(w.stream.description)
            }
            for agent in sorted(able)[:1]:
                warn("no_room", agent, f"{agent} has no room loaded. Pick one, and press Load.")
            return found
        name = current.room.name
        if self._is_outdated:
            message = f"The file or mocap origin of {name} was changed after it was loaded"
            warn("old_room", name, f"{message}, so sessions still get the old room. Press Load.")
        shown = {
            t.source: t.content.name for t in now.messages if isinstance(t.content, RoomDescription)
        }
        for agent in sorted(now.drawing - {current.source}):
            theirs = shown.get(agent, "its own")
            message = f"The room is {name} from {current.source}, but {agent} shows {theirs}."
            warn("other_room", agent, f"{message} Load that room, unless you intend this.")
        for choice in (
            each.content for each in now.messages if isinstance(each.content, SourceChoice)
        ):
            # A room from a file only disappears when the operator unloads it.
            if current.source in choice.over and choice.source != HUB_FILE:
                message = f"The room from {choice.source} has gone, so sessions are in {name}."
                warn("other_room", choice.source, f"{message} Load the room that you want.")
        if now.awaited_geometry and self._writer.clock.now().ns - self._room_sent_ns() > _UPLOAD_NS:
            message = (
                f"The geometry of {name} has not arrived completely. Keep {current.source} running."
            )
            warn("no_geometry", current.source, message)
        return found

    def not_loaded(self, typed: str, offered: Mapping[str, tuple[str, ...]]) -> list[Finding]:
        """Warn if a new session names a known room that is not loaded. This reads no database."""
        name, room = self._choices.meant_by(typed), self.now.staging.room
        known = {each.name for each in self._choices.rooms}.union(*offered.values())
        if name not in known or (room and room.name == name):
            return []
        instead = f"{room.name} was" if room else "no room was"
        message = f"The room was given as {name}, but {instead} loaded at Record."
        return [Finding(code="room_not_loaded", subject=name, severity="warning", message=message)]

    def _compare(self, loaded: RoomDescription | None) -> tuple[Choices, bool]:
        """Return the known rooms, and whether the loaded room's file has changed since its load."""
        latest = loaded and self._library.as_loaded(loaded.name)
        # The room is serialised and parsed as the loaded one was, because that can round its
        # rotations.
        text = latest.model_dump_json(exclude_defaults=True) if latest else ""
        is_outdated = (
            bool(text) and room_state.parse(0, HUB_FILE, ROOM_KIND, text).content != loaded
        )
        return self._library.choices({}), is_outdated

    def _room_sent_ns(self) -> int:
        return next(
            each.time_ns for each in self.now.messages if each.content is self.now.staging.room
        )

    def _of_hub(self) -> list[SceneMessage]:
        found = []
        for kind, (at, _, content) in self._writer.ingest.staged.items():
            if self._messages.get(kind, (None,))[0] != at:
                self._messages[kind] = (at, room_state.parse(at.ns, HUB_FILE, kind, content))
            found.append(self._messages[kind][1])
        return [each for each in found if each]

    async def _of_agent(self, watch: StreamWatch) -> SceneMessage | None:
        stream = watch.stream
        run = self._writer.ingest.agents[stream.agent].run
        info, samples = watch.latest_info, watch.latest
        seen = (info, samples) if info and samples is not None and info.run == run else None
        mark = (run, seen and seen[0].sequence)
        if self._messages.get(stream.id, (None,))[0] != mark:
            # A message from before the hub restarted is only in the database.
            found = seen or await self._stored_sample(watch, run)
            message = await asyncio.to_thread(self._parse, watch, *found) if found else None
            self._messages[stream.id] = (mark, message)
        return self._messages[stream.id][1]

    async def _stored_sample(
        self, watch: StreamWatch, run: str
    ) -> tuple[BatchInfo, Samples] | None:
        def read() -> streams.Batch | None:
            with self._database.read() as tx:
                info = streams.last_filled_of_run(tx, watch.stream.id, run)
                sound = streams.read_batches(tx, *info[:3], info.sequence) if info else []
                return next(iter(sound), None)

        if not (batch := await asyncio.to_thread(read)):
            return None
        info, description = batch.info, watch.stream.description
        sizes = (info.sample_count, info.row_count)
        return info, codec.decode(description, batch.payload, info.encoding, *sizes)

    def _parse(self, watch: StreamWatch, info: BatchInfo, samples: Samples) -> SceneMessage:
        text, stream = _last_rows(samples)["values"].tobytes(), watch.stream
        return room_state.parse(
            self._hub_ns(watch, info), stream.agent, stream.description.kind, text
        )

    def _moved(self, current: RoomState, watches: list[StreamWatch]) -> RoomState:
        for watch in (each for each in watches if each.stream.agent == current.source):
            info, samples = watch.latest_info, watch.latest
            if not (room_state.is_moves(watch.stream.description) and info and samples):
                continue
            if self._hub_ns(watch, info) >= current.sent_ns:
                rows = _last_rows(samples)
                return current.with_moves(rows["instance"], rows["values"])
        return current

    def _hub_ns(self, watch: StreamWatch, info: BatchInfo) -> int:
        """Return the last sample's hub time.

        An epoch keeps one offset, so samples stay in order.
        """
        agent = self._monitor.agents.get(watch.stream.agent)
        probe = agent.probe if agent and agent.probe and agent.probe.epoch == info.epoch else None
        offset_ns = probe.offset_ns if probe else info.wall_offset_ns
        return info.last_host_ns + self._offsets_ns.setdefault(info.epoch, offset_ns)


def _last_rows(samples: Samples) -> dict[str, Array]:
    first = samples.rows - (1 if samples.counts is None else samples.counts[-1])
    return {name: array[first:] for name, array in samples.arrays.items()}

"""The operator's commands to the scene: load a room, reset it, and move an object."""

import asyncio
from collections.abc import Mapping

from deixis.clocks import Instant
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.scene import (
    ROOM_KIND,
    Arrangement,
    ObjectDescription,
    RoomDescription,
)
from deixis.simulator_commands import Load, Move, Order, Picture, Replay, Reset
from deixis_server.recording.agent_commands import AgentCommands
from deixis_server.recording.ingest.state import IngestState
from deixis_server.recording.ingest.writer import Writer
from deixis_server.scenes.graph import some
from deixis_server.scenes.live_scene import CurrentScene, SceneMonitor
from deixis_server.scenes.room_state import HUB_FILE, KINDS, Content, RoomState, SourceChoice
from deixis_server.scenes.rooms.library import Library
from deixis_server.storage.rooms import HubSceneMessage

# An agent's samples arrive one tick after its reply.
_SAMPLES_WITHIN_S, _POLL_S = 5, 0.05


class SceneCommands:
    """Runs the commands, on a simulator or on the hub's own room.

    Only the event loop may use it.
    """

    def __init__(
        self, library: Library, scene: SceneMonitor, simulators: AgentCommands, writer: Writer
    ) -> None:
        self._library = library
        self._scene = scene
        self._simulators = simulators
        self._writer = writer
        self._loading: str | None = None
        self._changing = asyncio.Lock()

    def loadable(self) -> dict[str, tuple[str, ...]]:
        """Return the rooms that each agent can load.

        Agents that draw frames come first, because participants see the rooms that they load.
        """
        drawing = self._scene.now.drawing
        offers = self._simulators.able_to("load").items()
        return dict(sorted(offers, key=lambda offer: offer[0] not in drawing))

    async def load(self, name: str, source: str | None = None) -> None:
        self._check_idle()
        self._loading = name
        try:
            async with self._changing:
                await self._scene.refresh()
                choices = await asyncio.to_thread(self._library.choices, self.loadable())
                await self._load(choices.meant_by(name), source)
        finally:
            self._loading = None

    async def unload(self) -> None:
        current, room = await self.current()
        if current.source != HUB_FILE:
            raise ConflictError(f"{room.name} is shown by {current.source}. Stop that agent.")
        await self._store(None)
        await self._scene.refresh()

    async def reset(self) -> None:
        self._check_idle()
        async with self._changing:
            current, _ = await self.current()
            if current.source == HUB_FILE:
                await self._store(Arrangement())
            else:
                await self._command(current.source, Reset())

    async def move(self, called: str, pose: tuple[float, ...]) -> None:
        """Move an object. If `pose` is only a position, the object keeps its rotation."""
        self._check_idle()
        async with self._changing:
            current, room = await self.current()
            aliases = (await asyncio.to_thread(self._library.settings, room.name)).aliases
            each = _resolve(called, room, aliases)
            now = self._scene.now.moved.changes.get(each.name) or each.state()
            order = Move(name=each.name, pose=(*pose, *now.pose[len(pose) :]))
            if current.source == HUB_FILE:
                moved = now.model_copy(update={"pose": order.pose, "rests_on": ()})
                await self._store(Arrangement(changes=current.changes | {each.name: moved}))
            else:
                await self._command(current.source, order)

    async def replay(self, order: Replay) -> Picture:
        able = [a for a, rooms in self._simulators.able_to("replay").items() if order.room in rooms]
        if not able:
            raise ConflictError(
                f"No connected agent can replay {order.room}. Start `deixis agent thor` with a "
                "build that has it, or use another renderer."
            )
        if (picture := (await self._simulators.command(able[0], order)).picture) is None:
            raise ConflictError(f"{able[0]} answered without a picture. Upgrade it.")
        return picture

    async def current(self) -> tuple[RoomState, RoomDescription]:
        current = (await self._scene.refresh()).staging
        if current.room is None:
            raise NotFoundError(
                "No room is loaded. Pick one in the dashboard, or POST /scene/load."
            )
        return current, current.room

    def _check_idle(self) -> None:
        if self._loading:
            raise ConflictError(f"{self._loading} is still being loaded. Wait for it.")

    async def _load(self, name: str, source: str | None) -> None:
        origin = (await asyncio.to_thread(self._library.settings, name)).mocap_origin
        for agent, rooms in self.loadable().items():
            if name in rooms and source in (None, agent):
                return await self._command(agent, Load(room=name, mocap_origin=origin))
        filed = await asyncio.to_thread(self._library.as_loaded, name)
        if filed is None or source not in (None, HUB_FILE):
            raise NotFoundError(
                f"{source or 'No simulator'} {'does not have' if source else 'or file has'} the "
                f"room {name!r}. Start the Unity bridge or `deixis agent thor`, or add its file."
            )
        return await self._store(filed, self._choice(HUB_FILE))

    def _choice(self, source: str) -> SourceChoice:
        return SourceChoice(source=source, over=tuple(sorted(self._scene.now.drawing - {source})))

    async def _command(self, agent: str, order: Order) -> None:
        """Send a command, and wait until the scene shows it, so that the next session has it."""
        awaited = RoomDescription if isinstance(order, Load) else Arrangement

        def latest(now: CurrentScene) -> list[int]:
            return [
                t.time_ns
                for t in now.messages
                if t.source == agent and isinstance(t.content, awaited)
            ]

        before = latest(self._scene.now)
        await self._simulators.command(agent, order)
        if isinstance(order, Load):
            # The hub's own room is unloaded too, or it would return when that agent stops.
            await self._store(self._choice(agent), None)
        for _ in range(round(_SAMPLES_WITHIN_S / _POLL_S)):
            if latest(await self._scene.refresh()) != before:
                return
            await asyncio.sleep(_POLL_S)
        raise ConflictError(f"{agent} ran the command, but sent no new scene. See the alarms.")

    async def _store(self, *contents: Content | None) -> None:
        kinds: dict[type, str] = {model: kind for kind, model in KINDS.items()}

        def store(ingest: IngestState, at: Instant) -> None:
            for each in contents:
                text = each.model_dump_json(exclude_defaults=True) if each else ""
                ingest.stage(HubSceneMessage(at, kinds.get(type(each), ROOM_KIND), text))

        await asyncio.to_thread(self._writer.perform, store)


def _resolve(
    called: str, room: RoomDescription, aliases: Mapping[str, tuple[str, ...]]
) -> ObjectDescription:
    known = [each for each in room.objects if each.name == called] or [
        each
        for each in room.objects
        if called.casefold() in map(str.casefold, aliases.get(each.name, ()))
    ]
    if len(known) > 1:
        names = some(tuple(each.name for each in known))
        raise BadInputError(f"{called!r} is an alias of {names}. Name one.")
    if not known:
        raise NotFoundError(f"{room.name} has no object {called!r}. GET /api/v1/scene lists them.")
    return known[0]

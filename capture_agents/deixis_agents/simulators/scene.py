"""A VR scene as the Unity bridge sends one: the demo's room, each frame, and what moves in it."""

from concurrent.futures import ThreadPoolExecutor

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, NotFoundError
from deixis.scene import ObjectState, RoomDescription, ScenePose, frame_stream, moves_stream
from deixis.simulator_commands import Load, Move, Order, Reset
from deixis_agents.runtime.collector import Collector
from deixis_agents.scene import SceneSender
from deixis_agents.simulators import demo_room, wearables
from deixis_agents.simulators.demo_room import VACUUM
from deixis_agents.simulators.script import load_room_file
from deixis_agents.simulators.uploader import Uploader

_PERIOD_NS = SECOND_NS // wearables.HEADSET_HZ
_FOV_DEG, _SIZE_PX = 80, (1280, 960)
_NO_TIMECODE = (-1, -1, -1, -1)


class SimulatedScene:
    def __init__(self, hub: str, token: str, zero_ns: int) -> None:
        self._hub = hub
        self._token = token
        self._zero_ns = zero_ns
        self._glb = load_room_file()

    def __call__(self, collector: Collector) -> None:
        engine = Engine(collector, demo_room.describe(self._glb), self._zero_ns)
        uploader = Uploader(self._hub, self._token, self._glb, collector)
        collector.commands.offer([demo_room.NAME], ["load", "reset", "move"])
        with ThreadPoolExecutor(1) as pool:
            uploading = pool.submit(uploader.run)
            try:
                due_ns = self._zero_ns
                while not (collector.stopping.is_set() or uploading.done()):
                    now_ns = collector.clock.counter_ns()
                    # Late frames are caught up, so that a busy PC does not look like a failing
                    # simulator.
                    due_ns = max(due_ns + _PERIOD_NS, now_ns - SECOND_NS // 4)
                    collector.commands.serve(engine.obey, max(0, due_ns - now_ns) / SECOND_NS)
                    engine.draw(collector.clock.counter_ns())
            finally:
                uploader.stopping.set()
        uploading.result()


class Engine:
    """The vacuum's round begins anew with a load or reset, and ends when it is moved."""

    def __init__(self, collector: Collector, room: RoomDescription, zero_ns: int) -> None:
        self._collector = collector
        self._room = room
        self._states = {each.name: each.state() for each in room.objects}
        self._vacuum_id = list(self._states).index(VACUUM) + 1
        self._sender = SceneSender(collector)
        self._moves = collector.open(moves_stream())
        self._frames = collector.open(frame_stream("main"))
        self._load(None)
        self._restart(zero_ns)

    def obey(self, order: Order) -> None:
        match order:
            case Load(room=name) if name != self._room.name:
                raise NotFoundError(f"It has no room {name!r}, only {self._room.name!r}.")
            case Load():
                self._load(order.mocap_origin)
                self._restart(self._collector.clock.counter_ns())
            case Reset():
                self._restart(self._collector.clock.counter_ns())
                self._sender.arrange({})
            case Move(name=name) if name not in self._states:
                raise NotFoundError(f"The room has no object {name!r}.")
            case Move():
                self._drives &= order.name != VACUUM
                self._changes[order.name] = ObjectState(pose=order.pose)
                self._sender.arrange(self._changes)
            case _:
                raise BadInputError(f"It cannot {order.action}.")

    def draw(self, host_ns: int) -> None:
        moved = self._drive(host_ns) if self._drives else []
        self._moves.add(moved, host_ns=host_ns, instance=[self._vacuum_id] * len(moved))
        reading = self._collector.news.timecode(host_ns)
        self._frames.add(
            self._headset_room,
            host_ns=host_ns,
            fov_deg=_FOV_DEG,
            size_px=_SIZE_PX,
            timecode=reading.label if reading else _NO_TIMECODE,
            engine_frame=self._frames.next_frame,
        )

    def _load(self, mocap_origin: ScenePose | None) -> None:
        origin = mocap_origin or geometry.IDENTITY
        self._headset_room = geometry.compose(origin, wearables.ROOM)
        self._room = self._room.model_copy(update={"mocap_origin": origin})
        self._sender.describe(self._room)

    def _restart(self, host_ns: int) -> None:
        self._changes: dict[str, ObjectState] = {}
        self._drives, self._since_ns, self._last_pose = True, host_ns, self._states[VACUUM].pose

    def _drive(self, host_ns: int) -> list[ScenePose]:
        """Move the vacuum. Returns its pose, unless it is where it was arranged."""
        home = self._states[VACUUM]
        pose = demo_room.vacuum_pose(home.pose, (host_ns - self._since_ns) / SECOND_NS)
        rests, self._last_pose = pose == self._last_pose, pose
        if pose == self._changes.get(VACUUM, home).pose:
            return []
        if not rests:
            return [pose]
        self._changes[VACUUM] = home.model_copy(update={"pose": pose})
        if pose == home.pose:
            del self._changes[VACUUM]
        self._sender.arrange(self._changes, host_ns)
        return []

"""Checks that a real build behaves as the rest of this package assumes."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from deixis import geometry, thor
from deixis.errors import DeixisError, NotFoundError
from deixis.scene import Box, ObjectDescription, ObjectState, RoomDescription
from deixis.simulator_commands import Picture, Replay
from deixis.streams import Array
from deixis_thor import depth_and_ids, object_states
from deixis_thor.live import LiveRoom
from deixis_thor.replay import Replayer
from deixis_thor.settings import ThorSettings
from deixis_thor.unity import Unity

_USUAL_ROOM = "FloorPlan209"
_WIDTH, _HEIGHT, _FOV_DEG = 400, 300, 70
_FOCAL_PX = _HEIGHT / 2 / math.tan(math.radians(_FOV_DEG) / 2)
# THOR's boxes are those of colliders, which a mesh can overhang.
_OVERHANG_M = 0.05
_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))

Outcome = tuple[bool | np.bool_, str]


@dataclass(frozen=True)
class SelfTestResult:
    name: str
    passed: bool
    detail: str


def run_checks(settings: ThorSettings, room: str | None) -> Iterator[SelfTestResult]:
    """Ends early only if Unity does not start or the room does not load."""
    with closing(_SelfTest(settings, room)) as trial:
        needed = (trial.start, trial.load)
        others = (trial.move, trial.reset, trial.cameras, trial.depth, trial.masks, trial.colours)
        for check in (*needed, *others, trial.replay, trial.states, trial.beside):
            try:
                passed, detail = check()
            except DeixisError as error:
                passed, detail = False, str(error)
            yield SelfTestResult(check.__name__, bool(passed), detail)
            if not passed and check in needed:
                return


def _raised(state: ObjectState, height_m: float) -> ObjectState:
    x, y, *rest = state.pose
    return state.model_copy(update={"pose": (x, y + height_m, *rest)})


def _in_camera(each: ObjectDescription, box: Box, camera: Array) -> Array:
    """The corners of an object's box, grown by the overhang, in the camera's frame."""
    half_axes = np.array(box.half_axes)
    lengths_m = np.maximum(np.linalg.norm(half_axes, axis=1, keepdims=True), 1e-9)
    corners = box.centre + _SIGNS @ (half_axes * (1 + _OVERHANG_M / lengths_m))
    seen = geometry.compose(geometry.invert(camera), each.pose)
    return np.asarray(seen[:3] + geometry.turn(seen, corners))


class _SelfTest:
    room: RoomDescription

    def __init__(self, settings: ThorSettings, room: str | None) -> None:
        self._settings, self._name = settings, room or ""
        self._unity = Unity(settings)
        self._live, self._replayer = LiveRoom(self._unity), Replayer(self._unity)
        self._eye = [0.0, 0.0, 0.0]
        self._around: list[Picture] = []

    def close(self) -> None:
        self._unity.close()

    def start(self) -> Outcome:
        rooms = list(self._unity.rooms())
        self._name = self._name or (_USUAL_ROOM if _USUAL_ROOM in rooms else "".join(rooms[:1]))
        return bool(rooms), f"{self._unity.build} has {len(rooms)} rooms."

    def load(self) -> Outcome:
        self.room = self._live.load(self._name, None, {})
        self._eye = [self._unity.event.metadata["cameraPosition"][axis] for axis in "xyz"]
        return True, f"{self.room.name} has {len(self.room.objects)} objects, each of its own name."

    def move(self) -> Outcome:
        each = self._sample()
        wanted = _raised(each.state(), 0.5)
        self._live.move(each.name, wanted.pose)
        self._live.poll()
        changes = self._live.changes
        off_m, off_deg = geometry.apart(changes.get(each.name, each).pose, wanted.pose)
        gone = sum(state.absent for state in changes.values())
        return (
            bool(off_m < 1e-3 and off_deg < 0.1) and not gone,
            f"{each.name} is {off_m * 1e3:.1f} mm and {off_deg:.2f} degrees from where it was put; "
            f"{gone} objects vanished.",
        )

    def reset(self) -> Outcome:
        before, after = (
            object_states.states_of(self.room),
            object_states.states_of(self._live.reset()),
        )
        wrong = object_states.displaced(before, after, 0.01, 2) | (before.keys() ^ after.keys())
        return not wrong, f"{len(wrong)} objects are not as they were first loaded."

    def cameras(self) -> Outcome:
        unity = self._unity
        unity.load(self._name, (_WIDTH, _HEIGHT))
        told = unity.event.metadata
        turn = {"x": told["agent"]["cameraHorizon"], "y": told["agent"]["rotation"]["y"], "z": 0}
        where = {"position": told["cameraPosition"], "rotation": turn}
        unity.step("AddThirdPartyCamera", **where, fieldOfView=told["fov"])
        event = unity.step("Pass")
        if event.depth_frame is None or not event.third_party_depth_frames:
            return False, "Unity sent no depth."
        ratios = event.third_party_depth_frames[0] / np.maximum(event.depth_frame, 1e-6)
        alike = np.mean(np.abs(ratios - 1) < 0.002)
        return (
            alike > 0.95,
            f"A third-party camera has the agent camera's depth in {alike:.1%} of pixels "
            f"(median ratio {np.median(ratios):.4f}).",
        )

    def depth(self) -> Outcome:
        x, y, z = self._eye
        middle = np.s_[_HEIGHT // 2 - 2 : _HEIGHT // 2 + 2, _WIDTH // 2 - 2 : _WIDTH // 2 + 2]
        low_m, high_m = (
            np.median(self._arrays(thor.camera_pose((x, y + up_m, z), (90, 0, 0)))[1][middle])
            for up_m in (-0.25, 0.25)
        )
        rise_m = high_m - low_m
        return abs(rise_m - 0.5) < 1e-3, f"Rising 500 mm adds {rise_m * 1e3:.2f} mm of depth."

    def masks(self) -> Outcome:
        """Check the instance masks in every direction, with a rolled camera."""
        inside = []
        described = {each.name: each for each in self.room.objects if each.kind != "Floor"}
        for yaw_deg in range(0, 360, 90):
            camera = thor.camera_pose(self._eye, (25, yaw_deg + 10, 20))
            picture = self._draw(camera)
            self._around.append(picture)
            _, depth_m, instances = picture.arrays(_WIDTH, _HEIGHT)
            for number, name in enumerate(picture.names, 1):
                if (each := described.get(name)) is None or each.box is None:
                    continue
                corners = _in_camera(each, each.box, camera)
                if (deep_m := -corners[:, 2]).min() < 0.05:
                    continue
                places = corners[:, :2] / deep_m[:, None] * (_FOCAL_PX, -_FOCAL_PX)
                bounds = np.column_stack([places + np.array([_WIDTH, _HEIGHT]) / 2, deep_m])
                rows, columns = np.nonzero(instances == number)
                pixels = np.column_stack([columns + 0.5, rows + 0.5, depth_m[rows, columns]])
                within = (pixels >= bounds.min(axis=0)) & (pixels <= bounds.max(axis=0))
                inside.append(within.all(axis=1).mean() > 0.8)
        return (
            len(inside) >= 3 and sum(inside) >= 0.8 * len(inside),
            f"{sum(inside)} of {len(inside)} masks, with their depths, lie in their projected box.",
        )

    def colours(self) -> Outcome:
        shares = [self._mask(picture, depth_and_ids.UNKNOWN).mean() for picture in self._around]
        share = np.mean(shares or [1])
        return share < 0.01, f"{share:.2%} of pixels have a colour that names no object."

    def replay(self) -> Outcome:
        """Check an object in the middle of the picture, then moved aside, then removed."""
        each = self._sample()
        camera = thor.camera_pose(self._eye, (90, 0, 0))
        centre = geometry.turn(each.pose, each.box.centre if each.box else (0, 0, 0))
        columns = []
        for aside_m in (0, 0.3):
            position = camera[:3] + geometry.turn(camera, (aside_m, 0, -0.6)) - centre
            state = ObjectState(pose=(*position.tolist(), *each.pose[3:]))
            columns.append(self._column(self._draw(camera, {each.name: state}), each.name))
        hidden = self._draw(camera, {each.name: state.model_copy(update={"absent": True})})
        expected = _WIDTH / 2 + np.array([0, 0.3]) / 0.6 * _FOCAL_PX
        off_px, shown = np.abs(columns - expected).max(), each.name in hidden.names
        return (
            off_px < 30 and not shown,
            f"{each.name} is drawn within {off_px:.0f} px of where it was put, and is "
            f"{'still there' if shown else 'gone'} when absent.",
        )

    def states(self) -> Outcome:
        wanted = {}
        for key in ("open", "on"):
            for each in [each for each in self.room.objects if key in each.states][:1]:
                wanted[each.name] = ObjectState(pose=each.pose, states={key: not each.states[key]})
        self._draw(thor.camera_pose(self._eye, (0, 0, 0)), wanted)
        wrong = object_states.unswitched(self._unity, wanted)
        return not wrong, f"{len(wanted) - len(wrong)} of {len(wanted)} objects opened or switched."

    def beside(self) -> Outcome:
        if self._unity.is_editor:
            return True, "The Editor needs no second Unity."
        with closing(Unity(self._settings)) as second:
            second.load(self._name, (_WIDTH, _HEIGHT))
            self._unity.step("Pass")
        return True, "A second Unity, for replays, runs beside the first."

    def _sample(self) -> ObjectDescription:
        """The pickupable object nearest to 20 cm across."""
        sizes_m = {
            row: np.linalg.norm(each.box.half_axes, axis=1)
            for row, each in enumerate(self.room.objects)
            if "pickupable" in each.traits and each.box
        }
        if not sizes_m:
            raise NotFoundError(f"Nothing in {self._name} can be picked up. Give another --room.")
        return self.room.objects[min(sizes_m, key=lambda row: np.abs(sizes_m[row] - 0.1).max())]

    def _draw(self, camera: Array, changes: object_states.States | None = None) -> Picture:
        order = Replay(
            room=self._name,
            objects={**object_states.states_of(self.room), **(changes or {})},
            camera=camera.tolist(),
            fov_deg=_FOV_DEG,
            width=_WIDTH,
            height=_HEIGHT,
        )
        return self._replayer.draw(order)

    def _arrays(self, camera: Array) -> tuple[Array, Array, Array]:
        return self._draw(camera).arrays(_WIDTH, _HEIGHT)

    def _mask(self, picture: Picture, name: str) -> Array:
        number = picture.names.index(name) + 1 if name in picture.names else -1
        return np.asarray(picture.arrays(_WIDTH, _HEIGHT)[2] == number)

    def _column(self, picture: Picture, name: str) -> float:
        columns = np.nonzero(self._mask(picture, name))[1]
        return float(columns.mean()) if len(columns) else math.inf

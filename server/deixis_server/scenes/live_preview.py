"""The live scene for the dashboard: which objects have moved, and what each wearer looks at."""

import asyncio
import logging
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
from pydantic import Field

from deixis import geometry
from deixis.errors import DeixisError
from deixis.fields import Frozen, Role
from deixis.rig import Rig
from deixis.scene import RoomDescription, ScenePose
from deixis.streams import Array, StreamDescription
from deixis_server.scenes import room_state
from deixis_server.scenes.graph import label_of
from deixis_server.scenes.live_scene import CurrentScene, SceneMonitor
from deixis_server.scenes.room_state import RoomState
from deixis_server.scenes.rooms.library import Library
from deixis_server.scenes.rooms.room import place
from deixis_server.scenes.targets.bodies import CapsuleBody, hit_limbs
from deixis_server.scenes.targets.moving_room import Tracer
from deixis_server.scenes.targets.participants import gaze_rays, is_body, is_gaze
from deixis_server.session.samples import pose_tracks
from deixis_server.storage.calibrations import Calibration

log = logging.getLogger(__name__)

Point = tuple[float, float, float]


class LiveGaze(Frozen):
    """A wearer's gaze in the room. If it hits nothing, `target`, `label` and `point` are null."""

    wearer: Role
    origin: Point
    target: str | None = None
    label: str | None = None
    point: Point | None = None


class LiveScene(Frozen):
    room: str
    source: str
    key: str = Field(description="Changes when the outline does")
    placement: ScenePose | None = Field(description="The room's pose in mocap, or null if unknown")
    poses: dict[str, ScenePose] = Field(description="Of objects that are not as in the outline")
    absent: list[str]
    looks: list[LiveGaze]


class _Latest(NamedTuple):
    agent: str
    wearer: Role | None
    description: StreamDescription
    arrays: dict[str, Array]


@dataclass(frozen=True)
class LatestSamples:
    """The last sample of each stream. It is a copy, so that another thread can use it."""

    staging: RoomState
    latest: list[_Latest]
    calibrations: Mapping[Role, Calibration]

    @classmethod
    def of(
        cls, now: CurrentScene, rig: Rig, calibrations: Mapping[Role, Calibration]
    ) -> "LatestSamples":
        latest = [
            _Latest(
                watch.stream.agent,
                rig.wearer(watch.stream.description),
                watch.stream.description,
                {name: array[-1:] for name, array in watch.latest.arrays.items()},
            )
            for watch in now.watches
            if watch.latest and watch.latest.rows and not watch.stream.description.ragged
        ]
        return cls(now.moved, latest, calibrations)

    def mocap(self) -> Array | None:
        """Return mocap's origin in the room, by the same rules as in a recorded session."""
        for wearer, calibration in self.calibrations.items():
            if (origin := self._origin(wearer)) is not None and self._room_of(wearer) is not None:
                return geometry.compose(origin, geometry.invert(calibration.alignment.room))
        stated = self.staging.room and self.staging.room.mocap_origin
        return np.array(stated) if stated else None

    def gaze(self, wearer: Role) -> Array | None:
        head, eyes = self._worn(wearer, pose_tracks.is_headset), self._worn(wearer, is_gaze)
        outer, room, mocap = self._origin(wearer), self._room_of(wearer), self.mocap()
        if outer is None and room is not None and mocap is not None:
            outer = geometry.compose(mocap, room)
        if outer is None or not head or not eyes or not np.all(head.arrays.get("valid", 1)):
            return None
        pose = geometry.compose(outer, head.arrays["values"])
        ray = geometry.carry_rays(pose, gaze_rays(eyes.arrays))
        return ray if np.isfinite(ray).all() else None

    def others(self, wearer: Role) -> dict[str, _Latest]:
        heads = {each.head: role for role, each in self.calibrations.items()}
        bodies = {
            each.wearer or heads.get(name := each.description.name) or name.rpartition("/")[2]: each
            for each in self.latest
            if is_body(each.description)
        }
        return {who: each for who, each in bodies.items() if who != wearer}

    def _worn(self, wearer: Role, wanted: Callable[[StreamDescription], bool]) -> _Latest | None:
        worn = [e for e in self.latest if wanted(e.description) and (e.wearer or "main") == wearer]
        return min(worn, key=lambda each: each.agent != self.staging.source, default=None)

    def _origin(self, wearer: Role) -> Array | None:
        frame = self._worn(wearer, room_state.is_frame)
        own = (
            frame and frame.agent == self.staging.source and geometry.usable(frame.arrays["values"])
        )
        return frame.arrays["values"][0] if frame and own else None

    def _room_of(self, wearer: Role) -> Array | None:
        head, made = self._worn(wearer, pose_tracks.is_headset), self.calibrations.get(wearer)
        fits = head and made and made.headset == head.description.name
        return np.array(made.alignment.room) if made and fits else None


class LiveSceneBuilder:
    """Casts gaze rays on a thread while a dashboard asks. A viewer never waits for the result."""

    def __init__(
        self,
        library: Library,
        scene: SceneMonitor,
        glimpse: Callable[[CurrentScene], LatestSamples],
    ) -> None:
        self._library = library
        self._scene = scene
        self._glimpse = glimpse
        self._latest: LiveScene | None = None
        self._task: asyncio.Task[None] | None = None
        self._tracer: tuple[RoomDescription, frozenset[str], Tracer, int] | None = None
        self._failure = ""

    def latest(self) -> LiveScene | None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._renew())
        room = self._scene.now.staging.room
        return self._latest if self._latest and room and self._latest.room == room.name else None

    async def _renew(self) -> None:
        try:
            now = await self._scene.refresh()
            room, glimpse = now.staging.room, self._glimpse(now)
            self._latest = await asyncio.to_thread(self._look, room, glimpse, now) if room else None
        # It is only logged, because the room's routes show a viewer the same error.
        except Exception as error:
            if self._failure != (failure := str(error)):
                log.error(
                    "The room cannot be shown: %s",
                    error,
                    exc_info=not isinstance(error, DeixisError),
                )
            self._latest, self._failure = None, failure

    def _look(self, room: RoomDescription, glimpse: LatestSamples, now: CurrentScene) -> LiveScene:
        kept, awaited = self._tracer, now.awaited_geometry
        if kept is None or kept[0] is not room or kept[1] != awaited:
            digest = zlib.crc32((room.model_dump_json() + str(len(awaited))).encode())
            kept = self._tracer = (room, awaited, Tracer(self._library.store.furnish(room)), digest)
        aliases, mocap = self._library.settings(room.name).aliases, glimpse.mocap()
        changes = glimpse.staging.changes
        looks = []
        for wearer in get_args(Role):
            if (ray := glimpse.gaze(wearer)) is None:
                continue
            (instance,), (distance_m,) = kept[2].cast(ray, [changes], np.zeros(1, int))
            hit = room.objects[instance - 1]
            found = [(distance_m, hit.name, label_of(hit, aliases))]
            for who, body in glimpse.others(wearer).items():
                if mocap is None:
                    break
                figure = CapsuleBody(body.description)
                joints = place(mocap, figure.joints(figure.global_poses(body.arrays["values"])))
                if figure.has_eyes_at(joints[0], ray[0, :3]):
                    continue
                (limb,), (away_m,) = hit_limbs(figure.coarse_limbs, joints, ray)
                found.append((away_m, f"{who}:{figure.coarse_limbs[limb].part}", who))
            distance_m, target, label = min(found)
            look = {"wearer": wearer, "origin": ray[0, :3].round(3).tolist()}
            if np.isfinite(distance_m):
                point = (ray[0, :3] + distance_m * ray[0, 3:]).round(3).tolist()
                look |= {"target": target, "label": label, "point": point}
            looks.append(LiveGaze.model_validate(look))
        return LiveScene(
            room=room.name,
            source=glimpse.staging.source,
            key=f"{zlib.crc32(repr(aliases).encode(), kept[3]):08x}",
            placement=None if mocap is None else geometry.invert(mocap).tolist(),
            poses={name: state.pose for name, state in changes.items()},
            absent=[each.name for each in room.objects if changes.get(each.name, each).absent],
            looks=looks,
        )

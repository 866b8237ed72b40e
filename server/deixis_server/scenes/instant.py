"""One instant of a session: its scene graph, and views of the room with the people in it."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.fields import Role
from deixis.streams import Array
from deixis_server.scenes.graph import SceneGraph, graph_of, missing_note
from deixis_server.scenes.history import History, RoomSpan
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rendering.views import RenderedView, Renderer
from deixis_server.scenes.rooms.assembly import GeometryStore, RoomGeometry
from deixis_server.scenes.rooms.room import Room, place
from deixis_server.scenes.targets.participants import ParticipantStreams, SceneWindow, TrackedPerson
from deixis_server.scenes.targets.ray_casting import Caster
from deixis_server.session.sync.timecode_axis import labels_at

Viewpoint = Literal[Role, "third"]

DEFAULT_FOV_DEG = 90.0
_ONLOOKER_FOV_DEG = 70.0
_ONLOOKER_M = 3.2
_ONLOOKER_RISE_RAD = 0.25
_OFF_WALLS_M = 0.15
_LARGE_TRIANGLES = 200_000
# Large views are drawn one at a time, to limit memory. A million triangles take 150 MB, and a
# million pixels 20 MB.
DRAWING_LARGE = threading.RLock()


class SceneInstant:
    def __init__(self, history: History, cast: ParticipantStreams, time_ns: int) -> None:
        self.staging, self.description = history.at(time_ns)
        self._time_ns = time_ns
        self._cast = cast
        act = RoomSpan(time_ns, time_ns + 1, self.staging.source, self.description)
        self._window = SceneWindow(history, cast, act)
        self._notes = history.doubts(act.source, act.start_ns, act.end_ns)
        self._notes += self._window.doubts()
        spans = history.recording.timeline.timecodes.spans
        self._timecode = str(labels_at(spans, np.array([time_ns]))[0][0]) if spans else None
        self._mocap: Array | None = None
        try:
            if np.isfinite(origin := self._window.mocap(np.array([time_ns]))[0]).all():
                self._mocap = origin
            elif cast.people:
                self._notes.append("Bodies are left out: the headset was not calibrated yet.")
        except ConflictError as error:
            self._notes += [f"Bodies are left out. {error}"] * bool(cast.people)

    def graph(self, aliases: Mapping[str, tuple[str, ...]]) -> SceneGraph:
        return graph_of(
            self.staging,
            self.description,
            aliases,
            mocap_origin=None if self._mocap is None else self._mocap.tolist(),
            time_ns=self._time_ns,
            timecode=self._timecode,
            notes=self._notes,
        )

    def view(
        self,
        store: GeometryStore,
        draw: Renderer,
        seen_from: Viewpoint | Array,
        size: tuple[int, int],
        fov_deg: float | None = None,
    ) -> RenderedView:
        """Draw a view from a participant's eyes, from a third-person camera, or from a pose."""
        furniture = store.furnish(self.description)
        triangles = sum(len(surface.faces) for own in furniture.surfaces for surface in own)
        is_large = triangles > _LARGE_TRIANGLES and draw is builtin.render
        with DRAWING_LARGE if is_large else nullcontext():
            return self._view(furniture, draw, seen_from, size, fov_deg)

    def _view(
        self,
        furniture: RoomGeometry,
        draw: Renderer,
        seen_from: Viewpoint | Array,
        size: tuple[int, int],
        fov_deg: float | None,
    ) -> RenderedView:
        room, bodies = furniture.arranged(self.staging.changes), self._bodies()
        notes = [*self._notes, *missing_note(furniture.missing)]
        who = seen_from if isinstance(seen_from, str) else "third"
        optics = self._window.optics(who, self._time_ns)
        placed_by, usual_deg = "request", DEFAULT_FOV_DEG
        if not isinstance(seen_from, str):
            pose = seen_from
        elif seen_from == "third":
            pose, placed_by, usual_deg = self._onlooker(room, bodies), "hub", _ONLOOKER_FOV_DEG
        else:
            pose, placed_by = self._window.eyes(seen_from, self._time_ns)
            if 1 <= np.max(optics.get("fov_deg", 0)) <= 170:
                usual_deg = float(np.max(optics["fov_deg"]))
        camera = Camera(
            pose=pose.tolist(), fov_deg=fov_deg or usual_deg, width=size[0], height=size[1]
        )
        objects = list(room.objects)
        for name, (person, joints) in bodies.items():
            own = name == who or bool(person.figure.has_eyes_at(joints, pose[:3]))
            objects += person.figure.objects(name, joints, without_head=own)
            if self._mocap is not None and not np.isfinite(joints).any():
                notes.append(f"Mocap did not track {name} then.")
        view = draw(Room(tuple(objects)), camera)
        about = {
            "room": self.description.name,
            "time_ns": self._time_ns,
            "time_s": self._time_ns / SECOND_NS,
            "timecode": self._timecode,
            "seen_from": who,
            "placed_by": placed_by,
            "recorded_camera": optics or None,
        }
        return replace(view, notes=(*notes, *view.notes), about=about)

    def _bodies(self) -> dict[str, tuple[TrackedPerson, Array]]:
        """Return each person's joints in the room.

        Of several skeletons, the tracked one is used.
        """
        found: dict[str, tuple[TrackedPerson, Array]] = {}
        for person in sorted(self._cast.people, key=lambda each: each.who):
            joints = self._window.joints(person, np.array([self._time_ns]))[0]
            joints = joints * np.nan if self._mocap is None else place(self._mocap, joints)
            if person.who not in found or np.isfinite(joints).any():
                found[person.who] = (person, joints)
        return found

    def _onlooker(self, room: Room, bodies: dict[str, tuple[TrackedPerson, Array]]) -> Array:
        """Place a camera as far away as the room allows, and to the side, to see both people."""
        roots = np.array([j[0] for _, j in bodies.values() if np.isfinite(j[0]).all()])
        if len(roots):
            middle = roots.mean(axis=0) + np.array([0, 0.3, 0])
        else:
            floor = np.array(self.description.mocap_origin or (0, 0, 0))[:3]
            middle = (floor if self._mocap is None else self._mocap[:3]) + np.array([0, 1.2, 0])
        angles = np.column_stack([np.linspace(0, 2 * np.pi, 24, False), [-_ONLOOKER_RISE_RAD] * 24])
        turns = Rotation.from_euler("YX", angles)
        ways = turns.apply((0, 0, 1))
        hits = Caster(room).cast(middle, ways)
        free_m = np.where(hits.instance > 0, hits.distance - _OFF_WALLS_M, np.inf)
        free_m = free_m.clip(0.1, _ONLOOKER_M)
        between = roots[-1] - roots[0] if len(roots) else np.zeros(3)
        best = np.argmax(free_m - np.abs(ways @ between) / max(1, np.linalg.norm(between)))
        return np.asarray(np.r_[middle + free_m[best] * ways[best], turns[best].as_quat()])

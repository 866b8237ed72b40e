"""Finds what rays hit in a still room, with Embree. Views and gaze targets both use it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deixis.errors import UnavailableError
from deixis.streams import Array
from deixis_server.scenes.rooms.room import Room, place

_NESTED_BOXES = 4
_PAST_M = 1e-4


class RayHits(NamedTuple):
    """One row per ray. If `instance` is 0, nothing was hit and the other fields are meaningless.

    `distance` is in lengths of the ray's direction. `surface` is an index into all surfaces of the
    room. `uv` are the barycentric weights of the face's second and third vertex.
    """

    instance: Array
    distance: Array
    surface: Array
    face: Array
    uv: Array
    normal: Array


class Caster:
    """Casts rays into one arrangement of a room. After objects have moved, make a new one."""

    def __init__(self, room: Room) -> None:
        self.surfaces = [surface for each in room.objects for surface in each.surfaces]
        counts = [len(each.surfaces) for each in room.objects]
        self._instances = np.repeat(np.arange(1, len(counts) + 1), counts)
        poses = [each.pose for each in room.objects for _ in each.surfaces]
        self._vertices = [place(p, s.vertices) for p, s in zip(poses, self.surfaces, strict=True)]
        self._is_box = np.array([False, *(each.is_box for each in room.objects)])
        self._whole = self._scene(range(1, len(counts) + 1))
        ids = room.instance_ids()
        # Boxes that hold the most come first, so that nested boxes are searched from the outside
        # in.
        holders = sorted((o for o in room.objects if o.holds), key=lambda each: -len(each.holds))
        self._held = [(ids[o.name], self._scene([ids[name] for name in o.holds])) for o in holders]

    def cast(self, origins: Array, directions: Array) -> RayHits:
        """Cast rays. A ray that starts inside a box leaves it freely, as a head can be in one."""
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.ascontiguousarray(np.broadcast_to(origins, directions.shape), np.float32)
        hits = self._first(self._whole, origins, directions)
        for _ in range(_NESTED_BOXES):
            leaving = np.einsum("ij,ij->i", hits.normal, directions) > 0
            if not len(rows := np.flatnonzero(leaving & self._is_box[hits.instance])):
                break
            passed = hits.distance[rows] + _PAST_M
            beyond = origins[rows] + passed[:, None] * directions[rows]
            _put(hits, rows, self._first(self._whole, beyond, directions[rows]))
            hits.distance[rows] += passed
        for instance, scene in self._held:
            if len(rows := np.flatnonzero(hits.instance == instance)):
                inner = self._first(scene, origins[rows], directions[rows])
                found = inner.instance > 0
                _put(hits, rows[found], RayHits(*(column[found] for column in inner)))
        return hits

    def _scene(self, instances: Sequence[int]) -> tuple[Any, Array]:
        """Build an Embree scene. Also return the surface index of each of its geometries."""
        try:
            from embreex import mesh_construction, rtcore_scene
        except ImportError as error:
            raise UnavailableError(
                "Rooms cannot be drawn here: embreex is missing, and has no build for Linux on "
                "Arm. Use an x86 PC or a Mac."
            ) from error
        scene = rtcore_scene.EmbreeScene(robust=True)
        numbers = np.flatnonzero(np.isin(self._instances, instances))
        for number in numbers:
            vertices, faces = self._vertices[number], self.surfaces[number].faces
            mesh_construction.TriangleMesh(
                scene, vertices.astype(np.float32), faces.astype(np.int32)
            )
        return scene, numbers

    def _first(self, scene: tuple[Any, Array], origins: Array, directions: Array) -> RayHits:
        found = scene[0].run(origins, directions, output=1)
        # Embree reports a miss as geometry -1.
        surface = np.append(scene[1], -1)[found["geomID"]]
        instance = np.append(self._instances, 0)[surface]
        uv = np.column_stack([found["u"], found["v"]])
        # Embree leaves the normal of a miss uninitialised.
        normal = np.where(instance[:, None] > 0, found["Ng"], 0)
        return RayHits(instance, found["tfar"], surface, found["primID"], uv, normal)


def _put(hits: RayHits, rows: Array, new: RayHits) -> None:
    for column, values in zip(hits, new, strict=True):
        column[rows] = values

"""Casts rays into a room with moving objects. Each ray has its own time.

All still objects form one Embree scene. Each moving object has its own scene, and rays are
transformed into that object's frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deixis import geometry
from deixis.scene import ObjectState
from deixis.streams import Array
from deixis_server.scenes.rooms import boxes
from deixis_server.scenes.rooms.assembly import RoomGeometry
from deixis_server.scenes.rooms.room import Room, SceneObject
from deixis_server.scenes.targets.ray_casting import Caster

_POSES_AT_ONCE = 2**18

Changes = Mapping[str, ObjectState]


class Moves(NamedTuple):
    """One row for each ray and object that was away from its arranged pose, ordered by ray."""

    ray: Array
    instance: Array
    pose: Array


NO_MOVES = Moves(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 7)))


class _StillScene(NamedTuple):
    key: object
    caster: Caster
    # For each instance, its box if a moving object inside it is visible, and otherwise NaN.
    open_boxes: Array


class Tracer:
    """Casts rays into one room. Only one thread at a time may use it."""

    def __init__(self, furniture: RoomGeometry) -> None:
        self.furniture = furniture
        self._objects = furniture.description.objects
        self._rows = {each.name: row for row, each in enumerate(self._objects)}
        # Each new moving object forces a rebuild of the still scene, so objects that can be picked
        # up count as moving from the start.
        self._meshes_moved = {
            row
            for row, each in enumerate(self._objects)
            if "pickupable" in each.traits and not furniture.is_box[row]
        }
        self._still: _StillScene | None = None
        self._own: dict[int, Caster] = {}

    def cast(
        self, rays: Array, arrangements: Sequence[Changes], chosen: Array, moves: Moves = NO_MOVES
    ) -> tuple[Array, Array]:
        """Return the instance that each unit ray hits, or 0, and its distance.

        `chosen` has the index of each ray's arrangement, and must not decrease.
        """
        good = geometry.usable(moves.pose) & (moves.instance > 0)
        moves = Moves(*(each[good & (moves.instance <= len(self._objects))] for each in moves))
        moving = set((np.unique(moves.instance) - 1).tolist())
        changed = {self._rows[n] for changes in arrangements for n in changes if n in self._rows}
        # A box at rest stays in the still scene, so that objects inside boxes are treated as in a
        # view.
        self._meshes_moved |= {row for row in moving | changed if not self.furniture.is_box[row]}
        movers = sorted(row for row in self._meshes_moved | moving if self.furniture.surfaces[row])
        poses = np.array([self._poses(changes, movers) for changes in arrangements])
        columns = np.full(len(self._objects) + 1, -1)
        columns[np.array(movers, int) + 1] = range(len(movers))
        moves = Moves(*(each[columns[moves.instance] >= 0] for each in moves))

        instances, distances_m = np.zeros(len(rays), int), np.full(len(rays), np.inf)
        step = max(1, _POSES_AT_ONCE // max(1, len(movers)))
        starts = np.union1d(range(0, len(rays), step), self._box_changes(arrangements, chosen))
        for first, end in zip(starts.astype(int), [*starts[1:].astype(int), None], strict=False):
            part = slice(first, end)
            still = self._standing(arrangements[chosen[first]], movers)
            hits = still.caster.cast(rays[part, :3], rays[part, 3:])
            instances[part] = hits.instance
            distances_m[part] = np.where(hits.instance > 0, hits.distance, np.inf)
            at = poses[chosen[part]]
            own = slice(*np.searchsorted(moves.ray, [first, first + len(at)]))
            at[moves.ray[own] - first, columns[moves.instance[own]]] = moves.pose[own]
            self._hit_movers(movers, at, rays[part], still, instances[part], distances_m[part])
        return instances, distances_m

    def _poses(self, changes: Changes, rows: list[int]) -> Array:
        states = (changes.get(self._objects[row].name, self._objects[row]) for row in rows)
        return np.array([(np.nan,) * 7 if s.absent else s.pose for s in states]).reshape(-1, 7)

    def _of_boxes(self, changes: Changes) -> dict[str, ObjectState]:
        is_box, rows = self.furniture.is_box, self._rows
        return {
            name: state for name, state in changes.items() if name in rows and is_box[rows[name]]
        }

    def _box_changes(self, arrangements: Sequence[Changes], chosen: Array) -> list[int]:
        """Return the indices of the rays at which the arrangement of the boxes changes."""
        return [
            row
            for row in (np.flatnonzero(np.diff(chosen)) + 1).tolist()
            if self._of_boxes(arrangements[chosen[row]])
            != self._of_boxes(arrangements[chosen[row - 1]])
        ]

    def _standing(self, changes: Changes, movers: list[int]) -> _StillScene:
        of_boxes = self._of_boxes(changes)
        if self._still is None or self._still.key != (of_boxes, movers):
            gone = ObjectState(pose=geometry.IDENTITY, absent=True)
            room = self.furniture.arranged(of_boxes | {self._objects[r].name: gone for r in movers})
            bounds = boxes.placed(np.array([o.pose for o in room.objects]), self.furniture.bounds)
            for row, each in enumerate(self._objects):
                if not room.objects[row].is_box or boxes.is_shut(
                    each, changes.get(each.name, each)
                ):
                    bounds[row] = np.nan
            nothing = np.full((1, 4, 3), np.nan)
            self._still = _StillScene(
                (of_boxes, movers), Caster(room), np.vstack([nothing, bounds])
            )
        return self._still

    def _hit_movers(
        self,
        movers: list[int],
        poses: Array,
        rays: Array,
        still: _StillScene,
        instances: Array,
        distances_m: Array,
    ) -> None:
        bounds = self.furniture.bounds[movers]
        reach_m = np.linalg.norm(bounds[:, 0], axis=1) + np.linalg.norm(bounds[:, 1:], axis=(1, 2))
        away = poses[..., :3] - rays[:, None, :3]
        ahead_m = np.maximum(np.einsum("nmi,ni->nm", away, rays[:, 3:]), 0)
        near = np.einsum("nmi,nmi->nm", away, away) - ahead_m**2 <= reach_m**2 + 1e-6
        for column in np.flatnonzero(near.any(axis=0)):
            rows, row = np.flatnonzero(near[:, column]), movers[column]
            at = poses[rows, column]
            local = geometry.carry_rays(geometry.invert(at), rays[rows])
            hits = self._alone(row).cast(local[:, :3], local[:, 3:])
            centres = at[:, :3] + geometry.turn(at, bounds[column, 0])
            within = boxes.contains(still.open_boxes[instances[rows]], centres)
            won = (hits.instance > 0) & (within | (hits.distance < distances_m[rows]))
            instances[rows[won]], distances_m[rows[won]] = row + 1, hits.distance[won]

    def _alone(self, row: int) -> Caster:
        if row not in self._own:
            each = SceneObject("", "", np.array(geometry.IDENTITY), self.furniture.surfaces[row])
            self._own[row] = Caster(Room((replace(each, is_box=self.furniture.is_box[row]),)))
        return self._own[row]

"""The rooms of the tours, where one can stand in them, and what shows from there."""

import numpy as np

from deixis import geometry
from deixis_agents.simulators import demo_room
from deixis_agents.simulators.script import load_room_file
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.scenes.rooms.files import open_room
from deixis_server.scenes.targets.ray_casting import Caster
from tests.support.shared_data import real

DEMO = "demo"
ROOMS = (DEMO, *(f"FloorPlan{number}" for number in (209, 210, 211, 222, 227)))
EYES_M = 1.63
_STRUCTURE = ("Floor", "Wall", "Ceiling")
# Half a degree apart. With three of them on it, a credit card shows from 2 m.
_RAYS, _LEAST_RAYS = 160_000, 3


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def apart_deg(one, other):
    return np.degrees(np.arccos(np.sum(unit(one) * unit(other), axis=-1).clip(-1, 1)))


def _all_round():
    numbers = np.arange(_RAYS)
    up, turn = 1 - (2 * numbers + 1) / _RAYS, numbers * np.pi * (3 - 5**0.5)
    flat = np.sqrt(1 - up**2)
    return np.column_stack([flat * np.cos(turn), up, flat * np.sin(turn)])


class Place:
    def __init__(self, name):
        self.glb = load_room_file() if name == DEMO else None
        if self.glb:
            furniture = GeometryStore(lambda _: self.glb).furnish(demo_room.describe(self.glb))
        else:
            furniture = open_room(real(f"thor/rooms/{name}_physics.json"))
        self.room = furniture.description.model_copy(update={"mocap_origin": geometry.IDENTITY})
        self.objects = {each.name: each for each in self.room.objects}
        self._caster, self._ways = Caster(furniture.arranged({})), _all_round()
        spots = self._clear() if self.glb else np.load(real(f"thor/reachable/{name}-layout.npy"))
        # THOR's x is ours negated. The demo's spots come as THOR's would.
        self.stands = np.column_stack([-spots[:, 0], np.full(len(spots), EYES_M), spots[:, 1]])

    def seen_from(self, eyes):
        """The points of each object that show, but for walls, floor and ceiling."""
        hits = self._caster.cast(eyes, self._ways)
        found = {}
        for number, each in enumerate(self.room.objects, start=1):
            rows = np.flatnonzero(hits.instance == number)
            if len(rows) >= _LEAST_RAYS and each.kind not in _STRUCTURE:
                found[each.name] = eyes + hits.distance[rows, None] * self._ways[rows]
        return found

    def _clear(self):
        grid = np.mgrid[-2.5:2.6:0.25, -2.25:2.3:0.25].reshape(2, -1).T
        names = np.array(["", *self.objects])
        clear = np.ones(len(grid), bool)
        for x, z in ((0, 0), (0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)):
            above = np.column_stack([grid[:, 0] + x, np.full(len(grid), 2.6), grid[:, 1] + z])
            below = self._caster.cast(above, np.tile((0, -1, 0), (len(grid), 1)))
            clear &= np.isin(names[below.instance], ("floor", "rug"))
        return grid[clear] * (-1, 1)

"""Resamples both participants' heads, bodies and rays to one even grid, and caches them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import get_args

import numpy as np

from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.fields import Role
from deixis.resampling import Between
from deixis.streams import Array
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.targets.streams import TargetSource

ROLES: tuple[Role, ...] = get_args(Role)
STEP_NS = 50 * MILLISECOND_NS
STEP_S = STEP_NS / SECOND_NS

_BLOCK_NS, _BLOCKS_KEPT = 10 * SECOND_NS, 8
_BODY_POINTS = 24


@dataclass(frozen=True)
class Trace:
    """One row per time, in the room's frame. Values are NaN while untracked or not pointing."""

    time_ns: Ints
    heads: dict[Role, Array]
    bodies: dict[Role, Array]
    rays: dict[TargetSource, Array]
    notes: tuple[str, ...]


class Traces:
    def __init__(self, scene: RecordedScene) -> None:
        self._scene = scene
        self._derived = scene.derived()
        self._block = lru_cache(_BLOCKS_KEPT)(self._read)

    def between(self, start_ns: int, end_ns: int) -> Trace:
        numbers = range(start_ns // _BLOCK_NS, end_ns // _BLOCK_NS + 1)
        blocks = [self._block(number) for number in numbers]
        time_ns = np.concatenate([each.time_ns for each in blocks])
        rows = slice(*np.searchsorted(time_ns, [start_ns, end_ns]))
        return Trace(
            time_ns[rows],
            {who: np.concatenate([b.heads[who] for b in blocks])[rows] for who in ROLES},
            {who: np.concatenate([b.bodies[who] for b in blocks])[rows] for who in ROLES},
            {key: np.concatenate([b.rays[key] for b in blocks])[rows] for key in self._derived},
            tuple(dict.fromkeys(note for each in blocks for note in each.notes)),
        )

    def _read(self, number: int) -> Trace:
        start_ns, end_ns = number * _BLOCK_NS, (number + 1) * _BLOCK_NS
        time_ns, notes = np.arange(start_ns, end_ns, STEP_NS), list[str]()
        heads = {who: np.full((len(time_ns), 7), np.nan) for who in ROLES}
        bodies = {who: np.full((len(time_ns), _BODY_POINTS, 3), np.nan) for who in ROLES}
        rays = {each: np.full((len(time_ns), 6), np.nan) for each in self._derived}
        duration_ns = self._scene.recording.timeline.duration_ns
        for act in self._scene.history.acts(max(start_ns, 0), min(end_ns, duration_ns)):
            motion = self._scene.motion(act)
            rows = np.flatnonzero((act.start_ns <= time_ns) & (time_ns < act.end_ns))
            for who in ROLES if len(rows) else ():
                heads[who][rows] = motion.heads(who, time_ns[rows])
                bodies[who][rows] = motion.body(who, time_ns[rows], _BODY_POINTS)
                for derived, aimed in motion.rays(who):
                    nearest = Between.of(aimed.time_ns, time_ns[rows]).nearest
                    near = np.abs(aimed.time_ns[nearest] - time_ns[rows]) <= STEP_NS // 2
                    rays[derived][rows[near]] = aimed.rays[nearest[near]]
            notes += motion.notes
        return Trace(time_ns, heads, bodies, rays, tuple(notes))

"""Infers Motive's bone space, up axis and scale from skeletons, since frames do not state them.

Any program on the network can change these settings in mid-stream. OptiTrack's plugins do so when
they start.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal

import numpy as np

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.streams import Array, Bone

UpAxis = Literal["y", "z"]
BoneSpace = Literal["global", "parent"]

_AXES: dict[UpAxis, int] = {"y": 1, "z": 2}
_MOTIVE_WORDS = {"global": "Global", "parent": "Local"}
_LOOK_INTERVAL_NS = SECOND_NS // 2
# Further than hips and head move in one frame. A changed setting moves them by more.
_LEAP_M = 0.05
# A plugin changes the settings one after another. More leaps in a row than this are noise.
_MOST_LEAPS = 8
_CHANGE_SHOWN_NS = 30 * SECOND_NS
# Nobody is flat in the air for this long.
_SUSTAINED_NS = SECOND_NS
# Shares of a bone's length: Motive stretches a few bones, and leaves most exactly as defined.
_FITS, _MISFITS, _SAME_SCALE = 0.05, 0.15, 0.02
# The longest bone: from a small child's to a giant's, and of the usual adult.
_HUMAN_M, _ADULT_M = (0.12, 0.75), (0.33, 0.55)
_FEET_ON_FLOOR_M = (-0.1, 0.25)
_HIGHEST_BED_M = 1.4


class Skeleton:
    """What one skeleton's poses show about the settings. Poses are (bones, 7), as sent."""

    def __init__(self, key: Hashable, bones: Sequence[Bone]) -> None:
        self.key, self.bones = key, bones
        self._parents = geometry.parent_rows(bones)
        lengths = np.array([math.hypot(*bone.offset_m or ()) for bone in bones])
        lengths[[parent is None for parent in self._parents]] = 0
        lengths[~np.isfinite(lengths)] = 0
        self.longest = float(lengths.max())
        self._measured = np.flatnonzero(lengths > self.longest / 50)
        self._above = [self._parents[row] or 0 for row in self._measured]
        self._lengths = lengths[self._measured]
        names = [bone.name.rpartition(":")[2].lower() for bone in bones]
        self.head = names.index("head") if "head" in names else len(bones) - 1
        self._feet = [row for row, name in enumerate(names) if "foot" in name]
        self.is_person = "head" in names and bool(self._feet) and None in self._parents
        unit = _unit(self.longest) if self.is_person and self.longest else 1
        if unit != 1 and math.isfinite(unit):
            self.bones = [
                bone.model_copy(update={"offset_m": tuple(n / unit for n in bone.offset_m)})
                if bone.offset_m
                else bone
                for bone in bones
            ]
        self.last_places = [math.inf] * 6

    def fits(self, poses: Array) -> dict[BoneSpace, tuple[float, float]]:
        """For each bone space, the scatter and the scale of the bone lengths. Empty if unknown."""
        own, above = poses[self._measured, :3], poses[self._above, :3]
        lengths = np.linalg.norm([own - above, own], axis=2)
        # A bone that has never been tracked is all zeros.
        if not (posed := np.isfinite(lengths).all(axis=0) & own.any(axis=1)).any():
            return {}
        logs = np.log(lengths[:, posed].clip(1e-9) / self._lengths[posed])
        middles = np.median(logs, axis=1)
        scatters = np.median(np.abs(logs - middles[:, None]), axis=1)
        first, second = zip(scatters.tolist(), np.exp(middles).tolist(), strict=True)
        return {"global": first, "parent": second}

    def stance(
        self, poses: Array, space: BoneSpace, scale: float
    ) -> tuple[UpAxis | None, UpAxis | None, Array]:
        """The neck's own axis that points to the head, the axis they stand along, and the hips.

        Motive renames each bone's axes with the world's, so the first holds in any posture. The
        second is None unless they stand or sit with their feet on the floor.
        """
        world = geometry.to_global(poses, self._parents) if space == "parent" else poses
        places, neck = world[:, :3] / scale, self._parents[self.head] or 0
        spine = geometry.turn(geometry.invert(world[neck]), places[self.head] - places[neck])
        feet = places[self._feet]
        axis = _axis_of(places[self.head] - feet.mean(axis=0))
        if axis and not _FEET_ON_FLOOR_M[0] < feet[:, _AXES[axis]].min() < _FEET_ON_FLOOR_M[1]:
            axis = None
        return _axis_of(spine), axis, places[self._parents.index(None)]


class MotiveSettings:
    """`spaces` are by a skeleton's key. `scale` is what Motive has multiplied metres by."""

    def __init__(self, up_axis: UpAxis, set_problem: Callable[[str, str | None], None]) -> None:
        self.up_axis = self._stated_axis = up_axis
        self.scale = 1.0
        self.spaces: dict[Hashable, BoneSpace] = {}
        self._set_problem = set_problem
        self._spine_axis: UpAxis | None = None
        self._leaps = 0
        self._doubted_ns: int | None = None
        self._looked_ns = self._switched_ns = -_CHANGE_SHOWN_NS

    def see(self, skeletons: Sequence[tuple[Skeleton, Array]], host_ns: int) -> None:
        """Inspect a frame. Call it for every frame, so that a change is noticed at once."""
        has_leapt = False
        for skeleton, poses in skeletons:
            places = poses[0, :3].tolist() + poses[skeleton.head, :3].tolist()
            has_leapt |= not math.dist(places, skeleton.last_places) < _LEAP_M * self.scale
            skeleton.last_places = places
        self._leaps = self._leaps + 1 if has_leapt else 0
        if not 0 < self._leaps <= _MOST_LEAPS and host_ns - self._looked_ns < _LOOK_INTERVAL_NS:
            return
        self._looked_ns = host_ns
        if host_ns - self._switched_ns > _CHANGE_SHOWN_NS:
            self._set_problem("bone space", None)
        people = []
        with np.errstate(all="ignore"):
            for skeleton, sent in skeletons:
                poses = sent.astype(float)
                scale = self._follow_space(skeleton.key, skeleton.fits(poses), host_ns)
                if scale and skeleton.is_person:
                    people.append((skeleton, poses, self.spaces[skeleton.key], scale))
            if people:
                self._follow_scale([(skeleton.longest, scale) for skeleton, *_, scale in people])
                stances = [
                    each.stance(poses, space, self.scale) for each, poses, space, _ in people
                ]
                self._follow_axis(stances, host_ns)

    def _follow_space(
        self, key: Hashable, fits: dict[BoneSpace, tuple[float, float]], host_ns: int
    ) -> float | None:
        """Detect the bone space from the bone lengths. Returns their scale, if that is certain."""
        if not fits:
            return None
        # The scatter decides at any scale. With very few bones there is none, so scale is used too.
        for weight in (0, 1):
            (least, best), (most, _) = sorted(
                (scatter + weight * abs(math.log(scale)), space)
                for space, (scatter, scale) in fits.items()
            )
            if least < _FITS and most > _MISFITS:
                break
        else:
            self.spaces.setdefault(key, best)
            return None
        if self.spaces.setdefault(key, best) != best:
            self.spaces[key], self._switched_ns = best, host_ns
            self._set_problem(
                "bone space",
                f"Motive's Skeleton Coordinates changed to {_MOTIVE_WORDS[best]}. OptiTrack's "
                "plugins do this when they start. Nothing is lost: skeletons continue in new "
                "streams.",
            )
        return fits[best][1]

    def _follow_scale(self, people: Iterable[tuple[float, float]]) -> None:
        """Detect the scale from each skeleton's longest defined bone, and its frames' scale."""
        scales = [scale * _unit(longest) for longest, scale in people]
        scale, problem = scales[0], None
        if not all(map(math.isfinite, scales)):
            problem = (
                "Motive's skeletons are not of human size, so its positions are not metres. Set "
                "Scale to 1 in Motive's streaming settings."
            )
            scale = 1
        elif max(scales) / min(scales) > 1 + _SAME_SCALE:
            return  # One skeleton has an outdated definition.
        if abs(scale / (power := 10.0 ** round(math.log10(scale))) - 1) < _SAME_SCALE:
            self.scale = power
        elif abs(scale / self.scale - 1) > _SAME_SCALE:
            self.scale = float(f"{scale:.4g}")
        if self.scale != 1:
            problem = (
                f"Motive streams at scale {self.scale:g}. Positions are divided by that, to be "
                "metres. Set Scale to 1 in Motive's streaming settings."
            )
        self._set_problem("scale", problem)

    def _follow_axis(
        self, stances: Sequence[tuple[UpAxis | None, UpAxis | None, Array]], host_ns: int
    ) -> None:
        """Detect the up axis.

        Standing along one axis can look like lying along the other. So the bones' own axes must
        agree too, or else the hips must be where nobody can lie.
        """
        now = self.up_axis
        other: UpAxis = "y" if now == "z" else "z"
        spines = {spine for spine, _, _ in stances}
        hips = [place[_AXES[now]] for _, axis, place in stances if axis == other]
        if any(axis == now for _, axis, _ in stances):
            hips = []
        if any(not 0 < height_m < _HIGHEST_BED_M for height_m in hips):
            self._doubted_ns = self._doubted_ns or host_ns
        else:
            self._doubted_ns = None
        has_turned = spines == {other} and (self._spine_axis == now or bool(hips))
        if has_turned or (self._doubted_ns and host_ns - self._doubted_ns >= _SUSTAINED_NS):
            self.up_axis, self._doubted_ns = other, None
            self._set_problem(
                "up axis",
                f"Motive streams with {other} up, but the agent was started with {now} up. New "
                f"streams are marked {other} up. Set Up Axis to {now.upper()} in Motive's "
                f"streaming settings, or start the agent with --up-axis {other}."
                if other != self._stated_axis
                else None,
            )
        self._spine_axis = (spines.pop() if len(spines) == 1 else None) or self._spine_axis


def _axis_of(vector: Array) -> UpAxis | None:
    """The axis that a vector points along, to within 40 degrees."""
    least = 0.77 * np.linalg.norm(vector)
    return next((axis for axis, index in _AXES.items() if vector[index] > least), None)


def _unit(longest: float) -> float:
    """A metre in the units of a skeleton's definition, which Motive may scale too.

    NaN if unknown.
    """
    if _HUMAN_M[0] < longest < _HUMAN_M[1]:
        return 1
    power = 10.0 ** round(math.log10(longest / _ADULT_M[0]))
    return power if _ADULT_M[0] < longest / power < _ADULT_M[1] else math.nan

"""Turns a skeleton into a body of capsules, which views can draw and rays can hit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from deixis import geometry
from deixis.streams import Array, Bone, StreamDescription
from deixis_server.scenes.rooms.room import SceneObject, Surface
from deixis_server.session.samples import pose_tracks

SIDES = ("left", "right")
PARTS = ("body", "head", "left_hand", "right_hand")
# The pose between the eyes, relative to Motive's head bone, which faces its +z.
EYES = (0, 0.08, 0.1, 0, 1, 0, 0)

_SKIN = (0.87, 0.69, 0.57)
_CLOTHES = {"main": (0.3, 0.62, 0.87), "interlocutor": (0.93, 0.6, 0.25)}
_PALM_M, _FINGER_M = 0.015, 0.009
_HEAD_M = 0.22
_AROUND, _RINGS = 14, 8


class Limb(NamedTuple):
    """A capsule from one joint to another."""

    start: int
    end: int
    radius_m: float
    part: str


class Arm(NamedTuple):
    """The joint indices of an arm. Each finger's joints go from the hand to the tip."""

    shoulder: int
    elbow: int
    wrist: int
    forefinger: list[int]
    others: list[list[int]]


class CapsuleBody:
    """A body, built from a skeleton's structure. Only head, hands and fingers are found by name.

    Its joints are, in order: the bones, the nodes of each glove, and extra points such as
    fingertips.
    """

    def __init__(
        self, skeleton: StreamDescription, gloves: Mapping[str, tuple[Bone, ...]] | None = None
    ) -> None:
        self._skeleton = skeleton
        self._parents = geometry.parent_rows(skeleton.bones)
        self.head = pose_tracks.bone_row(skeleton, "head")
        self.arms: dict[str, Arm] = {}
        self.gloved: list[str] = []
        wrists = {side: pose_tracks.bone_row(skeleton, side) for side in SIDES}
        self._names = [bone.name.lower() for bone in skeleton.bones]
        for side, wrist in wrists.items():
            if wrist is not None and wrist not in self._parents and side in (gloves or {}):
                self._wear(side, wrist, (gloves or {})[side])
        # Each extra point extends a joint, by a share of the previous bone or by its own vector.
        self._ends: list[tuple[int, float, tuple[float, float, float]]] = []
        self.limbs: list[Limb] = []
        drawn = {
            row for side, at in wrists.items() if at is not None for row in self._hand(side, at)
        }
        self._trunk(drawn)
        # Ray casting leaves out the fingers. They are thinner than gaze is accurate, and would take
        # most of the time.
        self.coarse_limbs = [limb for limb in self.limbs if limb.radius_m > _PALM_M] + [
            Limb(arm.wrist, arm.forefinger[0], 0.05, f"{side}_hand")
            for side, arm in self.arms.items()
            if arm.forefinger
        ] or self.limbs

    def joints(self, poses: Array) -> Array:
        """Return the joints' positions from global poses of shape (n, bones and glove nodes, 7)."""
        points = [poses[..., :3]]
        for row, share, own in self._ends:
            offset: Array = np.array(own)
            if share and (parent := self._parents[row]) is not None:
                before = poses[:, row, :3] - poses[:, parent, :3]
                offset = share * geometry.turn(geometry.invert(poses[:, parent]), before)
            points.append((poses[:, row, :3] + geometry.turn(poses[:, row], offset))[:, None])
        return np.concatenate(points, axis=1)

    def global_poses(self, values: Array) -> Array:
        """Convert the skeleton's samples to global poses with y up."""
        poses = values.astype(float)
        if self._skeleton.bone_space == "parent":
            poses = geometry.to_global(poses, self._parents[: len(self._skeleton.bones)])
        return geometry.from_z_up(poses) if pose_tracks.is_z_up(self._skeleton) else poses

    def has_eyes_at(self, joints: Array, points: Array) -> Array:
        """Whether the points are in its head. A skeleton without a wearer may be the viewer's."""
        away = joints[..., self.head or 0, :] - points
        return np.asarray((np.linalg.norm(away, axis=-1) < _HEAD_M) & (self.head is not None))

    def objects(self, who: str, joints: Array, without_head: bool = False) -> list[SceneObject]:
        """Return the body parts as objects. Hidden parts are listed too, to keep their ids."""
        found = []
        for part in PARTS:
            colour = _CLOTHES.get(who, (0.6, 0.6, 0.66)) if part == "body" else _SKIN
            surfaces = [
                _capsule(joints[limb.start], joints[limb.end], limb.radius_m, colour)
                for limb in self.limbs
                if limb.part == part and np.isfinite(joints[[limb.start, limb.end]]).all()
                if not (without_head and part == "head")
            ]
            pose = np.array(geometry.IDENTITY)
            found.append(SceneObject(f"{who}:{part}", part, pose, tuple(surfaces)))
        return found

    def _wear(self, side: str, wrist: int, nodes: tuple[Bone, ...]) -> None:
        """Attach a glove's nodes to the skeleton's wrist, which replaces the glove's own wrist."""
        first = len(self._parents) - 1
        self._parents += [first + up if up else wrist for up in geometry.parent_rows(nodes)[1:]]
        self._names += [node.name.lower() for node in nodes[1:]]
        self.gloved.append(side)

    def _end(self, row: int, share: float = 0, own: tuple[float, float, float] = (0, 0, 0)) -> int:
        self._ends.append((row, share, own))
        return len(self._parents) + len(self._ends) - 1

    def _hand(self, side: str, wrist: int) -> list[int]:
        """Add the limbs of a hand, and return the joints that they cover."""
        part, parents = f"{side}_hand", self._parents
        chains = pose_tracks.chains_from(parents, wrist)
        for chain in chains:
            tip = [] if side in self.gloved else [self._end(chain[-1], 0.85)]
            for number, (start, end) in enumerate(zip([wrist, *chain], chain + tip, strict=False)):
                in_palm = number <= (side in self.gloved)
                self.limbs.append(Limb(start, end, _PALM_M if in_palm else _FINGER_M, part))
        if not chains:
            self.limbs.append(Limb(wrist, self._end(wrist, 0.5), 0.035, part))
        if (elbow := parents[wrist]) is not None and (shoulder := parents[elbow]) is not None:
            # A glove's first node of each finger is in the palm.
            fingers = {self._names[c[0]]: c[side in self.gloved :] for c in chains}
            index = next((c for name, c in fingers.items() if "index" in name), [])
            others = [c for name, c in fingers.items() if c is not index and "thumb" not in name]
            self.arms[side] = Arm(shoulder, elbow, wrist, index, others)
        return [row for chain in chains for row in chain]

    def _trunk(self, drawn: set[int]) -> None:
        spine = pose_tracks.from_root(self._parents, self.head) if self.head is not None else []
        radii_m = dict.fromkeys(spine, 0.125)
        for arm in self.arms.values():
            radii_m |= {arm.shoulder: 0.06, arm.elbow: 0.045, arm.wrist: 0.033}
        for row, parent in enumerate(self._parents):
            if parent is None or row in drawn:
                continue
            if row == self.head:
                self.limbs.append(Limb(parent, row, 0.05, "head"))
            elif self.head is not None and row == self._parents[self.head]:
                # The chest ends below the neck, so that it does not cover the chin.
                self.limbs.append(Limb(parent, self._end(parent, 0.55), 0.135, "body"))
            else:
                below = len(pose_tracks.from_root(self._parents, row))
                radius_m = radii_m.get(row, max(0.04, 0.115 - 0.015 * below))
                self.limbs.append(Limb(parent, row, radius_m, "body"))
        if self.head is not None:
            chin, crown = (self._end(self.head, own=(0, up, 0.01)) for up in (0.04, 0.09))
            self.limbs.append(Limb(chin, crown, 0.09, "head"))


def _capsule(start: Array, end: Array, radius_m: float, colour: tuple[float, ...]) -> Surface:
    length_m = np.linalg.norm(end - start)
    axis = (end - start) / length_m if length_m > 1e-9 else np.array([0, 1.0, 0])
    across = np.linalg.svd(axis[None])[2][1]
    turns = np.linspace(0, 2 * np.pi, _AROUND, endpoint=False)[:, None]
    circle = np.cos(turns) * across + np.sin(turns) * np.cross(axis, across)
    half = np.linspace(0, np.pi / 2, _RINGS // 2)
    rises = np.r_[half - np.pi / 2, half][:, None, None]
    centres = np.repeat([start, end], _RINGS // 2, axis=0)[:, None]
    vertices = centres + radius_m * (np.cos(rises) * circle + np.sin(rises) * axis)
    grid = np.arange(_RINGS * _AROUND).reshape(_RINGS, _AROUND)
    a, b = grid[:-1], np.roll(grid[:-1], -1, axis=1)
    faces = np.stack([a, b, b + _AROUND, a, b + _AROUND, a + _AROUND], axis=-1).reshape(-1, 3)
    return Surface(vertices.reshape(-1, 3), faces, np.tile(colour, (grid.size, 1)))


def hit_limbs(limbs: list[Limb], joints: Array, rays: Array) -> tuple[Array, Array]:
    """Return the nearest limb that each unit ray hits, and its distance, which is inf for a miss.

    `joints` has one row per ray.
    """
    starts, ends, radii_m, _ = map(np.array, zip(*limbs, strict=True))
    way, to_start = rays[:, None, 3:], joints[:, starts] - rays[:, None, :3]
    bones = joints[:, ends] - joints[:, starts]

    def dot(a: Array, b: Array) -> Array:
        return np.asarray(np.einsum("...i,...i->...", a, b))

    # Seen along the ray, a limb is a segment in a plane, and the ray is that plane's origin.
    flat_start, flat_bone = (v - dot(v, way)[..., None] * way for v in (to_start, bones))
    share = np.clip(-dot(flat_start, flat_bone) / (dot(flat_bone, flat_bone) + 1e-12), 0, 1)
    nearest = flat_start + share[..., None] * flat_bone
    inside = radii_m**2 - dot(nearest, nearest)
    distance_m = dot(to_start + share[..., None] * bones, way) - np.sqrt(np.maximum(inside, 0))
    distance_m = np.where((inside > 0) & (distance_m > 0), distance_m, np.inf)
    return distance_m.argmin(axis=1), distance_m.min(axis=1)

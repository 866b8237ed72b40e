"""A skeleton as BVH declares it: joints, offsets, and the channels of each."""

from collections.abc import Iterator, Sequence

import numpy as np

from deixis.streams import Array, Bone
from deixis_server.formats.bvh.euler import ORDER
from deixis_server.formats.motion.names import UniqueNames, word
from deixis_server.session.samples.pose_tracks import from_root

_CM_PER_M = 100
# The largest position error of a joint that may come from fixed offsets along its chain.
_RIGID_WITHIN_M = 0.0005
_END_SITE_M = 0.02
_POSITIONS = [f"{axis}position" for axis in "XYZ"]
_ROTATIONS = [f"{axis}rotation" for axis in ORDER]


class Hierarchy:
    """Offsets are as recorded, which can differ from Motive's model.

    `reach_m` is each bone's least and greatest translation. Only bones whose translation varies get
    position channels.
    """

    def __init__(self, bones: Sequence[Bone], parents: list[int | None], reach_m: Array) -> None:
        self._parents, names = parents, UniqueNames(joiner="_")
        self.names = [names.take(word(bone.name)) for bone in bones]
        self.recorded_names = {n: bone.name for n, bone in zip(self.names, bones, strict=True)}
        roots = self._children(None)
        # A BVH file has only one root, so several are joined under an origin.
        self._origin = names.take("Origin") if len(roots) > 1 else None
        depth = max(len(from_root(parents, row)) for row in range(len(bones)))
        play_m = np.linalg.norm(reach_m[1] - reach_m[0], axis=-1) / 2
        self._moves = play_m > _RIGID_WITHIN_M / depth
        self.offsets_m = np.nan_to_num(reach_m.mean(axis=0))
        for row, bone in enumerate(bones):
            if np.isnan(play_m[row]) and bone.offset_m:
                self.offsets_m[row] = bone.offset_m
        # Some readers add a root's position to its offset and others do not, so the offset is zero.
        self._moves[roots], self.offsets_m[roots] = True, 0
        self._order = list(self._descend(None))

    def lines(self) -> Iterator[str]:
        yield "HIERARCHY"
        if self._origin is None:
            yield from self._joint(self._order[0], "ROOT")
        else:
            joints = [line for row in self._children(None) for line in self._joint(row)]
            yield from _node(f"ROOT {self._origin}", np.zeros(3), [_channels(True), *joints])

    def channels(self, places_m: Array, angles_deg: Array) -> Array:
        """A row for each frame, from arrays shaped (frames, bones, 3)."""
        columns = [np.zeros((len(places_m), 6 * (self._origin is not None)))]
        for row in self._order:
            if self._moves[row]:
                columns.append(_CM_PER_M * places_m[:, row])
            columns.append(angles_deg[:, row])
        return np.hstack(columns)

    def _joint(self, row: int, keyword: str = "JOINT") -> Iterator[str]:
        offset_m = self.offsets_m[row]
        below = [line for child in self._children(row) for line in self._joint(child)]
        if not below:
            # A last bone's length is not recorded, but readers need it to have one.
            length_m = np.linalg.norm(offset_m)
            along = offset_m / length_m if length_m > _RIGID_WITHIN_M else np.array([0, 1, 0])
            below = list(_node("End Site", _END_SITE_M * along, []))
        content = [_channels(self._moves[row]), *below]
        yield from _node(f"{keyword} {self.names[row]}", offset_m, content)

    def _children(self, row: int | None) -> list[int]:
        return [child for child, parent in enumerate(self._parents) if parent == row]

    def _descend(self, row: int | None) -> Iterator[int]:
        for child in self._children(row):
            yield child
            yield from self._descend(child)


def _node(title: str, offset_m: Array, content: list[str]) -> Iterator[str]:
    offset = " ".join(f"{value:z.4f}" for value in _CM_PER_M * offset_m)
    yield from (title, "{", *(f"\t{line}" for line in [f"OFFSET {offset}", *content]), "}")


def _channels(moves: bool) -> str:
    names = _POSITIONS + _ROTATIONS if moves else _ROTATIONS
    return f"CHANNELS {len(names)} {' '.join(names)}"

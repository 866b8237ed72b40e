"""BVH has no missing poses, so a bone holds its last pose, or its first until it is tracked."""

import numpy as np

from deixis import geometry
from deixis.streams import Array


class LastPoses:
    """Pass every block of poses to `survey`, and then every block again to `filled`."""

    def __init__(self, bones: int) -> None:
        self.frames = 0
        # Each bone's least and greatest translation.
        self.reach_m = np.full((2, bones, 3), np.nan)
        self._kept = np.full((bones, 7), np.nan)
        self._tracked_counts: list[tuple[int, int]] = []

    @property
    def ever(self) -> Array:
        return np.asarray(~np.isnan(self._kept[:, 0]))

    @property
    def held(self) -> list[list[int]]:
        """The first and last frame of each run in which a bone that is tracked elsewhere is
        missing.
        """
        starts, counts = np.array([*self._tracked_counts, (self.frames, self.ever.sum())]).T
        changes = np.diff(counts < self.ever.sum(), prepend=False)
        runs: list[list[int]] = (starts[changes].reshape(-1, 2) - (0, 1)).tolist()
        return runs

    def survey(self, poses: Array) -> None:
        good = geometry.usable(poses)
        places_m = np.where(good[..., None], poses[..., :3], np.nan)
        for reach_m, extreme in zip(self.reach_m, (np.fmin, np.fmax), strict=True):
            extreme(reach_m, extreme.reduce(places_m), out=reach_m)
        new = good.any(axis=0) & ~self.ever
        self._kept[new] = poses[good.argmax(axis=0)[new], new]
        counts = good.sum(axis=1)
        for row in np.flatnonzero(np.diff(counts, prepend=-1)).tolist():
            self._tracked_counts.append((self.frames + row, int(counts[row])))
        self.frames += len(poses)

    def filled(self, poses: Array, rest_m: Array) -> Array:
        """Fills the missing poses. A bone that was never tracked gets its rest pose."""
        resting = np.hstack([rest_m, np.tile(geometry.IDENTITY[3:], (len(rest_m), 1))])
        poses = np.concatenate([np.where(self.ever[:, None], self._kept, resting)[None], poses])
        rows = np.maximum.accumulate(np.arange(len(poses))[:, None] * geometry.usable(poses))
        poses = np.take_along_axis(poses, rows[..., None], axis=0)[1:]
        self._kept[self.ever] = poses[-1, self.ever]
        return poses

"""Poses and points as the motion formats need them: y up, and NaN where none was measured."""

from functools import cached_property

import numpy as np

from deixis import geometry
from deixis.errors import BadInputError, ConflictError
from deixis.streams import Array, StreamDescription
from deixis_server.formats.motion.series import JoinedStream
from deixis_server.session.resampling import coordinate_frames
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Block

UNKNOWN_BONE_SPACE = "It is not known whether its bones came global or parent-relative."


def has_bones(description: StreamDescription) -> bool:
    fits = description.shape == (len(description.bones), 7) and not description.ragged
    return fits and description.kind in ("skeleton", "hand")


def is_rigid_body(description: StreamDescription) -> bool:
    return (description.kind, description.shape, description.ragged) == ("rigid_body", (7,), False)


def is_marker_set(description: StreamDescription) -> bool:
    form = (description.kind, description.shape[1:], description.ragged)
    return form == ("marker_set", (3,), False)


def measured(description: StreamDescription, block: Block) -> Array:
    values = block.per_row["values"].astype(float)
    # Motive sends zeros for a marker that it does not see, and for a skeleton not yet found.
    lost = ~values.any(axis=-1)
    if description.bone_space == "parent":
        lost &= lost.all(axis=-1, keepdims=True)
    values[lost | ~np.isfinite(values[..., :3]).all(axis=-1)] = np.nan
    values[np.isinf(values)] = np.nan
    if (tracked := pose_tracks.tracked(description, block.per_row)) is not None:
        values[~tracked] = np.nan
    return values


class PoseFrame:
    """Transforms a stream into the mocap frame if it is calibrated to that, or sets `why_not`."""

    def __init__(self, series: JoinedStream) -> None:
        self.description = series.description
        self._transform: coordinate_frames.Transform | None = None
        self.why_not: str | None = None
        recording = series.recording
        try:
            self._transform = coordinate_frames.to_mocap(
                recording, series.streams[0], 0, recording.timeline.duration_ns
            )
        except ConflictError as error:
            self.why_not = str(error)
        except BadInputError as error:
            # Drops the last sentence, which is advice about a route's parameter.
            self.why_not = f"{str(error).rpartition('. ')[0]}."

    @property
    def in_mocap(self) -> bool:
        return self._transform is not None

    @property
    def frame(self) -> str:
        return coordinate_frames.MOCAP_FRAME if self.in_mocap else self.description.coordinate_frame

    @cached_property
    def parents(self) -> list[int | None]:
        """Each bone's parent row. Bones that are their own ancestors count as roots."""
        parents = geometry.parent_rows(self.description.bones)
        tops = [pose_tracks.from_root(parents, row)[0] for row in range(len(parents))]
        return [p if parents[top] is None else None for p, top in zip(parents, tops, strict=True)]

    def own(self, block: Block) -> Array:
        """The values in the device's own frame, with global bones."""
        values = measured(self.description, block)
        if self.description.bone_space != "parent" or not len(values):
            return values
        poses = geometry.to_global(values, self.parents)
        poses[np.isnan(poses[..., 0])] = np.nan
        return poses

    def placed(self, block: Block) -> Array:
        """The values in `frame`, with global bones."""
        return self._transformed(block, self.own(block))

    def local(self, block: Block) -> Array:
        """Each bone relative to its parent, and the roots in `frame`.

        A bone with no rotation turns with its parent. A glove's fingers stay valid while mocap has
        lost the wrist.
        """
        poses = measured(self.description, block)
        is_global = self.description.bone_space == "global"
        turnless = ~geometry.usable(poses) & ~np.isnan(poses[..., 0])
        bare: list[int] = np.flatnonzero(turnless.any(axis=0)).tolist()
        for row in sorted(bare, key=lambda row: len(pose_tracks.from_root(self.parents, row))):
            when, parent = turnless[:, row], self.parents[row]
            above = poses[when, parent] if is_global and parent is not None else geometry.IDENTITY
            poses[when, row, 3:] = np.asarray(above)[..., 3:]
        if is_global:
            poses = geometry.to_parent(poses, self.parents)
        if self.description.coordinate_frame.startswith("motive"):
            return self._transformed(block, poses)
        roots = [row for row, parent in enumerate(self.parents) if parent is None]
        poses[:, roots] = self._transformed(block, poses[:, roots])
        return poses

    def _transformed(self, block: Block, values: Array) -> Array:
        if self._transform is None or not len(values):
            return values
        return self._transform(block.per_sample["time_ns"], values)

"""Markers, rigid bodies and joints, each as named points in the mocap frame."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deixis import geometry
from deixis.streams import POSE_CHANNELS, Array, StreamDescription
from deixis_server.formats.motion import about, poses
from deixis_server.formats.motion.poses import PoseFrame
from deixis_server.formats.motion.series import Convert, JoinedStream, series_of
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Block
from deixis_server.session.samples.wearers import model_of

AXIS_LENGTH_M = 0.1

_BODY_POINTS_M = {"Pivot": (0, 0, 0)} | dict(zip("XYZ", AXIS_LENGTH_M * np.eye(3), strict=True))
_OCCLUDED = 1


class Point(NamedTuple):
    """If a model changed during the session, its equal points before and after share one column."""

    stream: str
    model: str
    name: str
    kind: str
    namesakes_before: int = 0


class PointSource(NamedTuple):
    series: JoinedStream
    points: list[Point]
    convert: Convert

    def on_grid(self, rate_hz: Fraction, frames: range) -> Iterator[Array]:
        """In metres, shaped (frames, points, 3)."""
        is_body = poses.is_rigid_body(self.series.description)
        channels = POSE_CHANNELS if is_body else ()
        for values in self.series.on_grid(
            rate_hz, frames, self.convert, kind="points", channels=channels
        ):
            if is_body:
                turned = geometry.turn(values[:, None], list(_BODY_POINTS_M.values()))
                values = values[:, None, :3] + turned
            yield values


def sources(session: Session) -> tuple[list[PointSource], list[dict[str, Any]]]:
    """Returns the session's point sources, and the streams that had to be left out."""
    found, omitted = [], about.without_samples(session, _has_points)
    markers = series_of(session, poses.is_marker_set)
    # Labelled markers repeat the marker sets with numbers for names, so they are only a fallback.
    markers = markers or series_of(session, _is_labelled)
    others = [series_of(session, wanted) for wanted in (poses.is_rigid_body, poses.has_bones)]
    for series in (*markers, *others[0], *others[1]):
        description, placing = series.description, PoseFrame(series)
        if placing.why_not:
            omitted.append(about.left_out(series, placing.why_not))
        elif description.bones and description.bone_space is None:
            omitted.append(about.left_out(series, poses.UNKNOWN_BONE_SPACE))
        elif (source := _source(series, placing)).points:
            found.append(source)
    return found, omitted


def _has_points(description: StreamDescription) -> bool:
    kinds = (poses.is_marker_set, poses.is_rigid_body, poses.has_bones)
    return any(is_kind(description) for is_kind in kinds)


def _source(series: JoinedStream, placing: PoseFrame) -> PointSource:
    description = series.description
    if poses.is_rigid_body(description):
        return PointSource(
            series, _points(series, list(_BODY_POINTS_M), "rigid body"), placing.placed
        )
    if _is_labelled(description):
        ids = _model_marker_ids(series)
        points = [Point(series.name, f"model{n >> 16}", str(n & 0xFFFF), "marker") for n in ids]
        return PointSource(series, points, partial(_by_id, placing, np.array(ids)))
    if description.bones:
        joints = _points(series, [bone.name for bone in description.bones], "joint")
        return PointSource(series, joints, lambda block: placing.placed(block)[..., :3])
    names = description.items or [str(row + 1) for row in range(description.shape[0])]
    return PointSource(series, _points(series, list(names), "marker"), placing.placed)


def _points(series: JoinedStream, names: list[str], kind: str) -> list[Point]:
    model = series.model + "_hand" * (series.description.kind == "hand")
    recorded = model_of(series.description.name, series.description.kind)
    names = [name.removeprefix(f"{recorded}_").removeprefix(f"{recorded}:") for name in names]
    return [
        Point(series.name, model, name, kind, names[:row].count(name))
        for row, name in enumerate(names)
    ]


def _is_labelled(description: StreamDescription) -> bool:
    form = (description.kind, description.shape, description.ragged)
    has_ids = any((each.name, each.shape) == ("id", ()) for each in description.extras)
    return has_ids and form == ("labelled_markers", (3,), True)


def _model_marker_ids(series: JoinedStream) -> list[int]:
    """Leaves out model 0, whose stray markers get a new id whenever they are seen again."""
    ids: set[int] = set()
    for stream in series.streams:
        for block in series.recording.read(stream):
            ids.update(np.unique(block.per_row["id"]).tolist())
    return sorted(each for each in ids if each >> 16 > 0)


def _by_id(placing: PoseFrame, ids: Array, block: Block) -> Array:
    own = block.per_row["id"]
    seen = np.isin(own, ids) & (block.per_row.get("flags", np.zeros_like(own)) & _OCCLUDED == 0)
    rows = np.repeat(np.arange(len(block)), block.per_sample["counts"])
    values = np.full((len(block), len(ids), 3), np.nan)
    values[rows[seen], np.searchsorted(ids, own[seen])] = placing.placed(block)[seen]
    return values

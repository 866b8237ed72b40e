"""The latest poses and audio levels, reduced to what the dashboard draws."""

import numpy as np

from deixis import geometry
from deixis.fields import Frozen
from deixis.streams import Array, StreamDescription, to_full_scale
from deixis_server.recording.live.monitor import Monitor
from deixis_server.session.samples import pose_tracks

_FLOOR_DB = -90.0


class StickFigure(Frozen):
    """Points are global, in metres, with y up. A rigid body is a figure of one point."""

    name: str
    points: list[tuple[float, float, float]]
    parents: list[int | None]
    head: int | None = None


class Level(Frozen):
    stream: str
    channel: str
    rms_db: float
    peak_db: float


class Preview(Frozen):
    figures: list[StickFigure]
    levels: list[Level]


def preview(monitor: Monitor, stream_ids: list[str]) -> Preview:
    figures, levels = [], []
    for watch in (monitor.streams[stream_id] for stream_id in stream_ids):
        description = watch.stream.description
        if watch.latest is None or not watch.latest.rows:
            continue
        values = watch.latest.arrays["values"]
        if description.kind == "audio":
            levels += _levels(description, values)
        elif description.kind in ("skeleton", "rigid_body") and description.shape[-1:] == (7,):
            figures.append(_figure(description, values[-1].reshape(-1, 7)))
    return Preview(figures=figures, levels=levels)


def _figure(description: StreamDescription, poses: Array) -> StickFigure:
    parents = geometry.parent_rows(description.bones) or [None] * len(poses)
    if description.bone_space == "parent":
        poses = geometry.to_global(poses, parents)
    points = np.nan_to_num(poses[:, :3].astype(float), posinf=0, neginf=0)
    if pose_tracks.is_z_up(description):
        points = geometry.from_z_up(points)
    return StickFigure(
        name=description.name,
        points=points.round(3).tolist(),
        parents=parents,
        head=pose_tracks.bone_row(description, "head"),
    )


def _levels(description: StreamDescription, values: Array) -> list[Level]:
    audio = to_full_scale(values).astype(float)
    amplitudes = np.stack([np.sqrt(np.mean(audio**2, axis=0)), np.abs(audio).max(axis=0)], axis=1)
    decibels = 20 * np.log10(np.maximum(amplitudes, 10 ** (_FLOOR_DB / 20)))
    names = description.channels or [str(number + 1) for number in range(len(decibels))]
    return [
        Level(stream=description.name, channel=name, rms_db=rms_db, peak_db=peak_db)
        for name, (rms_db, peak_db) in zip(names, decibels.round(1).tolist(), strict=True)
        if name != "timecode"  # The dashboard shows the timecode's lock instead of its level.
    ]

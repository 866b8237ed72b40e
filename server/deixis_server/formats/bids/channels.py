"""A series as a BIDS tracking system: its channels, their frames, and their values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.streams import Array, StreamDescription
from deixis_server.formats.motion import poses
from deixis_server.formats.motion.names import UniqueNames, word
from deixis_server.formats.motion.poses import PoseFrame
from deixis_server.formats.motion.series import JoinedStream
from deixis_server.scenes.targets.participants import is_gaze
from deixis_server.session.resampling.coordinate_frames import MOCAP_FRAME
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Block

_WINDOW_NS = 10 * SECOND_NS
# Each entry has a channel name's ending, a component, a type, units and a description.
_POSITION = [(axis, axis, "POS", "m", "Position") for axis in "xyz"]
_BY_WIDTH = {
    3: _POSITION,
    6: _POSITION + [(f"dir_{axis}", axis, "MISC", "n/a", "Direction of gaze") for axis in "xyz"],
    7: _POSITION + [(f"quat_{a}", f"quat_{a}", "ORNT", "n/a", "Orientation") for a in "xyzw"],
}


class Channel(NamedTuple):
    """A row of channels.tsv."""

    name: str
    component: str
    type: str
    tracked_point: str
    units: str
    reference_frame: str
    description: str


class CoordinateFrame(NamedTuple):
    level: str
    description: str
    convert: Callable[[Block], Array]


_LATENCY = Channel("latency", "n/a", "LATENCY", "n/a", "s", "n/a", "Since the session's start")


def is_motion(description: StreamDescription) -> bool:
    kinds = (
        poses.has_bones,
        poses.is_rigid_body,
        poses.is_marker_set,
        pose_tracks.is_headset,
        is_gaze,
    )
    return any(is_kind(description) for is_kind in kinds)


class TrackingSystem:
    def __init__(self, series: JoinedStream) -> None:
        self.series = series
        self.placing = PoseFrame(series)
        self.frames = _frames(self.placing)
        description, names = series.description, UniqueNames(joiner="_")
        items = [bone.name for bone in description.bones] or list(description.items)
        if len(description.shape) == 1:
            items = [series.model.rpartition("/")[2]]
        items = items or [f"point{row + 1}" for row in range(description.shape[0])]
        self.points = {names.take(word(item)): item for item in items}
        self.channels = [_LATENCY] + [
            Channel(
                f"{point}_{frame.level}_{ending}", component, kind, point, units, frame.level, text
            )
            for frame in self.frames
            for point in self.points
            for ending, component, kind, units, text in _BY_WIDTH[description.shape[-1]]
        ]

    def rows(self) -> Iterator[tuple[Array, Array]]:
        """Yields times and values as recorded, with rows of NaN through each gap.

        So a reader that ignores LATENCY and counts rows still gets the right times.
        """
        series, width = self.series, len(self.channels) - 1
        period_ns = SECOND_NS / (series.measured_rate_hz or float(series.rate_hz))
        for start_ns in range(0, series.recording.timeline.duration_ns, _WINDOW_NS):
            end_ns = start_ns + _WINDOW_NS
            block = series.samples(start_ns, end_ns)
            times_ns = [block.per_sample["time_ns"]]
            for gap in series.gaps:
                if gap.start_ns < end_ns and start_ns < gap.end_ns:
                    missing = round((gap.end_ns - gap.start_ns) / period_ns)
                    due_ns = np.linspace(gap.start_ns, gap.end_ns, missing, False, dtype=np.int64)
                    times_ns.append(due_ns[(start_ns <= due_ns) & (due_ns < end_ns)])
            time_ns = np.concatenate(times_ns)
            values = np.full((len(time_ns), width), np.nan, np.float32)
            if len(block):
                parts = [frame.convert(block).reshape(len(block), -1) for frame in self.frames]
                values[: len(block)] = np.hstack(parts)
            order = np.argsort(time_ns, kind="stable")
            yield time_ns[order], values[order]


def _frames(placing: PoseFrame) -> list[CoordinateFrame]:
    """The device's own frame is kept beside mocap's, because a calibration has errors and gaps."""
    description = placing.description
    own = description.coordinate_frame or "Not stated"
    if description.bones and description.bone_space is None:
        return [CoordinateFrame("unknown", f"{own}. {poses.UNKNOWN_BONE_SPACE}", placing.own)]
    frames = []
    if not own.startswith("motive"):
        frames.append(CoordinateFrame(word(own.partition(",")[0]).lower(), own, placing.own))
    if placing.in_mocap:
        frames.append(CoordinateFrame("mocap", MOCAP_FRAME, placing.placed))
    return frames

"""BVH: a file for each skeleton and gloved hand, in centimetres, on a grid from time zero."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from deixis.fields import file_name
from deixis.streams import POSE_CHANNELS
from deixis_server.formats.bvh.euler import ORDER, euler_deg
from deixis_server.formats.bvh.hierarchy import Hierarchy
from deixis_server.formats.bvh.missing_poses import LastPoses
from deixis_server.formats.motion import about
from deixis_server.formats.motion.names import UniqueNames
from deixis_server.formats.motion.poses import UNKNOWN_BONE_SPACE, PoseFrame, has_bones
from deixis_server.formats.motion.series import JoinedStream, frame_count, series_of
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session


def write(session: Session, folder: Path, progress: Progress) -> None:
    names = UniqueNames()
    found = series_of(session, has_bones)
    files, omitted = [], about.without_samples(session, has_bones)
    for number, series in enumerate(found):
        if series.description.bone_space is None:
            omitted.append(about.left_out(series, UNKNOWN_BONE_SPACE))
        elif entry := _write(
            series, folder, names, about.share_of(progress, number, len(found), series.name)
        ):
            files.append(entry)
        else:
            omitted.append(about.left_out(series, "It was never tracked."))
    if not files:
        raise about.nothing_to_export(session, "skeleton or gloved hand for BVH", omitted)
    about.write_about(
        folder,
        session,
        units={"length": "cm", "angle": "degrees"},
        rotation_order=f"{ORDER}, about the joint's own axes",
        position_channels="From the parent, in place of the joint's OFFSET",
        files=files,
        left_out=omitted,
    )


def _write(
    series: JoinedStream, folder: Path, names: UniqueNames, progress: Callable[[float], None]
) -> dict[str, Any] | None:
    placing, rate_hz = PoseFrame(series), series.rate_hz
    frames = frame_count(series.recording, rate_hz)
    holding = LastPoses(len(placing.parents))
    # The header depends on every frame, so the frames are spooled to disk first.
    with TemporaryFile(dir=folder) as waiting:
        blocks = 0
        for poses in series.on_grid(rate_hz, range(frames), placing.local, channels=POSE_CHANNELS):
            holding.survey(poses)
            np.save(waiting, poses)
            blocks += 1
            progress(holding.frames / frames / 2)
        if not holding.ever.any():
            return None
        hierarchy = Hierarchy(series.description.bones, placing.parents, holding.reach_m)
        path = folder / f"{names.take(file_name(series.name))}.bvh"
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(f"{line}\n" for line in hierarchy.lines())
            file.write(f"MOTION\nFrames: {frames}\nFrame Time: {float(1 / rate_hz):.15f}\n")
            waiting.seek(0)
            before_deg = None
            for block in range(blocks):
                poses = holding.filled(np.load(waiting), hierarchy.offsets_m)
                angles_deg = euler_deg(poses[..., 3:], before_deg)
                before_deg = angles_deg[-1]
                np.savetxt(file, hierarchy.channels(poses[..., :3], angles_deg), fmt="%.4f")
                progress(0.5 + (block + 1) / blocks / 2)
    return {
        "file": path.name,
        **about.source(series),
        "rate_hz": str(rate_hz),
        "frames": frames,
        "coordinate_frame": placing.frame,
        "not_in_mocap": placing.why_not,
        "joints": hierarchy.recorded_names,
        "held_frames": holding.held,
        "never_tracked": [hierarchy.names[row] for row in np.flatnonzero(~holding.ever)],
    }

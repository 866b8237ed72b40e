"""Describes the mocap streams of a file in the same way as the NatNet agent describes its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from deixis.clock_fit import Ints
from deixis.errors import BadInputError
from deixis.streams import POSE_CHANNELS, Array, Bone, Column, StreamDescription
from deixis_server.formats.recording_file import SampleRows

UpAxis = Literal["y", "z"]

# Leaves room for the file and the kind in a stream's name.
NAME_LENGTH = 100
UNLABELLED = "unlabeled"

_XYZ = ("x", "y", "z")
_METRES = {
    **dict.fromkeys(["m", "meters", "metres"], 1.0),
    **dict.fromkeys(["dm", "decimeters"], 0.1),
    **dict.fromkeys(["cm", "centimeters", "centimetres"], 0.01),
    **dict.fromkeys(["mm", "millimeters", "millimetres"], 0.001),
    **dict.fromkeys(["in", "inch", "inches"], 0.0254),
    **dict.fromkeys(["ft", "feet"], 0.3048),
}


def metres_per(unit: str, file_name: str) -> float:
    if (scale := _METRES.get(unit.strip().lower())) is None:
        stated = f"gives lengths in {unit[:40]!r}" if unit.strip() else "states no unit of length"
        raise BadInputError(f"{file_name} {stated}. Export it in metres or millimetres.")
    return scale


def marker_sets(labels: Sequence[str]) -> dict[str, dict[int, str]]:
    """Each set's rows and their names, from `Set:Name`. Unlabelled markers are under ""."""
    sets: dict[str, dict[int, str]] = {}
    for row, label in enumerate(labels):
        owner, _, name = label.rpartition(":")
        # Vicon numbers its unlabelled markers after a star.
        loose = label.lower().startswith((UNLABELLED, "*"))
        key = "" if loose else owner.strip()[:NAME_LENGTH] or "markers"
        sets.setdefault(key, {})[row] = name.strip()[:NAME_LENGTH]
    return sets


@dataclass(frozen=True)
class Describer:
    rate_hz: Fraction
    up_axis: UpAxis

    def rigid_body(self, name: str) -> StreamDescription:
        return self._poses((), name=f"rigid_body/{name}", kind="rigid_body")

    def skeleton(self, name: str, bones: Sequence[Bone], local: bool) -> StreamDescription:
        return self._poses(
            (len(bones),),
            name=f"skeleton/{name}",
            kind="skeleton",
            items=[bone.name for bone in bones],
            bones=bones,
            bone_space="parent" if local else "global",
        )

    def markers(self, name: str, labels: Sequence[str]) -> StreamDescription:
        if not name:
            kind = "unlabelled_markers"
            return self._positions(name=kind, kind=kind, shape=(3,), ragged=True, channels=_XYZ)
        return self._positions(
            name=f"marker_set/{name}",
            kind="marker_set",
            shape=(len(labels), 3),
            channels=_XYZ,
            items=labels,
        )

    def _poses(self, rows: tuple[int, ...], **fields: Any) -> StreamDescription:
        extras = (
            Column(name="error", dtype="float32", shape=rows),
            Column(name="flags", dtype="uint16", shape=rows),
        )
        return self._positions(shape=(*rows, 7), channels=POSE_CHANNELS, extras=extras, **fields)

    def _positions(self, **fields: Any) -> StreamDescription:
        return StreamDescription(
            timing="frames",
            dtype="float32",
            units="m",
            coordinate_frame=f"motive, right-handed, {self.up_axis} up",
            rate_hz=str(self.rate_hz),
            **fields,
        )


def marker_rows(frames: Ints, points: Array, ragged: bool) -> SampleRows:
    """Takes (frames, markers, 3), with NaN for unseen markers. A ragged stream leaves those out."""
    values = points.astype(np.float32)
    if not ragged:
        return SampleRows(frames, {"values": values})
    seen = np.isfinite(values).all(axis=2)
    return SampleRows(frames, {"values": values[seen]}, seen.sum(axis=1, dtype=np.int32))

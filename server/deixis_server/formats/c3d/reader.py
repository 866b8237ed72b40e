"""Reads the markers of a C3D file."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis_server.formats.c3d.frames import C3dFile
from deixis_server.formats.motion import mocap_streams
from deixis_server.formats.recording_file import FileStream, RecordingFile, SampleRows, rate_of

# Vicon stores these derived quantities among the points.
_DERIVED = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS")


def read(path: Path, up_axis: mocap_streams.UpAxis | None) -> RecordingFile:
    file, notes = C3dFile(path), []
    if not 0.01 < file.rate_hz <= 100_000:
        raise BadInputError(f"{path.name} states a rate of {file.rate_hz:g} Hz. Export it again.")
    scale = mocap_streams.metres_per(file.text("POINT:UNITS"), path.name)
    stated_up = file.text("POINT:Y_SCREEN").lower().lstrip("+")
    if up_axis is None and stated_up not in ("y", "z"):
        notes.append("It does not say which way is up, so z was taken. See --up-axis.")
    up_axis = up_axis or ("y" if stated_up == "y" else "z")
    describer = mocap_streams.Describer(rate_of(file.rate_hz), up_axis)
    if file.has_analogue:
        notes.append("Its analogue channels are left out.")

    def rows(markers: list[int], ragged: bool) -> Iterator[SampleRows]:
        for row, block in file.blocks():
            frames = file.first + row + np.arange(len(block))
            yield mocap_streams.marker_rows(frames, block[:, markers] * scale, ragged)

    labels = file.texts("POINT:LABELS")[: file.points]
    labels += [str(row + 1) for row in range(len(labels), file.points)]
    derived = {label for key in _DERIVED for label in file.texts(f"POINT:{key}")}
    kept = [row for row, label in enumerate(labels) if label not in derived]
    if not kept:
        raise BadInputError(f"{path.name} holds no markers. Export it with them.")
    if len(kept) < file.points:
        notes.append(f"Its {file.points - len(kept)} angles, forces and the like are left out.")
    series = [
        FileStream(
            describer.markers(name, list(markers.values())),
            partial(rows, [kept[row] for row in markers], ragged=not name),
        )
        for name, markers in mocap_streams.marker_sets([labels[row] for row in kept]).items()
    ]
    end = file.first + file.count
    contents = RecordingFile(
        path.name, "C3D", describer.rate_hz, file.first, end, series, notes=notes
    )
    if re.fullmatch(r"\d{1,5}\.\d+", start_s := file.text("DEIXIS:START_S"), re.ASCII):
        contents.part_of = file.text("DEIXIS:SESSION"), round(float(start_s) * SECOND_NS)
    return contents

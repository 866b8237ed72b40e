"""C3D: markers, rigid bodies and joints as points, in millimetres, in parts from time zero."""

import math
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np

from deixis.streams import Array
from deixis_server.formats.c3d.parameters import (
    LABEL_LENGTH,
    MOST_FRAMES,
    MOST_POINTS,
    require_ezc3d,
    write_c3d,
)
from deixis_server.formats.c3d.points import Point, PointSource, sources
from deixis_server.formats.motion import about
from deixis_server.formats.motion.names import UniqueNames, word
from deixis_server.formats.motion.series import either, frame_count
from deixis_server.formats.session_zip.writer import session_stem
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session
from deixis_server.session.resampling.coordinate_frames import MOCAP_FRAME

# ezc3d holds a whole part in memory, at about 250 bytes for each point of each frame.
_MOST_POINT_FRAMES = 2_000_000
_MODEL_LENGTH = 16


def write(session: Session, folder: Path, progress: Progress) -> None:
    require_ezc3d()
    recording = session.recording
    found, omitted = sources(session)
    if not found:
        raise about.nothing_to_export(session, "marker, rigid body or skeleton for C3D", omitted)
    # A glove may be faster than the cameras, but its position comes from them, so their rate
    # counts.
    seen = [source for source in found if source.series.description.kind != "hand"] or found
    rate_hz = max(source.series.rate_hz for source in seen)
    labels = _labels(found)
    sets = _sets(list(labels))
    frames = frame_count(recording, rate_hz)
    length = _part_length(rate_hz, max(map(len, sets)))
    parts = [range(first, min(first + length, frames)) for first in range(0, frames, length)]
    files: list[dict[str, object]] = []
    for (part, span), (number, points) in product(enumerate(parts, 1), enumerate(sets, 1)):
        ending = f"-set{number}" * (len(sets) > 1) + f"-part{part:03}" * (len(parts) > 1)
        path = folder / f"{session_stem(recording)}{ending}.c3d"
        progress(len(files) / len(parts) / len(sets), path.name)
        described = {labels[p]: f"{p.kind} {p.name} of {p.stream}" for p in points}
        write_c3d(path, recording, rate_hz, span, described, _read(found, points, rate_hz, span))
        start = {"start_s": float(span.start / rate_hz), "first_frame": span.start}
        files.append({"file": path.name, "set": number, **start, "frames": len(span)})
    about.write_about(
        folder,
        session,
        units={"length": "mm"},
        coordinate_frame=MOCAP_FRAME,
        rate_hz=str(rate_hz),
        files=files,
        points={
            labels[p]: {"set": number, "kind": p.kind, "stream": p.stream, "name": p.name}
            for number, points in enumerate(sets, 1)
            for p in points
        },
        streams=[about.source(source.series) for source in found],
        left_out=omitted,
    )


def _labels(found: list[PointSource]) -> dict[Point, str]:
    """Labels each point as `model:name`, by which readers tell subjects apart."""
    points = dict.fromkeys(point for source in found for point in source.points)
    prefixes, names = UniqueNames(_MODEL_LENGTH, "_"), UniqueNames(LABEL_LENGTH, "_")
    models = {m: prefixes.take(word(m)) for m in dict.fromkeys(point.model for point in points)}
    labels = {}
    for point in points:
        ending = "_joint" * (point.kind == "joint")
        labels[point] = names.take(f"{models[point.model]}:{word(point.name)}{ending}")
    return labels


def _sets(points: list[Point]) -> list[list[Point]]:
    """Splits the points into files, keeping each model's points together if they fit."""
    sets: list[list[Point]] = []
    for model in dict.fromkeys(point.model for point in points):
        own = [point for point in points if point.model == model]
        for first in range(0, len(own), MOST_POINTS):
            some = own[first : first + MOST_POINTS]
            if room := next((each for each in sets if len(each + some) <= MOST_POINTS), None):
                room += some
            else:
                sets.append(some)
    return sets


def _part_length(rate_hz: Fraction, points: int) -> int:
    """A part's length in frames: whole minutes, if at least one fits."""
    most, minute = min(MOST_FRAMES, _MOST_POINT_FRAMES // points), 60 * math.ceil(rate_hz)
    return most // minute * minute or most


def _read(found: list[PointSource], points: list[Point], rate_hz: Fraction, span: range) -> Array:
    columns = {point: column for column, point in enumerate(points)}
    values_m = np.full((len(span), len(points), 3), np.nan)
    for source in found:
        if wanted := [row for row, point in enumerate(source.points) if point in columns]:
            own = [columns[source.points[row]] for row in wanted]
            read_m = np.concatenate([each[:, wanted] for each in source.on_grid(rate_hz, span)])
            values_m[:, own] = either(values_m[:, own], read_m)
    return values_m

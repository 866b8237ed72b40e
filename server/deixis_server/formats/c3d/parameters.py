"""Writes one C3D file with ezc3d, within the format's limits, which ezc3d does not check."""

from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import UnavailableError
from deixis.streams import Array
from deixis_server.formats.motion import about
from deixis_server.formats.motion.names import word
from deixis_server.jobs.child_process import call_by_name, run_in_child
from deixis_server.session.resampling.coordinate_frames import MOCAP_FRAME
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.timecode_axis import labels_at

# The count has 16 bits, which some readers take as signed. ezc3d drops frames past 65,535, and the
# `c3d` package reads none from a file of exactly that many.
MOST_FRAMES = 2**15 - 1
# A list's length has 8 bits. Not every reader knows of LABELS2.
MOST_POINTS = _MOST_EVENTS = 255
# With these lengths no parameter exceeds 32,767 bytes, and all together fit in 127 blocks.
LABEL_LENGTH = 48
_DESCRIPTION_BYTES = 64

_MM_PER_M = 1000
_POINT_BYTES = 16
_WRITE = "deixis_server.formats.c3d.ezc3d_process:write"


def require_ezc3d() -> None:
    if find_spec("ezc3d") is None:
        raise UnavailableError(
            "C3D needs ezc3d, which has no wheel for Linux on Arm. Build it there, or ask for bvh "
            "or bids."
        )


def write_c3d(
    path: Path,
    recording: Recording,
    rate_hz: Fraction,
    frames: range,
    descriptions: dict[str, str],
    values_m: Array,
) -> None:
    """`descriptions` are by label. `values_m` is (frames, points, 3), with NaN for none."""
    point: dict[str, list[float] | list[str]] = {
        "RATE": [float(rate_hz)],
        "UNITS": ["mm"],
        "LABELS": list(descriptions),
        "DESCRIPTIONS": [_clipped(text) for text in descriptions.values()],
        "X_SCREEN": ["+X"],
        "Y_SCREEN": ["+Y"],
    }
    start_ns, end_ns = (round(n * SECOND_NS / rate_hz) for n in (frames.start, frames.stop))
    spans = recording.timeline.timecodes.spans
    # As text, since a parameter's numbers have only 16 or 32 bits.
    stated = {
        "SESSION": recording.session.id,
        "TIME_ZERO": about.started_at(recording).isoformat(),
        "START_S": f"{start_ns / SECOND_NS:.9f}",
        "FIRST_FRAME": str(frames.start),
        "RATE_HZ": str(rate_hz),
        "TIMECODE": str(labels_at(spans, np.array([start_ns]))[0][0]) if spans else "none",
        "AXES": MOCAP_FRAME,
    }
    parameters = {("POINT", name): values for name, values in point.items()}
    parameters |= {("DEIXIS", name): [text] for name, text in stated.items()}
    markers = [each for each in recording.timeline.markers if start_ns <= each.time_ns < end_ns]
    events = [
        (divmod((ns - start_ns) / SECOND_NS, 60), "General", word(label)[:32], _clipped(label))
        for ns, label in ((each.time_ns, each.label) for each in markers[:_MOST_EVENTS])
    ]
    points_mm = (_MM_PER_M * values_m).astype(np.float32)
    order = str(path), parameters, events, points_mm
    run_in_child(f"Writing {path.name}", call_by_name, _WRITE, *order)
    if not path.exists() or path.stat().st_size < points_mm[..., 0].size * _POINT_BYTES:
        raise UnavailableError(
            f"ezc3d could not write {path.name}. Check that the hub has disk and memory to spare."
        )


def _clipped(text: str) -> str:
    return " ".join(text.split()).encode()[:_DESCRIPTION_BYTES].decode(errors="ignore")

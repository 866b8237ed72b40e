"""Joins a series from parts.

A long stream is read in parts, so that hub and client work at the same time. A stream whose
description changed during the session is read as several streams.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from deixis.client.models import Stream
from deixis.client.series import Series
from deixis.models import Gap

_PART_BYTES = 16 * 2**20
_STAMP_BYTES = 16


def cuts_s(stream: Stream, duration_s: float) -> list[int]:
    """The seconds at which to split a read.

    Only a stream with one row for each sample is split, because only its arrays can be allocated
    beforehand.
    """
    if not stream.samples or stream.description.ragged or not stream.description.regular:
        return []
    row_bytes = _STAMP_BYTES + sum(column.row_bytes for column in stream.description.columns)
    step_s = max(1, round(duration_s * _PART_BYTES / (stream.samples * row_bytes)))
    return list(range(step_s, int(duration_s), step_s))


def joined(
    read: Callable[[int | None, int | None], Series], cuts: list[int], samples: int
) -> Series | None:
    """Reads the parts into one series. Returns None if they do not add up to `samples`."""
    first = read(None, cuts[0])
    arrays = {n: np.empty((samples, *a.shape[1:]), a.dtype) for n, a in first.arrays.items()}
    filled = 0

    def take(part: Series) -> None:
        nonlocal filled
        if (filled := filled + len(part)) <= samples:
            for name, array in arrays.items():
                array[filled - len(part) : filled] = part[name]

    take(first)
    with ThreadPoolExecutor(2) as pool:
        for part in pool.map(lambda window: read(*window), pairwise([*cuts, None])):
            take(part)
    return replace(first, arrays=arrays) if filled == samples else None


def are_one_series(streams: list[Stream]) -> bool:
    """Whether these are one Motive stream, continued after a change of bone space or up axis."""
    settings = {"bone_space", "coordinate_frame", "bones"}
    forms = {each.description.model_dump_json(exclude=settings) for each in streams}
    return len(forms) == 1 and all(
        about.coordinate_frame.startswith("motive") and (about.bone_space or not about.bones)
        for about in (each.description for each in streams)
    )


def merged(continued: Sequence[Series]) -> Series:
    """One series in time order.

    Resampled parts share their times, so the present sample is kept.
    """
    first = continued[0]
    arrays = {name: np.concatenate([each[name] for each in continued]) for name in first.arrays}
    order = np.lexsort((arrays.get("present", arrays["time_ns"]) == 0, arrays["time_ns"]))
    order = rows = order[:: len(continued) if "present" in arrays else 1]
    if (counts := arrays.get("counts")) is not None:
        shifts = np.cumsum(counts)[order] - np.cumsum(counts[order])
        rows = np.arange(counts[order].sum()) + shifts.repeat(counts[order])
    per_row = {column.name for column in first.description.columns}
    arrays = {name: array[rows if name in per_row else order] for name, array in arrays.items()}
    # The first stream's `missing` segments already are those in which no stream has samples.
    missing = [each for each in first.quality if each.kind == "missing"]
    rest = [each for part in continued for each in part.quality if each.kind != "missing"]
    gaps = tuple(Gap(**dict(each)) for each in missing)
    return Series(first.description, arrays, gaps, (*missing, *rest))

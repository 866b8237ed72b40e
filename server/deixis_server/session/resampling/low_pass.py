"""The anti-aliasing filter, without which fast movement would show as slow at a lower rate."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from deixis import resampling
from deixis.clock_fit import Floats, Ints
from deixis.resampling import Between
from deixis.streams import RAY_CHANNELS, StreamDescription
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Block

# One quantity over time: the samples that have it, its values in them, the grid times at which it
# is wanted, and the rows and columns that get the result.
_Track = tuple[Ints, Floats, Ints, tuple[Ints, Ints]]


def low_passed(
    description: StreamDescription, plain: Block, even: Block, stretches: Ints, step: float
) -> Block:
    """Replaces the interpolated values in `plain` by filtered ones.

    `even` holds evenly spaced samples around the grid of `plain`, `step` of them in each period.
    Their `stretches` are numbers that rise at every gap.
    """
    if not len(even) or not plain.per_row["values"].size:
        return plain
    values, given = pose_tracks.measured(description, even.per_row), plain.per_row["values"]
    is_pose = pose_tracks.holds_poses(description)
    if is_pose:
        values[..., 3:] = resampling.continued(resampling.unit(values[..., 3:]))
    between = Between.of(even.per_sample["time_ns"], plain.per_sample["time_ns"])
    flat = values.reshape(len(values), given[0].size)
    found: Floats = np.full((len(given), flat.shape[1]), np.nan)
    each_track = _by_id(plain, even, flat) if description.ragged else _by_column(len(plain), flat)
    for numbers, own, wanted, (rows, columns) in each_track:
        broken = np.flatnonzero((np.diff(numbers) != 1) | (np.diff(stretches[numbers]) != 0)) + 1
        before, after = between.before[wanted], between.after[wanted]
        for first, end in pairwise([0, *broken.tolist(), len(numbers)]):
            low = np.searchsorted(before, numbers[first])
            high = np.searchsorted(after, numbers[end - 1], side="right")
            if low < high:
                at = before[low:high] - numbers[first], between.share[wanted[low:high]]
                found[rows[low:high, None], columns] = resampling.low_pass(
                    own[first:end], *at, step
                )
    found = found.reshape(given.shape)
    if is_pose or description.channels == RAY_CHANNELS:
        found[..., 3:] = resampling.unit(found[..., 3:])
    if is_pose:  # A quaternion's sign must not depend on the window.
        cosines = np.sum(found[..., 3:] * given[..., 3:], axis=-1, keepdims=True)
        found[..., 3:] *= np.copysign(1, cosines)
    kept = np.where(np.isfinite(found) & np.isfinite(given), found, given)
    return Block(plain.per_sample, plain.per_row | {"values": kept.astype(given.dtype)})


def _by_column(count: int, values: Floats) -> Iterator[_Track]:
    """Columns that are missing at the same times, such as one marker's, are filtered together."""
    present, alike = np.isfinite(values).T, defaultdict(list)
    for column, own in enumerate(present):
        alike[own.tobytes()].append(column)
    for columns in alike.values():
        if len(numbers := np.flatnonzero(present[columns[0]])):
            every = np.arange(count)
            yield numbers, values[numbers][:, columns], every, (every, np.array(columns))


def _by_id(plain: Block, even: Block, values: Floats) -> Iterator[_Track]:
    of_plain, of_even = (
        np.repeat(np.arange(len(each)), each.per_sample["counts"]) for each in (plain, even)
    )
    ids = np.where(np.isfinite(values).all(axis=1), even.per_row["id"].astype(float), np.nan)
    for number in np.unique(plain.per_row["id"]):
        own, rows = np.flatnonzero(ids == number), np.flatnonzero(plain.per_row["id"] == number)
        # An id that occurs twice in one sample does not identify one marker.
        if len(own) and np.diff(of_even[own]).all():
            yield of_even[own], values[own], of_plain[rows], (rows, np.arange(values.shape[1]))

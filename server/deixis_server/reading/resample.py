"""Puts a stream on a grid that starts at the session's zero, so one rate gives one set of times."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import numpy as np

from deixis import resampling
from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import BadInputError
from deixis.resampling import Between
from deixis.streams import POSE_CHANNELS, RAY_CHANNELS, Array, StreamDescription, to_full_scale
from deixis.wire import PAUSE_NS, UNEVEN_PAUSE_NS
from deixis_server.capture import tracks
from deixis_server.capture.layout import StreamLayout
from deixis_server.capture.recordings import Block

_RATE_LIMITS_HZ = {"audio": (10, 192_000), "other": (0.01, 2000)}
_STEP_NS = 5 * SECOND_NS
_REACH_NS = 150 * MILLISECOND_NS


def check_rate(description: StreamDescription, rate_hz: Fraction) -> None:
    if not description.continuous:
        raise BadInputError(
            f"{description.name} holds events, which have no values between them. Leave out rate."
        )
    check_limits(description, rate_hz)


def check_limits(description: StreamDescription, rate_hz: Fraction) -> None:
    lowest, highest = _RATE_LIMITS_HZ["audio" if description.kind == "audio" else "other"]
    if not lowest <= float(rate_hz) <= highest:
        raise BadInputError(f"The rate of {description.name} must be {lowest} to {highest} Hz.")


def on_grid(
    stream: StreamLayout,
    read: Callable[[int, int], Block],
    rate_hz: Fraction,
    start_ns: int,
    end_ns: int,
) -> Iterator[Block]:
    """`read` gives the samples of an interval, margins included."""
    reach_ns = _REACH_NS + round(SECOND_NS / (stream.description.nominal_rate_hz or math.inf))
    if stream.description.kind == "audio":
        reach_ns += round(resampling.SOUND_REACH * SECOND_NS / rate_hz)
    for grid_ns in grids(rate_hz, start_ns, end_ns):
        samples = read(int(grid_ns[0]) - reach_ns, int(grid_ns[-1]) + reach_ns)
        yield resample(stream, samples, grid_ns, rate_hz)


def grids(rate_hz: Fraction, start_ns: int, end_ns: int) -> Iterator[Ints]:
    """A window's times, a few seconds of them at once."""
    first, end = (math.ceil(ns * rate_hz / SECOND_NS) for ns in (start_ns, end_ns))
    step = math.ceil(_STEP_NS * rate_hz / SECOND_NS)
    for number in range(first, end, step):
        numbers = np.arange(number, min(number + step, end))
        yield np.rint(numbers * float(SECOND_NS / rate_hz)).astype(np.int64)


def nearest_on_grid(
    empty: Block, blocks: Iterable[Block], rate_hz: Fraction, start_ns: int, end_ns: int
) -> Iterator[Block]:
    """For what cannot be blended, and is read only in order. `blocks` reach past the window."""
    held, coming = _placeholder(empty), iter(blocks)
    for grid_ns in grids(rate_hz, start_ns, end_ns):
        while held.per_sample["time_ns"][-1] < grid_ns[-1] and (block := next(coming, None)):
            held = _joined(held, block)
        yield nearest(held, grid_ns)
        held = _rows(
            held, slice(np.searchsorted(held.per_sample["time_ns"], grid_ns[-1]) - 1, None)
        )


def nearest(samples: Block, grid_ns: Ints) -> Block:
    samples = samples if len(samples) else _placeholder(samples)
    time_ns, frames = samples.per_sample["time_ns"], samples.per_sample["frame"]
    between = Between.of(time_ns, grid_ns)
    present = (time_ns[0] <= grid_ns) & (grid_ns <= time_ns[-1])
    present &= time_ns[between.after] - time_ns[between.before] < UNEVEN_PAUSE_NS
    present &= frames[between.after] - frames[between.before] <= 1
    taken = _rows(samples, between.nearest)
    for array in (taken.per_sample | taken.per_row).values():
        array[~present] = {"f": np.nan, "U": ""}.get(array.dtype.kind, 0)
    taken.per_sample["frame"][~present] = -1
    own = {"time_ns": grid_ns, "present": present.astype(np.uint8)}
    return Block(taken.per_sample | own, taken.per_row)


def _rows(block: Block, rows: slice | Ints) -> Block:
    return Block(
        *({k: a[rows] for k, a in each.items()} for each in (block.per_sample, block.per_row))
    )


def _joined(first: Block, second: Block) -> Block:
    pairs = ((first.per_sample, second.per_sample), (first.per_row, second.per_row))
    return Block(*({k: np.concatenate([a[k], b[k]]) for k in a} for a, b in pairs))


def resample(stream: StreamLayout, samples: Block, grid_ns: Ints, rate_hz: Fraction) -> Block:
    """Where `present` is false, floats are NaN, whole numbers are 0 and `frame` is -1."""
    description = stream.description
    if not len(samples):
        samples = _placeholder(samples)
    time_ns = samples.per_sample["time_ns"]
    between, stretches = Between.of(time_ns, grid_ns), _stretches(stream, samples)
    present = (time_ns[0] <= grid_ns) & (grid_ns <= time_ns[-1])
    present &= stretches[between.before] == stretches[between.after]
    # A label or a count holds until the next. Measurements that cannot blend are the nearest.
    rows = between.before if description.kind in ("timecode", "frame_info") else between.nearest
    frames = np.where(present, samples.per_sample["frame"][rows], -1)
    per_sample = {"time_ns": grid_ns, "frame": frames, "present": present.astype(np.uint8)}
    if (counts := samples.per_sample.get("counts")) is not None:
        taken = per_sample["counts"] = counts[rows] * present
        starts = (np.cumsum(counts) - counts)[rows] - (np.cumsum(taken) - taken)
        picked = np.repeat(starts, taken) + np.arange(taken.sum())
        return Block(per_sample, {name: array[picked] for name, array in samples.per_row.items()})

    per_row = {name: array[rows] for name, array in samples.per_row.items()}
    values = samples.per_row["values"]
    if description.kind == "audio":
        step = (description.nominal_rate_hz or 1) / float(rate_hz)
        per_row["values"] = _sound(values, between, stretches, present, step)
    elif values.dtype.kind == "f":
        per_row["values"] = _blend(description, samples, between).astype(values.dtype)
        if "valid" in per_row:
            valid = samples.per_row["valid"]
            per_row["valid"] = np.minimum(valid[between.before], valid[between.after])
    for array in per_row.values():
        array[~present] = np.nan if array.dtype.kind == "f" else 0
    return Block(per_sample, per_row)


def _placeholder(empty: Block) -> Block:
    """One sample, long before any session."""

    def one(arrays: dict[str, Array]) -> dict[str, Array]:
        return {name: np.zeros((1, *a.shape[1:]), a.dtype) for name, a in arrays.items()}

    return Block(one(empty.per_sample) | {"time_ns": np.array([-(2**61)])}, one(empty.per_row))


def _stretches(stream: StreamLayout, samples: Block) -> Ints:
    """A number for each sample, which rises at every gap."""
    time_ns, description = samples.per_sample["time_ns"], stream.description
    steps_ns = np.diff(time_ns)
    counted = np.diff(samples.per_sample["frame"])
    broken = counted != 1 if description.regular else counted > 1
    if description.regular:
        # Frames may go on counting after a pause, which then ends where a gap does.
        broken |= np.isin(time_ns[1:], [gap.end_ns for gap in stream.gaps])
        broken |= steps_ns > PAUSE_NS + (np.median(steps_ns) if len(steps_ns) else 0)
    else:
        broken |= steps_ns >= UNEVEN_PAUSE_NS
    return np.asarray(np.r_[0, np.cumsum(broken)])


def _blend(description: StreamDescription, samples: Block, between: Between) -> Array:
    values = samples.per_row["values"].copy()
    if (tracked := tracks.tracked(description, samples.per_row)) is not None:
        values[~tracked] = np.nan
    if description.kind == "marker_set":
        values[~values.any(axis=-1)] = np.nan  # At the very origin, it stands for none.
    if description.channels == POSE_CHANNELS or description.kind == "skeleton":
        return between.poses(values)
    return between.rays(values) if description.channels == RAY_CHANNELS else between.linear(values)


def _sound(values: Array, between: Between, stretches: Ints, present: Array, step: float) -> Array:
    result = np.zeros((len(present), values.shape[1]), np.float32)
    numbers = stretches[between.before]
    for number in np.unique(numbers[present]):
        own = present & (numbers == number)
        first, end = np.searchsorted(stretches, [number, number + 1])
        positions = between.before[own] + between.share[own] - first
        result[own] = resampling.sound(to_full_scale(values[first:end]), positions, step)
    return result

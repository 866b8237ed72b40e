"""Resamples a stream to a grid from the session's zero, so that equal rates give equal times."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np

from deixis import resampling
from deixis.clock_fit import Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import BadInputError
from deixis.quality import LEAST_FROZEN_NS, UNKNOWN_TARGET
from deixis.resampling import Between
from deixis.streams import RAY_CHANNELS, Array, StreamDescription, to_full_scale
from deixis.wire import PAUSE_NS, UNEVEN_PAUSE_NS
from deixis_server.session.resampling.low_pass import low_passed
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.blocks import rows_of
from deixis_server.session.samples.recording import Block, join_blocks
from deixis_server.session.sync.models import StreamTimeline

# The limit on the samples that one step reads. The filter reaches further at a lower rate.
MAX_RESAMPLED_BYTES = 64 * 2**20

_RATE_LIMITS_HZ = {"audio": (10, 384_000), "other": (0.01, 2000)}
_STEP_NS = 5 * SECOND_NS
_REACH_NS = 150 * MILLISECOND_NS
_STEP_VALUES, _STEP_SOUND_SAMPLES = 2**19, 2**17
# A filter's length grows with the ratio of the rates, so a larger ratio is reduced in stages.
_LARGEST_RATIO = 32
# Uneven samples are filtered on a grid that is this much finer than they are.
_OVERSAMPLING = 4
_NOT_FILTERED = ("audio", "timecode", "frame_info")

Read = Callable[[int, int], Block]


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
    stream: StreamTimeline,
    read: Read,
    rate_hz: Fraction,
    start_ns: int,
    end_ns: int,
    duration_ns: int = 2**62,
) -> Iterator[Block]:
    """`read` gives the samples of an interval, margins included."""
    own_hz = _own_rate_hz(stream)
    period_ns = math.ceil((1 if stream.description.regular else 2) * SECOND_NS / (own_hz or 1))
    if stream.description.kind == "audio":
        read = partial(_within, read, duration_ns)
    read = partial(_to_the_ends, read, period_ns, duration_ns)
    if not _is_filtered(stream.description):
        yield from _interpolated(stream, read, rate_hz, start_ns, end_ns)
        return
    # Two more periods on each side cover a sample's own period, and a slightly unsteady rate.
    reach_ns = _REACH_NS + round((resampling.LOW_PASS_REACH + 2) * SECOND_NS / rate_hz)
    step_ns = max(_step_ns(stream.description, rate_hz), 4 * reach_ns)
    for grid_ns in grids(rate_hz, start_ns, end_ns, step_ns):
        first_ns, last_ns = grid_ns[[0, -1]].tolist()
        around_ns = first_ns - reach_ns, last_ns + reach_ns
        if own_hz < 1.01 * rate_hz:
            yield join_blocks(_interpolated(stream, read, rate_hz, first_ns - 1, last_ns + 1))
            continue
        if own_hz > _LARGEST_RATIO * rate_hz:
            plain = join_blocks(_interpolated(stream, read, rate_hz, first_ns - 1, last_ns + 1))
            even_hz = rate_hz * _LARGEST_RATIO / 2
            even = join_blocks(on_grid(stream, read, even_hz, *around_ns, duration_ns))
        else:
            even = samples = read(*around_ns)
            plain, even_hz = resample(stream, samples, grid_ns, rate_hz), Fraction(own_hz)
            if not stream.description.regular:
                even_hz = Fraction(math.ceil(_OVERSAMPLING * own_hz))
                even = resample(stream, samples, np.hstack([*grids(even_hz, *around_ns)]), even_hz)
        time_ns = even.per_sample["time_ns"]
        if "present" in even.per_sample:
            stretches = np.searchsorted([gap.end_ns for gap in stream.gaps], time_ns, side="right")
        else:
            stretches = _stretches(stream, even)
        # A zip has no margins, and an erasure may blank them, so the filter stays within the
        # session.
        edges_ns = np.sort([0, duration_ns, *_frozen_edges_ns(stream.description, even)])
        stretches = stretches + np.searchsorted(edges_ns, time_ns, side="right")
        yield low_passed(stream.description, plain, even, stretches, float(even_hz / rate_hz))


def _frozen_edges_ns(description: StreamDescription, samples: Block) -> list[int]:
    """A lost skeleton repeats its pose and then jumps, which would make the filter ring nearby."""
    if description.kind != "skeleton" or description.ragged or not len(samples):
        return []
    time_ns, poses = samples.per_sample["time_ns"], samples.per_row["values"]
    poses = poses.reshape(len(samples), -1)
    edges = np.diff((poses[1:] == poses[:-1]).all(axis=1), prepend=False, append=False)
    since_ns, until_ns = time_ns[edges].reshape(-1, 2).T
    lasting = until_ns - since_ns > LEAST_FROZEN_NS
    return [*(since_ns[lasting] + 1).tolist(), *(until_ns[lasting] + 1).tolist()]


def _within(read: Read, duration_ns: int, since_ns: int, until_ns: int) -> Block:
    """Sound from outside the session may be other people's, so none of it reaches the filter."""
    return read(*(min(max(ns, 0), duration_ns) for ns in (since_ns, until_ns)))


def _to_the_ends(
    read: Read, period_ns: int, duration_ns: int, since_ns: int, until_ns: int
) -> Block:
    """If the margins are missing, the session's first and last samples are repeated just outside
    it.
    """
    parts = [samples := read(since_ns, until_ns)]
    time_ns, count = samples.per_sample["time_ns"], len(samples)

    def copy(row: int, by: int, at_ns: int) -> Block:
        one = rows_of(samples, row, row + 1)
        moved = {"time_ns": np.array([at_ns]), "frame": one.per_sample["frame"] + by}
        return Block(one.per_sample | moved, one.per_row)

    if count and since_ns < 0 < time_ns[0] <= period_ns:
        parts.insert(0, copy(0, -1, time_ns[0] - period_ns - 1))
    if count and duration_ns - period_ns <= time_ns[-1] < duration_ns < until_ns:
        parts.append(copy(count - 1, 1, time_ns[-1] + period_ns))
    return join_blocks(parts) if len(parts) > 1 else samples


def _interpolated(
    stream: StreamTimeline, read: Read, rate_hz: Fraction, start_ns: int, end_ns: int
) -> Iterator[Block]:
    reach_ns = _REACH_NS + round(SECOND_NS / (stream.description.nominal_rate_hz or math.inf))
    if stream.description.kind == "audio":
        reach_ns += round(resampling.SOUND_REACH * SECOND_NS / rate_hz)
    for grid_ns in grids(rate_hz, start_ns, end_ns, _step_ns(stream.description, rate_hz)):
        samples = read(int(grid_ns[0]) - reach_ns, int(grid_ns[-1]) + reach_ns)
        yield resample(stream, samples, grid_ns, rate_hz)


def _step_ns(description: StreamDescription, rate_hz: Fraction) -> int:
    """The length of one step, which bounds memory. Streams of one form get the same steps."""
    if description.kind == "audio":
        # A sample comes with its time and its frame. The rest of the limit is for the filter.
        sample_bytes = 16 + np.dtype(description.dtype).itemsize * math.prod(description.shape)
        fitting_s = MAX_RESAMPLED_BYTES / 4 / sample_bytes / (description.nominal_rate_hz or 1)
        step_s = min(fitting_s, _STEP_SOUND_SAMPLES / float(rate_hz))
        return min(_STEP_NS, math.ceil(SECOND_NS * step_s))
    per_s = max(rate_hz, description.nominal_rate_hz or 0) * math.prod(description.shape)
    return min(_STEP_NS, math.ceil(_STEP_VALUES * SECOND_NS / max(per_s, 1)))


def _is_filtered(description: StreamDescription) -> bool:
    """Audio has its own filter. Integers and ragged rows without ids cannot be filtered."""
    has_ids = "id" in [c.name for c in description.columns] and not pose_tracks.holds_poses(
        description
    )
    is_measured = description.dtype.startswith("float") and description.kind not in _NOT_FILTERED
    return is_measured and (has_ids or not description.ragged)


def _own_rate_hz(stream: StreamTimeline) -> float:
    """The rate of the stream's longest clock segment, so that it is the same for every window."""
    if not stream.clock_segments:
        return 0
    segment = max(stream.clock_segments, key=lambda each: each.extent_ns[1] - each.extent_ns[0])
    if segment.uneven:
        return min(SECOND_NS / max(segment.uneven.period_ns, 1), _RATE_LIMITS_HZ["other"][1])
    frames = segment.spans[-1][1] - segment.spans[0][0]
    return frames * SECOND_NS / max(segment.extent_ns[1] - segment.extent_ns[0], 1)


def grids(rate_hz: Fraction, start_ns: int, end_ns: int, step_ns: int = _STEP_NS) -> Iterator[Ints]:
    """Yields the grid's times in a window, a few seconds at a time."""
    first, end = (math.ceil(ns * rate_hz / SECOND_NS) for ns in (start_ns, end_ns))
    step = math.ceil(step_ns * rate_hz / SECOND_NS)
    for number in range(first, end, step):
        numbers = np.arange(number, min(number + step, end))
        yield np.rint(numbers * float(SECOND_NS / rate_hz)).astype(np.int64)


def nearest_on_grid(
    empty: Block, blocks: Iterable[Block], rate_hz: Fraction, start_ns: int, end_ns: int
) -> Iterator[Block]:
    """Resamples values that cannot be interpolated.

    `blocks` are in order, and exceed the window.
    """
    held, coming = _placeholder(empty), iter(blocks)
    for grid_ns in grids(rate_hz, start_ns, end_ns):
        while held.per_sample["time_ns"][-1] < grid_ns[-1] and (block := next(coming, None)):
            held = join_blocks([held, block])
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
        array[~present] = {"f": np.nan, "U": UNKNOWN_TARGET}.get(array.dtype.kind, 0)
    taken.per_sample["frame"][~present] = -1
    own = {"time_ns": grid_ns, "present": present.astype(np.uint8)}
    return Block(taken.per_sample | own, taken.per_row)


def _rows(block: Block, rows: slice | Ints) -> Block:
    return Block(
        *({k: a[rows] for k, a in each.items()} for each in (block.per_sample, block.per_row))
    )


def resample(stream: StreamTimeline, samples: Block, grid_ns: Ints, rate_hz: Fraction) -> Block:
    """Where `present` is false, floats are NaN, whole numbers are 0 and `frame` is -1."""
    description = stream.description
    if not len(samples):
        samples = _placeholder(samples)
    time_ns = samples.per_sample["time_ns"]
    between, stretches = Between.of(time_ns, grid_ns), _stretches(stream, samples)
    present = (time_ns[0] <= grid_ns) & (grid_ns <= time_ns[-1])
    present &= stretches[between.before] == stretches[between.after]
    # A label or count holds until the next. Other values that cannot be interpolated take the
    # nearest.
    rows = between.before if description.kind in ("timecode", "frame_info") else between.nearest
    frames = np.where(present, samples.per_sample["frame"][rows], -1)
    per_sample = {"time_ns": grid_ns, "frame": frames, "present": present.astype(np.uint8)}
    if (counts := samples.per_sample.get("counts")) is not None:
        taken = per_sample["counts"] = counts[rows] * present
        starts = (np.cumsum(counts) - counts)[rows] - (np.cumsum(taken) - taken)
        picked = np.repeat(starts, taken) + np.arange(taken.sum())
        return Block(per_sample, {name: array[picked] for name, array in samples.per_row.items()})

    per_row = {name: array.take(rows, axis=0) for name, array in samples.per_row.items()}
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
    """One dummy sample, long before any session."""

    def one(arrays: dict[str, Array]) -> dict[str, Array]:
        return {name: np.zeros((1, *a.shape[1:]), a.dtype) for name, a in arrays.items()}

    return Block(one(empty.per_sample) | {"time_ns": np.array([-(2**61)])}, one(empty.per_row))


def _stretches(stream: StreamTimeline, samples: Block) -> Ints:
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
    values = pose_tracks.measured(description, samples.per_row)
    if pose_tracks.holds_poses(description):
        return between.poses(values)
    return between.rays(values) if description.channels == RAY_CHANNELS else between.linear(values)


def _sound(values: Array, between: Between, stretches: Ints, present: Array, step: float) -> Array:
    result = np.zeros((len(present), values.shape[1]), np.float32)
    # Times between two stretches are filled too, and `resample` then blanks them.
    for first, end in pairwise([0, *(np.flatnonzero(np.diff(stretches)) + 1), len(stretches)]):
        own = slice(*np.searchsorted(between.before, [first, end]))
        if present[own].any():
            positions = between.before[own] + between.share[own] - first
            result[own] = resampling.sound(to_full_scale(values[first:end]), positions, step)
    return result

"""Places a stream that keeps no fixed rate. No count can dejitter it: each stamp stands alone."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from scipy.ndimage import minimum_filter1d

from deixis.clock_fit import ClockFit, ClockMap, Ints, fit_frames
from deixis.clocks import SECOND_NS
from deixis.wire import UNEVEN_PAUSE_NS
from deixis_server.capture.pieces import (
    BATCHES_PER_BOOKMARK,
    BELIEVABLE_LATENCY_NS,
    Method,
    Piece,
    Uneven,
    lasting_lateness_ns,
)
from deixis_server.capture.timeline import HostTime
from deixis_server.storage.streams import BatchInfo

_KNOT_INTERVAL_NS = 10 * SECOND_NS
_BATCHES_TO_FIT = 10


def place_uneven(
    batches: list[BatchInfo], host: HostTime, device_fits: Mapping[str, ClockFit]
) -> list[Piece]:
    """`batches` are one run's, in order, and none is empty."""
    chains = [[batches[0]]]
    for before, batch in pairwise(batches):
        step_ns = batch.first_device_ns - before.last_device_ns
        wait_ns = batch.first_host_ns - before.last_host_ns
        stepped = batch.device_epoch and not 0 <= step_ns < wait_ns + SECOND_NS
        if stepped or batch.device_epoch != before.device_epoch:
            chains.append([])
        chains[-1].append(batch)
    return [_piece(chain, host, device_fits.get(chain[0].device_epoch or "")) for chain in chains]


def _piece(chain: list[BatchInfo], host: HostTime, fit: ClockFit | None) -> Piece:
    arrivals_ns = np.array([(batch.first_host_ns, batch.last_host_ns) for batch in chain])
    stamps_ns = np.array([(batch.first_device_ns, batch.last_device_ns) for batch in chain])
    method: Method = "arrival"
    by: Literal["host_ns", "device_ns"] = "device_ns"
    if fit and _is_believable(arrivals_ns - fit.map(stamps_ns)):
        first_ns, last_ns = int(stamps_ns[0, 0]), int(stamps_ns[-1, 1])
        knots = np.r_[first_ns : last_ns + 2 * _KNOT_INTERVAL_NS : _KNOT_INTERVAL_NS]
        method, placed = "device_clock", ClockMap.through(knots, host.map(fit.map(knots)))
        error_ns = fit.error_ns(first_ns, last_ns)
    elif len(chain) >= _BATCHES_TO_FIT and (np.diff(stamps_ns[:, 1]) > 0).all():
        # No probe ties the stamps to the host, but they still give the spacing.
        times_ns = host.map(arrivals_ns[:, 1])
        placed = fit_frames(stamps_ns[:, 1], times_ns, period_ns=1)
        error_ns = lasting_lateness_ns(times_ns - placed(stamps_ns[:, 1]))
    else:
        by, placed, error_ns = "host_ns", host.map, 0
    inputs = arrivals_ns if by == "host_ns" else stamps_ns

    frames = np.array([(batch.first_frame, batch.last_frame + 1) for batch in chain])
    broken = (frames[1:, 0] > frames[:-1, 1]) | (inputs[1:, 0] - inputs[:-1, 1] >= UNEVEN_PAUSE_NS)
    starts, ends = np.flatnonzero(np.r_[True, broken]), np.flatnonzero(np.r_[broken, True])
    spans = np.column_stack([inputs[starts, 0], inputs[ends, 1] + 1])
    counted = list(accumulate((batch.sample_count for batch in chain), initial=0))
    period_ns = float(np.diff(placed(spans)).sum() / max(1, counted[-1] - len(spans)))
    if by == "host_ns":
        error_ns = _jitter_ns(chain, arrivals_ns, broken, period_ns)
    marked = range(0, len(chain), BATCHES_PER_BOOKMARK)
    return Piece(
        run=chain[0].run,
        epoch=chain[0].epoch,
        map=placed,
        by=by,
        method="wall_time" if host.error_ns is None else method,
        error_ns=None if host.error_ns is None else host.error_ns + error_ns,
        spans=spans.tolist(),
        bookmarks=tuple((inputs[row, 0], chain[row].sequence) for row in marked),
        last_sequence=chain[-1].sequence,
        uneven=Uneven(
            period_ns=period_ns,
            frames=np.column_stack([frames[starts, 0], frames[ends, 1]]).tolist(),
            counted=[counted[row] for row in marked],
        ),
    )


def _is_believable(latency_ns: Ints) -> bool:
    lowest_ns, highest_ns = BELIEVABLE_LATENCY_NS
    return bool(((lowest_ns < latency_ns) & (latency_ns < highest_ns)).mean() >= 0.5)


def _jitter_ns(chain: list[BatchInfo], arrivals_ns: Ints, broken: Ints, period_ns: float) -> int:
    """How much later than usual a sample can have come.

    One that was held up came after a wait at least as long. Where the wait is a gap, samples that
    then come faster than they are made show that they were only held up.
    """
    waits_ns = (arrivals_ns[1:, 0] - arrivals_ns[:-1, 1])[~broken]
    longest_ns = max(waits_ns.max(initial=0), *(batch.longest_wait_ns for batch in chain))
    counts = np.array([batch.sample_count for batch in chain])
    numbers = np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts) - 1])
    delay_ns = (arrivals_ns - arrivals_ns[0, 0] - numbers * period_ns).ravel()
    soon_ns = minimum_filter1d(delay_ns, 9, origin=-4, mode="nearest")
    return int(max(longest_ns, (delay_ns - soon_ns).max()))

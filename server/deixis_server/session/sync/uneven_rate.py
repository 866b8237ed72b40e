"""Times a stream with no fixed rate.

No frame count can dejitter it, so each stamp is used alone.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deixis.clock_fit import ClockFit, ClockMap, Ints, fit_frames
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.models import SyncMethod
from deixis.streams import Array
from deixis.wire import UNEVEN_PAUSE_NS
from deixis_server.session.sync.clock_segments import (
    BATCHES_PER_BOOKMARK,
    BELIEVABLE_LATENCY_NS,
    ClockSegment,
    Uneven,
    lasting_lateness_ns,
)
from deixis_server.session.sync.session_clock import HostTime
from deixis_server.storage.streams import BatchInfo

_KNOT_INTERVAL_NS = 10 * SECOND_NS
_BATCHES_TO_FIT = 10
_CATCH_UP_BATCHES = 6
_UNPROBED_NS = 3 * SECOND_NS
# An agent notices so small a clock step only at its next probe, and samples until then are off by
# it.
_UNNOTICED_STEP_NS = 150 * MILLISECOND_NS


def place_uneven(
    batches: list[BatchInfo],
    host: HostTime,
    device_fits: Mapping[str, ClockFit],
    is_direct: bool,
    spare_ns: int,
) -> list[ClockSegment]:
    """`batches` are one run's, in order, and none is empty. `is_direct` means no delivery delay.

    Samples that may have arrived over `spare_ns` late count as held up.
    """
    chains = [[batches[0]]]
    for before, batch in pairwise(batches):
        step_ns = batch.first_device_ns - before.last_device_ns
        wait_ns = batch.first_host_ns - before.last_host_ns
        stepped = batch.device_epoch and not 0 <= step_ns < wait_ns + SECOND_NS
        if stepped or batch.device_epoch != before.device_epoch:
            chains.append([])
        chains[-1].append(batch)
    segments = [
        _segment(chain, host, device_fits.get(chain[0].device_epoch or ""), is_direct, spare_ns)
        for chain in chains
    ]
    for number, (earlier, later) in enumerate(pairwise(segments)):
        end = earlier.spans[-1][1]
        step_ns = abs(earlier.map.at(end) - later.map.at(end))
        if earlier.method == later.method == "device_clock" and step_ns < _UNNOTICED_STEP_NS:
            segments[number] = segments[number].widened(step_ns)
        before, first = chains[number][-1], chains[number + 1][0]
        if first.device_epoch and first.device_epoch == before.device_epoch:
            # The agent missed this step, so the fit is of the clock before the step.
            latency_ns = first.first_host_ns - first.first_device_ns
            missed_ns = abs(latency_ns - (before.last_host_ns - before.last_device_ns))
            segments[number + 1] = later.widened(missed_ns * (later.method == "device_clock"))
    return segments


def _segment(
    chain: list[BatchInfo], host: HostTime, fit: ClockFit | None, is_direct: bool, spare_ns: int
) -> ClockSegment:
    arrivals_ns = np.array([(batch.first_host_ns, batch.last_host_ns) for batch in chain])
    stamps_ns = np.array([(batch.first_device_ns, batch.last_device_ns) for batch in chain])
    method: SyncMethod = "arrival"
    by: Literal["host_ns", "device_ns"] = "device_ns"
    probed_ns = 0
    if fit and _is_believable(arrivals_ns - fit.map(stamps_ns)):
        first_ns, last_ns = int(stamps_ns[0, 0]), int(stamps_ns[-1, 1])
        knots = np.r_[first_ns : last_ns + 2 * _KNOT_INTERVAL_NS : _KNOT_INTERVAL_NS]
        method, placed = "device_clock", ClockMap.through(knots, host.map(fit.map(knots)))
        error_ns = probed_ns = fit.error_ns(first_ns, last_ns)
        if last_ns - fit.last_probe_ns > _UNPROBED_NS and len(chain) >= _BATCHES_TO_FIT:
            # With no probe left to show a step, only a lasting change of latency does.
            latency_ns = arrivals_ns[:, 1] - fit.map(stamps_ns[:, 1])
            error_ns += int(np.ptp(sliding_window_view(latency_ns, _BATCHES_TO_FIT).min(axis=1)))
    elif len(chain) >= _BATCHES_TO_FIT and (np.diff(stamps_ns[:, 1]) > 0).all():
        # No probe relates the stamps to the host's clock, but they still give the spacing.
        times_ns = host.map(arrivals_ns[:, 1])
        placed = fit_frames(stamps_ns[:, 1], times_ns, period_ns=1)
        error_ns = lasting_lateness_ns(times_ns - placed(stamps_ns[:, 1]))
    else:
        by, placed, error_ns = "host_ns", host.map, 0
    inputs = arrivals_ns if by == "host_ns" else stamps_ns

    frames = np.array([(batch.first_frame, batch.last_frame + 1) for batch in chain])
    paused = inputs[1:, 0] - inputs[:-1, 1] >= UNEVEN_PAUSE_NS
    late_ns = np.zeros(len(chain), np.int64)
    if by == "host_ns":
        paused, held_ns = _judge_arrivals(chain, arrivals_ns, paused)
        late_ns = late_ns if is_direct else held_ns
        error_ns = int(late_ns.max())
    is_held = late_ns > spare_ns
    broken = paused | (frames[1:, 0] > frames[:-1, 1])
    starts, ends = np.flatnonzero(np.r_[True, broken]), np.flatnonzero(np.r_[broken, True])
    spans = np.column_stack([inputs[starts, 0], inputs[ends, 1] + 1])
    counted = list(accumulate((batch.sample_count for batch in chain), initial=0))
    edges_ns = placed(spans)
    if counted[-1] > 2 * len(spans):
        period_ns = float(np.diff(edges_ns).sum() / (counted[-1] - len(spans)))
    else:  # Most samples are isolated, so the gaps between them count towards the period.
        period_ns = min(float(np.ptp(edges_ns)) / max(1, counted[-1] - 1), UNEVEN_PAUSE_NS)
    marked = range(0, len(chain), BATCHES_PER_BOOKMARK)
    return ClockSegment(
        run=chain[0].run,
        epoch=chain[0].epoch,
        map=placed,
        by=by,
        method="wall_time" if host.error_ns is None else method,
        error_ns=None if host.error_ns is None else host.error_ns + error_ns,
        spans=spans.tolist(),
        bookmarks=tuple((inputs[row, 0], chain[row].sequence) for row in marked),
        last_sequence=chain[-1].sequence,
        clock_error_ns=(host.error_ns or 0) + probed_ns,
        uneven=Uneven(
            period_ns=period_ns,
            frames=np.column_stack([frames[starts, 0], frames[ends, 1]]).tolist(),
            counted=[counted[row] for row in marked],
            held_up=_around(arrivals_ns[is_held], late_ns[is_held]),
            held_up_ns=int(late_ns.max() - late_ns[~is_held].max(initial=0)),
        ),
    )


def _around(arrivals_ns: Ints, late_ns: Ints) -> list[tuple[int, int]]:
    """The ranges from when these batches' samples may have been made until their backlog had
    passed.
    """
    starts, ends = np.sort(arrivals_ns[:, 0] - late_ns), np.sort(arrivals_ns[:, 1] + late_ns)
    apart = np.flatnonzero(starts[1:] > ends[:-1])
    firsts, lasts = np.r_[starts[:1], starts[apart + 1]], np.r_[ends[apart], ends[-1:]]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))


def _is_believable(latency_ns: Ints) -> bool:
    lowest_ns, highest_ns = BELIEVABLE_LATENCY_NS
    return bool(((lowest_ns < latency_ns) & (latency_ns < highest_ns)).mean() >= 0.5)


def _judge_arrivals(chain: list[BatchInfo], arrivals_ns: Ints, waited: Array) -> tuple[Array, Ints]:
    """Returns which long waits were real pauses, and how late each batch's samples can have been.

    Samples that were only delayed come faster afterwards, until their count has caught up. A
    delayed sample also arrived after a wait that was at least as long as its delay.
    """
    counts = np.array([batch.sample_count for batch in chain])
    numbers = np.cumsum(counts) - 1
    lag = min(_CATCH_UP_BATCHES, len(chain) // 3)
    paused, held, late_ns = waited, ~waited, np.zeros(len(chain))
    if lag:
        ends_ns = arrivals_ns[:, 1] - arrivals_ns[0, 1]
        period_ns = np.median((ends_ns[lag:] - ends_ns[:-lag]) / (numbers[lag:] - numbers[:-lag]))
        delay_ns = ends_ns - numbers * period_ns
        padded = np.pad(delay_ns, _CATCH_UP_BATCHES - 1, constant_values=np.inf)
        least_ns = sliding_window_view(padded, _CATCH_UP_BATCHES).min(axis=1)
        behind_ns, ahead_ns = least_ns[: len(chain)], least_ns[_CATCH_UP_BATCHES - 1 :]
        paused = waited & (ahead_ns[1:] - behind_ns[:-1] > UNEVEN_PAUSE_NS / 2)
        first_delay_ns = arrivals_ns[:, 0] - arrivals_ns[0, 1] - (numbers - counts + 1) * period_ns
        late_ns = np.maximum(first_delay_ns, delay_ns) - ahead_ns
        held = ~paused | (first_delay_ns[1:] - ahead_ns[1:] > UNEVEN_PAUSE_NS / 2)
    before_ns = np.r_[0, (arrivals_ns[1:, 0] - arrivals_ns[:-1, 1]) * held]
    within_ns = [batch.longest_wait_ns for batch in chain]
    return paused, np.maximum(late_ns, np.maximum(before_ns, within_ns)).astype(np.int64)

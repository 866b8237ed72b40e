"""Gives a stream's samples their times in a session, from batch headers alone."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from deixis.clock_fit import ClockFit, ClockMap, Ints, fit_frames
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.models import SyncMethod
from deixis.quality import LOOSE_ERROR_NS
from deixis.scene import STAMPED_WHEN_MADE
from deixis.streams import StreamDescription
from deixis.wire import PAUSE_NS
from deixis_server.session.sync.clock_segments import (
    BATCHES_PER_BOOKMARK,
    BELIEVABLE_LATENCY_NS,
    ClockSegment,
    frame_spans,
    lasting_lateness_ns,
)
from deixis_server.session.sync.session_clock import HostTime
from deixis_server.session.sync.uneven_rate import place_uneven
from deixis_server.storage.streams import BatchInfo

# A sound server may deepen its buffer for good, and lose nothing.
_AUDIO_PAUSE_NS = 100 * MILLISECOND_NS
_LASTING_BATCHES = 30
_NO_STAMP = -(2**61)


def place(
    description: StreamDescription,
    batches: Sequence[BatchInfo],
    host: HostTime,
    device_fits: Mapping[str, ClockFit],
    added_ns: int = 0,
) -> list[ClockSegment]:
    """Fits clock segments to one epoch's `batches`, in order. Device fits lead to its host clock.

    The caller will add `added_ns` to the error bound, so a shorter delay already counts as loose.
    """
    spare_ns = LOOSE_ERROR_NS - (host.error_ns or 0) - description.stamp_error_ns - added_ns
    is_direct = description.kind in STAMPED_WHEN_MADE
    segments: list[ClockSegment] = []
    for _, same_run in groupby((b for b in batches if b.sample_count), lambda batch: batch.run):
        filled = list(same_run)
        if not description.continuous:
            segments.append(_irregular(filled, host))
            continue
        if description.regular:
            chains = _chains(filled, description)
            found = [p for chain in chains for p in _regular(chain, description, host, device_fits)]
        else:
            found = place_uneven(filled, host, device_fits, is_direct, max(spare_ns, 0))
        for segment in (each.widened(description.stamp_error_ns) for each in found):
            segments.append(_after(segments[-1], segment) if segments else segment)
    return segments


def _irregular(batches: list[BatchInfo], host: HostTime) -> ClockSegment:
    return ClockSegment(
        run=batches[0].run,
        epoch=batches[0].epoch,
        map=host.map,
        by="host_ns",
        method="wall_time" if host.error_ns is None else "arrival",
        error_ns=host.error_ns,
        spans=((batches[0].since_host_ns, max(b.last_host_ns for b in batches) + 1),),
        bookmarks=tuple((b.since_host_ns, b.sequence) for b in batches[::BATCHES_PER_BOOKMARK]),
        last_sequence=batches[-1].sequence,
    )


def _chains(batches: list[BatchInfo], description: StreamDescription) -> list[list[BatchInfo]]:
    """Splits where the frame counter goes back or, if it is the agent's own, wherever it jumps."""
    chains = [[batches[0]]]
    for before, batch in pairwise(batches):
        skipped = batch.first_frame - before.last_frame - 1
        if skipped < 0 or (skipped and description.timing == "samples"):
            chains.append([])
        chains[-1].append(batch)
    return chains


def _regular(
    chain: list[BatchInfo],
    description: StreamDescription,
    host: HostTime,
    device_fits: Mapping[str, ClockFit],
) -> list[ClockSegment]:
    frames = np.array([batch.last_frame for batch in chain])
    arrivals_ns = np.array([batch.last_host_ns for batch in chain])
    stamps_ns, stamp_error_ns = _device_stamps(chain, arrivals_ns, device_fits)
    latency_ns = arrivals_ns - stamps_ns
    believable = (BELIEVABLE_LATENCY_NS[0] < latency_ns) & (latency_ns < BELIEVABLE_LATENCY_NS[1])
    stamped = np.zeros(len(chain), bool)
    epochs = np.array([batch.device_epoch or "" for batch in chain])
    for own in ((epochs == epoch) & (stamps_ns != _NO_STAMP) for epoch in set(epochs)):
        if own.any() and believable[own].mean() >= 0.5:
            # The device's clock is the right one, so a late arrival was only a slow delivery.
            stamped |= own & (latency_ns > BELIEVABLE_LATENCY_NS[0])
    # A stamp before its predecessors is not used: the clock stepped, and the agent did not notice.
    stamped &= stamps_ns >= np.maximum.accumulate(np.where(stamped, stamps_ns, _NO_STAMP))
    # Batches without a stamp must not look like a pause beside those with one.
    usual_ns = round(np.median(latency_ns[stamped])) if stamped.any() else 0
    times_ns = host.map(np.where(stamped, stamps_ns, arrivals_ns - usual_ns))
    period_ns = _period_ns(frames, times_ns, description.nominal_rate_hz)
    by_count = description.timing == "samples"
    pauses = _pauses(chain, times_ns, period_ns, _AUDIO_PAUSE_NS if by_count else PAUSE_NS)

    segments = []
    for rows in np.split(np.arange(len(chain)), pauses):
        batches = chain[rows[0] : rows[-1] + 1]
        by_device = stamped[rows].any()
        anchors = rows[stamped[rows]] if by_device else rows
        own_period_ns = period_ns if by_device or by_count else _burst_period_ns(batches, period_ns)
        fitted = fit_frames(frames[anchors], times_ns[anchors], own_period_ns)
        late_ns = times_ns[anchors] - fitted(frames[anchors])
        if by_device:
            own_error_ns = np.abs(late_ns).max() + stamp_error_ns
        else:
            own_error_ns = lasting_lateness_ns(late_ns)
        method: SyncMethod = "device_clock" if by_device else "arrival"
        marked = batches[::BATCHES_PER_BOOKMARK]
        segments.append(
            ClockSegment(
                run=chain[0].run,
                epoch=chain[0].epoch,
                map=fitted,
                method="wall_time" if host.error_ns is None else method,
                error_ns=None if host.error_ns is None else host.error_ns + int(own_error_ns),
                spans=frame_spans(batches),
                bookmarks=tuple((batch.first_frame, batch.sequence) for batch in marked),
                last_sequence=batches[-1].sequence,
                clock_error_ns=(host.error_ns or 0) + (stamp_error_ns if by_device else 0),
            )
        )
    return segments


def _device_stamps(
    chain: list[BatchInfo], arrivals_ns: Ints, fits: Mapping[str, ClockFit]
) -> tuple[Ints, int]:
    """Each batch's last device stamp on the host clock, and their error bound."""
    stamps_ns, error_ns = np.full_like(arrivals_ns, _NO_STAMP), 0
    for epoch in {batch.device_epoch for batch in chain}:
        if epoch and epoch in fits:
            rows = [row for row, batch in enumerate(chain) if batch.device_epoch == epoch]
            if epoch != chain[-1].device_epoch:
                # This epoch ended in a step, at some time after its last probe. Frame numbers
                # bridge that.
                probed_ns = fits[epoch].last_probe_ns
                rows = [row for row in rows if chain[row].last_device_ns <= probed_ns] or rows[:1]
            device_ns = [chain[row].last_device_ns for row in rows]
            stamps_ns[rows] = fits[epoch].map(device_ns)
            error_ns = max(error_ns, fits[epoch].error_ns(min(device_ns), max(device_ns)))
    return stamps_ns, error_ns


def _period_ns(frames: Ints, times_ns: Ints, nominal_rate_hz: float | None) -> float:
    """The nominal period, unless the device plainly runs at another."""
    nominal_ns = SECOND_NS / nominal_rate_hz if nominal_rate_hz else None
    if len(frames) < (10 if nominal_ns else 2):
        return nominal_ns or 10.0 * MILLISECOND_NS
    lag = max(1, min(10, len(frames) // 4))
    slopes = (times_ns[lag:] - times_ns[:-lag]) / (frames[lag:] - frames[:-lag])
    measured_ns = max(1.0, float(np.median(slopes)))
    return nominal_ns if nominal_ns and abs(measured_ns / nominal_ns - 1) < 0.02 else measured_ns


def _burst_period_ns(batches: list[BatchInfo], period_ns: float) -> float:
    """Frames that arrived faster than their rate from the first were replayed fast, and are not
    late.
    """
    steps = batches[-1].last_frame - batches[0].first_frame
    took_ns = batches[-1].last_host_ns - batches[0].first_host_ns
    return (
        max(1.0, took_ns / steps) if steps and took_ns < steps * period_ns - PAUSE_NS else period_ns
    )


def _pauses(chain: list[BatchInfo], times_ns: Ints, period_ns: float, pause_ns: int) -> list[int]:
    """The rows at which the frame count and the time diverge permanently."""
    frames = np.array([batch.last_frame for batch in chain])
    delay_ns = (times_ns - times_ns[0]) - (frames - frames[0]) * period_ns
    padded = np.pad(delay_ns, _LASTING_BATCHES - 1, constant_values=np.inf)
    least_ns = sliding_window_view(padded, _LASTING_BATCHES).min(axis=1)
    behind_ns, ahead_ns = least_ns[: len(chain)], least_ns[_LASTING_BATCHES - 1 :]
    rise_ns = np.diff(ahead_ns)
    # A few late batches at the very end cannot show that their delay lasts.
    lasting = np.arange(len(chain) - 1, 0, -1) >= _LASTING_BATCHES // 2
    paused = rise_ns > np.where(lasting, pause_ns, 10 * pause_ns)
    skipped = np.array([b.first_frame > a.last_frame + 1 for a, b in pairwise(chain)], bool)
    leapt = skipped & (behind_ns[:-1] - ahead_ns[1:] > pause_ns)
    return [int(row) + 1 for row in np.flatnonzero(paused | leapt)]


def _after(before: ClockSegment, segment: ClockSegment) -> ClockSegment:
    """Two fits can overlap by their errors.

    Samples came in order, so the later fit's start is moved.
    """
    first, free_ns = segment.spans[0][0], before.map.at(before.spans[-1][1] - 1) + 1
    overlap_ns = free_ns - segment.map.at(first)
    if overlap_ns <= 0 or segment.run != before.run:
        return segment
    # From this frame on, the fit is unchanged.
    rejoin = segment.map.first_reaching(free_ns + overlap_ns)
    kept = [rejoin, *(frame for frame in segment.map.source if frame > rejoin), 2 * rejoin - first]
    moved = ClockMap.through([first, *kept], [free_ns, *segment.map(kept)])
    error_ns = None if segment.error_ns is None else segment.error_ns + overlap_ns
    return segment.model_copy(update={"map": moved, "error_ns": error_ns})

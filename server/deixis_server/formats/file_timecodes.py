"""Fits a map from a file's time to its timecode, from a stamp, an LTC track or a column."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from deixis.clock_fit import ClockMap, Floats, Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.ltc.files import LtcFileTrack
from deixis.streams import Array
from deixis.timecode import RATES, TimecodeRate
from deixis_server.formats.recording_file import FileTimecode, FileTimecodeRange

# A crystal's drift follows its temperature, so one fitted line is valid only for this long.
_LINE_S = 20
# The most that two crystals' rates differ by, as in the LTC decoder. It applies across dropouts.
_SPEED_DOUBT = 400e-6
# Real recorders' stamps are within a few samples of their own LTC.
_STAMP_ERROR_NS = MILLISECOND_NS // 5


def from_stamp(
    day_ns: int, duration_ns: int, pace: Fraction, rate: TimecodeRate | None
) -> FileTimecode:
    """Timecode from one start stamp. One second of the file took `pace` seconds to record."""
    counted_on = ClockMap.through([0, duration_ns], [day_ns, day_ns + round(duration_ns * pace)])
    stretch = FileTimecodeRange(0, duration_ns, counted_on)
    return FileTimecode("time reference", rate, (stretch,), _STAMP_ERROR_NS, measured=False)


def from_ltc(track: LtcFileTrack, duration_ns: int) -> FileTimecode:
    rate = track.rate
    frames = [each for each in track.frames if each.rate.labels_per_s == rate.labels_per_s]
    file_ns = np.array([each.position for each in frames]) * SECOND_NS / track.sample_rate_hz
    day_ns = _counts(rate, np.array([each.label for each in frames])) * rate.period_ns
    stretches, worst_ns = _fit(file_ns, day_ns, duration_ns, rate.period_ns / 2)
    error_ns = worst_ns + SECOND_NS // track.sample_rate_hz
    return FileTimecode(f"LTC on channel {track.channel}", rate, stretches, error_ns, measured=True)


def from_column(
    frames: Ints, labels: Ints, rate_hz: Fraction, duration_ns: int, likely: TimecodeRate | None
) -> FileTimecode | None:
    """`frames` count from the file's first. `labels` has the subframe as a fifth column.

    Motive states neither the rate nor the drop flag, so we take the rate that fits the labels. If
    several fit, we take the `likely` one, or else the one that the NatNet agent would.
    """
    period_ns = float(SECOND_NS / rate_hz)
    # A label begins at its subframe 0, or without subframes at the first frame that shows it.
    changed = np.r_[labels[0, 4] >= 0, (labels[1:, :4] != labels[:-1, :4]).any(axis=1)]
    if not changed.any():
        return None
    labels, file_ns = labels[changed], (frames - labels[:, 4].clip(0))[changed] * period_ns
    fits = []
    for rate in _possible(labels, likely):
        day_ns = _counts(rate, labels[:, :4]) * rate.period_ns
        stretches, worst_ns = _fit(file_ns, day_ns, duration_ns, period_ns + rate.period_ns / 2)
        longest = max(stretches, key=lambda each: each.end_ns - each.start_ns)
        length_ns = longest.end_ns - longest.start_ns
        slip_ns = abs(np.diff(longest.map([longest.start_ns, longest.end_ns]))[0] - length_ns)
        if slip_ns < 2 * period_ns + _SPEED_DOUBT * length_ns:
            locked = (rate_hz / rate.fps).denominator == 1
            rank = len(stretches), rate != likely, not locked, not rate.drop_frame
            # Free-running cameras first show a label up to one camera frame after it began.
            error_ns = worst_ns + round(period_ns)
            fits.append((rank, FileTimecode("timecode column", rate, stretches, error_ns, True)))
    best = min(fits, key=lambda each: each[0])[1] if fits else None
    return best if best and len(best.stretches) <= 1 + len(labels) // 100 else None


def _possible(labels: Ints, likely: TimecodeRate | None) -> Sequence[TimecodeRate]:
    hours, minutes, seconds, frames = labels[:, :4].T
    if hours.max() > 23 or max(minutes.max(), seconds.max()) > 59:
        return ()
    undropped = ((minutes % 10 > 0) & (seconds == 0) & (frames < 2)).any()
    return [
        rate
        for rate in dict.fromkeys([likely or RATES["30"], *reversed(RATES.values())])
        if frames.max() < rate.labels_per_s and not (rate.drop_frame and undropped)
    ]


def _counts(rate: TimecodeRate, labels: Ints) -> Ints:
    counts = rate.counts(labels)
    return rate.nearest(counts, counts[0])


def _fit(
    file_ns: Array, day_ns: Array, duration_ns: int, jump_ns: float
) -> tuple[tuple[FileTimecodeRange, ...], int]:
    """The jump-free stretches, extended over dropouts to the file's ends, and their error."""
    ahead_ns = day_ns - file_ns
    jumps = np.abs(np.diff(ahead_ns)) > jump_ns + _SPEED_DOUBT * np.diff(file_ns)
    runs = np.split(np.arange(len(file_ns)), np.flatnonzero(jumps) + 1)
    edges_ns = [0, *(round(file_ns[rows[0]]) for rows in runs[1:]), duration_ns]
    stretches, worst_ns = [], 0
    for rows, start_ns, end_ns in zip(runs, edges_ns, edges_ns[1:], strict=False):
        fitted = _lines(file_ns[rows], ahead_ns[rows])
        worst_ns = max(worst_ns, round(np.abs(fitted(file_ns[rows]) - day_ns[rows]).max()))
        stretches.append(FileTimecodeRange(start_ns, end_ns, fitted))
    # Past the last label that was read, the fitted drift may wander.
    unread_ns = max(file_ns[0], duration_ns - file_ns[-1], np.diff(file_ns).max(initial=0) / 2)
    return tuple(stretches), worst_ns + round(20e-6 * unread_ns)


def _lines(file_ns: Floats, ahead_ns: Floats) -> ClockMap:
    """Fits a line to each window, and joins the lines at their midpoints."""
    span_ns = file_ns[-1] - file_ns[0]
    if span_ns < SECOND_NS:
        return ClockMap.shift(round(ahead_ns.mean()))
    count = min(max(1, round(span_ns / SECOND_NS / _LINE_S)), max(1, len(file_ns) // 20))
    windows = np.array_split(np.arange(len(file_ns)), count)
    knots: list[tuple[int, int]] = []
    for rows in windows:
        x, y = file_ns[rows], ahead_ns[rows]
        slope = np.polyfit(x - x.mean(), y - y.mean(), 1)[0]
        places = [x[0]] * (rows is windows[0]) + [x.mean()] + [x[-1]] * (rows is windows[-1])
        knots += [(round(at), round(at + y.mean() + slope * (at - x.mean()))) for at in places]
    return ClockMap.through(*zip(*knots, strict=True))

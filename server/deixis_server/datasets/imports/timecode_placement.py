"""Finds where a file lies in a session, by comparing the file's timecode with the session's."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from deixis.clock_fit import ClockMap, Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import ConflictError
from deixis.models import SyncMethod
from deixis.timecode import Label, TimecodeRate
from deixis_server.formats.recording_file import (
    UNMEASURED_DRIFT,
    FileTimecode,
    FileTimecodeRange,
    RecordingFile,
)
from deixis_server.session.sync.timecode_axis import TimecodeSpan

BY_HAND = "To place it by hand, give --no-timecode and --at."

_DAY_NS = 86_400 * SECOND_NS
# Shorter than a timecode frame at any rate, and longer than a mocap frame.
_SAME_NS = 15 * MILLISECOND_NS
_CRYSTALS_APART = 400e-6
_DRIFT_WANDER = 20e-6


@dataclass(frozen=True)
class FilePlacement:
    """A file's time t lies at `start_ns` + `pace` * t in the session."""

    by: str
    method: SyncMethod
    start_ns: int
    error_ns: int | None
    pace: float = 1.0
    measured: bool = False

    def at(self, file_ns: float) -> int:
        return self.start_ns + round(self.pace * file_ns)

    def of_frames(self, contents: RecordingFile) -> tuple[int, Fraction]:
        """The session time of the file's frame 0, and the file's frames per session second."""
        zero_ns = self.at(float(-contents.first_frame * SECOND_NS / contents.rate_hz))
        # Rounding must not put a file's first frame before the session.
        return zero_ns + 2 * bool(contents.first_frame), contents.rate_hz / Fraction(self.pace)


class TimecodeRun(NamedTuple):
    """A stretch of the session's timecode between two jumps.

    `map` converts time of day to session time. The timecode was read within `seen_ns`, and is
    extrapolated outside it.
    """

    start_ns: int
    end_ns: int
    map: ClockMap
    error_ns: int | None
    seen_ns: tuple[int, int]


@dataclass(frozen=True)
class Axis:
    rate: TimecodeRate | None
    runs: tuple[TimecodeRun, ...]

    @classmethod
    def of_session(cls, spans: Sequence[TimecodeSpan], until_ns: int) -> Self:
        """Takes the longest span's rate, because a source that detects its rate may start out
        wrong.
        """
        rate = max(spans, key=lambda span: span.end_ns - span.start_ns).rate
        spans = [span for span in spans if span.rate == rate]
        edges_ns = [0, *(span.start_ns for span in spans[1:]), until_ns]
        runs = [
            TimecodeRun(
                max(0, start_ns),
                min(end_ns, until_ns),
                ClockMap.through(
                    np.rint(np.array(span.map.source) * rate.period_ns), span.map.target
                ),
                span.error_ns,
                (span.start_ns, span.end_ns),
            )
            for span, start_ns, end_ns in zip(spans, edges_ns, edges_ns[1:], strict=False)
        ]
        return cls(rate, tuple(run for run in runs if run.start_ns < run.end_ns))

    @classmethod
    def of_files(cls, timecodes: Sequence[FileTimecode], rate: TimecodeRate | None) -> Self:
        """A new session's timecode, which begins with the earliest file and follows its jumps."""
        rate = next((each.rate for each in timecodes if each.rate), rate)
        near_ns = timecodes[0].start_of_day_ns
        first = min(timecodes, key=lambda each: _on_day(each.start_of_day_ns, near_ns, rate))
        runs, at_ns = [], 0
        for stretch in first.stretches:
            since_ns, until_ns = stretch.map([stretch.start_ns, stretch.end_ns]).tolist()
            end_ns = _DAY_NS // 2 if stretch is first.stretches[-1] else at_ns + until_ns - since_ns
            shift = ClockMap.shift(at_ns - since_ns, since_ns)
            runs.append(TimecodeRun(at_ns, end_ns, shift, 0, (at_ns, end_ns)))
            at_ns = end_ns
        return cls(rate, tuple(runs))

    def times_of(self, label: Label) -> list[int]:
        """Each session time at which that timecode frame began, also outside the session."""
        assert self.rate
        day_ns, found = round(self.rate.count(label) * self.rate.period_ns), []
        for run in self.runs:
            at_ns = run.map.at(_on_day(day_ns, run.map.inverse().at(run.start_ns), self.rate))
            if (run is self.runs[0] or run.start_ns <= at_ns) and (
                run is self.runs[-1] or at_ns < run.end_ns
            ):
                found.append(at_ns)
        return found


class _Match(NamedTuple):
    """Instants in a file and in the session that have the same timecode."""

    stretch: FileTimecodeRange
    run: TimecodeRun
    file_ns: Ints
    session_ns: Ints


def by_timecode(contents: RecordingFile, axis: Axis) -> FilePlacement | None:
    """The file's placement, or None if file and session have no timecode in common."""
    timecode = contents.timecode
    assert timecode
    if timecode.rate and axis.rate and _day_s(timecode.rate) != _day_s(axis.rate):
        raise ConflictError(
            f"{contents.name} has timecode at {timecode.rate} fps and the session at {axis.rate}, "
            f"so their labels run apart. {BY_HAND}"
        )
    pairs = list(product(timecode.stretches, axis.runs))
    matches = [match for pair in pairs if (match := _match(*pair, axis.rate))]
    if not (groups := _agreeing(matches)):
        return None
    placements = [_fit(timecode, group) for group in groups]
    sound = [
        placement
        for placement, group in zip(placements, groups, strict=True)
        if not any(
            _shared_ns(placement, *pair) > SECOND_NS
            for pair in pairs
            if pair not in [match[:2] for match in group]
        )
    ]
    if len(sound) != 1:
        starts = " or ".join(f"{each.start_ns / SECOND_NS:.4f}" for each in placements[:4])
        raise ConflictError(
            f"The timecode of {contents.name} or of the session jumps where the other's does not. "
            f"By some labels the file begins at {starts} s. {BY_HAND}"
        )
    return sound[0]


def show(day_ns: int, rate: TimecodeRate | None) -> str:
    """A time of day as a timecode or, if there is no rate, as hh:mm:ss.mmm."""
    if rate:
        # A stamp that is a few samples early must not show as the previous frame.
        return rate.show(rate.label(int((day_ns + MILLISECOND_NS) // rate.period_ns)))
    seconds, milliseconds = divmod(day_ns % _DAY_NS // MILLISECOND_NS, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


def show_range(timecode: FileTimecode, rate: TimecodeRate | None) -> str:
    rate, last = timecode.rate or rate, timecode.stretches[-1]
    end_ns = last.map.at(last.end_ns) - 2 * MILLISECOND_NS * bool(rate)
    at = f" at {rate} fps" if rate else ""
    return f"{show(timecode.start_of_day_ns, rate)} to {show(end_ns, rate)}{at}"


def _day_s(rate: TimecodeRate | None) -> Fraction:
    """A timecode day's length. Two rates are comparable if it is equal, as at 25 and 30 fps."""
    return rate.frames_per_day / rate.fps if rate else Fraction(86_400)


def _on_day(day_ns: int, near_ns: int, rate: TimecodeRate | None) -> int:
    length_ns = _day_s(rate) * SECOND_NS
    return day_ns + round(round((near_ns - day_ns) / length_ns) * length_ns)


def _match(
    stretch: FileTimecodeRange, run: TimecodeRun, rate: TimecodeRate | None
) -> _Match | None:
    own_ns = stretch.map([stretch.start_ns, stretch.end_ns]).tolist()
    its_ns = run.map.inverse()([run.start_ns, run.end_ns]).tolist()
    days_ns = _on_day(sum(own_ns) // 2, sum(its_ns) // 2, rate) - sum(own_ns) // 2
    since_ns, until_ns = max(own_ns[0] + days_ns, its_ns[0]), min(own_ns[1] + days_ns, its_ns[1])
    if until_ns - since_ns < MILLISECOND_NS:
        return None
    day_ns = np.linspace(since_ns, until_ns, 2 + (until_ns - since_ns) // SECOND_NS).astype(
        np.int64
    )
    return _Match(stretch, run, stretch.map.inverse()(day_ns - days_ns), run.map(day_ns))


def _agreeing(matches: list[_Match]) -> list[list[_Match]]:
    """Groups the matches that put the file at the same place in the session."""

    def goes_on(last: _Match, match: _Match) -> bool:
        passed_ns = match.file_ns[0] - last.file_ns[-1]
        moved_ns = match.session_ns[0] - last.session_ns[-1] - passed_ns
        return bool(abs(moved_ns) < _SAME_NS + _CRYSTALS_APART * abs(passed_ns))

    groups: list[list[_Match]] = []
    for match in sorted(matches, key=lambda each: int(each.file_ns[0])):
        if group := next((each for each in groups if goes_on(each[-1], match)), None):
            group.append(match)
        else:
            groups.append([match])
    return groups


def _fit(timecode: FileTimecode, group: list[_Match]) -> FilePlacement:
    file_ns = np.concatenate([match.file_ns for match in group])
    ahead_ns = np.concatenate([match.session_ns for match in group]) - file_ns
    long_enough = bool(np.ptp(file_ns) >= SECOND_NS)
    drift = np.polyfit(file_ns - file_ns.mean(), ahead_ns - ahead_ns[0], 1)[0] if long_enough else 0
    starts_ns = ahead_ns - drift * file_ns
    doubts_ns = [
        None
        if run.error_ns is None
        else run.error_ns
        + _DRIFT_WANDER * max(0, run.seen_ns[0] - session_ns[0], session_ns[-1] - run.seen_ns[1])
        for _, run, _, session_ns in group
    ]
    error_ns = timecode.error_ns + np.ptp(starts_ns) / 2 + max(each or 0 for each in doubts_ns)
    error_ns += 0 if timecode.measured else UNMEASURED_DRIFT * file_ns.max()
    return FilePlacement(
        by=timecode.by,
        method="timecode",
        start_ns=round((starts_ns.min() + starts_ns.max()) / 2),
        error_ns=None if None in doubts_ns else round(error_ns),
        pace=1 + float(drift),
        measured=timecode.measured and long_enough,
    )


def _shared_ns(placement: FilePlacement, stretch: FileTimecodeRange, run: TimecodeRun) -> int:
    return min(placement.at(stretch.end_ns), run.end_ns) - max(
        placement.at(stretch.start_ns), run.start_ns
    )

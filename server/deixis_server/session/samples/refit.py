"""Calibrates a session's headsets again from the recorded movement, allowing for recentring."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise

import numpy as np

from deixis import geometry
from deixis.calibration import (
    WORST_LATENCY_ERROR_NS,
    Alignment,
    PoorCalibrationError,
    Track,
    calibrate,
    is_close_enough,
)
from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.fields import Role
from deixis.rig import Rig
from deixis_server.session.resampling.coordinate_frames import read_track, wearer_of
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.headset_matching import best_fit, candidate_heads, tolerance
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.session.sync.models import StreamTimeline
from deixis_server.storage import calibrations, sessions
from deixis_server.storage.calibrations import SessionCalibration

_WINDOW_NS = 8 * SECOND_NS
_WINDOWS_TRIED = 12
# A real jump shows between samples at all these distances, and a glitch only at the nearest.
_REACHES = (1, 6, 18)
# Smaller than the tolerance that raises an alarm, so that every alarm's jump is found.
_JUMP_SHARE = 0.6

# The first row of a headset's track, the row after the last, and the alignment between them.
_Part = tuple[int, int, Alignment]


def refit(recording: Recording) -> list[SessionCalibration]:
    """Stores the result, and raises the session's revision. Raw samples are not touched."""
    session = recording.session
    if session.state != "complete":
        raise ConflictError(f"{session.name} can be refitted once it is complete.")
    headsets: dict[Role, dict[str, StreamTimeline]] = defaultdict(dict)
    for stream in recording.timeline.streams:
        if pose_tracks.is_headset(stream.description) and stream.clock_segments:
            headsets[wearer_of(recording, stream.description)][stream.description.name] = stream
    if not headsets:
        raise ConflictError(f"{session.name} has no headset pose, so there is nothing to refit.")
    solved, failures = [], []
    for wearer, worn in headsets.items():
        try:
            if len(worn) > 1:
                raise ConflictError(f"{' and '.join(worn)} were both recorded as worn by {wearer}.")
            solved += _refit(recording, wearer, *worn.values())
        except ConflictError as error:
            failures.append(str(error))
    if solved:
        with recording.database.write() as tx:
            calibrations.replace_refits(tx, session.id, solved)
            sessions.raise_revision(tx, session.id)
    if failures:
        done = [f"The headset of {solved[0].wearer} was refitted."] if solved else []
        raise PoorCalibrationError(" ".join(done + failures))
    return solved


def undo_refit(recording: Recording) -> None:
    """The live calibrations then apply again."""
    with recording.database.write() as tx:
        if calibrations.remove_refits(tx, recording.session.id):
            sessions.raise_revision(tx, recording.session.id)


def _refit(recording: Recording, wearer: Role, stream: StreamTimeline) -> list[SessionCalibration]:
    timeline, name = recording.timeline, stream.description.name
    headset = read_track(recording, name, 0, timeline.duration_ns)
    # A latency was already subtracted from these times, so the one solved here is added to it.
    segment = _longest_segment(recording, name)
    rig = Rig.model_validate(recording.session.rig)
    applied_ns = segment.latency_ns - (rig.latencies_ns(stream.agent, name)[1] or 0)
    inherited = False
    try:
        head_name, seed = _seed(recording, rig, wearer, headset)
    except PoorCalibrationError as error:
        if not (
            known := [
                each
                for each in timeline.calibrations
                if (each.wearer, each.headset) == (wearer, name)
            ]
        ):
            raise PoorCalibrationError(
                f"The headset of {wearer} was never calibrated, and the session's movement cannot "
                f"make up for that: {str(error).partition('. ')[0]}."
            ) from error
        head_name, seed = known[0].head, known[0].alignment.model_copy(update={"latency_ns": 0})
        inherited = True
    head = read_track(recording, head_name, -SECOND_NS, timeline.duration_ns + SECOND_NS)
    seen = _seen(headset, head, seed)
    if len(seen) < 2 * _REACHES[-1]:
        raise PoorCalibrationError(f"{head_name} and {name} were hardly tracked together.")

    clocks_ns = {
        each: _longest_segment(recording, each).clock_error_ns for each in (name, head_name)
    }
    solved = [
        (first, end, _solve(seen[first:end], head, seed))
        for first, end in pairwise([0, *_jumps(seen, head, seed), len(seen)])
        if end - first >= 2 * _REACHES[-1]
    ]
    if not (parts := list(_within_limits(seen, head, solved))):
        raise PoorCalibrationError(
            f"No part of the session lets {name} be calibrated: it never follows {head_name} "
            "closely enough for 2 s. Nothing was changed. The sync report shows how well both "
            "are timed."
        )
    worst = max((alignment for *_, alignment in parts), key=lambda each: each.latency_error_ns)
    error_ns = worst.with_clock_errors(clocks_ns).latency_error_ns
    if inherited and not worst.latency_ns:  # Its bound has the clocks' error.
        error_ns = worst.latency_error_ns
    latency = {"latency_ns": applied_ns + worst.latency_ns, "latency_error_ns": error_ns}

    def seam_ns(row: int) -> int:
        return _seam_ns(headset, seen, row) - worst.latency_ns

    return [
        SessionCalibration(
            wearer=wearer,
            headset=name,
            head=head_name,
            timed_by=segment.method,
            alignment=alignment.model_copy(update=latency),
            since_ns=seam_ns(first) if first else 0,
            until_ns=seam_ns(end) if end < len(seen) else None,
            refit=True,
        )
        for first, end, alignment in parts
    ]


def _longest_segment(recording: Recording, name: str) -> ClockSegment:
    own = [
        p
        for s in recording.timeline.streams
        if s.description.name == name
        for p in s.clock_segments
    ]
    return max(own, key=lambda each: each.extent_ns[1] - each.extent_ns[0])


def _within_limits(headset: Track, head: Track, solved: list[_Part]) -> Iterator[_Part]:
    """The parts that a live calibration would accept, and in which it would raise no alarm.

    All get the latency of the longest, so that the session's times do not jump.
    """
    if not solved:
        return
    longest = max(solved, key=lambda each: each[1] - each[0])[2]
    for first, end, own in solved:
        apart_ns = max(0, abs(own.latency_ns - longest.latency_ns) - own.latency_error_ns)
        if apart_ns > WORST_LATENCY_ERROR_NS:
            continue
        error_ns = longest.latency_error_ns + apart_ns
        alignment = own.model_copy(
            update={"latency_ns": longest.latency_ns, "latency_error_ns": error_ns}
        )
        # Second by second, since a short slip would hide in the residual of a long stretch.
        seconds = (headset.time_ns[first:end] - headset.time_ns[first]) // SECOND_NS
        edges = [*(first + np.unique(seconds, return_index=True)[1]).tolist(), end]
        judged = [(a, b, _fits(headset[a:b], head, alignment)) for a, b in pairwise(edges)]
        for fits, group in groupby(judged, lambda each: each[2]):
            run = list(group)
            low, high = run[0][0], run[-1][1]
            with suppress(PoorCalibrationError):
                if fits:
                    yield low, high, alignment.checked_on(headset[low:high], head)


def _fits(headset: Track, head: Track, alignment: Alignment) -> bool:
    distance_m, angle_deg = alignment.misfit(headset, head)
    return not len(distance_m) or is_close_enough(np.median(distance_m), np.median(angle_deg))


def _seed(recording: Recording, rig: Rig, wearer: Role, headset: Track) -> tuple[str, Alignment]:
    """A first alignment, from the liveliest window that can be solved and has no jump."""
    descriptions = [stream.description for stream in recording.timeline.streams]
    names = [each.name for each in candidate_heads(descriptions, rig, wearer)]
    starts_ns = np.arange(0, recording.timeline.duration_ns, _WINDOW_NS // 4)
    rows = np.searchsorted(headset.time_ns, starts_ns[:, None] + (0, _WINDOW_NS))
    windows = [headset[first:end] for first, end in rows]
    # The third axis of the rotations' spread is empty unless the head turned about two.
    lively = sorted(
        (window for window in windows if len(window) > 4),
        key=lambda window: -np.linalg.svd(window.poses[:, 3:], compute_uv=False)[2],
    )
    # A recentring looks like movement too, so some windows are taken from all over the session.
    tried = lively[: _WINDOWS_TRIED // 2] + lively[_WINDOWS_TRIED // 2 :: 1 + len(lively) // 6]
    failures = []
    for window in tried:
        start_ns, end_ns = (window.time_ns[[0, -1]] + (-SECOND_NS, SECOND_NS)).tolist()
        try:
            heads = {name: read_track(recording, name, start_ns, end_ns) for name in names}
            head, alignment = best_fit(window, heads)
        except PoorCalibrationError as error:
            failures.append(error)
            continue
        if not _jumps(_seen(window, heads[head], alignment), heads[head], alignment):
            return head, alignment
    raise next(iter(failures), PoorCalibrationError("The headset was hardly tracked."))


def _seen(headset: Track, head: Track, alignment: Alignment) -> Track:
    return headset[geometry.usable(head.at(headset.time_ns - alignment.latency_ns))]


def _jumps(headset: Track, head: Track, alignment: Alignment) -> list[int]:
    """The rows at which the headset's room, as each sample implies it, changes permanently."""
    expected = geometry.compose(head.at(headset.time_ns - alignment.latency_ns), alignment.offset)
    rooms = geometry.compose(expected, geometry.invert(headset.poses))
    rows, (most_m, most_deg) = np.arange(1, len(headset)), tolerance(alignment)
    sizes = []
    for reach in _REACHES:
        before, after = np.maximum(rows - reach, 0), np.minimum(rows + reach - 1, len(headset) - 1)
        foreseen = geometry.compose(rooms[before], headset.poses[after])
        distance_m, angle_deg = geometry.apart(foreseen, expected[after])
        sizes.append(np.maximum(distance_m / most_m, angle_deg / most_deg))
    jumped: list[int] = rows[np.min(sizes, axis=0) > _JUMP_SHARE].tolist()
    return jumped


def _solve(headset: Track, head: Track, seed: Alignment) -> Alignment:
    """A headset that has slipped needs its offset solved again, if the movement allows."""
    room_only = seed.with_room_from(headset, head)
    try:
        whole = calibrate(headset, head).measured_on(headset, head)
    except PoorCalibrationError:
        return room_only
    return min(whole, room_only, key=lambda each: each.residual_mm)


def _seam_ns(headset: Track, seen: Track, row: int) -> int:
    """The time of a jump: the middle of the headset's largest step, also where mocap missed it."""
    first, last = np.searchsorted(headset.time_ns, seen.time_ns[[row - 1, row]])
    part = headset[first : max(last, first + 1) + 1]
    distance_m, angle_deg = geometry.apart(part.poses[:-1], part.poses[1:])
    step = int(np.argmax(distance_m + angle_deg / 100))
    return int(part.time_ns[step : step + 2].sum() // 2)

"""Finds the segments in which a stream is missing, frozen, uncalibrated or loosely timed."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from deixis.clocks import MILLISECOND_NS
from deixis.models import Gap
from deixis.quality import LEAST_FROZEN_NS, LOOSE_ERROR_NS, BadKind, BadSegment
from deixis.streams import Array
from deixis_server.session.ranges import Range, is_within, merged
from deixis_server.session.resampling import coordinate_frames
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline, Timeline

_LOST = "The skeleton repeats its last pose, as it does when the cameras have lost it."


def bad_segments(
    recording: Recording, repeats_of: Callable[[StreamTimeline], Iterable[Range]]
) -> list[BadSegment]:
    """The quality list, in order of time.

    `repeats_of` is `repeated_poses`, which the caller may cache.
    """
    timeline = recording.timeline
    found = list(_not_recorded(timeline))
    for stream in timeline.streams:
        kinds: dict[BadKind, Iterable[Gap]] = {
            "missing": timeline.holes(stream),
            "frozen": _frozen(recording, stream, repeats_of),
            "uncalibrated": _uncalibrated(recording, stream),
            "loosely_timed": _loosely_timed(stream),
        }
        for kind, parts in kinds.items():
            for part in parts:
                start_ns, end_ns = max(part.start_ns, 0), min(part.end_ns, timeline.duration_ns)
                if start_ns < end_ns or kind == "missing":
                    own = {"stream_id": stream.id, "stream": stream.description.name, "kind": kind}
                    within = {"start_ns": start_ns, "end_ns": end_ns}
                    found.append(BadSegment(**dict(part) | own | within))
    return sorted(found, key=lambda each: each.start_ns)


def repeated_poses(recording: Recording, stream: StreamTimeline) -> list[Range]:
    """The runs of samples that equal their predecessor. A skeleton has no usable tracked flag."""
    runs: list[Range] = []
    last, was_frozen = np.nan, False
    for block in recording.read(stream):
        poses = block.per_row["values"].reshape(len(block), -1)
        repeats = np.r_[(poses[0] == last).all(), (poses[1:] == poses[:-1]).all(axis=1)]
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
        own = [(a, b + 1) for a, b in block.per_sample["time_ns"][edges - (0, 1)].tolist()]
        if was_frozen and repeats[0]:
            own[0] = runs.pop()[0], own[0][1]
        runs += own
        last, was_frozen = poses[-1], repeats[-1]
    return [(start_ns, end_ns) for start_ns, end_ns in runs if end_ns - start_ns > LEAST_FROZEN_NS]


def is_frozen(segments: Iterable[BadSegment], time_ns: Array) -> Array:
    ranges = [(each.start_ns, each.end_ns) for each in segments if each.kind == "frozen"]
    return is_within(merged(ranges), time_ns)


def _not_recorded(timeline: Timeline) -> Iterator[BadSegment]:
    """Required streams that never began. A stream that began but has no sample has gaps instead."""
    begun = {stream.description.name for stream in timeline.streams}
    for name in (each for each in timeline.missing if each not in begun):
        yield BadSegment(
            stream_id="",
            stream=name,
            kind="missing",
            start_ns=0,
            end_ns=timeline.duration_ns,
            cause="not_recorded",
            detail="The rig file requires it, but no agent sent it.",
        )


def _frozen(
    recording: Recording,
    stream: StreamTimeline,
    repeats_of: Callable[[StreamTimeline], Iterable[Range]],
) -> Iterator[Gap]:
    """Only skeletons are scanned.

    Other devices may truly repeat a value, so their findings count.
    """
    about, timeline = stream.description, recording.timeline
    if about.kind == "skeleton" and not about.ragged and recording.session.state == "complete":
        for start_ns, end_ns in repeats_of(stream):
            yield Gap(start_ns=start_ns, end_ns=end_ns, cause="not_tracked", detail=_LOST)
        return
    for each in timeline.findings:
        if each.code in ("frozen", "frozen_fingers") and each.subject == about.name:
            start_ns = each.start_ns - coordinate_frames.NOTICED_WITHIN_NS
            end_ns = timeline.duration_ns if each.end_ns is None else each.end_ns
            yield Gap(start_ns=start_ns, end_ns=end_ns, cause=each.code, detail=each.message)


def _uncalibrated(recording: Recording, stream: StreamTimeline) -> list[Gap]:
    """A lab without mocap has nothing to calibrate a headset to."""
    has_mocap = any(
        pose_tracks.can_be_head(each.description) for each in recording.timeline.streams
    )
    headset = coordinate_frames.headset_of(recording, stream.description)
    return coordinate_frames.uncalibrated(recording, headset) if has_mocap and headset else []


def _loosely_timed(stream: StreamTimeline) -> Iterator[Gap]:
    for clock_segment in stream.clock_segments if stream.description.timing != "state" else ():
        if clock_segment.error_ns is None:
            cause, detail = "error_unknown", "Nothing bounds the error of its times."
        elif clock_segment.error_ns > LOOSE_ERROR_NS:
            error_ms = clock_segment.error_ns / MILLISECOND_NS
            cause, detail = "error_large", f"Its times may be wrong by {error_ms:.0f} ms."
        else:
            continue
        ranges = [clock_segment.extent_ns]
        is_usually_tight = (clock_segment.usual_error_ns or np.inf) <= LOOSE_ERROR_NS
        if is_usually_tight and clock_segment.uneven and clock_segment.uneven.held_up:
            ranges = (
                clock_segment.map(np.array(clock_segment.uneven.held_up)).clip(*ranges[0]).tolist()
            )
        for start_ns, end_ns in ranges:
            yield Gap(start_ns=start_ns, end_ns=end_ns, cause=cause, detail=detail)

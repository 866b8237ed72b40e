"""Compares a session's timecode sources, and retimes the sound cards that carry timecode.

The anchor is the source whose own time is best known. Sound cards that carry the same timecode are
moved onto the anchor's time, which removes their latency.
"""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from pydantic import Field

from deixis.clock_fit import Floats, Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.fields import Frozen
from deixis.streams import Array
from deixis.timecode import TimecodeRate
from deixis_server.session.ranges import outside
from deixis_server.session.sync.clock_segments import ClockSegment, Placed
from deixis_server.session.sync.ltc_sync import LtcOnAudio, find_ltc_on_audio, moved
from deixis_server.session.sync.timecode_axis import TimecodeSpan

# A source of unknown latency may be this late and still have the same timecode.
LONGEST_LATENCY_NS = 100 * MILLISECOND_NS

_COUNTS_ON_NS = 300 * MILLISECOND_NS


class Comparison(Frozen):
    """One source of timecode against the anchor, before any sound card was moved."""

    source: str
    anchor: str
    late_ns: int = Field(description="How much later it gives the same frame, at the median")
    worst_late_ns: int
    agrees: bool = Field(description="Throughout")
    agrees_at_end: bool
    same_rate: bool
    may_be_misjammed: bool = Field(
        default=False, description="At the end it agrees only if a frame or more is latency"
    )


class Timecodes(Frozen):
    anchor: str | None = None
    spans: tuple[TimecodeSpan, ...] = ()
    comparisons: tuple[Comparison, ...] = ()


@dataclass
class _TimecodeSource:
    placed: Placed
    rate: TimecodeRate
    on_audio: list[LtcOnAudio] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.placed.stream.description.name

    def follow_audio(self) -> None:
        if self.on_audio:
            self.placed.clock_segments = [
                each.segment(self.rate.period_ns) for each in self.on_audio
            ]

    def span(self, segment: ClockSegment, extent_ns: tuple[int, int] | None = None) -> TimecodeSpan:
        start_ns, end_ns = extent_ns or segment.extent_ns
        return TimecodeSpan(
            source=self.name,
            fps=str(self.rate.fps),
            drop_frame=self.rate.drop_frame,
            start_ns=start_ns,
            end_ns=end_ns,
            map=segment.map,
            error_ns=segment.error_ns,
        )

    def rank(self) -> tuple[bool, bool, bool, int]:
        segments = self.placed.clock_segments
        longest = max(segments, key=lambda segment: segment.spans[-1][1] - segment.spans[0][0])
        # In whole minutes, so that the anchor does not change with every frame.
        minutes = sum(p.extent_ns[1] - p.extent_ns[0] for p in segments) // (60 * SECOND_NS)
        return longest.method == "device_clock", longest.latency_known, bool(self.on_audio), minutes


@dataclass
class _Lateness:
    """How late one clock segment of a source is, at the knots that the anchor also covers."""

    rows: Ints
    late_ns: Ints
    agrees: Array
    anchor: ClockSegment
    # The whole frames of this lateness, which a wrongly jammed generator would also cause.
    misjam_ns: int


def synchronise(streams: list[Placed]) -> Timecodes:
    """Changes the clock segments of LTC streams, and of the audio that carries them, in place."""
    sources = [
        _TimecodeSource(placed, rate, find_ltc_on_audio(placed, streams))
        for placed in sorted(streams, key=lambda each: each.stream.description.name)
        if (rate := placed.stream.description.timecode_rate) and placed.clock_segments
    ]
    if not sources:
        return Timecodes()
    for source in sources:
        source.follow_audio()
    best = max(sources, key=_TimecodeSource.rank)
    # A source that detects or changes its rate continues as another stream of the same name.
    anchors = [source for source in sources if source.name == best.name]
    comparisons, agreeing = [], list(anchors)
    for source in sources:
        if source.name == best.name:
            _mark_as_locked(source)
            continue
        found = [
            _lateness(source, row, anchors) for row in range(len(source.placed.clock_segments))
        ]
        if parts := [part for of_segment in found for part in of_segment]:
            comparisons.append(_compare(source, best, parts))
        _move_audio(source, found)
        if not parts or comparisons[-1].agrees:
            agreeing.append(source)
        source.follow_audio()
    # LTC is the generator's own signal and exact to the sample, so its labels come first.
    labelling = [source for source in sources if source.on_audio][:1]
    if labelling and not any(source is labelling[0] for source in agreeing):
        agreeing = []
    spans = _merge(labelling + sorted(agreeing, key=lambda source: not source.on_audio))
    return Timecodes(anchor=best.name, spans=spans, comparisons=tuple(comparisons))


def _lateness(source: _TimecodeSource, row: int, anchors: list[_TimecodeSource]) -> list[_Lateness]:
    segment = source.placed.clock_segments[row]
    first, last = segment.spans[0][0], segment.spans[-1][1] - 1
    counts = np.unique(np.clip([first, *segment.map.source, last], first, last))
    counts = source.on_audio[row].counts if source.on_audio else counts
    times_ns, labels = segment.map(counts), source.rate.labels(counts)
    found, unseen = [], np.ones(len(counts), bool)
    # After a jump, the later segment's own time must win over the earlier one's extrapolation.
    for reach_ns in (0, _COUNTS_ON_NS):
        for anchor, its in ((a, p) for a in anchors for p in a.placed.clock_segments):
            start_ns, end_ns = its.extent_ns
            seen = unseen & (start_ns - reach_ns <= times_ns) & (times_ns < end_ns + reach_ns)
            if not seen.any():
                continue
            unseen &= ~seen
            late_ns = times_ns[seen] - anchor.span(its).times_of(labels[seen], times_ns[seen])
            slack_ns = source.rate.period_ns / 2
            lowest_ns = -slack_ns - LONGEST_LATENCY_NS * (not its.latency_known)
            if source.on_audio and its.method == "device_clock" and not segment.latency_known:
                # No card delivers a sample before it has happened.
                doubt_ns = (its.error_ns or 0) + (segment.error_ns or 0) + MILLISECOND_NS
                lowest_ns = max(lowest_ns, -doubt_ns)
            highest_ns = max(slack_ns, LONGEST_LATENCY_NS * (not segment.latency_known))
            agrees = (lowest_ns < late_ns) & (late_ns < highest_ns)
            agrees &= source.rate.labels_per_s == anchor.rate.labels_per_s
            if agrees.any() or not reach_ns:
                misjam_ns = _whole_frames_ns(late_ns[agrees], source, anchor)
                found.append(_Lateness(np.flatnonzero(seen), late_ns, agrees, its, misjam_ns))
    return sorted(found, key=lambda part: int(part.rows[-1]))


def _whole_frames_ns(late_ns: Ints, source: _TimecodeSource, anchor: _TimecodeSource) -> int:
    # Free-running cameras stamp their timecode late, which hides some of the source's lateness.
    hidden_ns = anchor.placed.stream.description.stamp_error_ns + MILLISECOND_NS
    period_ns = source.rate.period_ns
    most_ns = abs(np.median(late_ns)) + min(hidden_ns, period_ns / 2) if len(late_ns) else 0
    return round(most_ns // period_ns * period_ns)


def _compare(
    source: _TimecodeSource, anchor: _TimecodeSource, parts: list[_Lateness]
) -> Comparison:
    late_ns = np.concatenate([part.late_ns for part in parts])
    return Comparison(
        source=source.name,
        anchor=anchor.name,
        late_ns=round(np.median(late_ns)),
        worst_late_ns=late_ns[np.abs(late_ns).argmax()],
        agrees=all(part.agrees.all() for part in parts),
        agrees_at_end=parts[-1].agrees[-1],
        same_rate=source.rate.labels_per_s == anchor.rate.labels_per_s,
        may_be_misjammed=parts[-1].misjam_ns > 0,
    )


def _mark_as_locked(source: _TimecodeSource) -> None:
    """The anchor's own card has no better source, and the timecode follows its samples."""
    for each in source.on_audio:
        if (segment := each.audio.clock_segments[each.row]).method == "arrival":
            each.audio.clock_segments[each.row] = segment.model_copy(update={"method": "timecode"})
    source.follow_audio()


def _move_audio(source: _TimecodeSource, found: list[list[_Lateness]]) -> None:
    known: list[tuple[LtcOnAudio, Floats, _Lateness]] = [
        (ltc, ltc.samples[part.rows], part)
        for ltc, parts in zip(source.on_audio, found, strict=False)
        for part in parts
        if part.agrees.any()
    ]
    for _, of_segment in groupby(known, lambda each: (each[0].audio.stream.id, each[0].row)):
        (ltc, *_), samples, parts = zip(*of_segment, strict=True)
        pairs = [
            (at[p.agrees], p.late_ns[p.agrees], p.misjam_ns)
            for at, p in zip(samples, parts, strict=True)
        ]
        weakest = max((part.anchor for part in parts), key=lambda p: p.error_ns or 2**62)
        audio, rate_hz = ltc.audio, ltc.audio.stream.description.nominal_rate_hz or 1
        audio.clock_segments[ltc.row] = moved(
            audio.clock_segments[ltc.row], pairs, weakest, rate_hz
        )
    for audio in {ltc.audio.stream.id: ltc.audio for ltc, _, _ in known}.values():
        # Segments without timecode take the latency of the others, so that they stay in order.
        latency_ns = round(
            np.median([p.latency_ns for p in audio.clock_segments if p.method != "arrival"])
        )
        audio.clock_segments = [
            p.less_latency(latency_ns - p.latency_ns, None) if p.method == "arrival" else p
            for p in audio.clock_segments
        ]


def _merge(sources: list[_TimecodeSource]) -> tuple[TimecodeSpan, ...]:
    """Each later source fills only what those before it leave open."""
    spans: list[TimecodeSpan] = []
    for source in sources:
        for segment in source.placed.clock_segments:
            free = outside([segment.extent_ns], [(each.start_ns, each.end_ns) for each in spans])
            least_ns = SECOND_NS if spans and source is not sources[0] else 0
            spans += [source.span(segment, each) for each in free if each[1] - each[0] > least_ns]
    return tuple(sorted(spans, key=lambda span: span.start_ns))

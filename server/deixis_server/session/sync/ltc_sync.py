"""Times LTC by the sound card that carries it, and moves the card onto a better source's time."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from deixis.clock_fit import ClockMap, Floats, Ints
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.session.sync.clock_segments import (
    BATCHES_PER_BOOKMARK,
    ClockSegment,
    Placed,
    frame_spans,
)
from deixis_server.storage.streams import BatchInfo

_KNOT_INTERVAL_S = 5


@dataclass
class LtcOnAudio:
    """LTC that ran without a jump on one clock segment of audio.

    Frames `counts` began at `samples`.
    """

    audio: Placed
    row: int
    batches: list[BatchInfo]
    counts: Ints
    samples: Floats

    def times_ns(self) -> Ints:
        return _at(self.audio.clock_segments[self.row].map, self.samples)

    def segment(self, period_ns: float) -> ClockSegment:
        counts, times_ns = self.counts, self.times_ns()
        if (missing := round(SECOND_NS / period_ns) - int(counts[-1] - counts[0])) > 0:
            counts = np.r_[counts, counts[-1] + missing]
            times_ns = np.r_[times_ns, times_ns[-1] + round(missing * period_ns)]
        marked = self.batches[::BATCHES_PER_BOOKMARK]
        changes = {
            "map": ClockMap.through(counts, times_ns),
            "spans": frame_spans(self.batches),
            "bookmarks": tuple((batch.first_frame, batch.sequence) for batch in marked),
            "last_sequence": self.batches[-1].sequence,
        }
        return self.audio.clock_segments[self.row].model_copy(update=changes)


def find_ltc_on_audio(timecode: Placed, others: list[Placed]) -> list[LtcOnAudio]:
    """Empty if any of the LTC lacks its audio. The timecode then stays placed by arrival."""
    name = timecode.stream.description.carrier
    cards = [
        (placed, row, segment)
        for placed in others
        if (placed.stream.description.name, placed.stream.description.kind) == (name, "audio")
        for row, segment in enumerate(placed.clock_segments)
    ]
    per_ns = [(card.stream.description.nominal_rate_hz or 0) / SECOND_NS for card, _, _ in cards]

    def card_of(batch: BatchInfo) -> int | None:
        distances = [
            (max(segment.spans[0][0] - sample, sample - segment.spans[-1][1]), number)
            for number, (_, _, segment) in enumerate(cards)
            if (segment.run, segment.epoch) == (batch.run, batch.epoch)
            for sample in [batch.last_device_ns * per_ns[number]]
        ]
        return min(distances)[1] if distances and batch.device_epoch else None

    found = []
    filled = [batch for batch in timecode.batches if batch.sample_count]
    for (_, number), same in groupby(filled, lambda batch: (batch.device_epoch, card_of(batch))):
        if number is None:
            return []
        batches = list(same)
        stamps = [(batches[0].first_frame, batches[0].first_device_ns)]
        stamps += [(batch.last_frame, batch.last_device_ns) for batch in batches]
        counts, card_ns = np.unique(stamps, axis=0).T
        wanted = 2 + int(card_ns[-1] - card_ns[0]) // (_KNOT_INTERVAL_S * SECOND_NS)
        rows = np.unique(np.linspace(0, len(counts) - 1, min(wanted, len(counts))).round())
        rows = rows.astype(int)
        audio, row, _ = cards[number]
        found.append(LtcOnAudio(audio, row, batches, counts[rows], card_ns[rows] * per_ns[number]))
    return found


def moved(
    segment: ClockSegment,
    known: list[tuple[Floats, Ints, int]],
    source: ClockSegment,
    rate_hz: float,
) -> ClockSegment:
    """Retimes an audio segment, given how late some of its samples are according to `source`.

    Each entry of `known` is a run of timecode without a jump, with the part of its lateness that
    may be the timecode's and not the card's. A card's latency is constant, so a run that differs
    from the longest shows a shift of timecode, and nothing says which of the two is right.
    """
    levels_ns = np.array([np.median(late_ns) for _, late_ns, _ in known])
    longest = int(np.argmax([np.ptp(at) for at, *_ in known]))
    shifts_ns = np.abs(levels_ns - levels_ns[longest])
    explained_ns = (segment.error_ns or 0) + MILLISECOND_NS
    kept = [
        each[:2] for each, shift_ns in zip(known, shifts_ns, strict=True) if shift_ns < explained_ns
    ]
    samples, late_ns = (np.concatenate(each) for each in zip(*kept, strict=True))
    samples, late_ns = np.sort(samples), late_ns[np.argsort(samples)]

    reach, second = 2 * _KNOT_INTERVAL_S * rate_hz, round(rate_hz)
    first, end = segment.spans[0][0], segment.spans[-1][1]
    # In timecode dropouts and past both ends, we use the arrival times less the latency.
    spare = np.array([first, *segment.map.source, end])
    after = np.searchsorted(samples, spare).clip(0, len(samples) - 1)
    distance = np.minimum(*(np.abs(samples[rows] - spare) for rows in (after, after - 1)))
    ends = (first - second, end + second)
    knots = np.unique(np.r_[np.rint(samples), spare[distance > reach], ends]).astype(np.int64)
    times_ns = segment.map(knots) - np.rint(np.interp(knots, samples, late_ns)).astype(np.int64)

    error_ns = None
    if segment.error_ns is not None and source.error_ns is not None:
        error_ns = source.error_ns + round(2 * SECOND_NS / rate_hz)
        error_ns += max(0, int(np.ptp(late_ns)) - segment.error_ns)
        # Where the card silently lost samples, those around the hole may lie anywhere in it.
        counted_ns = np.diff(knots) * SECOND_NS / rate_hz
        error_ns += max(0, int((np.abs(np.diff(times_ns) - counted_ns) - counted_ns / 1000).max()))
        error_ns += max(int(shifts_ns.max()) * (len(kept) < len(known)), known[longest][2])
        by_arrival = (distance > reach).any() or max(distance[0], distance[-1]) > 2 * second
        error_ns += segment.error_ns * (bool(by_arrival) or len(kept) < len(known))
    changes = {
        "map": ClockMap.through(knots, times_ns),
        "method": "wall_time" if error_ns is None else "timecode",
        "error_ns": error_ns,
        "latency_ns": segment.latency_ns + round(np.median(late_ns)),
        "latency_from": "timecode" if source.latency_known else None,
    }
    return segment.model_copy(update=changes)


def _at(placed: ClockMap, samples: Floats) -> Ints:
    whole = np.floor(samples).astype(np.int64)
    before_ns = placed(whole)
    return before_ns + np.rint((samples - whole) * (placed(whole + 1) - before_ns)).astype(np.int64)

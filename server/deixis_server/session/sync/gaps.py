"""Finds a stream's gaps in a session, and their causes.

Gaps are derived from the stored samples, so a gap shows even if no agent reported it.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from deixis.clock_fit import ClockMap
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.models import Gap
from deixis.wire import PAUSE_NS
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.storage.streams import AgentRecord, BatchInfo, GapCause

# An agent stamps a gap report on arrival, which is later than the samples that it concerns.
_REPORT_SLACK_NS = 250 * MILLISECOND_NS
_TICK_NS = 100 * MILLISECOND_NS
_EDGE_NS = 2**62
# An idle stream sends a batch each second, so a shorter silence cannot be told from a slow start.
_SILENCE_NS = 2 * SECOND_NS

_EXPLANATIONS = {
    "not_started": "The stream had not begun.",
    "ended": "The stream had ended: its agent was stopped, or its description changed.",
    "agent_restart": "The agent was not running, so nothing will fill this.",
    "agent_lost": "Nothing has come from the agent. If it kept samples, they will fill this.",
    "clock_break": "The agent's PC was asleep, so nothing will fill this.",
    "device_silent": "The agent was running, but the device sent nothing.",
    "frames_lost": "The device counted frames that never reached the agent.",
    "undelivered": "The agent's spool was damaged, or these samples went to another database.",
    "damaged": "These samples were damaged in the database. A backup may still have them.",
}


def explained(cause: str, start_ns: int, end_ns: int) -> Gap:
    return Gap(start_ns=start_ns, end_ns=end_ns, cause=cause, detail=_EXPLANATIONS[cause])


class _Cover(NamedTuple):
    start_ns: int
    end_ns: int
    run: str = ""
    epoch: str = ""
    frames: tuple[int, int] | None = None
    period_ns: float = 0


class _TimedBatch(NamedTuple):
    start_ns: int
    end_ns: int
    batch: BatchInfo


def find_gaps(
    segments: Sequence[ClockSegment] | None,
    batches: Sequence[BatchInfo],
    causes: Sequence[GapCause],
    hosts: Mapping[str, ClockMap],
    duration_ns: int,
    agent: AgentRecord | None = None,
) -> list[Gap]:
    """`segments` is None for an irregular stream, whose batches show when its agent listened.

    `agent` is as it was last seen, which may be long after the session.
    """
    timed = _timed(batches, hosts)
    reports = [
        Gap(
            start_ns=hosts[cause.epoch].at(cause.since_host_ns),
            end_ns=hosts[cause.epoch].at(cause.until_host_ns),
            cause=cause.cause,
            detail=cause.detail or _EXPLANATIONS.get(cause.cause, ""),
        )
        for cause in causes
    ]
    covers = sorted(_irregular_covers(timed) if segments is None else _continuous_covers(segments))
    if segments is not None:
        covers = sorted(covers + _ends_of_silence(timed, covers))
    # Only these few batches can reveal a gap's cause.
    telling = [
        each
        for each in timed
        if not each.batch.sample_count or not each.batch.sequence or each.batch.ends_stream
    ]
    undelivered = [
        explained("undelivered", a.end_ns, b.start_ns)
        for a, b in pairwise(timed)
        if a.batch.run == b.batch.run and b.batch.sequence > a.batch.sequence + 1
    ]
    gaps = []
    before = _Cover(-_EDGE_NS, -_EDGE_NS)
    for cover in [*covers, _Cover(_EDGE_NS, _EDGE_NS)]:
        start_ns, end_ns = max(before.end_ns, 0), min(cover.start_ns, duration_ns)
        in_session = before.end_ns < duration_ns and cover.start_ns > 0
        if in_session and _is_missing(before, cover, end_ns - start_ns):
            # A restart is its own cause, and must not take that of a report just before it.
            restarted = before.run and cover.run and before.run != cover.run
            hole = start_ns, end_ns, 0 if restarted else _REPORT_SLACK_NS
            cause = _infer(before, cover, telling) or _absence(before, hosts, agent)
            if cause in ("agent_restart", "clock_break") and not cover.run:
                hole = start_ns + _REPORT_SLACK_NS, end_ns, 0
            report = _best_report(reports, *hole) or _best_report(undelivered, *hole)
            when = {"start_ns": min(start_ns, end_ns), "end_ns": end_ns}
            gaps.append(report.model_copy(update=when) if report else explained(cause, **when))
        before = max(before, cover, key=lambda each: each.end_ns)
    if segments is None:
        # No frame count shows that an event is missing, so only the agent's reports give these
        # gaps.
        for report in sorted(reports, key=lambda each: each.start_ns):
            start_ns, end_ns = max(report.start_ns, 0), min(report.end_ns, duration_ns)
            if start_ns <= end_ns and not any(
                g.start_ns <= end_ns and start_ns <= g.end_ns for g in gaps
            ):
                gaps.append(report.model_copy(update={"start_ns": start_ns, "end_ns": end_ns}))
    return sorted(gaps, key=lambda gap: gap.start_ns)


def _timed(batches: Sequence[BatchInfo], hosts: Mapping[str, ClockMap]) -> list[_TimedBatch]:
    timed: list[_TimedBatch] = []
    for epoch, host in hosts.items():
        if own := [batch for batch in batches if batch.epoch == epoch]:
            edges = host([(batch.since_host_ns, batch.until_host_ns) for batch in own]).tolist()
            timed += [_TimedBatch(a, b, batch) for (a, b), batch in zip(edges, own, strict=True)]
    return sorted(timed, key=lambda each: (each.end_ns, each.batch.sequence))


def _continuous_covers(segments: Sequence[ClockSegment]) -> list[_Cover]:
    covers = []
    for segment in segments:
        uneven = segment.uneven
        for (first, end), (start_ns, end_ns) in zip(
            uneven.frames if uneven else segment.spans,
            segment.map(segment.spans).tolist(),
            strict=True,
        ):
            period_ns = uneven.period_ns if uneven else (end_ns - start_ns) / (end - first)
            end_ns += round(period_ns) if uneven else 0
            covers.append(
                _Cover(start_ns, end_ns, segment.run, segment.epoch, (first, end), period_ns)
            )
    return covers


def _ends_of_silence(timed: Sequence[_TimedBatch], covers: Sequence[_Cover]) -> list[_Cover]:
    """Empty covers that split a gap where an epoch began or ended while its device was silent."""
    ends = []
    for epoch in {each.batch.epoch for each in timed}:
        own = [each for each in timed if each.batch.epoch == epoch]
        first, last, run = own[0], own[-1], own[0].batch.run
        filled = [cover for cover in covers if cover.epoch == epoch]
        since_ns = min((cover.start_ns for cover in filled), default=last.end_ns)
        until_ns = max((cover.end_ns for cover in filled), default=first.start_ns)
        if since_ns - first.start_ns > _SILENCE_NS and not first.batch.sample_count:
            ends.append(_Cover(first.start_ns, first.start_ns, run, epoch))
        if last.end_ns - until_ns > _SILENCE_NS and not (last.batch.sample_count and filled):
            ends.append(_Cover(last.end_ns, last.end_ns, run, epoch))
    return ends


def _irregular_covers(timed: Sequence[_TimedBatch]) -> list[_Cover]:
    return [_Cover(each.start_ns, each.end_ns, each.batch.run, each.batch.epoch) for each in timed]


def _is_missing(before: _Cover, after: _Cover, length_ns: int) -> bool:
    if before.frames and after.frames and before.run == after.run:
        skipped = after.frames[0] - before.frames[1]
        # Skipped frames are a gap, however short. A new fit alone is no gap.
        return skipped > 0 or length_ns > (PAUSE_NS if skipped == 0 else 1.5 * after.period_ns)
    return length_ns > after.period_ns


def _best_report(reports: Sequence[Gap], start_ns: int, end_ns: int, slack_ns: int) -> Gap | None:
    def overlap_ns(report: Gap) -> int:
        return min(end_ns, report.end_ns) - max(start_ns, report.start_ns)

    near = [report for report in reports if overlap_ns(report) >= -slack_ns]
    return max(near, key=overlap_ns, default=None)


def _infer(before: _Cover, after: _Cover, telling: Sequence[_TimedBatch]) -> str | None:
    """The gap's cause, or None if the agent's batches end here."""
    inside = [
        each
        for each in telling
        if each.end_ns >= before.end_ns - _TICK_NS and each.start_ns <= after.start_ns + _TICK_NS
    ]
    if before.run and after.run and before.run != after.run:
        return "agent_restart"
    if before.run and any(
        each.batch.ends_stream and each.end_ns - before.end_ns < _SILENCE_NS for each in inside
    ):
        return "ended"
    if not after.run:
        return None
    if before.run and before.epoch != after.epoch:
        return "clock_break"
    idle = (each for each in inside if not each.batch.sample_count and each.batch.sequence)
    if any(each.start_ns < after.start_ns for each in idle):
        return "device_silent"
    if not before.run:
        return "not_started" if any(not each.batch.sequence for each in inside) else "undelivered"
    return (
        "frames_lost"
        if before.frames and after.frames and after.frames[0] > before.frames[1]
        else "device_silent"
    )


def _absence(last: _Cover, epochs: Collection[str], agent: AgentRecord | None) -> str:
    """An agent sends in order, so once it is heard in a later epoch, no earlier data will come."""
    if agent is None or agent.epoch in ([last.epoch] if last.run else epochs):
        return "agent_lost"
    return "clock_break" if agent.run == last.run else "agent_restart"

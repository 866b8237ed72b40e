"""Follows the running timecode, and warns if it is missing or its sources disagree."""

from typing import Literal

import numpy as np
from pydantic import Field

from deixis import wire
from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis.fields import Frozen
from deixis.rig import Rig
from deixis_server.recording.live.monitor import StreamWatch
from deixis_server.recording.preflight.live_sync import LiveSync
from deixis_server.session.sync.timecode_axis import TimecodeSpan
from deixis_server.session.sync.timecode_sync import Comparison, synchronise
from deixis_server.storage.findings import Finding

_LOCKED_NS = 800 * MILLISECOND_NS
_FREEWHEEL_NS = 10 * SECOND_NS

LockState = Literal["locked", "disagreeing", "freewheeling", "none"]


class TimecodeStatus(Frozen):
    state: LockState = Field(description="Freewheeling: extrapolated after its source was lost")
    label: str | None = None
    rate: str | None = Field(default=None, description="As people write it, such as 29.97 DF")
    source: str | None = None
    comparisons: tuple[Comparison, ...] = ()


class TimecodeLock:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._span: TimecodeSpan | None = None
        self._epoch = ""
        self._comparisons: tuple[Comparison, ...] = ()

    def check(self, watches: list[StreamWatch], sync: LiveSync, now: Instant) -> None:
        sources = [watch for watch in watches if watch.stream.description.timecode_rate]
        carriers = {watch.stream.description.carrier for watch in sources}
        cards = [watch for watch in watches if watch.stream.description.name in carriers]
        timecodes = synchronise([sync.placed(watch) for watch in sources + cards])
        self._comparisons = timecodes.comparisons
        if now.epoch != self._epoch:
            self._span, self._epoch = None, now.epoch
        # All sources that ended recently count as running, so that small differences in their
        # arrival do not switch the source.
        running = [span for span in timecodes.spans if now.ns - span.end_ns < _LOCKED_NS]
        if running:
            self._span = running[-1]

    def status(self, now: Instant) -> TimecodeStatus:
        if not (span := self._counting(now)):
            return TimecodeStatus(state="none")
        state: LockState = "locked" if now.ns - span.end_ns < 2 * _LOCKED_NS else "freewheeling"
        if state == "locked" and not all(each.agrees_at_end for each in self._comparisons):
            state = "disagreeing"
        return TimecodeStatus(
            state=state,
            label=span.rate.show(span.rate.label(self._frame(span, now)[0])),
            rate=str(span.rate),
            source=span.source,
            comparisons=self._comparisons,
        )

    def running(self, now: Instant) -> wire.RunningTimecode | None:
        if not (span := self._counting(now)):
            return None
        count, began_ns = self._frame(span, now)
        return wire.RunningTimecode(
            label=span.rate.show(span.rate.label(count)),
            frame=count % span.rate.frames_per_day,
            rate=span.fps,
            drop_frame=span.drop_frame,
            hub_epoch=now.epoch,
            hub_ns=began_ns,
            locked=now.ns - span.end_ns < 2 * _LOCKED_NS,
        )

    def findings(self, now: Instant, has_source: bool) -> list[Finding]:
        found = [_disagreement(each) for each in self._comparisons if not each.agrees_at_end]
        found += [_misjam(c) for c in self._comparisons if c.agrees_at_end and c.may_be_misjammed]
        span = self._counting(now)
        if self._rig.checks.timecode and not (span and now.ns - span.end_ns < 2 * _LOCKED_NS):
            lost = has_source or span is not None
            advice = (
                "Check the generator's battery and cable."
                if lost
                else "Give the audio agent its --timecode-channel, or set timecode = false under "
                "[checks] in the rig file."
            )
            found.append(
                Finding(
                    code="no_timecode",
                    severity="alarm" if lost else "warning",
                    message=f"There is no timecode. {advice}",
                )
            )
        return found

    def _counting(self, now: Instant) -> TimecodeSpan | None:
        span = self._span
        current = span and now.epoch == self._epoch and now.ns - span.end_ns < _FREEWHEEL_NS
        return span if current else None

    @staticmethod
    def _frame(span: TimecodeSpan, now: Instant) -> tuple[int, int]:
        """Return the current frame and its start.

        It is extrapolated at the nominal rate, because a few seconds are too short to measure the
        true rate.
        """
        last = int(span.frames_at(np.array([span.end_ns]))[0][0])
        last_ns = span.map.at(last)
        passed = int((now.ns - last_ns) // span.rate.period_ns)
        return last + passed, last_ns + round(passed * span.rate.period_ns)


def _disagreement(comparison: Comparison) -> Finding:
    late_ms = comparison.worst_late_ns / MILLISECOND_NS
    size = f"{abs(late_ms):.0f} ms" if abs(late_ms) < 1000 else f"{abs(late_ms) / 1000:.1f} s"
    fault = f"is {size} {'behind' if late_ms > 0 else 'ahead of'}"
    advice = "Jam the generators again, and check that Motive is live."
    if not comparison.same_rate:
        fault, advice = "has another frame rate than", "Set all generators to the same rate."
    elif abs(late_ms) < 500:
        advice += " If that is a device's latency, give it as latency_ms in the rig file."
    return Finding(
        code="timecode_disagrees",
        subject=comparison.source,
        message=f"The timecode of {comparison.source} {fault} {comparison.anchor}. {advice}",
    )


def _misjam(comparison: Comparison) -> Finding:
    late_ms = comparison.late_ns / MILLISECOND_NS
    return Finding(
        code="implausible_latency",
        subject=comparison.source,
        message=f"The timecode of {comparison.source} is {abs(late_ms):.0f} ms "
        f"{'behind' if late_ms > 0 else 'ahead of'} {comparison.anchor}, which is about a frame "
        "or more. Jam the generators again. If the figure stays, it is the device's latency: "
        "give it as latency_ms in the rig file.",
    )

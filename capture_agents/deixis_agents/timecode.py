"""Records a source of timecode as a stream with a sample per frame, dated at the frame's start."""

import numpy as np

from deixis.clocks import SECOND_NS, Instant
from deixis.streams import Column, StreamDescription
from deixis.timecode import LABEL_CHANNELS, Label, TimecodeRate
from deixis_agents.runtime.collector import Collector, OpenStream

_LOST_NS = SECOND_NS
_JUMP_SHOWN_NS = 10 * SECOND_NS


class TimecodeRecorder:
    """The stream's frame numbers count from midnight, and keep rising past the next midnight."""

    def __init__(self, collector: Collector, carrier: str = "", user_bits: bool = False) -> None:
        self._collector = collector
        self._carrier = carrier
        self._extras = (Column(name="user_bits", dtype="uint32"),) * user_bits
        self._stream: OpenStream | None = None
        self._described: tuple[TimecodeRate, int] | None = None
        self._count = self._host_ns = 0
        self._jump_ns: int | None = None

    def add(
        self,
        label: Label,
        rate: TimecodeRate,
        host_ns: int,
        device_time: Instant | None = None,
        user_bits: int = 0,
        error_ns: int = 0,
    ) -> None:
        count = rate.count(label)
        if self._stream and (rate, error_ns) == self._described:
            if abs(count - self._count) > rate.frames_per_day // 2:
                count = int(rate.nearest(count, self._count))
            if count != self._count + 1:
                self._explain_break(self._stream, rate, count, host_ns)
        else:
            self._described = (rate, error_ns)
            self._stream = self._collector.open(
                StreamDescription(
                    name="timecode",
                    kind="timecode",
                    timing="frames",
                    dtype="uint8",
                    shape=(4,),
                    channels=LABEL_CHANNELS,
                    extras=self._extras,
                    rate_hz=str(rate.fps),
                    drop_frame=rate.drop_frame,
                    stamp_error_ns=error_ns,
                    carrier=self._carrier,
                )
            )
        self._count, self._host_ns = count, host_ns
        self._stream.add(
            np.array(label),
            frame=count,
            host_ns=host_ns,
            device_time=device_time,
            user_bits=user_bits,
        )

    def is_lost(self, now_ns: int, since_ns: int) -> bool:
        """Whether timecode has stopped. Call it regularly. `since_ns` is when listening began."""
        if self._jump_ns is not None and now_ns - self._jump_ns > _JUMP_SHOWN_NS:
            self._jump_ns = None
            self._collector.set_problem("timecode jump", None)
        return now_ns - (self._host_ns if self._stream else since_ns) > _LOST_NS

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _explain_break(
        self, stream: OpenStream, rate: TimecodeRate, count: int, host_ns: int
    ) -> None:
        due = (host_ns - self._host_ns) / rate.period_ns
        # Arrival times are rough, so a jump of a frame or two counts as a dropout.
        if count > self._count and abs(count - self._count - due) < 3:
            detail = "The timecode could not be read."
            self._collector.report_gap("timecode_lost", detail, self._host_ns, stream)
            return
        before, after = (rate.show(rate.label(each)) for each in (self._count, count))
        detail = f"The timecode jumped from {before} to {after}."
        self._collector.report_gap("timecode_jump", detail, self._host_ns, stream)
        self._collector.set_problem(
            "timecode jump",
            f"{detail} Nothing is lost. If the generator was jammed again, jam the others too.",
        )
        self._jump_ns = host_ns

"""Reads the timecode in Motive's frames, which tell neither its rate nor its drop flag."""

from fractions import Fraction

from deixis.clocks import SECOND_NS, Instant
from deixis.timecode import NTSC, Label, TimecodeRate
from deixis_agents.natnet.frames import Frame
from deixis_agents.runtime.collector import Collector
from deixis_agents.timecode import TimecodeRecorder


class FrameTimecode:
    def __init__(
        self, collector: Collector, rate: TimecodeRate | None, genlocked: bool = False
    ) -> None:
        """If `rate` is not given, it is inferred when the timecode's second first changes."""
        self._recorder = TimecodeRecorder(collector)
        self._given = rate
        self._genlocked = genlocked
        self._labels_per_s = 0
        self._drop_frame: bool | None = None
        self._last = (0, -1)

    def see(
        self, frame: Frame, host_ns: int, mid_exposure: Instant | None, rate_hz: float | None
    ) -> None:
        (last_timecode, last_number), self._last = self._last, (frame.timecode, frame.number)
        self._recorder.is_lost(host_ns, host_ns)
        if frame.timecode == last_timecode or last_number < 0:
            return
        label, last = (Label(*each.to_bytes(4, "big")) for each in (frame.timecode, last_timecode))
        if not frame.timecode and last[:3] != (23, 59, 59):
            return  # Motive sends zero when it has no timecode.
        if frame.number == last_number + 1:
            self._learn(last, label)
        if (rate := self._given or self._rate(rate_hz)) and rate.has(label):
            # The label's first mocap frame may have been lost.
            ago_ns = round(frame.subframe * SECOND_NS / rate_hz) if rate_hz else 0
            if ago_ns < rate.period_ns and (rate_hz or not frame.subframe):
                began = mid_exposure and mid_exposure._replace(ns=mid_exposure.ns - ago_ns)
                error_ns = self._error_ns(rate, rate_hz)
                self._recorder.add(label, rate, host_ns - ago_ns, began, error_ns=error_ns)

    def close(self) -> None:
        self._recorder.close()

    def _error_ns(self, rate: TimecodeRate, mocap_hz: float | None) -> int:
        """Without genlock, a label first appears up to one camera frame after it began."""
        if mocap_hz and self._genlocked and _is_multiple(mocap_hz, rate.fps):
            return 0
        return round(SECOND_NS / mocap_hz if mocap_hz else rate.period_ns)

    def _learn(self, last: Label, label: Label) -> None:
        rolled = label.seconds == (last.seconds + 1) % 60 and last.frames + 1 in (24, 25, 30)
        if rolled and label.frames == 0:
            self._labels_per_s = last.frames + 1
        if rolled and label.seconds == 0 and label.minutes % 10 and label.frames in (0, 2):
            self._drop_frame = label.frames == 2

    def _rate(self, mocap_hz: float | None) -> TimecodeRate | None:
        """Cameras locked to 29.97 fps run at a multiple of it. That rate is usually drop frame."""
        if not self._labels_per_s:
            return None
        fps = Fraction(self._labels_per_s)
        slowed = fps != 25 and mocap_hz is not None and _is_multiple(mocap_hz, fps * NTSC)
        drop_frame = fps == 30 and (slowed if self._drop_frame is None else self._drop_frame)
        return TimecodeRate(fps * NTSC if slowed else fps, drop_frame)


def _is_multiple(mocap_hz: float, fps: Fraction) -> bool:
    multiple = mocap_hz / float(fps)
    return abs(multiple - round(multiple)) < 3e-4 * multiple

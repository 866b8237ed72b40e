"""Tracks a device's own clock, and begins a new epoch when that clock steps or pauses."""

from typing import NamedTuple

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant, Probe
from deixis.fields import new_id

ECHO_INTERVAL_NS = 250 * MILLISECOND_NS

_ECHOES_PER_PROBE = 4
# More than drift or a coarse clock can explain.
_STEP_NS = 20 * MILLISECOND_NS
# UDP can reorder packets by this much. A time that goes back further is a clock step.
_SWAPPED_NS = 100 * MILLISECOND_NS
_WORST_DRIFT = 500e-6


class _ClockReading(NamedTuple):
    device_ns: int
    host_ns: int
    lead_ns: int  # Device time minus arrival time, for the fastest recent delivery.


class DeviceClock:
    """In doubt it begins a new epoch: an extra one is harmless, and a missed one is not."""

    def __init__(self) -> None:
        self.epoch = new_id()
        self.steps = 0
        self.answers = False
        self._probe: Probe | None = None
        self._unreported: list[Probe] = []
        self._last: dict[str, _ClockReading] = {}

    @property
    def needs_echo(self) -> bool:
        """Whether an epoch has begun that no probe belongs to yet."""
        return self.answers and self._probe is None

    def stamped(self, device_ns: int, host_ns: int, stream: str = "") -> Instant | None:
        """Put a timestamp into its epoch.

        Call it in order of arrival; streams may lag each other.
        """
        if not 0 < device_ns < 2**62:
            return None
        best_ns = lead_ns = device_ns - host_ns
        if last := self._last.get(stream):
            passed_ns, waited_ns = device_ns - last.device_ns, host_ns - last.host_ns
            best_ns = last.lead_ns - round(waited_ns * _WORST_DRIFT)
            slept = waited_ns > SECOND_NS and passed_ns < waited_ns // 2
            leapt = lead_ns > best_ns + _SWAPPED_NS and not self._vouched(lead_ns)
            if passed_ns < -_SWAPPED_NS or slept or leapt:
                self._begin_epoch()
                best_ns = lead_ns
        self._last[stream] = _ClockReading(device_ns, host_ns, max(best_ns, lead_ns))
        return Instant(self.epoch, device_ns)

    def echoed(self, sent: Instant, device_ns: int, received_ns: int) -> Probe | None:
        """Take an echo's reply. Returns an epoch's first probe, and later the best of every few."""
        if not 0 < device_ns < 2**62:
            return None
        probe = Probe.from_round_trip(sent, Instant(self.epoch, device_ns), received_ns).inverse()
        if latest := self._probe:
            drift_ns = _WORST_DRIFT * (probe.reference_ns - latest.reference_ns)
            doubt_ns = _STEP_NS + drift_ns + (probe.round_trip_ns + latest.round_trip_ns) / 2
            if abs(probe.offset_ns - latest.offset_ns) > doubt_ns:
                self._begin_epoch()
                probe = probe.model_copy(update={"epoch": self.epoch})
        first = self._probe is None or self._probe.reference_epoch != probe.reference_epoch
        self._probe, self.answers = probe, True
        self._unreported.append(probe)
        if not first and len(self._unreported) < _ECHOES_PER_PROBE:
            return None
        best = probe if first else min(self._unreported, key=lambda echo: echo.round_trip_ns)
        self._unreported = []
        return best

    def _vouched(self, lead_ns: int) -> bool:
        """Whether a jump in the lead can be a backlog that drains, and not a clock step.

        A backlog's samples are never from the future, according to the latest probe.
        """
        if self._probe is None:
            return self.answers
        return lead_ns + self._probe.offset_ns < _STEP_NS + self._probe.round_trip_ns

    def _begin_epoch(self) -> None:
        self.epoch, self.steps = new_id(), self.steps + 1
        self._probe, self._unreported, self._last = None, [], {}

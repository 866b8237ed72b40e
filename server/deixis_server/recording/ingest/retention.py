"""Decides whether a tick is stored, dropped or held for later. In doubt, it is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from deixis.clocks import SECOND_NS, Instant, Probe
from deixis_server.storage.sessions import MARGIN_NS, StoredSession

_WORST_DRIFT = 500e-6
# How much the hub's wall clock may have been changed between two of its epochs.
WALL_DOUBT_NS = 30 * SECOND_NS


class Retention(Enum):
    STORE = auto()
    DROP = auto()
    HOLD = auto()


class Estimate(NamedTuple):
    """A time on the hub's clock. `doubt_ns` is a further error, if a wall clock was used."""

    hub_ns: int
    error_ns: int
    doubt_ns: int


@dataclass
class EpochClock:
    """A rough conversion from one agent's epoch to hub time. Timelines use a more exact one."""

    wall_offset_ns: int
    latest_probes: dict[str, Probe] = field(default_factory=dict)

    def locate(self, host_ns: int, hub_epoch: str) -> Estimate:
        if not self.latest_probes:
            return Estimate(host_ns + self.wall_offset_ns, 0, WALL_DOUBT_NS)
        probe = self.latest_probes.get(hub_epoch) or min(
            self.latest_probes.values(), key=lambda other: abs(other.local_ns - host_ns)
        )
        error_ns = probe.round_trip_ns // 2 + round(abs(host_ns - probe.local_ns) * _WORST_DRIFT)
        doubt_ns = 0 if probe.reference_epoch == hub_epoch else WALL_DOUBT_NS
        return Estimate(host_ns + probe.offset_ns, error_ns, doubt_ns)

    def touching(
        self,
        since_ns: int,
        until_ns: int,
        sessions: Sequence[StoredSession],
        *,
        widely: bool = False,
    ) -> Iterator[StoredSession]:
        """Yield the sessions that an interval of host time overlaps, newest first.

        `sessions` must be oldest first. `widely` adds the sessions' margins and the wall clocks'
        error.
        """

        def slack_ns(estimate: Estimate) -> int:
            return estimate.error_ns + (estimate.doubt_ns + MARGIN_NS) * widely

        for session in reversed(sessions):
            if session.stop:
                since = self.locate(since_ns, session.stop.epoch)
                if since.hub_ns - slack_ns(since) > session.stop.ns:
                    return
            until = self.locate(until_ns, session.start.epoch)
            if until.hub_ns + slack_ns(until) >= session.start.ns:
                yield session

    def has_passed(self, host_ns: int, stop: Instant) -> bool:
        """Whether a time is past Stop and its margin, whose samples the clock fits also use."""
        return self.locate(host_ns, stop.epoch).hub_ns >= stop.ns + MARGIN_NS

    def judge(
        self, since_ns: int, until_ns: int, sessions: Sequence[StoredSession], now: Instant
    ) -> Retention:
        if not self.latest_probes or any(self.touching(since_ns, until_ns, sessions, widely=True)):
            return Retention.STORE
        until = self.locate(until_ns, now.epoch)
        if until.hub_ns - until.error_ns > now.ns + MARGIN_NS:
            # The tick seems to come from the future, so the probes are wrong about its clock.
            return Retention.STORE
        old = until.hub_ns + until.error_ns < now.ns - MARGIN_NS
        return Retention.DROP if old else Retention.HOLD

"""Converts readings of hub and agent clocks to one session's time, which is zero at Record."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from deixis.clock_fit import ClockFit, ClockMap, fit_probes
from deixis.clocks import Instant, Probe
from deixis_server.storage.clocks import Epoch


@dataclass(frozen=True)
class _Join:
    """What to add to a hub epoch's readings.

    The error is None if only wall time gives the shift.
    """

    shift_ns: int
    error_ns: int | None


@dataclass(frozen=True)
class HostTime:
    """One agent epoch on the session's time. The error is None where it rests on wall time."""

    map: ClockMap
    error_ns: int | None


class SessionClock:
    def __init__(self, start: Instant, stop: Instant | None, probes: Iterable[Probe]) -> None:
        """`probes` compare agent epochs with hub epochs."""
        pairs = defaultdict(list)
        for probe in probes:
            pairs[probe.epoch, probe.reference_epoch].append(probe)
        self._fits: dict[str, dict[str, ClockFit]] = defaultdict(dict)
        for (agent_epoch, hub_epoch), same_pair in sorted(pairs.items()):
            self._fits[agent_epoch][hub_epoch] = fit_probes(same_pair)
        self._by_wall = _Join(-start.ns, None)
        self._joins = {start.epoch: _Join(-start.ns, 0)}
        while self._join_next():
            pass
        self.duration_ns = None if stop is None else max(0, self.of_hub(stop))
        self.joined_by_wall_time = stop is not None and stop.epoch not in self._joins

    def of_hub(self, instant: Instant) -> int:
        return instant.ns + self._joins.get(instant.epoch, self._by_wall).shift_ns

    def of_host(self, epoch: Epoch, used_ns: tuple[int, int] | None = None) -> HostTime:
        """The error bound covers the session, or its part within `used_ns` of host time."""
        fits = self._fits.get(epoch.id)
        if not fits:
            return HostTime(ClockMap.shift(epoch.hub_offset_ns + self._by_wall.shift_ns), None)
        joins = {hub: self._joins.get(hub, self._by_wall) for hub in fits}
        ordered = sorted(fits, key=lambda hub: fits[hub].first_probe_ns)
        knots: list[tuple[int, int]] = []
        for hub in ordered:
            fit = fits[hub].map
            after_ns = knots[-1][0] if knots else -(2**62)
            shifted = zip(fit.source, (ns + joins[hub].shift_ns for ns in fit.target), strict=True)
            knots += [knot for knot in shifted if knot[0] > after_ns]
        joined = ClockMap.through(*zip(*knots, strict=True))

        errors = []
        since_ns = joined.inverse().at(0)
        until_ns = since_ns + (self.duration_ns or 0)
        if used_ns:
            since_ns, until_ns = max(since_ns, used_ns[0]), min(until_ns, used_ns[1])
        for hub in ordered:
            fit_of_hub, join_error_ns = fits[hub], joins[hub].error_ns
            if join_error_ns is None:
                return HostTime(joined, None)
            # Only the outermost fits are extrapolated. Between two fits, the map interpolates.
            reach = (
                since_ns if hub == ordered[0] else fit_of_hub.first_probe_ns,
                until_ns if hub == ordered[-1] else fit_of_hub.last_probe_ns,
            )
            errors.append(join_error_ns + fit_of_hub.error_ns(*reach))
        return HostTime(joined, max(errors))

    def _join_next(self) -> bool:
        """Join one more hub epoch, through the agent epoch that spans the restart best."""
        candidates = []
        for fits in self._fits.values():
            for known in fits.keys() & self._joins.keys():
                for new in fits.keys() - self._joins.keys():
                    before, after = sorted((fits[known], fits[new]), key=lambda f: f.first_probe_ns)
                    seam_ns = (before.last_probe_ns + after.first_probe_ns) // 2
                    join = self._joins[known]
                    error_ns = sum(fit.error_ns(seam_ns, seam_ns) for fit in (before, after))
                    step_ns = fits[known].map.at(seam_ns) - fits[new].map.at(seam_ns)
                    candidates.append(
                        (error_ns + (join.error_ns or 0), new, join.shift_ns + step_ns)
                    )
        if candidates:
            error_ns, new, shift_ns = min(candidates)
            self._joins[new] = _Join(shift_ns, error_ns)
        return bool(candidates)

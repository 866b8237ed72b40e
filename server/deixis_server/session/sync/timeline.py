"""Computes a session's timeline: the session time of each sample, and the gaps."""

from collections import defaultdict
from itertools import pairwise

from deixis.clock_fit import ClockFit, fit_probes
from deixis.clocks import SECOND_NS, Instant, Probe
from deixis.models import Marker
from deixis.rig import Rig
from deixis.wire import MAX_REACH_NS
from deixis_server.session.samples.pose_tracks import is_headset
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.session.sync.deduplicate import remove_doubled_state, without_doubles
from deixis_server.session.sync.gaps import find_gaps
from deixis_server.session.sync.imported_streams import with_imported
from deixis_server.session.sync.latency import latency_error_ns, remove_latency
from deixis_server.session.sync.models import (
    Damage,
    PlacedFinding,
    PlacedStaging,
    StreamTimeline,
    Timeline,
)
from deixis_server.session.sync.sample_times import place
from deixis_server.session.sync.session_clock import HostTime, SessionClock
from deixis_server.session.sync.timecode_sync import synchronise
from deixis_server.storage import calibrations, clocks, findings, imported, rooms, sessions, streams
from deixis_server.storage.calibrations import SessionCalibration
from deixis_server.storage.database import Transaction
from deixis_server.storage.sessions import MARGIN_NS, StoredSession
from deixis_server.storage.streams import AgentRecord, BatchInfo, GapCause, StoredStream

# Less than the margin, so that all used batches have arrived by the time a session is complete.
_USED_MARGIN_NS = MARGIN_NS * 3 // 4
_NEIGHBOUR_PROBES = 15
_PROBED_RECENTLY_NS = 10 * SECOND_NS
_FOREVER_NS = 2**62 - 1


def compute_timeline(tx: Transaction, session: StoredSession) -> Timeline:
    rig, refits = Rig.model_validate(session.rig), calibrations.refits_of(tx, session.id)
    parts = imported.parts_of(tx, session.id)
    timeline = with_imported(_recorded(tx, session, rig), parts, rig, refits)
    return timeline.model_copy(update={"missing": _missing(timeline, rig)})


def _missing(timeline: Timeline, rig: Rig) -> tuple[str, ...]:
    """The required streams with no samples.

    Without a rig file, every continuous stream is required.
    """
    present = {
        stream.description.name
        for stream in timeline.streams
        if not timeline.duration_ns
        or sum(gap.end_ns - gap.start_ns for gap in stream.gaps) < timeline.duration_ns
    }
    required = {name for name, entry in rig.streams().items() if entry.required}
    if not rig.agents:
        required = {s.description.name for s in timeline.streams if s.description.continuous}
    required |= {name for name, agent in rig.agents.items() if agent.type and not agent.streams}
    return tuple(sorted(required - present - {name.partition("/")[0] for name in present}))


def _recorded(tx: Transaction, session: StoredSession, rig: Rig) -> Timeline:
    epochs_of = defaultdict(list)
    for membership in sessions.memberships(tx, session.id):
        if not imported.is_imported(membership.epoch):
            epochs_of[membership.stream_id].append(membership.epoch)
    epoch_ids = {epoch for of_stream in epochs_of.values() for epoch in of_stream}
    session_clock = session_clock_of(tx, session)
    epochs = [epoch for epoch_id in epoch_ids if (epoch := clocks.get_epoch(tx, epoch_id))]
    sources = {
        epoch.id: _EpochSource(
            tx, epoch.id, session_clock.of_host(epoch), session_clock.duration_ns
        )
        for epoch in epochs
    }
    members = sorted(streams.load_streams(tx, epochs_of).values(), key=lambda s: s.description.name)
    found = {
        stream: {e: sources[e].batches(stream) for e in epochs_of[stream.id] if e in sources}
        for stream in members
    }
    for stream in members:
        if stream.description.timing == "state":
            _carry_state_over(tx, found[stream])
    for epoch in epochs:
        # A restarted agent's error bound covers only the part of the session that it recorded.
        if own := [batches for by_epoch in found.values() if (batches := by_epoch.get(epoch.id))]:
            used_ns = min(b[0].since_host_ns for b in own), max(b[-1].until_host_ns for b in own)
            sources[epoch.id].host = session_clock.of_host(epoch, used_ns)
    duration_ns = judged_ns = session_clock.duration_ns
    if duration_ns is None or judged_ns is None:
        ends_ns = [
            sources[epoch].host.map.at(batches[-1].until_host_ns)
            for by_epoch in found.values()
            for epoch, batches in by_epoch.items()
            if batches
        ]
        duration_ns = max([0, *ends_ns])
        # Samples that are still on their way are not a gap.
        judged_ns = max(0, duration_ns - _USED_MARGIN_NS)
    headsets = {s.description.name for s in members if is_headset(s.description)}
    calibrated = [c for c in _calibrations(tx, session, session_clock) if c.headset in headsets]
    placed = [_place(stream, by_epoch, sources, calibrated) for stream, by_epoch in found.items()]
    for each in placed:
        remove_latency(each, rig, calibrated)
    timecodes = synchronise(placed)
    remove_doubled_state(placed, {epoch: source.host for epoch, source in sources.items()})
    agents = streams.load_agents(tx)
    stream_timelines = [
        one
        for p in placed
        if (one := _stream_timeline(p, list(found[p.stream]), sources, judged_ns, agents))
    ]
    lost = {s.agent for s in stream_timelines if any(gap.cause == "agent_lost" for gap in s.gaps)}
    return Timeline(
        duration_ns=duration_ns,
        joined_by_wall_time=session_clock.joined_by_wall_time,
        markers=_markers(tx, session, session_clock),
        streams=tuple(stream_timelines),
        timecodes=timecodes,
        calibrations=tuple(calibrated),
        findings=tuple(
            PlacedFinding(
                **each.finding.model_dump(),
                start_ns=max(session_clock.of_hub(each.since), 0),
                end_ns=session_clock.of_hub(each.until) if each.until else None,
                preflight=each.since == session.start,
            )
            for each in findings.of_session(tx, session.id)
        ),
        # The room that this hub had loaded at the time is no part of an imported session.
        staged=() if session.imported else _staged(tx, session, session_clock),
        damage=tuple(each for source in sources.values() for each in source.damage),
        lost_agents={name: agents[name].epoch for name in sorted(lost & agents.keys())},
    )


def place_markers(tx: Transaction, session: StoredSession) -> tuple[Marker, ...]:
    """The markers alone, which is far cheaper than a whole timeline."""
    return _markers(tx, session, session_clock_of(tx, session))


def _markers(
    tx: Transaction, session: StoredSession, session_clock: SessionClock
) -> tuple[Marker, ...]:
    """Markers are clipped to the session, also where a restart of the hub has shifted its clock."""
    end_ns = _FOREVER_NS if session_clock.duration_ns is None else session_clock.duration_ns
    placed = (
        Marker(
            time_ns=min(max(session_clock.of_hub(Instant(m.hub_epoch, m.hub_ns)), 0), end_ns),
            label=m.label,
        )
        for m in sessions.markers_of(tx, session.id)
    )
    return tuple(sorted(placed, key=lambda marker: marker.time_ns))


def _calibrations(
    tx: Transaction, session: StoredSession, session_clock: SessionClock
) -> list[SessionCalibration]:
    """A wearer's refits replace all of their live calibrations."""
    refits = calibrations.refits_of(tx, session.id)
    stop_ns = session.stop.ns if session.stop else _FOREVER_NS
    return refits + [
        SessionCalibration(
            **dict(made),
            since_ns=session_clock.of_hub(at) * (at.ns > session.start.ns),
            refit=False,
        )
        for at, made in calibrations.in_force(tx, session.start.ns, stop_ns)
        if all(refit.wearer != made.wearer for refit in refits)
    ]


def _staged(
    tx: Transaction, session: StoredSession, session_clock: SessionClock
) -> tuple[PlacedStaging, ...]:
    start_ns, stop_ns = session.start.ns, session.stop.ns if session.stop else _FOREVER_NS
    return tuple(
        PlacedStaging(
            time_ns=session_clock.of_hub(at) if at.ns > start_ns else at.ns - start_ns,
            kind=kind,
            content=content,
        )
        for at, kind, content in rooms.in_force(tx, start_ns, stop_ns)
    )


def session_clock_of(tx: Transaction, session: StoredSession) -> SessionClock:
    epochs = {membership.epoch for membership in sessions.memberships(tx, session.id)}
    probes = [probe for epoch in epochs for probe in _host_probes(tx, session, epoch)]
    return SessionClock(session.start, session.stop, probes)


def _host_probes(tx: Transaction, session: StoredSession, epoch: str) -> list[Probe]:
    """Probes after Stop are used only if there are no others, so that two reads give the same
    times.
    """
    stop_ns = session.stop.ns if session.stop else _FOREVER_NS
    probes = clocks.probes_before(tx, epoch, session.start.ns, _NEIGHBOUR_PROBES)
    # Probes of an earlier hub process would only add the error of joining its clock to this one.
    probes = [probe for probe in probes if probe.reference_epoch == session.start.epoch] or probes
    probes += clocks.probes_between(tx, epoch, session.start.ns, stop_ns)
    stop_epoch = (session.stop or session.start).epoch
    if not any(
        probe.reference_epoch == stop_epoch and stop_ns - probe.reference_ns < _PROBED_RECENTLY_NS
        for probe in probes
    ):
        probes += clocks.probes_after(tx, epoch, stop_ns, _NEIGHBOUR_PROBES)
    return probes


class _EpochSource:
    """What one agent epoch contributes to a session."""

    def __init__(
        self, tx: Transaction, epoch: str, host: HostTime, duration_ns: int | None
    ) -> None:
        self._tx = tx
        self._epoch = epoch
        self.host = host
        to_host = host.map.inverse()
        self._start_ns = to_host.at(0)
        self._since_ns = self._start_ns - _USED_MARGIN_NS - MAX_REACH_NS
        self._until_ns = (
            _FOREVER_NS if duration_ns is None else to_host.at(duration_ns) + _USED_MARGIN_NS
        )
        self.causes: list[GapCause] = streams.gap_causes(tx, epoch, self._since_ns, self._until_ns)
        self.device_fits: dict[str, ClockFit] = {}
        self.damage: list[Damage] = []

    def batches(self, stream: StoredStream) -> list[BatchInfo]:
        tx, epoch = self._tx, self._epoch
        batches = streams.batches_beginning_in(tx, stream.id, epoch, self._since_ns, self._until_ns)
        for a, b in pairwise(batches):
            if b.sequence > a.sequence + 1 and streams.has_damaged_header(tx, a, b):
                between = {"first_sequence": a.sequence + 1, "last_sequence": b.sequence - 1}
                self.damage.append(Damage(stream_id=stream.id, run=a.run, **between))
                cause = GapCause(epoch, b.since_host_ns, stream.id, "damaged", a.until_host_ns, "")
                self.causes.append(cause)
        # The first batch after a freeze of the agent reaches back to before the freeze.
        earlier = streams.last_filled_batch(tx, stream.id, epoch, self._since_ns)
        holds = earlier and (
            stream.description.timing == "state" or earlier.until_host_ns > self._start_ns
        )
        if earlier and holds and earlier.epoch == epoch:
            batches.insert(0, earlier)
        for device_epoch in {batch.device_epoch for batch in batches} - self.device_fits.keys():
            if device_epoch:
                probes = clocks.probes_between(tx, device_epoch, self._since_ns, self._until_ns)
                if own := [probe for probe in probes if probe.reference_epoch == epoch]:
                    self.device_fits[device_epoch] = fit_probes(own)
        return batches


def _carry_state_over(tx: Transaction, by_epoch: dict[str, list[BatchInfo]]) -> None:
    """A state that a run sent in an epoch before the session stays in force in its first epoch
    within.
    """
    earliest: dict[str, list[BatchInfo]] = {}
    for batches in sorted(filter(None, by_epoch.values()), key=lambda each: each[0].sequence):
        earliest.setdefault(batches[0].run, batches)
    for run, batches in earliest.items():
        first = batches[0]
        last_filled = streams.last_filled_of_run(tx, first.stream_id, run, first.sequence - 1)
        # Not if this epoch has a state of its own from before the session.
        if last_filled and last_filled.epoch != first.epoch:
            batches.insert(0, last_filled._replace(epoch=first.epoch))


def _place(
    stream: StoredStream,
    by_epoch: dict[str, list[BatchInfo]],
    sources: dict[str, _EpochSource],
    calibrated: list[SessionCalibration],
) -> Placed:
    added_ns = latency_error_ns(stream, calibrated)
    segments = [
        segment
        for epoch, batches in by_epoch.items()
        for segment in place(
            stream.description, batches, sources[epoch].host, sources[epoch].device_fits, added_ns
        )
    ]
    segments.sort(key=lambda segment: segment.extent_ns)
    return Placed(stream, [batch for batches in by_epoch.values() for batch in batches], segments)


def _stream_timeline(
    placed: Placed,
    epochs: list[str],
    sources: dict[str, _EpochSource],
    judged_ns: int,
    agents: dict[str, AgentRecord],
) -> StreamTimeline | None:
    """None for a stream that had ended before Record."""
    stream, hosts = placed.stream, {epoch: sources[epoch].host.map for epoch in epochs}
    lasts = {batch.epoch: batch for batch in placed.batches}.values()
    ends = [(hosts[batch.epoch].at(batch.until_host_ns), batch.ends_stream) for batch in lasts]
    if ends and max(ends)[1] and max(ends)[0] < 0:
        return None
    segments = sorted(placed.clock_segments, key=lambda segment: segment.extent_ns)
    segments = without_doubles(stream.description, segments)
    gaps = find_gaps(
        segments if stream.description.continuous else None,
        placed.batches,
        [c for epoch in epochs for c in sources[epoch].causes if c.stream_id in ("", stream.id)],
        hosts,
        judged_ns,
        agents.get(stream.agent),
    )
    filled = [batch for batch in placed.batches if batch.sample_count]
    # The first batch of each host or device epoch, except the earliest.
    openers = [
        b for a, b in pairwise(filled) if (a.epoch, a.device_epoch) != (b.epoch, b.device_epoch)
    ]
    starts_ns = sorted(hosts[batch.epoch].at(batch.first_host_ns) for batch in filled[:1] + openers)
    return StreamTimeline(
        id=stream.id,
        agent=stream.agent,
        description=stream.description,
        clock_segments=tuple(segments),
        gaps=tuple(gaps),
        clock_breaks_ns=tuple(ns for ns in starts_ns[1:] if 0 <= ns < judged_ns),
    )

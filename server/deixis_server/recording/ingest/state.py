"""The hub's state of sessions and agents, and what Record, Stop, probes and ticks change in it.

Each change is added to the next commit. Only the writer's thread makes changes, so no lock is
needed.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from deixis.clocks import SECOND_NS, Instant, Probe
from deixis.errors import ConflictError
from deixis.fields import Role, new_id
from deixis.wire import ClockReport
from deixis_server.recording.ingest.commit import Commit
from deixis_server.recording.ingest.retention import EpochClock, Retention
from deixis_server.recording.ingest.validation import CheckedTick
from deixis_server.storage import calibrations, clocks, copies, findings, rooms, sessions, streams
from deixis_server.storage.calibrations import DatedCalibration
from deixis_server.storage.clocks import Epoch
from deixis_server.storage.database import Database
from deixis_server.storage.findings import Finding, StoredFinding
from deixis_server.storage.rooms import HubSceneMessage
from deixis_server.storage.sessions import Membership, StoredMarker, StoredSession
from deixis_server.storage.streams import AgentRecord, Batch

AWAITED_IF_SEEN_NS = 60 * SECOND_NS
_AGENTS_SAVED_EVERY_NS = 5 * SECOND_NS
# Between sessions, only this many probes are kept. They are enough to fit a drift.
_PROBES_KEPT = 15
_IDLE_PROBE_INTERVAL_NS = 60 * SECOND_NS


@dataclass
class _ProbeHistory:
    recent: deque[Probe] = field(default_factory=lambda: deque(maxlen=_PROBES_KEPT))
    pair: tuple[str, str] = ("", "")
    stored: int = 0
    stored_hub_ns: int = 0
    # Hub time minus the agent's wall time. It places the agent's epochs that have no probes.
    wall_skew_ns: int = 0


def _is_agent_stopping(tick: CheckedTick, live_run: str) -> bool:
    """Whether the agent is stopping.

    The last tick of an earlier run does not count, because more ticks follow it.
    """
    return tick.header.closing and tick.header.run == live_run


class IngestState:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.read() as tx:
            # Imported sessions take no samples from live streams.
            self.sessions = [s for s in sessions.newest_first(tx)[::-1] if not s.imported]
            self.imported_takes = sessions.imported_takes(tx)
            self.agents = streams.load_agents(tx)
            self.catalogue = streams.load_streams(tx)
            made = calibrations.in_force(tx, 2**62, 2**62)
            self.staged = {each.kind: each for each in rooms.in_force(tx, 2**62, 2**62)}
            noted = findings.of_session(tx, self.recording.id) if self.recording else []
            is_copy = copies.has_sessions_of_the_original(tx, database)
        self.calibrations: dict[Role, DatedCalibration] = {
            each.calibration.wearer: each for each in made
        }
        self._open_findings = {each.finding.key: each for each in noted if each.until is None}
        self.pending = Commit()
        self._unfinished = {s.id for s in self.sessions if s.state != "complete"}
        # A copy that was made during a recording shows that session as unfinished, but its samples
        # belong to the original database.
        self._inherited = set(self._unfinished if is_copy else ())
        self._clocks: dict[str, EpochClock] = {}
        self._probes: dict[str, _ProbeHistory] = defaultdict(_ProbeHistory)
        self._members: set[Membership] = set()
        self._agents_saved_ns: dict[str, int] = {}

    @property
    def latest_hub_ns(self) -> int:
        readings = [agent.seen_hub_ns for agent in self.agents.values()]
        readings += [made.at.ns for made in self.calibrations.values()]
        readings += [each.at.ns for each in self.staged.values()]
        return max([0, *readings, *((s.stop or s.start).ns for s in self.sessions[-1:])])

    @property
    def recording(self) -> StoredSession | None:
        return next((s for s in self.sessions[-1:] if s.state == "recording"), None)

    def hold_for(self, agent: str) -> str | None:
        """Return the title of the session for which the agent must hold its samples, if any.

        The hold applies when the agent connects to a hub with another database.
        """
        if own := self._unfinished - self._inherited:
            for each in (session for session in reversed(self.sessions) if session.id in own):
                if each.state == "recording" or agent in each.awaiting:
                    return f"{each.name}, take {each.take}"
        return None

    def start(self, session: StoredSession, preflight: Iterable[Finding] = ()) -> StoredSession:
        if running := self.recording:
            raise ConflictError(
                f"{running.name} (session {running.id}) is being recorded. Stop it first."
            )
        seen = [
            agent
            for agent in self.agents.values()
            if agent.running and session.start.ns - agent.seen_hub_ns < AWAITED_IF_SEEN_NS
        ]
        take = self._next_take(session.name)
        session = replace(session, take=take, awaiting=frozenset(agent.name for agent in seen))
        self.sessions.append(session)
        self._unfinished.add(session.id)
        self.pending.sessions[session.id], self.pending.has_start = session, True
        for agent in seen:
            # If the agent never returns, the session must still list its streams, as gaps.
            for stream_id in agent.stream_ids:
                self._join(Membership(session.id, stream_id, agent.epoch))
            self.pending.probes += self._probes[agent.name].recent
        self._open_findings = {}
        self.note(preflight, session.start)
        return session

    def note(self, now: Iterable[Finding], at: Instant, outage_since_ns: int = 0) -> None:
        """Store when each finding began and ended, with the session that is being recorded.

        An outage of the hub is noticed only when it is over, so its start is dated back. Devices
        cannot be checked during an outage, so their findings do not end in it.
        """
        if not (session := self.recording):
            return
        before, self._open_findings = self._open_findings, {}
        for key, finding in {finding.key: finding for finding in now}.items():
            if (stored := before.pop(key, None)) is None:
                since = at
                if finding.code == findings.HUB_OUTAGE:
                    since = Instant(at.epoch, max(outage_since_ns, session.start.ns + 1))
                stored = StoredFinding(new_id(), session.id, finding, since)
                self.pending.findings[stored.id] = stored
            self._open_findings[key] = stored
        if any(each.finding.code == findings.HUB_OUTAGE for each in self._open_findings.values()):
            for key in [key for key, each in before.items() if each.finding.code != "not_stored"]:
                self._open_findings[key] = before.pop(key)
        self.pending.findings |= {over.id: replace(over, until=at) for over in before.values()}

    def calibrate(self, made: DatedCalibration) -> DatedCalibration:
        self.calibrations[made.calibration.wearer] = made
        self.pending.calibrations.append(made)
        return made

    def stage(self, staged: HubSceneMessage) -> None:
        self.staged = self.staged | {staged.kind: staged}
        self.pending.staged.append(staged)

    def stop(self, session_id: str, at: Instant) -> StoredSession:
        """Stop a session. Stopping it again changes nothing."""
        return self._change(
            session_id, lambda s: s if s.stop else replace(s, state="draining", stop=at)
        )

    def close(self, session_id: str) -> StoredSession:
        """Complete a session without the agents that it still awaits."""

        def closed(session: StoredSession) -> StoredSession:
            if session.state == "recording":
                raise ConflictError(f"{session.name} is still being recorded. Stop it first.")
            return replace(session, awaiting=frozenset())

        return self._change(session_id, closed)

    def amend(self, session_id: str, changes: dict[str, Any]) -> StoredSession:
        def amended(session: StoredSession) -> StoredSession:
            name = changes.get("name", session.name)
            take = session.take if name == session.name else self._next_take(name)
            changed = replace(session, take=take, **changes)
            self.pending.amended.append((session, changed))
            return changed

        return self._change(session_id, amended)

    def forget(self, session_ids: Collection[str]) -> list[StoredSession]:
        """Remove the sessions that are about to be erased, and return them."""
        if (running := self.recording) and running.id in session_ids:
            raise ConflictError(f"{running.name} is being recorded. Stop it first.")
        gone = [each for each in self.sessions if each.id in session_ids]
        self.sessions = [each for each in self.sessions if each.id not in session_ids]
        self._unfinished -= set(session_ids)
        return gone

    def remember(self, kept: list[StoredSession]) -> None:
        """Put back the sessions whose erasure failed."""
        self.sessions = sorted([*self.sessions, *kept], key=lambda each: each.start.ns)
        self._unfinished |= {each.id for each in kept if each.state != "complete"}

    def session(self, session_id: str) -> StoredSession:
        """Return a session, with the changes that are not committed yet."""
        return self._change(session_id, lambda s: s)

    def mark(self, session_id: str, at: Instant, label: str, marker_id: str = "") -> StoredSession:
        """Add a marker, once per id. `at` is when it was pressed, so it may arrive after Stop."""
        session = self.session(session_id)
        if session.imported or (session.stop and at.ns > session.stop.ns):
            raise ConflictError(f"{session.name} has stopped. Add a note instead of a marker.")
        if at.ns < session.start.ns:
            raise ConflictError(f"That moment is before {session.name} began. Add a note instead.")
        self.pending.markers.append(StoredMarker(marker_id or new_id(), session_id, *at, label))
        return session

    def greet(self, agent: str) -> None:
        if (session := self.recording) and agent not in session.awaiting:
            self._change(session.id, lambda s: replace(s, awaiting=s.awaiting | {agent}))

    def probe(self, agent: str, report: ClockReport) -> None:
        probe, history = report.probe, self._probes[agent]
        history.wall_skew_ns = probe.offset_ns - report.wall_offset_ns
        clock = self._clock(agent, probe.epoch, report.wall_offset_ns)
        clock.latest_probes[probe.reference_epoch] = probe
        history.recent.append(probe)
        if history.pair != (probe.epoch, probe.reference_epoch):
            history.pair, history.stored = (probe.epoch, probe.reference_epoch), 0
        overdue = probe.reference_ns - history.stored_hub_ns >= _IDLE_PROBE_INTERVAL_NS
        if self._unfinished or history.stored < _PROBES_KEPT or overdue:
            self.pending.probes.append(probe)
            history.stored, history.stored_hub_ns = history.stored + 1, probe.reference_ns

    def see(self, agent: str, live_run: str, tick: CheckedTick, now: Instant) -> None:
        """Note which streams an agent has open when its tick arrives, for the next Record."""
        header, known = tick.header, self.agents.get(agent)
        opened = set(known.stream_ids if known and known.run == header.run else ())
        opened |= {batch.info.stream_id for batch in tick.batches}
        opened -= {batch.info.stream_id for batch in tick.batches if batch.info.ends_stream}
        running = not _is_agent_stopping(tick, live_run)
        record = AgentRecord(agent, header.run, header.epoch, running, now.ns, sorted(opened))
        self.agents[agent] = record
        changed = known is None or replace(known, seen_hub_ns=now.ns) != record
        if changed or now.ns - self._agents_saved_ns.get(agent, 0) >= _AGENTS_SAVED_EVERY_NS:
            self.pending.agents[agent], self._agents_saved_ns[agent] = record, now.ns
        self.pending.streams += tick.streams
        if running:
            self.greet(agent)

    def settle(self, agent: str, live_run: str, tick: CheckedTick, now: Instant) -> bool:
        """Store or drop a tick.

        Return False if it must wait, because a Record may still need it.
        """
        header = tick.header
        clock = self._clock(agent, header.epoch, header.wall_offset_ns)
        retention = clock.judge(header.since_host_ns, header.host_ns, self.sessions, now)
        if retention is Retention.STORE:
            self.pending.probes += header.probes
            self.pending.gap_causes += tick.gap_causes
            for batch in tick.batches:
                self._store(batch, clock)
        elif retention is Retention.DROP:
            self.pending.batches += [
                batch
                for batch in tick.batches
                if self.catalogue[batch.info.stream_id].description.timing == "state"
                and batch.info.sample_count
            ]

        left = _is_agent_stopping(tick, live_run)

        def passed(session: StoredSession) -> StoredSession:
            done = left or (session.stop and clock.has_passed(header.host_ns, session.stop))
            return replace(session, awaiting=session.awaiting - {agent}) if done else session

        # A waiting tick counts too, because it lies in no session and all earlier ticks are
        # settled.
        for session_id in list(self._unfinished):
            self._change(session_id, passed)
        return retention is not Retention.HOLD

    def _next_take(self, name: str) -> int:
        takes = [other.take for other in self.sessions if other.name == name]
        return 1 + max([self.imported_takes.get(name, 0), *takes])

    def _store(self, batch: Batch, clock: EpochClock) -> None:
        info = batch.info
        touched = list(clock.touching(info.since_host_ns, info.until_host_ns, self.sessions))
        for session in touched:
            self._join(Membership(session.id, info.stream_id, info.epoch))
        if late_for := tuple(session.id for session in touched if session.state == "complete"):
            self.pending.late_batches.setdefault(late_for, []).append(batch)
        else:
            self.pending.batches.append(batch)

    def _join(self, membership: Membership) -> None:
        if membership not in self._members:
            self._members.add(membership)
            self.pending.memberships.append(membership)
            # An erasure may have deleted the description since the agent declared it.
            self.pending.streams += filter(None, [self.catalogue.get(membership.stream_id)])

    def _change(
        self, session_id: str, change: Callable[[StoredSession], StoredSession]
    ) -> StoredSession:
        newest_first = reversed(range(len(self.sessions)))
        index = next((i for i in newest_first if self.sessions[i].id == session_id), None)
        if index is None:
            return self._change_imported(session_id, change)
        session = change(self.sessions[index])
        if session.state == "draining" and not session.awaiting:
            session = replace(session, state="complete")
            self._unfinished.discard(session_id)
        if session != self.sessions[index]:
            self.sessions[index] = self.pending.sessions[session_id] = session
        return session

    def _change_imported(
        self, session_id: str, change: Callable[[StoredSession], StoredSession]
    ) -> StoredSession:
        with self._database.read() as tx:
            before = self.pending.sessions.get(session_id) or sessions.get(tx, session_id)
        if (session := change(before)) != before:
            self.pending.sessions[session_id] = session
            self.imported_takes[session.name] = max(
                session.take, self.imported_takes.get(session.name, 0)
            )
        return session

    def _clock(self, agent: str, epoch_id: str, wall_offset_ns: int) -> EpochClock:
        if epoch_id not in self._clocks:
            with self._database.read() as tx:
                epoch, probes = clocks.get_epoch(tx, epoch_id), clocks.latest_probes(tx, epoch_id)
            if epoch is None:
                epoch = Epoch(epoch_id, agent, wall_offset_ns + self._probes[agent].wall_skew_ns)
                self.pending.epochs.append(epoch)
            latest = {probe.reference_epoch: probe for probe in probes}
            self._clocks[epoch_id] = EpochClock(epoch.hub_offset_ns, latest)
        return self._clocks[epoch_id]

"""The rows that the writer has gathered for its next commit."""

from dataclasses import dataclass, field

from deixis.clocks import Probe
from deixis_server.session.samples.corrections import follow_up
from deixis_server.storage import calibrations, clocks, copies, findings, rooms, sessions, streams
from deixis_server.storage.calibrations import DatedCalibration
from deixis_server.storage.clocks import Epoch
from deixis_server.storage.database import Database
from deixis_server.storage.findings import StoredFinding
from deixis_server.storage.rooms import HubSceneMessage
from deixis_server.storage.sessions import Membership, StoredMarker, StoredSession
from deixis_server.storage.streams import AgentRecord, Batch, GapCause, StoredStream


@dataclass
class Commit:
    """The rows of one commit. Writing them twice is harmless, so a failed commit is retried."""

    sessions: dict[str, StoredSession] = field(default_factory=dict)
    agents: dict[str, AgentRecord] = field(default_factory=dict)
    memberships: list[Membership] = field(default_factory=list)
    markers: list[StoredMarker] = field(default_factory=list)
    streams: list[StoredStream] = field(default_factory=list)
    epochs: list[Epoch] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    gap_causes: list[GapCause] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    late_batches: dict[tuple[str, ...], list[Batch]] = field(default_factory=dict)
    findings: dict[str, StoredFinding] = field(default_factory=dict)
    calibrations: list[DatedCalibration] = field(default_factory=list)
    staged: list[HubSceneMessage] = field(default_factory=list)
    amended: list[tuple[StoredSession, StoredSession]] = field(default_factory=list)
    has_start: bool = False

    def commit(self, database: Database) -> None:
        if not any(vars(self).values()):
            return
        with database.write() as tx:
            for session in self.sessions.values():
                sessions.save(tx, session)
            if self.has_start:
                copies.note_record(tx, database)
            for before, after in self.amended:
                follow_up(tx, before, after)
            for agent in self.agents.values():
                streams.save_agent(tx, agent)
            sessions.add_memberships(tx, self.memberships)
            sessions.add_markers(tx, self.markers)
            findings.save(tx, self.findings.values())
            calibrations.add(tx, self.calibrations)
            rooms.add_staged(tx, self.staged)
            streams.add_streams(tx, self.streams)
            clocks.add_epochs(tx, self.epochs)
            clocks.add_probes(tx, self.probes)
            streams.add_gap_causes(tx, self.gap_causes)
            streams.add_batches(tx, self.batches)
            for session_ids, batches in self.late_batches.items():
                if streams.add_batches(tx, batches):
                    for session_id in session_ids:
                        sessions.raise_revision(tx, session_id)

"""The status of each agent and stream, with alarms for those that send or store no samples."""

from typing import Literal

from pydantic import Field

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.fields import Frozen, Role
from deixis.rig import Rig, RigStream
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.monitor import Monitor, StreamWatch
from deixis_server.storage.findings import Finding

StreamState = Literal["live", "silent", "not_stored", "offline", "missing"]

_FRESH_NS = 1500 * MILLISECOND_NS
# An idle stream sends one empty batch a second.
_FRESH_IF_IRREGULAR_NS = 2500 * MILLISECOND_NS
_REFUSAL_SHOWN_NS = 30 * SECOND_NS
_FORGOTTEN_AFTER_NS = 60 * SECOND_NS
_NOT_CONNECTED = (
    "The agent is not connected. Start it, or check its network; if it is running, it keeps its "
    "samples and sends them later."
)
_BEHIND = "The agent is still sending its spool. If it does not catch up, check its network."


class StreamStatus(Frozen):
    id: str | None = Field(default=None, description="Null for an expected stream that never came")
    name: str
    kind: str = "unknown"
    agent: str
    live: bool = Field(description="Samples are arriving and, in a session, being committed")
    state: StreamState
    required: bool = False
    wearer: Role | None = None
    regular: bool = True
    rate_hz: float | None = Field(default=None, description="Measured over the last 10 s")
    last_sample_s: float | None = Field(default=None, description="Seconds ago")
    last_commit_s: float | None = Field(default=None, description="Seconds ago, in this session")
    frozen: bool = Field(default=False, description="Samples arrive, but do not change")
    gaps: int = Field(default=0, description="In the session being recorded")


class AgentStatus(Frozen):
    name: str
    connected: bool
    clock_error_ns: int | None


class NowRecording(Frozen):
    id: str
    name: str
    take: int
    elapsed_s: float
    hub_epoch: str = Field(description="The epoch of the clock behind `elapsed_s`")


class RigStatus(Frozen):
    name: str
    recording: NowRecording | None
    streams: list[StreamStatus]
    agents: list[AgentStatus]
    alarms: list[str] = Field(description="What is wrong now, and what to do")
    findings: list[Finding] = Field(default=[], description="The alarms, and lesser warnings")


class Health:
    def __init__(self, rig: Rig, writer: Writer, monitor: Monitor) -> None:
        self._rig = rig
        self._writer = writer
        self._monitor = monitor

    def status(self) -> RigStatus:
        (epoch, now_ns), ingest = self._writer.clock.now(), self._writer.ingest
        session = ingest.recording
        self._monitor.follow(session)
        expected = self._rig.streams()
        awaited = session.awaiting if session else frozenset()
        present = [
            agent
            for agent in list(ingest.agents.values())
            if agent.name in awaited or now_ns - agent.seen_hub_ns < _FORGOTTEN_AFTER_NS
        ]
        watches = [self._monitor.watch(ingest.catalogue[s]) for a in present for s in a.stream_ids]
        self._monitor.forget_all_but(
            {s for a in ingest.agents.copy().values() for s in a.stream_ids}
        )
        streams = [
            self._stream(watch, expected.get(watch.stream.description.name), now_ns)
            for watch in watches
        ]
        streams += [
            StreamStatus(
                name=name,
                agent=name.partition("/")[0],
                live=False,
                state="missing",
                required=entry.required,
                wearer=entry.wearer,
            )
            for name, entry in expected.items()
            if all(stream.name != name for stream in streams)
        ]
        streams.sort(key=lambda stream: stream.name)
        agents = []
        for name in sorted({agent.name for agent in present} | set(self._rig.agents)):
            watch = self._monitor.agents.get(name)
            error_ns = watch.probe.round_trip_ns // 2 if watch and watch.probe else None
            connected = bool(watch and watch.is_heard(now_ns))
            agents.append(AgentStatus(name=name, connected=connected, clock_error_ns=error_ns))
        recording = None
        if session:
            elapsed_s = (now_ns - session.start.ns) / SECOND_NS
            recording = NowRecording(
                id=session.id,
                name=session.name,
                take=session.take,
                elapsed_s=elapsed_s,
                hub_epoch=epoch,
            )
        findings = self._findings(streams, agents, now_ns)
        return RigStatus(
            name=self._rig.name,
            recording=recording,
            streams=streams,
            agents=agents,
            alarms=[finding.message for finding in findings],
            findings=findings,
        )

    def is_watched(self, stream: StreamStatus) -> bool:
        """Whether the stream's faults are reported. Without a rig file, this is so for all."""
        return stream.required or bool(stream.id and not self._rig.agents)

    def _stream(self, watch: StreamWatch, entry: RigStream | None, now_ns: int) -> StreamStatus:
        stream, session = watch.stream, self._writer.ingest.recording
        regular = stream.description.continuous
        fresh_ns = _FRESH_NS if regular else _FRESH_IF_IRREGULAR_NS
        commit_ns = self._writer.committed_hub_ns.get(stream.id, 0)
        agent = self._monitor.agents.get(stream.agent)
        state: StreamState = "live"
        heard = agent and agent.is_heard(now_ns)
        if not heard or now_ns - watch.batch_hub_ns > _FRESH_IF_IRREGULAR_NS:
            state = "offline"
        elif regular and now_ns - (watch.sample_hub_ns or 0) > fresh_ns:
            state = "silent"
        elif session and now_ns - max(commit_ns, session.start.ns) > fresh_ns:
            state = "not_stored"

        def age_s(hub_ns: int | None) -> float | None:
            return max(0, now_ns - hub_ns) / SECOND_NS if hub_ns else None

        return StreamStatus(
            id=stream.id,
            name=stream.description.name,
            kind=stream.description.kind,
            agent=stream.agent,
            live=state == "live",
            state=state,
            required=bool(entry and entry.required),
            wearer=self._rig.wearer(stream.description),
            regular=regular,
            rate_hz=watch.rate_hz if regular and state in ("live", "not_stored") else None,
            last_sample_s=age_s(watch.sample_hub_ns),
            last_commit_s=age_s(commit_ns) if session and commit_ns > session.start.ns else None,
            gaps=watch.gaps + (state == "silent") if session else 0,
        )

    def _findings(
        self, streams: list[StreamStatus], agents: list[AgentStatus], now_ns: int
    ) -> list[Finding]:
        writer, findings = self._writer, []
        if writer.failure or now_ns - writer.cycled_hub_ns > _FRESH_NS:
            cause = writer.failure or "The database is not finishing its commits."
            message = f"Nothing is being stored. {cause} Agents keep their samples meanwhile."
            findings.append(Finding(code="not_stored", message=message))
        for agent in agents:
            own = [stream for stream in streams if stream.agent == agent.name]
            problems = []
            if watch := self._monitor.agents.get(agent.name):
                recent = now_ns - watch.refusal_hub_ns < _REFUSAL_SHOWN_NS
                problems = [
                    ("device", each) for each in (*watch.problems, *[watch.refusal] * recent)
                ]
            wanted = [stream for stream in own if self.is_watched(stream)]
            if not agent.connected:
                listed = self._rig.agents.get(agent.name)
                # An agent that the rig file starts is expected, unless all its streams are
                # optional.
                expected = wanted or (listed and listed.type and not listed.streams)
                if expected or (writer.ingest.recording and any(stream.id for stream in own)):
                    problems.append(("agent_offline", _NOT_CONNECTED))
            elif failing := [s for s in wanted if s.state in ("silent", "missing", "offline")]:
                names = [stream.name.partition("/")[2] or stream.name for stream in failing]
                more = f" and {len(names) - 3} more" if len(names) > 3 else ""
                advice = f"No samples from {', '.join(names[:3])}{more}. Check the device."
                is_behind = all(stream.state == "offline" for stream in own)
                problems.append(("no_samples", _BEHIND if is_behind else advice))
            findings += [
                Finding(code=code, subject=agent.name, message=f"{agent.name}: {problem}")
                for code, problem in problems
            ]
        return findings

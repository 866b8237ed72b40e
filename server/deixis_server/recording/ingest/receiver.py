"""Admits agents and handles their messages. The WebSocket itself is in `api`."""

from collections.abc import Callable

from deixis import wire
from deixis.errors import BadInputError, ConflictError
from deixis.rig import Rig
from deixis_server.recording.agent_commands import AgentCommands
from deixis_server.recording.ingest import validation
from deixis_server.recording.ingest.writer import Link, Writer
from deixis_server.recording.live.monitor import AgentWatch, Monitor

MAX_AGENTS = 500
_DUPLICATE_AGENT = (
    "A second agent of this name was refused. If it still runs, it may hold samples: stop the "
    "one that was started last."
)


class Receiver:
    """The hub's side of all agents' connections. Only the event loop may use it."""

    def __init__(self, rig: Rig, writer: Writer, monitor: Monitor) -> None:
        self._rig = rig
        self._writer = writer
        self._monitor = monitor
        self.simulators = AgentCommands()
        self._links: dict[str, Link] = {}
        self._open_streams: dict[str, set[str]] = {}

    def admit(self, text: str | bytes, acknowledge: Callable[[wire.Ack], object]) -> Link:
        hello = wire.parse_agent_message(text)
        if not isinstance(hello, wire.Hello):
            raise BadInputError("An agent's first message must be a hello.")
        if hello.protocol != wire.PROTOCOL_VERSION:
            raise ConflictError(
                f"The agent speaks protocol {hello.protocol} and this hub speaks "
                f"{wire.PROTOCOL_VERSION}. Upgrade the older one."
            )
        if not self._rig.accepts(hello.agent):
            raise ConflictError(
                f"The hub's rig file has no agent {hello.agent}, only "
                f"{', '.join(self._rig.agents)}. Use one of those as --name, or add it to the file."
            )
        now_ns, other = self._writer.clock.now().ns, self._links.get(hello.agent)
        if other and other.run != hello.run and self._monitor.agents[other.agent].is_heard(now_ns):
            watch = self._monitor.agents[hello.agent]
            watch.refusal, watch.refusal_hub_ns = _DUPLICATE_AGENT, now_ns
            raise ConflictError(
                f"An agent named {hello.agent} is already connected. Stop it, or give this one "
                "another --name."
            )
        if not other and len(self._links) >= MAX_AGENTS:
            raise ConflictError(f"The hub serves {MAX_AGENTS} agents at most. Stop one.")
        self._open_streams[hello.agent] = set()
        link = self._links[hello.agent] = Link(hello.agent, hello.run, acknowledge)
        self._monitor.agents[link.agent] = AgentWatch(heard_hub_ns=now_ns)
        self.simulators.connect(link.agent)
        self._writer.greet(link)
        return link

    def dismiss(self, link: Link, reason: str = "") -> None:
        if self._links.get(link.agent) is link:
            del self._links[link.agent], self._open_streams[link.agent]
            self.simulators.disconnect(link.agent)
            problems = (reason,) if reason else ()
            self._monitor.agents[link.agent] = AgentWatch(connected=False, problems=problems)

    def receive(self, link: Link, message: str | bytes) -> wire.Pong | None:
        now = self._writer.clock.now()
        if self._links.get(link.agent) is not link:
            raise ConflictError(f"Another agent named {link.agent} has taken this one's place.")
        self._monitor.agents[link.agent].heard_hub_ns = now.ns
        if isinstance(message, bytes):
            ingest = self._writer.ingest
            sent = wire.Tick.from_bytes(message)
            self._count_streams(link.agent, sent.header)
            tick, samples = validation.check(sent, link.agent, ingest.catalogue)
            self._writer.receive(link, tick, len(message))
            self._monitor.see(link.agent, tick, samples, ingest.catalogue, ingest.recording, now)
            return None
        match wire.parse_agent_message(message):
            case wire.Ping():
                return wire.Pong(hub_epoch=now.epoch, hub_ns=now.ns)
            case wire.ClockReport() as report:
                self._writer.probe(link, report)
                self._monitor.agents[link.agent].probe = report.probe
                self._monitor.agents[link.agent].probes.append(report.probe)
            case wire.Subscribe(topics=topics):
                link.topics = topics
            case wire.Status(problems=problems):
                self._monitor.agents[link.agent].problems = problems
            case wire.Offer() as offer:
                self.simulators.lines[link.agent].offer = offer
            case wire.Reply() as reply:
                self.simulators.lines[link.agent].resolve(reply)
        return None

    def _count_streams(self, agent: str, header: wire.TickHeader) -> None:
        opened = self._open_streams[agent]
        opened.update(header.streams)
        if len(opened) > wire.MAX_OPEN_STREAMS:
            raise BadInputError(
                f"{agent} has over {wire.MAX_OPEN_STREAMS} streams open. Combine related values "
                "into one stream, and end unused streams."
            )
        opened -= {batch.stream for batch in header.batches if batch.last}

"""The socket to the hub: sends the spool in order, takes acks, and probes the hub's clock."""

import asyncio
import logging
from collections import deque
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from deixis import tls, wire
from deixis.clocks import Instant, Probe
from deixis.errors import BadInputError, ConflictError
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.spool import Position, Spool

log = logging.getLogger(__name__)

_RETRY_S = 0.5
_TIMEOUT_S = 5
# Back-to-back pings find both processes awake, which makes the best trip short and symmetric.
_PINGS_PER_BURST = 8
_BURST_INTERVAL_S = 0.5
_BURSTS_PER_REPORT = 4


class _InFlight(NamedTuple):
    key: tuple[str, int]  # The tick's run and sequence.
    position: Position
    host_ns: int | None
    size: int


def _epochs(probe: Probe) -> tuple[str, str]:
    return probe.epoch, probe.reference_epoch


def socket_url(hub: str) -> str:
    """The agent socket of a hub given as `host:port`, `http://...` or `ws://...`."""
    hub = hub.partition("?")[0]  # Otherwise an error would show a sign-in link's token.
    schemes = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
    try:
        parts = urlsplit(hub if "://" in hub else f"http://{hub}")
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise ValueError(hub)
    except ValueError as error:
        raise BadInputError(
            f"{hub!r} is not a hub's address. Give one like http://192.168.1.10:8420."
        ) from error
    return f"{schemes[parts.scheme]}://{parts.netloc}{parts.path.rstrip('/')}{wire.AGENT_PATH}"


class Uplink:
    def __init__(self, hub: str, token: str, collector: Collector, spool: Spool) -> None:
        # The query is dropped, because a sign-in link has a token there.
        self._hub = hub.partition("?")[0]
        self._url = socket_url(tls.secured(hub, token))
        self._token = token
        self._trust = tls.trust(token) if self._url.startswith("wss") else None
        self._collector = collector
        self._spool = spool
        self._in_flight: deque[_InFlight] = deque()
        self._pongs: asyncio.Queue[tuple[wire.Pong, int]] = asyncio.Queue()
        self._latest_probe: Probe | None = None
        self._welcomed = False
        self.connected = False
        self.wake = asyncio.Event()

    async def run(self) -> None:
        """Connect, and reconnect after every failure.

        If the hub refuses the first connection, the agent ends, because its user is there to read
        why. Later, or with an unfinished take, the agent goes on spooling and tries again.
        """
        while True:
            try:
                await self._connect()
            except* (OSError, WebSocketException, ConflictError) as errors:
                error = errors.exceptions[0]
            self.connected = False
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                error = ConflictError(
                    f"The hub at {self._hub} refused the token. Set DEIXIS_TOKEN to an agent's."
                )
            if isinstance(error, ConflictError) and not (self._welcomed or self._spool.holds.take):
                raise error
            self._collector.set_problem(
                "hub",
                f"No connection to the hub at {self._hub} ({tls.explained(error)}). "
                "Samples wait in the spool.",
            )
            await asyncio.sleep(_RETRY_S)

    async def _connect(self) -> None:
        async with connect(
            self._url,
            additional_headers={"Authorization": f"Bearer {self._token}"},
            ssl=self._trust,
            compression=None,
            proxy=None,
            max_size=wire.MAX_MESSAGE_BYTES,
            open_timeout=_TIMEOUT_S,
            close_timeout=1,
            ping_interval=None,
        ) as socket:
            await self._greet(socket)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive(socket))
                # The hub needs a clock probe before it can time any tick.
                await self._report(socket, await self._burst(socket))
                tasks.create_task(self._probe(socket))
                tasks.create_task(self._send(socket))

    async def _greet(self, socket: ClientConnection) -> None:
        collector = self._collector
        hello = wire.Hello(protocol=wire.PROTOCOL_VERSION, agent=collector.agent, run=collector.run)
        await socket.send(hello.model_dump_json())
        reply = wire.parse_hub_message(await asyncio.wait_for(socket.recv(), _TIMEOUT_S))
        if not isinstance(reply, wire.Welcome):
            raise ConflictError(reply.reason if isinstance(reply, wire.Refusal) else repr(reply))
        if self._spool.assign(reply.database_id):
            collector.repeat_state()
        self._spool.rewind()
        self._in_flight.clear()
        self._pongs = asyncio.Queue()
        if not self._welcomed:
            log.info("%s: connected to the hub at %s.", collector.agent, self._hub)
        self._welcomed = self.connected = True
        collector.set_problem("hub", None)

    async def _send(self, socket: ClientConnection) -> None:
        problems: tuple[str, ...] = ()
        topics: frozenset[wire.Topic] = frozenset()
        commands, offer = self._collector.commands, None
        while True:
            self.wake.clear()
            if offer is not (offer := commands.offered) and offer:
                await socket.send(offer.model_dump_json())
            while not commands.replies.empty():
                await socket.send(commands.replies.get().model_dump_json())
            if topics != (topics := self._collector.news.topics):
                await socket.send(wire.Subscribe(topics=topics).model_dump_json())
            if problems != (problems := self._collector.problems()):
                await socket.send(wire.Status(problems=problems).model_dump_json())
            room = sum(sent.size for sent in self._in_flight) < wire.WINDOW_BYTES
            if not room or (record := self._spool.read()) is None:
                await self.wake.wait()
                continue
            message, position = record
            header = wire.Tick.from_bytes(message).header
            key = (header.run, header.sequence)
            host_ns = header.host_ns if header.run == self._collector.run else None
            self._in_flight.append(_InFlight(key, position, host_ns, len(message)))
            await socket.send(message)
            await asyncio.sleep(0)  # A long backlog must not starve the acks.

    async def _receive(self, socket: ClientConnection) -> None:
        while True:
            text = await socket.recv()
            received_ns = self._collector.clock.counter_ns()
            match wire.parse_hub_message(text):
                case wire.Pong() as pong:
                    self._pongs.put_nowait((pong, received_ns))
                case wire.Ack(run=run, sequence=sequence, hold=hold) if any(
                    sent.key == (run, sequence) for sent in self._in_flight
                ):
                    while (sent := self._in_flight.popleft()).key != (run, sequence):
                        pass
                    self._spool.acknowledge(sent.position, sent.host_ns, hold)
                    self.wake.set()
                case wire.TimecodeNews(running=running) if self._latest_probe:
                    self._collector.news.hear_timecode(running, self._latest_probe)
                case wire.TakeNews() as take:
                    self._collector.news.take = take
                case wire.Command() as command:
                    self._collector.commands.hear(command)
                case wire.Refusal(reason=reason):
                    raise ConflictError(reason)

    async def _probe(self, socket: ClientConnection) -> None:
        while True:
            probes = []
            for _ in range(_BURSTS_PER_REPORT):
                await asyncio.sleep(_BURST_INTERVAL_S)
                probes += await self._burst(socket)
                # After agent or hub has slept, the hub can time no sample until it has a new probe.
                if self._latest_probe and _epochs(probes[-1]) != _epochs(self._latest_probe):
                    break
            await self._report(socket, probes)

    async def _burst(self, socket: ClientConnection) -> list[Probe]:
        ping = wire.Ping().model_dump_json()
        probes: list[Probe] = []
        while len(probes) < _PINGS_PER_BURST:
            # A ping waits behind the ticks sent before it, up to a full window on a slow link.
            async with asyncio.timeout(_TIMEOUT_S + sum(s.size for s in self._in_flight) / 1e6):
                sent = self._collector.clock.now()
                await socket.send(ping)
                pong, received_ns = await self._pongs.get()
            hub = Instant(pong.hub_epoch, pong.hub_ns)
            # A round trip during which the PC slept looks short, but is wrong by up to the whole
            # sleep.
            if self._collector.clock.now().epoch == sent.epoch:
                probes.append(Probe.from_round_trip(sent, hub, received_ns))
        return probes

    async def _report(self, socket: ClientConnection, probes: list[Probe]) -> None:
        clock = self._collector.clock
        for _, comparable in groupby(probes, _epochs):
            probe = self._latest_probe = min(comparable, key=lambda probe: probe.round_trip_ns)
            # The wall clock's offset is valid only for the present epoch.
            if probe.epoch == clock.now().epoch:
                report = wire.ClockReport(probe=probe, wall_offset_ns=clock.wall_offset_ns())
                await socket.send(report.model_dump_json())

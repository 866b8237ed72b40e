"""The connection to Motive: the handshake, keep-alives, model definitions and alarms."""

import struct
from collections.abc import Hashable
from contextlib import closing
from dataclasses import dataclass

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis.timecode import TimecodeRate
from deixis_agents.natnet import packets
from deixis_agents.natnet.echo import ServerClock
from deixis_agents.natnet.frame_queue import Arrival, FrameQueue
from deixis_agents.natnet.frames import MODELS_CHANGED, RECORDING, decode_frame
from deixis_agents.natnet.models import Models, decode_models
from deixis_agents.natnet.packets import MalformedPacketError, MessageId, ServerInfo, show
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.natnet.requests import Requests
from deixis_agents.natnet.settings import UpAxis
from deixis_agents.natnet.sockets import Sockets
from deixis_agents.natnet.takes import Takes
from deixis_agents.natnet.timecode import FrameTimecode
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.device_clock import ECHO_INTERVAL_NS

_SILENCE_NS = 1500 * MILLISECOND_NS
# How long frames wait for their models' names. After that, streams are named by model id.
_WAIT_FOR_MODELS_NS = 500 * MILLISECOND_NS
# The frame that announces a change of models can be lost.
_MODELS_REFRESH_NS = 5 * SECOND_NS
_MALFORMED_SHOWN_NS = 30 * SECOND_NS
_CLIENT = packets.Identity("Deixis", (1, 0, 0, 0), packets.NEWEST_VERSION)


@dataclass(frozen=True)
class NatNet:
    """The NatNet device. If `multicast` is None, it receives in whichever way Motive sends."""

    server: str
    command_port: int = packets.COMMAND_PORT
    multicast: bool | None = None
    interface: str | None = None
    group: str | None = None
    data_port: int | None = None
    up_axis: UpAxis = "y"
    timecode_rate: TimecodeRate | None = None
    record_takes: bool = False
    genlocked: bool = False

    def __call__(self, collector: Collector) -> None:
        if self.record_takes:
            collector.news.follow("take")
        with (
            closing(Sockets(self.server, self.command_port, self.interface)) as sockets,
            closing(Recorder(collector, self.up_axis)) as recorder,
        ):
            _MotiveConnection(self, sockets, recorder, collector).run()


class _MotiveConnection:
    def __init__(
        self, settings: NatNet, sockets: Sockets, recorder: Recorder, collector: Collector
    ) -> None:
        self._settings = settings
        self._sockets = sockets
        self._recorder = recorder
        self._collector = collector
        self._now_ns = collector.clock.counter_ns
        self._queue = FrameQueue()
        self._requests = Requests(sockets)
        self._takes = Takes()
        self._timecode = FrameTimecode(collector, settings.timecode_rate, settings.genlocked)
        self._recording: bool | None = None
        self._info: ServerInfo | None = None
        self._models: Models | None = None
        self._rate_hz: float | None = None
        self._server_clock: ServerClock | None = None
        self._echo_sent: Instant | None = None
        self._layout: Hashable = None
        self._early_frames: list[tuple[bytes, int]] = []
        self._due_ns: dict[MessageId, int] = {}
        self._stranger: str | None = None
        self._malformed = 0
        self._malformed_ns = self._models_ns = 0
        self._frame_ns = self._answer_ns = self._began_ns = self._now_ns()
        self._silent = False

    def run(self) -> None:
        while not self._collector.stopping.is_set():
            self._exchange()
        # Wait for the models' names, or the queued frames would open new streams named by id.
        until_ns = self._now_ns() + _WAIT_FOR_MODELS_NS
        while (now_ns := self._now_ns()) < until_ns and self._queue.peek(now_ns):
            self._exchange()
        self._record(self._now_ns() + _WAIT_FOR_MODELS_NS)
        self._timecode.close()
        self._sockets.send(MessageId.DISCONNECT)

    def _exchange(self) -> None:
        self._send_what_is_due()
        for packet, sender in self._sockets.receive(timeout_s=0.02):
            self._receive(packet, sender, self._now_ns())
        self._record(self._now_ns())
        self._check_health()

    def _is_due(self, message: MessageId, interval_ns: int) -> bool:
        now_ns = self._now_ns()
        if message in self._due_ns and now_ns - self._due_ns[message] < interval_ns:
            return False
        self._due_ns[message] = now_ns
        return True

    def _send_what_is_due(self) -> None:
        send = self._sockets.send
        # A restarted Motive has forgotten this client, and may use another NatNet version.
        if (self._info is None or self._silent) and self._is_due(MessageId.CONNECT, SECOND_NS):
            send(MessageId.CONNECT, _CLIENT.to_bytes())
        if self._info is None:
            return
        if self._is_due(MessageId.KEEP_ALIVE, SECOND_NS):
            send(MessageId.KEEP_ALIVE)
        self._ask_for_models(_MODELS_REFRESH_NS)
        now_ns, recording = self._now_ns(), None if self._silent else self._recording
        commands = self._takes.commands(self._collector.news.take, recording, now_ns)
        self._requests.send(now_ns, *commands)
        self._collector.set_problem("take", self._takes.problem)
        if self._server_clock and self._is_due(MessageId.ECHO, ECHO_INTERVAL_NS):
            self._echo_sent = self._collector.clock.now()
            send(MessageId.ECHO, struct.pack("<Q", self._echo_sent.ns))

    def _ask_for_models(self, interval_ns: int) -> None:
        if self._is_due(MessageId.REQUEST_MODELS, interval_ns):
            # The rate is requested first, so that it is known when the models arrive.
            self._requests.send(self._now_ns(), "FrameRate")
            self._sockets.send(MessageId.REQUEST_MODELS)

    def _receive(self, packet: bytes, sender: str, host_ns: int) -> None:
        if sender != self._sockets.server_ip:
            self._stranger = sender  # Two labs on one network share the default group.
            return
        try:
            message, payload = packets.unpack(packet)
            if message != MessageId.FRAME:
                self._answer_ns = host_ns
            if message == MessageId.SERVER_INFO:
                self._greeted(packets.decode_server_info(payload))
            elif self._info is None:
                self._early_frames = [*self._early_frames[-240:], (packet, host_ns)]
            elif message == MessageId.FRAME:
                self._queue.put(
                    Arrival(decode_frame(payload, self._info.identity.version), host_ns)
                )
                self._frame_ns = host_ns
            elif message == MessageId.MODELS:
                self._read_models(payload, self._info.identity.version, host_ns)
            elif message in (MessageId.RESPONSE, MessageId.NOT_UNDERSTOOD):
                self._requests.answered(host_ns)
                is_number = message == MessageId.RESPONSE and len(payload) == 4
                # The range tells a frame rate from the result code of another command.
                if is_number and 1 <= (rate_hz := struct.unpack("<f", payload)[0]) <= 10_000:
                    self._rate_hz = rate_hz
            elif message == MessageId.ECHO_REPLY:
                self._echoed(*packets.decode_echo_reply(payload), host_ns)
        except MalformedPacketError as error:
            self._count_malformed(error, host_ns)

    def _greeted(self, info: ServerInfo) -> None:
        settings, version = self._settings, info.identity.version
        too_old = version < packets.OLDEST_VERSION
        self._collector.set_problem(
            "version",
            f"Motive at {settings.server} speaks NatNet {show(version)}, and Deixis reads "
            f"{show(packets.OLDEST_VERSION)} and later. Use Motive 1.9 or later."
            if too_old
            else None,
        )
        if too_old:
            self._info = None
            return
        if info != self._info:
            self._info = info
            self._server_clock = ServerClock(info.ticks_per_s) if info.ticks_per_s else None
            self._due_ns.pop(MessageId.REQUEST_MODELS, None)
        if info.multicast is not False if settings.multicast is None else settings.multicast:
            announced = info.group if info.multicast else None
            self._sockets.join(
                settings.group or announced or packets.MULTICAST_GROUP,
                settings.data_port or info.data_port or packets.DATA_PORT,
            )
        else:
            self._sockets.leave()
        early, self._early_frames = self._early_frames, []
        for packet, host_ns in early:
            self._receive(packet, self._sockets.server_ip, host_ns)

    def _read_models(self, payload: bytes, version: packets.Version, host_ns: int) -> None:
        self._models_ns = host_ns
        try:
            self._models = decode_models(payload, version)
        except MalformedPacketError as error:
            self._collector.set_problem(
                "models",
                f"Motive's model definitions cannot be read as NatNet {show(version)}: {error}. "
                "Frames are still recorded, but new models go by their ids and not their names.",
            )
        else:
            self._collector.set_problem("models", None)

    def _echoed(self, stamp_ns: int, ticks: int, host_ns: int) -> None:
        sent = self._echo_sent
        if not (self._server_clock and sent and sent.ns == stamp_ns):
            return
        if probe := self._server_clock.echoed(sent, ticks, host_ns):
            self._collector.report_probe(probe)

    def _count_malformed(self, error: MalformedPacketError, host_ns: int) -> None:
        self._malformed += 1
        self._malformed_ns = host_ns
        version = f" as NatNet {show(self._info.identity.version)}" if self._info else ""
        cause = f"A packet from Motive could not be read{version}: {error}."
        for stream in self._recorder.streams:
            self._collector.report_gap("malformed_packet", cause, host_ns, stream)
        self._collector.set_problem(
            "packets",
            f"Skipped {self._malformed} malformed packet{'s' * (self._malformed > 1)}. {cause} "
            "If this goes on, check that Motive streams the version that it announces.",
        )
        if self._is_due(MessageId.CONNECT, SECOND_NS):
            self._sockets.send(MessageId.CONNECT, _CLIENT.to_bytes())

    def _record(self, now_ns: int) -> None:
        while self._info and (head := self._queue.peek(now_ns)):
            frame, host_ns = head
            layout = frame.layout()
            changed = layout != self._layout or frame.flags & MODELS_CHANGED
            if changed and self._models_ns < host_ns and now_ns - host_ns < _WAIT_FOR_MODELS_NS:
                self._ask_for_models(_WAIT_FOR_MODELS_NS // 5)
                return
            self._queue.pop()
            self._layout = layout
            # Definitions that are newer than this frame may describe a change that follows it.
            if changed or self._models_ns < host_ns:
                self._recorder.describe(
                    self._info.identity, self._models or Models(), self._rate_hz
                )
            clock = self._server_clock
            mid_exposure = clock.instant(frame.ticks[0], host_ns) if clock and frame.ticks else None
            self._recorder.record(frame, host_ns, mid_exposure)
            self._timecode.see(frame, host_ns, mid_exposure, self._rate_hz)
            self._recording = bool(frame.flags & RECORDING)
            self._collector.set_problem(
                "content",
                f"Motive also streams {' and '.join(frame.skipped)}, which Deixis does not "
                "record. Record them in Motive, or turn them off under Streaming."
                if frame.skipped
                else None,
            )

    def _check_health(self) -> None:
        now_ns = self._now_ns()
        if self._malformed and now_ns - self._malformed_ns > _MALFORMED_SHOWN_NS:
            self._collector.set_problem("packets", None)
        self._silent = now_ns - self._frame_ns > _SILENCE_NS
        self._collector.set_problem("frames", self._advice(now_ns) if self._silent else None)

    def _advice(self, now_ns: int) -> str:
        settings, sockets = self._settings, self._sockets
        motive = f"Motive at {settings.server}:{settings.command_port}"
        if self._answer_ns == self._began_ns or now_ns - self._answer_ns > 2 * _SILENCE_NS:
            return (
                f"{motive} does not answer. Check that it runs with streaming enabled, that its "
                f"Local Interface is {sockets.server_ip}, and that the firewall lets UDP in."
            )
        way = "multicast {}:{}".format(*sockets.membership) if sockets.membership else "unicast"
        advice = (
            f"{motive} answers, but no frames arrive by {way} on interface {sockets.interface}. "
            "Check that Motive is live or playing, that its Transmission Type matches, that "
            "--interface is the network card facing it, and that this PC's firewall lets UDP in."
        )
        if self._info and self._info.multicast not in (None, bool(sockets.membership)):
            other = "multicast" if self._info.multicast else "unicast"
            advice += f" Motive says that it sends by {other}: try --{other}."
        if self._stranger:
            advice += f" Packets from {self._stranger} were ignored: is that the right --server?"
        return advice

"""Listens to one OSC sender, follows its clock, and says what is wrong with what it sends."""

import math
import select
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pythonosc.osc_message_builder import build_msg

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis.errors import BadInputError, UnavailableError, first_line
from deixis_agents.osc.packets import Message, messages
from deixis_agents.osc.samples import Assembler, Stamp
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.device_clock import ECHO_INTERVAL_NS, DeviceClock

PING, PONG = "/deixis/ping", "/deixis/pong"

_POLL_S = 0.02
_PACKETS_AT_ONCE = 500
_BUFFER_BYTES = 4 * 2**20
_SILENCE_NS = 1500 * MILLISECOND_NS
_SHOWN_NS = 10 * SECOND_NS
# With this many clock steps while a problem is shown, the stamps cannot be a clock's seconds.
_TOO_MANY_STEPS = 8
_PINGS_AWAITED = 8


class Listener(NamedTuple):
    address: str
    port: int

    def open(self) -> socket.socket:
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            udp.bind(self)
        except OSError as error:
            udp.close()
            raise UnavailableError(
                f"Cannot listen on {self.address}:{self.port} ({first_line(error)}). Close the "
                "program that does, such as another agent or VRCFaceTracking, or change --port."
            ) from error
        with suppress(OSError):
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        udp.setblocking(False)
        return udp


class OscReceiver:
    def __init__(self, listener: Listener, collector: Collector) -> None:
        self._listener = listener
        self._collector = collector
        self._now_ns = collector.clock.counter_ns
        self._clock = DeviceClock()
        self._sender: tuple[str, int] | None = None
        self._unknown = ""
        self._heard_ns = self._counted_ns = self._pinged_ns = self._now_ns()
        self._stamped = self._stamps_doubted = False
        self._counted_steps = self._ping_id = 0
        self._pings: dict[int, Instant] = {}
        self._complaints_ns: dict[str, int] = {}

    def run(self, handle: Callable[[Message, int], bool], assemblers: Sequence[Assembler]) -> None:
        """`handle` says whether a message was for it, and raises BadInputError if it is bad."""
        with self._listener.open() as udp:
            while not self._collector.stopping.is_set():
                select.select([udp], [], [], _POLL_S)
                # Windows reports here that an earlier ping went to a closed port.
                with suppress(BlockingIOError, ConnectionResetError):
                    for _ in range(_PACKETS_AT_ONCE):
                        packet, sender = udp.recvfrom(65_536)
                        self._receive(packet, sender, self._now_ns(), handle)
                now_ns = self._now_ns()
                self._ping(udp, now_ns)
                for assembler in assemblers:
                    assembler.flush(now_ns)
                self._check(now_ns)
        for assembler in assemblers:
            assembler.flush(self._now_ns() + SECOND_NS)

    def stamp(self, message: Message, host_ns: int) -> Stamp:
        """Read the frame number and the sender's time, with which our schema's messages begin."""
        if message.types[:1] not in ("i", "h") or abs(message.arguments[0]) >= 2**61:
            raise BadInputError(f"{message.address} must begin with its frame number, an integer")
        frame, time_s = message.arguments[:2]
        device_time = None
        if time_s and (device_ns := self._device_ns(message)):
            self._stamped = True
            device_time = self._clock.stamped(device_ns, host_ns, message.address)
        return Stamp(host_ns, frame, None if self._stamps_doubted else device_time)

    def complain(self, topic: str, message: str) -> None:
        """Show a problem, until it has not recurred for a while."""
        if topic not in self._complaints_ns:
            self._collector.set_problem(topic, message)
        self._complaints_ns[topic] = self._now_ns()

    def _device_ns(self, message: Message) -> int | None:
        time_s = message.arguments[1]
        if message.types[1] == "d" and math.isfinite(time_s) and 0 < time_s < 4e9:
            return round(float(time_s) * SECOND_NS)
        self.complain(
            "time format",
            f"The time in {message.address} must be seconds as an OSC double (d), not "
            f"{time_s:g} as {message.types[1]}. Samples are dated by their arrival meanwhile.",
        )
        return None

    def _receive(
        self,
        packet: bytes,
        sender: tuple[str, int],
        host_ns: int,
        handle: Callable[[Message, int], bool],
    ) -> None:
        if self._sender and self._sender[0] != sender[0] and host_ns - self._heard_ns < SECOND_NS:
            self.complain(
                "second sender",
                f"{sender[0]} sends to the port that {self._sender[0]} is using, and is ignored. "
                "Give each device an agent and a --port of its own.",
            )
            return
        try:
            for message in messages(packet):
                try:
                    if message.address == PONG:
                        self._ponged(message, host_ns)
                    elif handle(message, host_ns):
                        self._sender, self._heard_ns = sender, host_ns
                    else:
                        self._unknown = message.address
                except BadInputError as error:
                    self._skip(error, host_ns)
        except BadInputError as error:
            self._skip(error, host_ns)

    def _skip(self, error: BadInputError, host_ns: int) -> None:
        detail = f"OSC was skipped: {error}."
        self._collector.report_gap("malformed_packet", detail, host_ns)
        self.complain("packets", f"{detail} See the sender's schema in docs/osc.md.")

    def _ping(self, udp: socket.socket, now_ns: int) -> None:
        interval_ns = ECHO_INTERVAL_NS // (10 if self._clock.needs_echo else 1)
        if not (self._sender and self._stamped and now_ns - self._pinged_ns >= interval_ns):
            return
        self._ping_id, self._pinged_ns = (self._ping_id + 1) % 2**31, now_ns
        self._pings.pop((self._ping_id - _PINGS_AWAITED) % 2**31, None)
        packet = build_msg(PING, self._ping_id).dgram
        self._pings[self._ping_id] = self._collector.clock.now()
        with suppress(OSError):
            udp.sendto(packet, self._sender)

    def _ponged(self, message: Message, host_ns: int) -> None:
        message.numbers(2)
        sent, device_ns = self._pings.pop(message.arguments[0], None), self._device_ns(message)
        if sent and device_ns and (probe := self._clock.echoed(sent, device_ns, host_ns)):
            self._collector.report_probe(probe)

    def _check(self, now_ns: int) -> None:
        if self._clock.steps - self._counted_steps >= _TOO_MANY_STEPS:
            self._counted_steps, self._counted_ns = self._clock.steps, now_ns
            self.complain(
                "clock",
                "The sender's times keep jumping, so samples are dated by their arrival. Send "
                "seconds from one steady clock, in samples and in pongs.",
            )
        elif now_ns - self._counted_ns > _SHOWN_NS:
            self._counted_steps, self._counted_ns = self._clock.steps, now_ns
        for topic, since_ns in list(self._complaints_ns.items()):
            if now_ns - since_ns > _SHOWN_NS:
                del self._complaints_ns[topic]
                self._collector.set_problem(topic, None)
        self._stamps_doubted = "clock" in self._complaints_ns
        # A malformed packet is not silence, and has its own alarm.
        silent = now_ns - max(self._heard_ns, self._complaints_ns.get("packets", 0)) > _SILENCE_NS
        self._collector.set_problem("sender", self._advice() if silent else None)

    def _advice(self) -> str:
        address, port = self._listener
        if self._sender:
            return f"The sender at {self._sender[0]} has stopped. Check it, and its network."
        if self._unknown:
            return (
                f"OSC arrives on port {port}, but only to addresses such as {self._unknown}, "
                "which this agent does not read. See docs/osc.md."
            )
        way = "that the firewall lets UDP in"
        if address.startswith("127."):
            way = "if it is on another machine, start this agent with --listen 0.0.0.0"
        return f"Nothing arrives on port {port}. Check that the sender sends there, and {way}."

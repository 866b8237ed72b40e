"""A Motive on loopback: answers NatNet's commands and streams frames at a steady rate."""

import select
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from deixis.clocks import SECOND_NS
from deixis.timecode import Label, TimecodeRate
from deixis_agents.natnet import packets
from deixis_agents.natnet.frames import MODELS_CHANGED, RECORDING, Frame
from deixis_agents.natnet.models import Models
from deixis_agents.natnet.packets import MessageId, Version
from deixis_agents.simulators import natnet_packets

TICKS_PER_S = 10_000_000
_PROCESSING_NS = 4_000_000
_CLIENT_TIMEOUT_NS = 5 * SECOND_NS
# On an overloaded PC the simulator skips frames, as cameras would, and does not fall behind.
_FURTHEST_BEHIND_NS = 2 * SECOND_NS


class MocapSource(Protocol):
    """What the cameras see."""

    def models(self, number: int) -> Models: ...
    def frame(self, number: int) -> Frame: ...


class SimulatedMotive:
    """Frame n is exposed n periods after `zero_ns`, on the performance counter."""

    def __init__(
        self,
        stage: MocapSource,
        version: Version = (4, 1),
        rate_hz: int = 120,
        *,
        zero_ns: int | None = None,
        host: str = "127.0.0.1",
        command_port: int = 0,
        multicast_to: tuple[str, int] | None = None,
        timecode: tuple[TimecodeRate, Label] | None = None,
    ) -> None:
        """`timecode` gives the label that begins with frame 0, as through an eSync."""
        self.timecode = timecode
        self.takes: list[str] = []
        self.recording = False
        self._take_name = "Take"
        self.zero_ns = time.perf_counter_ns() if zero_ns is None else zero_ns
        self.stopping = threading.Event()
        self.next_number = (time.perf_counter_ns() - self.zero_ns) * rate_hz // SECOND_NS
        self._stage = stage
        self._version = version
        self._rate_hz = rate_hz
        self._multicast_to = multicast_to
        self._models = stage.models(self.next_number)
        self._clients: dict[tuple[str, int], int] = {}
        self._command = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._command.bind((host, command_port))
        self.command_port: int = self._command.getsockname()[1]
        # The vendor's client ignores frames that come from the command port.
        self._data = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._data.bind((host, 0))
        if multicast_to:
            self._data.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(host))

    def exposure_ns(self, number: int) -> int:
        return self.zero_ns + number * SECOND_NS // self._rate_hz

    def ticks(self, counter_ns: int) -> int:
        """Motive's clock. It has the agent's rate but another zero, as on another PC."""
        return (counter_ns - self.zero_ns + 1000 * SECOND_NS) * TICKS_PER_S // SECOND_NS

    def run(self) -> None:
        with self._command, self._data:
            while not self.stopping.is_set():
                wait_ns = (
                    self.exposure_ns(self.next_number) + _PROCESSING_NS - time.perf_counter_ns()
                )
                if select.select([self._command], [], [], max(0, wait_ns) / SECOND_NS)[0]:
                    with suppress(ConnectionResetError, packets.MalformedPacketError):
                        self._serve(*self._command.recvfrom(65_536))
                if wait_ns < -_FURTHEST_BEHIND_NS:
                    self.next_number += -wait_ns * self._rate_hz // SECOND_NS
                if wait_ns <= 0:
                    self._stream()

    def frame_packets(self, number: int) -> list[bytes]:
        """What goes out for one frame. A subclass can lose, repeat or spoil it."""
        earlier, self._models = self._models, self._stage.models(number)
        exposure_ns = self.exposure_ns(number)
        frame = replace(
            self._stage.frame(number),
            seconds=number / self._rate_hz,
            ticks=(
                self.ticks(exposure_ns),
                self.ticks(exposure_ns + _PROCESSING_NS // 2),
                self.ticks(time.perf_counter_ns()),
            ),
            flags=MODELS_CHANGED * (earlier is not self._models) | RECORDING * self.recording,
        )
        if self.timecode:
            rate, start = self.timecode
            count, passed = divmod(number * rate.fps / self._rate_hz, 1)
            label = int.from_bytes(bytes(rate.label(rate.count(start) + int(count))), "big")
            frame = replace(frame, timecode=label, subframe=int(passed * self._rate_hz / rate.fps))
        return [natnet_packets.frame_packet(frame, self._version)]

    def answer(self, message: int, payload: bytes) -> bytes | None:
        if message in (MessageId.CONNECT, MessageId.DISCOVERY):
            group, port = self._multicast_to or (
                packets.MULTICAST_GROUP,
                self._data.getsockname()[1],
            )
            identity = packets.Identity("Simulated Motive", (3, 1, 0, 0), self._version)
            info = packets.ServerInfo(identity, TICKS_PER_S, port, bool(self._multicast_to), group)
            return natnet_packets.server_info_packet(info)
        if message == MessageId.REQUEST_MODELS:
            return natnet_packets.models_packet(self._models, self._version)
        if message == MessageId.REQUEST and payload.startswith(b"FrameRate\0"):
            return packets.pack(MessageId.RESPONSE, struct.pack("<f", self._rate_hz))
        if message == MessageId.REQUEST and self._obey(*payload.rstrip(b"\0").decode().split(",")):
            return packets.pack(MessageId.RESPONSE, struct.pack("<i", 0))
        if message == MessageId.ECHO and self._version >= (3, 0):
            now = struct.pack("<Q", self.ticks(time.perf_counter_ns()))
            return packets.pack(MessageId.ECHO_REPLY, payload[:8] + now)
        if message in (MessageId.KEEP_ALIVE, MessageId.DISCONNECT):
            return None
        return packets.pack(MessageId.NOT_UNDERSTOOD)

    def _obey(self, command: str, *arguments: str) -> bool:
        match command, arguments:
            case "SetRecordTakeName", (name,):
                self._take_name = name
            case "StartRecording", ():
                self.takes += [self._take_name] * (not self.recording)
                self.recording = True
            case "StopRecording", ():
                self.recording = False
            case _:
                return False
        return True

    def _serve(self, packet: bytes, client: tuple[str, int]) -> None:
        message, payload = packets.unpack(packet)
        if message == MessageId.DISCONNECT:
            self._clients.pop(client, None)
        elif message == MessageId.CONNECT or client in self._clients:
            self._clients[client] = time.perf_counter_ns()
        if reply := self.answer(message, payload):
            self._command.sendto(reply, client)

    def _stream(self) -> None:
        heard_since_ns = time.perf_counter_ns() - _CLIENT_TIMEOUT_NS
        self._clients = {c: ns for c, ns in self._clients.items() if ns > heard_since_ns}
        for packet in self.frame_packets(self.next_number):
            for target in [self._multicast_to] if self._multicast_to else self._clients:
                self._data.sendto(packet, target)
        self.next_number += 1

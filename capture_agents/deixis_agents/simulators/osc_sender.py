"""A sender of our OSC schema, as a lab would write one: it sends each frame, and answers pings."""

import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from deixis.clocks import SECOND_NS
from deixis_agents.osc.receiver import PING, PONG

# Takes a frame's number and its time on the sender's clock, and gives its packets.
Frames = Callable[[int, float], Sequence[bytes]]

_AT_ONCE = struct.pack(">Q", 1)
# The sender's clock has the agent's rate but another zero, as on another PC.
_UPTIME_S = 4321


def _text(text: str) -> bytes:
    return text.encode() + bytes(4 - len(text) % 4)


def message(address: str, number: int, time_s: float, values: ArrayLike = ()) -> bytes:
    floats = np.asarray(values, ">f4")
    head = _text(address) + _text(",id" + "f" * floats.size)
    return head + struct.pack(">id", number, time_s) + floats.tobytes()


def bundle(*messages: bytes) -> bytes:
    return _text("#bundle") + _AT_ONCE + b"".join(struct.pack(">i", len(m)) + m for m in messages)


class OscSender:
    """Frame n happens n periods after `zero_ns`, and is stamped and sent `latency_ns` later."""

    def __init__(
        self, frames: Frames, rate_hz: int, port: int, zero_ns: int, latency_ns: int = 0
    ) -> None:
        self.stopping = threading.Event()
        self._frames = frames
        self._rate_hz = rate_hz
        self._port = port
        self._zero_ns = zero_ns
        self._latency_ns = latency_ns

    def run(self) -> None:
        number = (time.perf_counter_ns() - self._zero_ns) * self._rate_hz // SECOND_NS
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
            udp.bind(("127.0.0.1", 0))
            while not self.stopping.is_set():
                due_ns = self._zero_ns + number * SECOND_NS // self._rate_hz + self._latency_ns
                wait_ns = due_ns - time.perf_counter_ns()
                if select.select([udp], [], [], max(0, wait_ns) / SECOND_NS)[0]:
                    with suppress(ConnectionResetError):
                        self._answer(udp, *udp.recvfrom(1024))
                if (
                    wait_ns < -2 * SECOND_NS
                ):  # Skip samples on an overloaded PC, rather than fall behind.
                    number += -wait_ns * self._rate_hz // SECOND_NS
                elif wait_ns <= 0:
                    for packet in self._frames(number, self._clock_s(due_ns)):
                        udp.sendto(packet, ("127.0.0.1", self._port))
                    number += 1

    def _clock_s(self, counter_ns: int) -> float:
        return _UPTIME_S + (counter_ns - self._zero_ns) / SECOND_NS

    def _answer(self, udp: socket.socket, packet: bytes, agent: tuple[str, int]) -> None:
        if packet.startswith(_text(PING) + _text(",i")):
            (number,) = struct.unpack(">i", packet[-4:])
            udp.sendto(message(PONG, number, self._clock_s(time.perf_counter_ns())), agent)

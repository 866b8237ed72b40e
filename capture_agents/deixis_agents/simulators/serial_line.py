"""A serial device behind a loopback socket, which pyserial opens as it does a port."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import serial

from deixis.clocks import SECOND_NS
from deixis.timecode import Label, TimecodeRate

serial.protocol_handler_packages.append(__package__)


class SerialLine:
    """It writes `data(n)` n periods after `zero_ns`, to whoever has it open."""

    def __init__(self, data: Callable[[int], bytes], rate_hz: float, zero_ns: int) -> None:
        self.stopping = threading.Event()
        self._data = data
        self._period_ns = SECOND_NS / rate_hz
        self._zero_ns = zero_ns
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(0.2)
        self.port = f"simulated://127.0.0.1:{self._server.getsockname()[1]}"

    def run(self) -> None:
        with self._server:
            while not self.stopping.is_set():
                with suppress(OSError), self._server.accept()[0] as line:
                    self._write(line)

    def _write(self, line: socket.socket) -> None:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setblocking(False)
        number = int((time.perf_counter_ns() - self._zero_ns) / self._period_ns) + 1
        while True:
            wait_ns = self._zero_ns + number * self._period_ns - time.perf_counter_ns()
            if self.stopping.wait(max(0, wait_ns) / SECOND_NS):
                return
            # On an overloaded PC the simulator skips samples, and does not fall behind.
            if wait_ns < -SECOND_NS:
                number += int(-wait_ns / self._period_ns)
            line.sendall(self._data(number))
            with suppress(BlockingIOError):
                line.recv(4096)
            number += 1


def quarter_frame(rate: TimecodeRate, start: Label, number: int) -> bytes:
    """The nth quarter-frame message of MIDI timecode."""
    sets, piece = divmod(number, 8)
    hours, minutes, seconds, frames = rate.label(rate.count(start) + 2 * sets)
    code = 2 if rate.drop_frame else {24: 0, 25: 1, 30: 3}[rate.labels_per_s]
    byte = (frames, seconds, minutes, code << 5 | hours)[piece // 2]
    return bytes([0xF1, piece << 4 | byte >> 4 * (piece % 2) & 0xF])

"""Reads a serial port. It waits for a port that is absent, and reopens one that was unplugged."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import serial
from serial.tools import list_ports

from deixis.errors import first_line
from deixis_agents.runtime.collector import Collector

_POLL_S = 0.1
_REOPEN_S = 0.25


class SerialData(NamedTuple):
    """`data` is empty when nothing came. `fresh` marks the first chunk after an opening."""

    data: bytes
    host_ns: int
    fresh: bool


def describe_ports() -> list[str]:
    return [f"{port.device}  {port.description}" for port in sorted(list_ports.comports())]


class SerialPort:
    def __init__(self, name: str, baud: int, collector: Collector) -> None:
        self.name = name
        self._baud = baud
        self._collector = collector
        self._usb_identity: tuple[object, ...] | None = None
        self._listener: serial.Serial | None = None

    def read(self) -> Iterator[SerialData]:
        """Yield what arrives, until the agent stops."""
        collector = self._collector
        heard_ns = collector.clock.counter_ns()
        while not collector.stopping.is_set():
            try:
                with self._open() as port:
                    self._listener, fresh = port, True
                    collector.set_problem("serial port", None)
                    while not collector.stopping.is_set():
                        data = port.read(1)
                        heard_ns = collector.clock.counter_ns()
                        yield SerialData(data + port.read(port.in_waiting), heard_ns, fresh)
                        fresh = False
            except (OSError, ValueError) as error:
                self._listener = None
                collector.report_gap("unplugged", f"{self.name} was not connected.", heard_ns)
                collector.set_problem(
                    "serial port",
                    f"Cannot read {self.name} ({first_line(error)}). Plug it in, and close other "
                    "programs that use it; it is picked up by itself. --list shows the ports.",
                )
                collector.stopping.wait(_REOPEN_S)

    def answer(self, data: bytes) -> None:
        """Write to the device, unless an earlier write showed that it does not read.

        If the port has failed, `read` reports it.
        """
        if port := self._listener:
            self._listener = None
            with suppress(OSError):
                port.write(data)
                self._listener = port

    def _open(self) -> serial.Serial:
        """A USB adapter may come back under another name, but keeps its serial number."""
        identities = {
            port.device: (port.vid, port.pid, port.serial_number)
            for port in list_ports.comports()
            if port.serial_number
        }
        twins = [name for name, each in identities.items() if each == self._usb_identity]
        # Cheap adapters share one serial number, so a match must be unique and must have moved.
        name = twins[0] if len(twins) == 1 and self.name not in twins else self.name
        port = serial.serial_for_url(
            name, self._baud, timeout=_POLL_S, write_timeout=0.01, exclusive=True
        )
        if list(identities.values()).count(identities.get(name, (None, None, ""))) == 1:
            self._usb_identity = identities[name]
        return port

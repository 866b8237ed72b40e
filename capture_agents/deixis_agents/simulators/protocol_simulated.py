"""The port `simulated://HOST:PORT`. pyserial finds it by this module's name."""

import socket

from serial.urlhandler import protocol_socket


class Serial(protocol_socket.Serial):
    """Reports all waiting bytes. pyserial's socket port reports one, so reads are slow."""

    _socket: socket.socket

    def from_url(self, url: str) -> tuple[str, int]:
        host, port = url.removeprefix("simulated://").split(":")
        return host, int(port)

    @property
    def in_waiting(self) -> int:
        try:
            return len(self._socket.recv(4096, socket.MSG_PEEK))
        except BlockingIOError:
            return 0

"""The Unity Editor posts each event over HTTP, and takes the reply as its next action.

It keeps one socket for a scene. ai2thor's WsgiServer stands on Werkzeug, which since 2.1 closes
it after one reply, so this takes that server's place.
"""

import http.client
import io
import json
import socket
from typing import Any

from deixis.errors import UnavailableError
from deixis_thor.ai2thor_imports import Event, MultipartFormParser, Server
from deixis_thor.watchdog import LostUnityError, Watchdog


class EditorServer(Server):  # type: ignore[misc]
    def __init__(self, watchdog: Watchdog, port: int, width: int, height: int) -> None:
        super().__init__(width, height, timeout=None)
        self._watchdog = watchdog
        self._connection: socket.socket | None = None
        self._may_reconnect = True
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise UnavailableError(
                f"Cannot listen for the Editor on port {port} ({error.strerror}). End the other "
                "program that drives it, or change --editor-port."
            ) from error

    def start(self) -> None:
        self.started = True

    def send(self, action: dict[str, Any]) -> None:
        self.sequence_id: int = action.setdefault("sequenceId", self.sequence_id + 1)
        self._may_reconnect = action["action"] == "Reset"
        body = json.dumps(action).encode()
        rest = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        try:
            while rest and self._connection:
                self._watchdog.wait(writers=[self._connection.fileno()])
                rest = rest[self._connection.send(rest) :]
        except ConnectionError:
            self._hang_up()

    def receive(self, timeout: float | None = None) -> Event:
        received, size, headers = bytearray(), None, http.client.HTTPMessage()
        while size is None or len(received) < size:
            if not (part := self._read()):
                received, size = bytearray(), None
            received += part
            if size is None and b"\r\n\r\n" in received:
                head, _, received = received.partition(b"\r\n\r\n")
                headers = http.client.parse_headers(io.BytesIO(head.partition(b"\r\n")[2]))
                size = int(headers["Content-Length"])
        form = MultipartFormParser(
            bytes(received), MultipartFormParser.get_boundary(headers.items())
        )
        metadata = json.loads(form.form["metadata"][0])
        returns = json.loads(form.form.get("actionReturns", [""])[0] or "[]")
        for agent, returned in zip(metadata["agents"], returns, strict=False):
            agent.setdefault("actionReturn", returned)
        return self.create_event(metadata, form.files)

    def stop(self) -> None:
        self._listener.close()
        if self._connection:
            self._connection.close()

    def _read(self) -> bytes:
        """Read from the Editor. Returns no bytes if the Editor has opened a new connection."""
        sockets = [self._connection, self._listener if self._may_reconnect else None]
        ready = self._watchdog.wait([each.fileno() for each in sockets if each])
        if not self._connection or ready == self._listener.fileno():
            self._hang_up()
            self._connection = self._listener.accept()[0]
            self._connection.setblocking(False)
            return b""
        try:
            part = self._connection.recv(2**20)
        except ConnectionError:
            part = b""
        if not part:
            self._hang_up()
        return part

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
        if not self._may_reconnect:
            raise LostUnityError(
                f"The Unity Editor hung up while {self._watchdog.doing}. Press Play again."
            )

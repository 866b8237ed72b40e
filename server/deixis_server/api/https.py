"""Serves a hub that has made its own certificate: TLS and plain HTTP on one port.

Plain HTTP works on the hub's own PC. From any other PC it only tells the caller what to do.
"""

import asyncio
import logging
import socket
import ssl
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Response
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deixis import tls
from deixis_server.access.certificate import Certificate
from deixis_server.annotation.label_studio.links import WEBHOOK_PATH

log = logging.getLogger(__name__)

_INSTRUCTIONS = Path(__file__).parents[1] / "dashboard" / "trust.html"
# These paths carry no data, so plain HTTP may call them. Label Studio may not trust our
# certificate.
_HARMLESS = ("/health", WEBHOOK_PATH)
_TLS_HANDSHAKE = b"\x16"
_FIRST_BYTE_S = 60


class Server(uvicorn.Server):
    """Behaves as uvicorn's own server if there is no certificate."""

    def __init__(self, config: uvicorn.Config, certificate: Certificate | None) -> None:
        super().__init__(config)
        self._tls: ssl.SSLContext | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate.chain_file, certificate.key_file)
            app: Any = config.app
            config.app = _RequireTls(app, certificate)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([] if self._tls else sockets)
        if self._tls:
            self._tasks |= {asyncio.create_task(self._accept(each)) for each in sockets or []}

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await super().shutdown(sockets)

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.listen(self.config.backlog)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:
                log.warning("Could not accept a connection: %s", error)
                await asyncio.sleep(0.1)
            else:
                self._tasks.add(task := asyncio.create_task(self._serve_one(connection)))
                task.add_done_callback(self._tasks.discard)

    async def _serve_one(self, connection: socket.socket) -> None:
        protocol: Any = self.config.http_protocol_class
        with connection, suppress(OSError):  # Port scans and failed handshakes end here.
            async with asyncio.timeout(_FIRST_BYTE_S):
                is_tls = await _first_byte(connection) == _TLS_HANDSHAKE
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol(self.config, self.server_state, self.lifespan.state),
                connection.dup(),
                ssl=self._tls if is_tls else None,
            )


async def _first_byte(connection: socket.socket) -> bytes:
    """Peeks at the first byte.

    It polls, because Windows' event loop cannot wait without reading.
    """
    pause_s = 0.001
    while True:
        with suppress(BlockingIOError):
            return connection.recv(1, socket.MSG_PEEK)
        await asyncio.sleep(pause_s := min(1.5 * pause_s, 0.05))


class _RequireTls:
    def __init__(self, app: ASGIApp, certificate: Certificate) -> None:
        self._app = app
        self._certificate = certificate
        self._warned: deque[str] = deque(maxlen=100)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = None if scope["type"] == "lifespan" else self._own_reply(scope)
        await (reply or self._app)(scope, receive, send)

    def _own_reply(self, scope: Scope) -> Response | None:
        path, (caller, _) = scope["path"], scope["client"] or ("", 0)
        if path == "/deixis-hub.cer":
            return Response(self._certificate.authority_der, media_type="application/pkix-cert")
        is_safe = scope["scheme"] in ("https", "wss") or caller in tls.THIS_PC or path in _HARMLESS
        if path != "/trust" and is_safe:
            return None
        if not path.startswith(("/api/", "/metrics")):
            status = 200 if path == "/trust" else tls.UPGRADE_REQUIRED
            return HTMLResponse(_INSTRUCTIONS.read_bytes(), status)
        # An earlier Deixis sends even a new token unencrypted, so the advice includes an upgrade.
        step = f"{tls.UPGRADE_STEP}. If the PC has an earlier Deixis than the hub, upgrade it."
        if caller not in self._warned:
            self._warned.append(caller)
            log.warning("%s was refused, since it called by plain HTTP. %s", caller, step)
        return JSONResponse({"detail": step}, tls.UPGRADE_REQUIRED)

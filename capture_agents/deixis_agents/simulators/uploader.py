"""Uploads a room's geometry file, and uploads it again if the hub's database changes."""

import hashlib
import threading

import httpx

from deixis import tls, wire
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.uplink import socket_url

_RETRY_S, _CHECK_S = 0.5, 5
_TIMEOUT = httpx.Timeout(30, connect=2)


class Uploader:
    def __init__(self, hub: str, token: str, content: bytes, collector: Collector) -> None:
        self.stopping = threading.Event()
        socket = socket_url(tls.secured(hub, token))
        address = socket.removesuffix(wire.AGENT_PATH).replace("ws", "http", 1)
        self._url = f"{address}/api/v1/geometry/{hashlib.sha256(content).hexdigest()}"
        self._headers = {"Authorization": f"Bearer {token}"}
        self._trust = tls.trust(token)
        self._content = content
        self._collector = collector

    def run(self) -> None:
        with httpx.Client(
            headers=self._headers, timeout=_TIMEOUT, verify=self._trust, trust_env=False
        ) as http:
            while not self.stopping.wait(_CHECK_S if self._deliver(http) else _RETRY_S):
                pass

    def _deliver(self, http: httpx.Client) -> bool:
        try:
            if (reply := http.head(self._url)).is_error:
                reply = http.put(self._url, content=self._content)
        except httpx.TransportError:
            return False  # The uplink already reports an absent hub.
        refusal = f"The hub refuses the room's geometry ({reply.status_code} {reply.text[:200]})."
        self._collector.set_problem("geometry", None if reply.is_success else refusal)
        return reply.is_success

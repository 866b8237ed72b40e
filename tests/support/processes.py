"""The product's own processes, on loopback."""

import io
import itertools
import os
import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import httpx
import numpy as np

from tests.support.forks import Fork

DEIXIS = str(Path(sys.executable).with_name("deixis"))
TOKEN = "test-token"


# Below the ports that the system hands out itself. One of those could go to any connection made
# while the process that is to listen on it starts, or while it is down between two starts.
# For the same reason, each process of a parallel run has ports of its own.
_FIRST_PORT = 20_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(_FIRST_PORT, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_PORTS = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def free_port():
    for port in itertools.islice(_PORTS, 100):
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise AssertionError("no port on loopback is free")


def until(condition, timeout_s=60):
    """The condition's first true value. The time-out only ends a test that has failed."""
    began_s = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began_s
        assert waited_s < timeout_s, f"still {value!r} after {timeout_s} s"
        # Most conditions cost a hub a request, so a long wait asks less often.
        time.sleep(min(max(waited_s / 10, 0.05), 0.3))
    return value


def environment(**settings):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("DEIXIS_")
    }
    return inherited | {"DEIXIS_TOKEN": TOKEN} | settings


def deixis(*arguments, cwd=None, **settings):
    command = [DEIXIS, *arguments]
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        fork = Fork(command, cwd, environment(**settings), out.fileno(), err.fileno())
        try:
            code = fork.wait(600)
        finally:
            fork.kill()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, code, out.read(), err.read())


class Processes:
    """Ends what a test started. Their output goes to pytest's capture."""

    def __init__(self):
        self._started = []

    def start(self, *command, cwd=None, stdout=None, **settings):
        process = subprocess.Popen(
            list(map(str, command)), env=environment(**settings), cwd=cwd, stdout=stdout
        )
        self._started.append(process)
        return process

    def fork(self, *command, cwd=None, **settings):
        self._started.append(Fork(command, cwd, environment(**settings)))
        return self._started[-1]

    def close(self):
        for process in self._started:
            process.terminate()
        for process in self._started:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


class RunningHub:
    def __init__(
        self, processes, folder, database_url, *flags, program=None, host="127.0.0.1", **settings
    ):
        """With no `program`, the hub is forked, which is quicker than starting the command."""
        self._processes, self._settings = processes, settings
        self.folder = folder
        self.port = free_port()
        self.url = f"http://{host}:{self.port}"
        self._program = program
        self.store = ["--data", folder / "data"]
        self.store += ["--database-url", database_url] if database_url else []
        self._flags = [*flags, "--address", host]
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60
        )
        self.start()

    def start(self):
        command = [self._program or DEIXIS, "serve", "--port", self.port, *self.store, *self._flags]
        start = self._processes.start if self._program else self._processes.fork
        self.process = start(*command, cwd=self.folder, **self._settings)
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "the hub has exited"
        try:
            return self.http.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            return False

    def agent(self, device, *flags, **settings):
        spool = self.folder / f"spool-{device}"
        command = [DEIXIS, "agent", device, "--hub", self.url, "--spool", spool, *flags]
        return self._processes.fork(*command, **settings)

    def natnet_agent(self, motive):
        flags = ["--server", "127.0.0.1", "--command-port", motive.command_port, "--unicast"]
        return self.agent("natnet", *flags)

    def worker(self, **settings):
        return self._processes.fork(DEIXIS, "worker", *self.store, cwd=self.folder, **settings)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def await_live(self, *kinds):
        until(lambda: set(kinds) <= {s["kind"] for s in self.get("/rig")["streams"] if s["live"]})

    def record(self, name="take", **details):
        return (
            self.http.post("/sessions", json={"name": name, **details})
            .raise_for_status()
            .json()["id"]
        )

    def finish(self, session_id):
        self.http.post(f"/sessions/{session_id}/stop").raise_for_status()
        return self.await_complete(session_id)

    def await_complete(self, session_id):
        until(lambda: self.get(f"/sessions/{session_id}")["state"] == "complete")
        return self.get(f"/sessions/{session_id}")

    def progress(self, session_id):
        return next(s for s in self.get("/sessions")["sessions"] if s["id"] == session_id)

    def arrays(self, session, stream, **window):
        reply = self.http.get(
            f"/sessions/{session['id']}/streams/{stream['id']}.npz", params=window
        )
        return dict(np.load(io.BytesIO(reply.raise_for_status().content)))


def stream_of(session, kind):
    return next(stream for stream in session["streams"] if stream["kind"] == kind)


@contextmanager
def running(simulator):
    thread = threading.Thread(target=simulator.run)
    thread.start()
    try:
        yield simulator
    finally:
        simulator.stopping.set()
        thread.join()

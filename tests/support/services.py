"""Real PostgreSQL, Label Studio and PulseAudio servers, private to one test run."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from local_label_studio import LocalLabelStudio

from deixis.fields import new_id
from tests.support.processes import free_port, until


class Postgres:
    def __init__(self, disk=None):
        """With a `SmallDisk`, the whole cluster lies on it."""
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = (installed[-1] if installed else Path(shutil.which("initdb"))).parent
        # Postgres refuses to run as root, and nobody else may enter pytest's own folders.
        user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="deixis-postgres-"))
        if user:
            shutil.chown(self._folder, user)
        self._enter = disk.enter(user) if disk else []
        self._options = {} if disk else {"user": user, "cwd": self._folder}
        self._cluster = (disk.path if disk else self._folder) / "db"
        self._port = free_port()
        self.log, self._server = self._folder / "log", None
        initdb = [self._programs / "initdb", "-U", "deixis", "-A", "trust", "-E", "UTF8", "-N"]
        command = [*self._enter, *initdb, self._cluster]
        subprocess.run(command, **self._options, check=True, capture_output=True)
        self.start()

    def start(self):
        """Does nothing but wait if it runs already."""
        command = [self._programs / "postgres", "-D", self._cluster, "-h", "127.0.0.1", "-k", ""]
        ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self._port)]

        def is_ready():
            # It refuses to start while a process of a killed server still has its memory.
            if self._server is None or self._server.poll() is not None:
                with self.log.open("ab") as log:
                    self._server = subprocess.Popen(
                        [*self._enter, *command, "-p", str(self._port)], **self._options, stderr=log
                    )
            return subprocess.run(ready).returncode == 0

        until(is_ready)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def _signal_all(self, number):
        """The server and each of its children, which are in process groups of their own."""
        if self._server.poll() is not None:
            return
        self._server.send_signal(signal.SIGSTOP)  # So that it starts no more of them.
        for child in psutil.Process(self._server.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)
        self._server.send_signal(number)

    def kill(self):
        self._signal_all(signal.SIGKILL)
        self._server.wait()

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def close(self):
        self.thaw()
        self.stop()
        shutil.rmtree(self._folder)

    def run(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{new_id()}"
        self.run(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://deixis@127.0.0.1:{self._port}/{name}"


def chromium():
    """The headless shell is the same engine, and takes a third less CPU than the whole browser."""
    found = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return os.environ.get("CHROMIUM") or found


@contextmanager
def running_label_studio(folder):
    local = LocalLabelStudio(folder / "data", free_port())
    with (folder / "log").open("wb") as log, local.start(log) as process:
        try:
            until(lambda: local.is_ready() or process.poll() is not None, timeout_s=600)
            assert process.poll() is None, (folder / "log").read_text()
            yield local
        finally:
            process.kill()


@contextmanager
def pulseaudio(rate_hz):
    """Yields the environment in which the input `pulse` hears what `paplay` plays, in real time."""
    with tempfile.TemporaryDirectory(prefix="deixis-pulse-") as folder:
        settings = {
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_SOURCE": "rig.monitor",
            "PULSE_SINK": "rig",
        }
        modules = [
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
            f"module-null-sink sink_name=rig rate={rate_hz} channels=2 format=s16le norewinds=1",
        ]
        command = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--disable-shm=yes"]
        command += ["--use-pid-file=no", *(f"--load={module}" for module in modules)]
        with subprocess.Popen(command, env=os.environ | settings) as server:
            try:
                info = ["pactl", "get-sink-mute", "rig"]
                until(
                    lambda: (
                        not subprocess.run(
                            info, env=os.environ | settings, capture_output=True
                        ).returncode
                    )
                )
                yield settings
            finally:
                server.terminate()

"""Starts `deixis` as a fork of a process that has already imported the hub's code.

Each is still a process of its own, which can be killed. Imports are most of the CPU that a start
takes, and the tests start hundreds.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# Also the modules that a hub, an agent or a command loads at their first use.
_CONTEXT.set_forkserver_preload(
    [
        *("deixis_server.cli.main", "deixis_server.api.app", "deixis_server.scenes.rooms.gltf"),
        *("deixis_server.datasets.imports.build", "deixis_agents.simulators.rig"),
        *("pandas", "pyarrow.parquet", "scipy.optimize", "scipy.signal", "matplotlib.figure"),
        *("psycopg", "sqlalchemy.dialects.postgresql.psycopg", "deixis.client.hub"),
    ]
)


def _run(command, cwd, env, outputs):
    from deixis_server.cli.main import main

    gc.freeze()  # A collection would make this process copy every page that it shares.
    for number, output in outputs.items():
        os.dup2(output.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # A fork would skip them, and one of them saves its coverage.


class Fork:
    """Has what the tests use of `subprocess.Popen`."""

    def __init__(self, command, cwd, env, stdout=1, stderr=2):
        """The outputs are file descriptors."""
        # Only a connection can be handed to the fork, so each output is wrapped in one.
        with Connection(os.dup(stdout)) as out, Connection(os.dup(stderr)) as err:
            arguments = list(map(str, command)), cwd or Path.cwd(), env, {1: out, 2: err}
            self._process = _CONTEXT.Process(target=_run, args=arguments)
            self._process.start()
        self.args, self.pid = command, self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

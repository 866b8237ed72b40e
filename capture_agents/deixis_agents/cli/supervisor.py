"""Starts long-running child processes, restarts those that end, and stops them all.

Windows has no signal that asks a process to stop. So a child also gets a pipe as its standard
input, and an agent stops when that pipe closes. That happens too if the supervisor is killed.
"""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

Process = subprocess.Popen[bytes]

_STOP_WITH_STDIN = "DEIXIS_UNTIL_STDIN_CLOSES"
_RESTART_S = 0.5
# A child that fails soon after its start will probably fail again, so it waits longer.
_EARLY_FAILURE_S, _RETRY_S = 5, 10
_STOP_S = 15
_POLL_S = 0.05


def spawn(command: Sequence[str], environment: Mapping[str, str], **options: Any) -> Process:
    """Start a child in a process group of its own, so that Ctrl-C reaches only the supervisor."""
    return subprocess.Popen(
        command,
        env={**environment, _STOP_WITH_STDIN: "1"},
        stdin=subprocess.PIPE,
        # Not a new session, because Linux shares the CPU between sessions whatever `nice` says.
        process_group=0,
        **options,
    )


class Supervisor:
    """Its methods take a function that starts one child, which must lead a process group."""

    def __init__(self) -> None:
        self._children: list[Process] = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def run_once(self, start: Callable[[], Process]) -> Process:
        """After `stop`, this starts nothing and ends the calling thread."""
        with self._lock:
            if self._stopped.is_set():
                raise SystemExit
            self._children.append(start())
            return self._children[-1]

    def keep_running(
        self, name: str, start: Callable[[], Process], started: Process | None = None
    ) -> None:
        """Returns at once. `started` is a child from `run_once` that is to be restarted too."""

        def watch(process: Process) -> None:
            while True:
                began_s = time.monotonic()
                process.wait()
                if self._stopped.is_set():
                    return
                with self._lock:
                    self._children.remove(process)
                    _close_stdin(process)
                # A child that is still starting has no handler for SIGTERM yet.
                has_failed = process.returncode not in (0, -signal.SIGTERM)
                is_early = time.monotonic() - began_s < _EARLY_FAILURE_S
                wait_s = _RETRY_S if has_failed and is_early else _RESTART_S
                if has_failed:
                    message = "%s has ended with status %s. Starting it again in %g s."
                    log.warning(message, name, process.returncode, wait_s)
                if self._stopped.wait(wait_s):
                    return
                process = self.run_once(start)

        threading.Thread(target=watch, args=[started or self.run_once(start)], daemon=True).start()

    def stop(self) -> None:
        """Ask every child to stop, and kill those that are still running after a while."""
        with self._lock:
            self._stopped.set()
            for child in self._children:
                _close_stdin(child)
            running = [child for child in self._children if child.poll() is None]
        for child in running:
            _signal_group(child, signal.SIGTERM)
        deadline_s = time.monotonic() + _STOP_S
        for child in running:
            # A child's own children end a moment after it.
            while child.poll() is None or _signal_group(child, 0):
                if time.monotonic() > deadline_s:
                    child.kill()
                    if sys.platform != "win32":
                        _signal_group(child, signal.SIGKILL)
                    break
                time.sleep(_POLL_S)


def _close_stdin(child: Process) -> None:
    if child.stdin:
        child.stdin.close()


def _signal_group(leader: Process, number: int) -> bool:
    """Returns whether the group still has a process. Windows has no such groups."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, number)
            return True
    return False


def stop_with_supervisor(stop: Callable[[], object]) -> None:
    """In a supervised child, call `stop` when standard input closes. Elsewhere, do nothing."""

    def watch() -> None:
        while not _is_stdin_closed():
            time.sleep(_POLL_S)
        stop()

    if os.environ.get(_STOP_WITH_STDIN):
        threading.Thread(target=watch, name="supervisor's pipe", daemon=True).start()


def _is_stdin_closed() -> bool:
    """Never reads the pipe: on Windows, NumPy cannot load while a thread is blocked in a read."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        try:
            _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))
        except OSError:
            return True
        return False
    # The supervisor writes nothing, so the pipe is readable only once it is closed.
    return bool(select.select([0], [], [], 0)[0])

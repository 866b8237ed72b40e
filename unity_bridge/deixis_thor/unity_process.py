"""Runs the Unity program in a process that ends when the agent's does."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from deixis.errors import UnavailableError

_QUOTED_BYTES = 200


class UnityProcess:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        # This shell's input closes however the agent ends. The shell then kills its process group,
        # which is Unity and all that Unity started.
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", "read line; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        try:
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                process_group=self._keeper.pid,
            )
        except OSError as error:
            self._release()
            raise UnavailableError(
                f"Could not run {command[0]} ({error.strerror}). Is it a build for this system?"
            ) from error

    def ending(self) -> str | None:
        """The exit status and the last line of output, or None while Unity runs."""
        if (code := self.process.poll()) is None:
            return None
        how = f"code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(self._output.fileno(), _QUOTED_BYTES, max(0, size - _QUOTED_BYTES))
        lines = tail.decode(errors="replace").replace("\0", "").strip().splitlines()
        return f"{how}: {lines[-1].strip()}" if lines else how

    def close(self) -> None:
        self.process.kill()
        self._release()
        self.process.wait()

    def _release(self) -> None:
        self._keeper.communicate()
        self._output.close()

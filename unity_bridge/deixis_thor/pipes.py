"""ai2thor's named pipes, with a watchdog.

If Unity has exited, ai2thor's own code blocks for ever on opening a pipe, or spins on reading it.
"""

import os
from typing import Any

from deixis_thor.ai2thor_imports import FifoServer
from deixis_thor.watchdog import Watchdog


class Pipes(FifoServer):  # type: ignore[misc]
    def __init__(self, watchdog: Watchdog, width: int, height: int) -> None:
        super().__init__(width, height)
        self._watchdog = watchdog
        self._ends: list[int] = []

    def start(self) -> None:
        super().start()
        # With both ends of each held here, no open blocks and no read meets an end of file.
        for path in (self.server_pipe_path, self.client_pipe_path):
            self._ends += [os.open(path, way | os.O_NONBLOCK) for way in (os.O_RDONLY, os.O_WRONLY)]
        self.server_pipe, self.client_pipe = self._ends[0], self._ends[3]

    def _read_with_timeout(self, server_pipe: int, message_size: int, timeout: Any) -> bytes:
        message = bytearray()
        while missing := message_size - len(message):
            message += os.read(self._watchdog.wait([server_pipe]), min(missing, 2**16))
        return bytes(message)

    def _send_message(self, message_type: int, body: bytes) -> None:
        rest = self._create_header(message_type, body) + body + self.eom_header
        while rest:
            rest = rest[os.write(self._watchdog.wait(writers=[self.client_pipe]), rest) :]

    def stop(self) -> None:
        while self._ends:
            os.close(self._ends.pop())
        self.tmp_dir.cleanup()

"""Every wait for Unity passes through here, and ends if Unity dies or takes too long."""

import platform
import select
import threading
import time
from collections.abc import Sequence

from deixis.errors import UnavailableError
from deixis_thor.unity_process import UnityProcess

_LOOK_S = 0.1


class LostUnityError(UnavailableError):
    """The connection cannot be used again."""


def player_log() -> str:
    folder = "~/Library/Logs" if platform.system() == "Darwin" else "~/.config/unity3d"
    return f"Player.log under {folder}"


class Watchdog:
    def __init__(self, stopping: threading.Event) -> None:
        self.player: UnityProcess | None = None
        self._stopping = stopping
        self.allow(0, "idle", "")

    def allow(self, limit_s: float, doing: str, advice: str) -> None:
        """Set one time limit for all waits until the next call."""
        self.doing, self._advice, self._limit_s = doing, advice, limit_s
        self._deadline_s = time.monotonic() + limit_s

    def wait(self, readers: Sequence[int] = (), writers: Sequence[int] = ()) -> int:
        """A file descriptor that is ready, the earlier in `readers` first."""
        while True:
            readable, writable, _ = select.select(readers, writers, (), _LOOK_S)
            if self._stopping.is_set():
                raise LostUnityError(f"Stopped while {self.doing}.")
            if ready := readable + writable:
                return int(ready[0])
            if self.player and (ending := self.player.ending()):
                raise LostUnityError(
                    f"Unity ended while {self.doing} ({ending}). See its {player_log()}."
                )
            if time.monotonic() > self._deadline_s:
                raise LostUnityError(
                    f"Unity did not answer in {self._limit_s:g} s while {self.doing}. "
                    f"{self._advice}"
                )

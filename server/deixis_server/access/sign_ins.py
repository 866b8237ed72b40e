"""Keeps browsers' sign-ins. Each is an empty file, whose modification time is its expiry.

Sign-ins are not in the database, so no backup holds one, and operators can sign in while the
database is down.
"""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from deixis.clocks import SECOND_NS
from deixis_server.storage.sessions import StoredSession

log = logging.getLogger(__name__)

_HOUR_S = 3600
LASTS_S = 7 * 24 * _HOUR_S
_AFTER_RECORDING_S = 12 * _HOUR_S


class SignIns:
    def __init__(
        self,
        folder: Path,
        recording: Callable[[], StoredSession | None],
        wall_s: Callable[[], float] = time.time,
    ) -> None:
        self._folder = folder
        self._recording = recording
        self._wall_s = wall_s
        self._expiry_wall_s = {path.name: path.stat().st_mtime for path in folder.glob("*")}

    def begin(self, name: str) -> None:
        for expired in [each for each in self._expiry_wall_s if not self._is_valid(each)]:
            self.end(expired)
        self._keep(name, LASTS_S)

    def use(self, name: str) -> bool:
        """Return whether a sign-in is valid. Use during a recording extends it to 12 hours."""
        if not self._is_valid(name):
            return False
        if self._recording() and self._expiry_wall_s[name] < self._wall_s() + _AFTER_RECORDING_S:
            self._keep(name, _AFTER_RECORDING_S + _HOUR_S)
        return True

    def end(self, name: str) -> None:
        self._expiry_wall_s.pop(name, None)
        (self._folder / name).unlink(missing_ok=True)

    def _is_valid(self, name: str) -> bool:
        """A sign-in never expires during a recording."""
        session = self._recording()
        judged_wall_s = session.start_wall_ns / SECOND_NS if session else self._wall_s()
        return self._expiry_wall_s.get(name, 0) > judged_wall_s

    def _keep(self, name: str, for_s: float) -> None:
        self._expiry_wall_s[name] = expiry_wall_s = self._wall_s() + for_s
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / name).touch()
            os.utime(self._folder / name, (expiry_wall_s, expiry_wall_s))
        except OSError as error:  # A full disk must not lock the operator out.
            log.warning("A sign-in will not outlast a restart of the hub: %s", error)

"""Keeps a copy of each tick for a database that the agent has left, which may still need it.

A hub on the wrong database acknowledges ticks and discards them. The right database may have an
unfinished take, even one that this agent never heard of because its network was cut at Record.
"""

import logging
import time
from contextlib import suppress
from pathlib import Path

from deixis_agents.runtime.segments import SpoolSegment, next_number

log = logging.getLogger(__name__)

# Longer than any take, and short enough that a database that is gone does not fill the disk.
HOLD_S = 12 * 3600
# Copies hold voices, so they are deleted after this time unless a known take needs them.
KEPT_S = 7 * 24 * 3600
_SYNC_EVERY_TICKS = 50
# Files in a database's folder: its unfinished take's name, and the Unix time at which copying ends.
_TAKE, _UNTIL = "take", "hold-until"
_COPY = ".copy.ticks"


class Holds:
    """`home` is the spool's folder for the present database. Call it under the spool's lock."""

    def __init__(self, home: Path, limit_bytes: int) -> None:
        self._home = home
        self._limit_bytes = limit_bytes
        self.take = _read(home / _TAKE)
        self._home_is_new = False
        self._copies: list[SpoolSegment] = []
        self._ticks = 0
        self.problem: str | None = None

    def change_home(self, home: Path, *, hold: bool) -> None:
        """Call it before the new folder is made.

        With `hold`, the old one gets copies from now on.
        """
        self.sync()
        if hold:
            _write(self._home / _UNTIL, str(round(time.time()) + HOLD_S))
        _write(home / _UNTIL, None)
        self._home, self._home_is_new, self.take = home, not home.exists(), _read(home / _TAKE)
        self._copies = [copy for copy in self._copies if copy.path.parent != home]
        self._describe()
        for folder in self._others():
            if hold and any(folder.glob("*.ticks")):
                log.info("%s has samples for another database, and keeps them for it.", folder)

    def hear(self, take: str | None) -> None:
        """Note the present database's unfinished take, which each acknowledgement names."""
        if take == self.take:
            return
        self.take = take
        _write(self._home / _TAKE, take)
        if take:
            # One rig records one take at a time, so no other database has one that we missed.
            self.sync()
            for folder in self._held():
                if not (folder / _TAKE).exists():
                    _write(folder / _UNTIL, str(int(time.time())))
            held = self._held()
            self._copies = [copy for copy in self._copies if copy.path.parent in held]
            self._describe()

    def open_segments(self) -> None:
        """Call it when the spool opens a segment, so that each copy begins with descriptions."""
        self.sync()
        self._copies = [
            SpoolSegment(folder / f"{next_number(folder):012}{_COPY}", new=True)
            for folder in self._held()
            if not self._is_full(folder)
        ]
        for folder in self._others():
            if not (folder / _TAKE).exists() and _remaining_s(folder) < -KEPT_S:
                for path in [*folder.glob(f"*{_COPY}"), folder / _UNTIL]:
                    _write(path, None)
        self._describe()

    def append(self, message: bytes) -> None:
        for copy in self._copies:
            copy.append(message)
        self._ticks += 1
        if self._ticks % _SYNC_EVERY_TICKS == 0:
            self.sync()

    def sync(self) -> None:
        for copy in self._copies:
            copy.sync()

    def _others(self) -> list[Path]:
        return sorted(set(self._home.parent.glob("*/")) - {self._home})

    def _held(self) -> list[Path]:
        return [folder for folder in self._others() if _remaining_s(folder) > 0]

    def _is_full(self, folder: Path) -> bool:
        return sum(path.stat().st_size for path in folder.glob(f"*{_COPY}")) >= self._limit_bytes

    def _describe(self) -> None:
        self.problem = None
        for folder in self._held():
            if take := _read(folder / _TAKE):
                self.problem = (
                    f'The take "{take}" is not finished, and it is in another database than this '
                    "hub's. Stop this hub, and start the hub on that database. The take's samples "
                    f"are kept in {folder}. Do not delete that folder."
                ) + " It is full, so that take gets no more samples." * self._is_full(folder)
                return
            if self._home_is_new:
                self.problem = (
                    "This hub uses another database than before. If that is a mistake, stop it, "
                    f"and start the hub on the earlier database, whose samples are kept in {folder}"
                    ". If it is intended, this alarm ends when you press Record."
                )


def _remaining_s(folder: Path) -> float:
    text = _read(folder / _UNTIL)
    if text is None and not (folder / _TAKE).exists():
        return 0
    if text and text.isdecimal() and (remaining_s := int(text) - time.time()) <= HOLD_S + 1:
        return remaining_s
    # A power cut has spoilt the file, or the PC's clock was set back.
    _write(folder / _UNTIL, str(round(time.time()) + HOLD_S))
    return HOLD_S


def _read(path: Path) -> str | None:
    try:
        return path.read_text("utf-8", errors="replace").replace("\0", "")[:300]
    except OSError:
        return None


def _write(path: Path, text: str | None) -> None:
    """Write the file, or delete it for None. The spool's own segment reports disk errors."""
    with suppress(OSError):
        if text is None:
            path.unlink()
        else:
            path.write_text(text, "utf-8")

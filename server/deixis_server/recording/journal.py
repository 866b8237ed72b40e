"""A journal of Record, Stop and marker presses, so they survive a crash before their commit."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from deixis.clocks import SECOND_NS, Instant
from deixis.errors import ConflictError, NotFoundError, first_line
from deixis.fields import Frozen, Id, Label, new_id
from deixis_server.recording.ingest.state import IngestState
from deixis_server.storage.sessions import StoredSession

log = logging.getLogger(__name__)

_SPARE_BYTES = 2**18


class NewMarker(Frozen):
    label: Label = ""
    id: Id = Field(default_factory=new_id, description="A marker is stored once for each id")
    ago_s: float = Field(default=0, ge=0, le=86_400, description="Seconds before it arrives")
    at_s: float | None = Field(
        default=None, ge=0, le=10**7, description="Seconds since Record, in place of `ago_s`"
    )
    hub_epoch: Id | None = Field(
        default=None, description="From `GET /rig`, if `at_s` was counted on from its `elapsed_s`"
    )

    def apply(self, session_id: str, ingest: IngestState, now: Instant) -> StoredSession:
        at = Instant(now.epoch, now.ns - round(self.ago_s * SECOND_NS))
        if self.at_s is not None:
            start = ingest.session(session_id).start
            at = Instant(self.hub_epoch or start.epoch, start.ns + round(self.at_s * SECOND_NS))
        # One second is allowed, since the sender's clock may run fast. Times of different epochs
        # cannot be compared exactly enough.
        if at.epoch == now.epoch and at.ns > now.ns + SECOND_NS:
            raise ConflictError(f"The session is not {self.at_s:g} s long. Give an earlier `at_s`.")
        return ingest.mark(session_id, at, self.label, f"{session_id}-{self.id}")


class Press(Frozen):
    """A button press: Record if it has `begins`, a marker if it has `marker`, and else Stop."""

    at: Instant
    session_id: str
    begins: StoredSession | None = None
    marker: NewMarker | None = None

    def redo(self, ingest: IngestState) -> None:
        """Apply the press again, unless it was already committed or would have been refused."""
        latest = ingest.sessions[-1] if ingest.sessions else None
        if self.marker:
            with suppress(ConflictError, NotFoundError):
                self.marker.apply(self.session_id, ingest, self.at)
        elif self.begins:
            if latest is None or (latest.stop and latest.stop.ns <= self.at.ns):
                log.info("%s is recording from the time that Record was pressed.", self.begins.name)
                ingest.start(self.begins)
        elif latest and latest.id == self.session_id:
            ingest.stop(self.session_id, self.at)


class PressJournal:
    def __init__(self, folder: Path, database_id: str) -> None:
        self._folder = folder
        self._database_id = database_id
        self._spares = [folder / f"room-for-a-press-{number}" for number in (1, 2)]
        self._reserve_disk_space()

    def keep(self, press: Press) -> bool:
        """Write a press to disk. Return False if that fails, which must not fail the press."""
        path, content = self._path(press), press.model_dump_json().encode()
        with suppress(OSError):
            _write(path, "wb", content)
            return True
        for spare in () if press.marker else self._spares:
            with suppress(OSError):
                _write(spare, "r+b", content.ljust(_SPARE_BYTES))
                spare.replace(path)
                return True
        self.forget(press)
        return False

    def forget(self, press: Press) -> None:
        with suppress(OSError):  # If the file stays, repeating the press is harmless.
            self._path(press).unlink()
        self._reserve_disk_space()

    def left_over(self) -> list[Press]:
        """Return the uncommitted presses for this database, oldest first."""
        presses = []
        for path in sorted(self._folder.glob(f"press-{self._database_id}-*.json")):
            try:
                presses.append(Press.model_validate_json(path.read_bytes()))
            except (OSError, ValidationError) as error:
                log.warning("Cannot read %s (%s). Delete it.", path, first_line(error))
        return presses

    def _reserve_disk_space(self) -> None:
        """Reserve a file for a Record and a Stop. A file can be overwritten on a full disk."""
        for spare in self._spares:
            with suppress(OSError):
                if not spare.exists() or spare.stat().st_size < _SPARE_BYTES:
                    spare.write_bytes(b" " * _SPARE_BYTES)

    def _path(self, press: Press) -> Path:
        return self._folder / f"press-{self._database_id}-{press.at.ns:020}.json"


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())

"""The one place for files that are derived from sessions. It can be deleted at any time."""

import hashlib
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic_core import to_json

import deixis
from deixis.errors import NotFoundError
from deixis_server.storage import sessions
from deixis_server.storage.atomic_files import written_whole
from deixis_server.storage.database import Database


def digest(*parts: object) -> str:
    """A short hash of plain values, dataclasses and models."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:16]


class Cache:
    """A file's name holds a digest of its inputs, so an outdated file is never found."""

    def __init__(self, database: Database, data_folder: Path) -> None:
        self._database = database
        self.root = data_folder / "cache" / "sessions"
        self._making: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
        self._looking = threading.Lock()

    def file(
        self, session_id: str, name: str, made_from: object, write: Callable[[Path], object]
    ) -> Path:
        """Callers that ask at the same time share one call of `write`."""
        path = self.root / session_id / f"{digest(deixis.__version__, made_from)}-{name}"
        with self._looking:
            making = self._making.setdefault(path, threading.Lock())
        with making:
            if not path.exists():
                with written_whole(path) as partial:
                    write(partial)
                self._tidy(session_id, name, path)
        return path

    def content(
        self, session_id: str, name: str, made_from: object, make: Callable[[], bytes]
    ) -> bytes:
        try:
            path = self.file(session_id, name, made_from, lambda to: to.write_bytes(make()))
            return path.read_bytes()
        except OSError:  # A session must be readable also when the disk is full.
            return make()

    def purge(self, session_id: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / session_id)

    def _tidy(self, session_id: str, name: str, new: Path) -> None:
        try:
            with self._database.read() as tx:
                sessions.get(tx, session_id)
        except NotFoundError:  # The session was erased while the file was being made.
            self.purge(session_id)
            raise
        for old in set(new.parent.glob(f"{'?' * 16}-{name}")) - {new}:
            with suppress(OSError):
                old.unlink()

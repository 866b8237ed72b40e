"""One build, in the child process that the hub's worker has started for it."""

import hashlib
import os
import shutil
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from deixis.errors import ConflictError, UnavailableError
from deixis_server.jobs.child_process import call_by_name
from deixis_server.jobs.work import SPARE_BYTES, Outcome, Work
from deixis_server.settings import Settings
from deixis_server.storage import builds
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database, DatabaseAwayError

_FUNCTIONS = {
    "export": "deixis_server.datasets.exports:build",
    "release": "deixis_server.datasets.releases.build:build",
    "import": "deixis_server.datasets.imports.build:build",
    "withdrawal": "deixis_server.datasets.privacy.erasure:build",
}
_CHECK_DISK_EVERY_S = 0.2
_STORE_EVERY_S = 0.5


class _ProgressReporter:
    def __init__(self, folder: Path, spare_bytes: int) -> None:
        self._spare_bytes = spare_bytes
        self._folder = folder
        self._checked_s = 0.0
        self._latest: dict[str, Any] = {}

    def __call__(self, share: float, detail: str = "", /) -> None:
        self._latest = {"progress": min(max(float(share), 0), 1), "detail": detail}
        if time.monotonic() - self._checked_s < _CHECK_DISK_EVERY_S:
            return
        self._checked_s = time.monotonic()
        if shutil.disk_usage(self._folder).free < self._spare_bytes:
            raise UnavailableError(
                "The hub's disk has under 1 GB left, which is kept for recording. Free some."
            )

    def keep_stored(self, database: Database, build: Build) -> None:
        """Until the process ends. On a thread, as the build may report while it locks SQLite."""
        stored: dict[str, Any] = {}
        while True:
            time.sleep(_STORE_EVERY_S)
            if (latest := self._latest) != stored:
                with suppress(DatabaseAwayError), database.write() as tx:
                    detail = latest["detail"].replace("\0", "")
                    builds.advance(tx, build, progress=latest["progress"], detail=detail)
                stored = latest


def run_build(database_url: str, settings: Settings, build: Build) -> dict[str, Any]:
    """Gives the fields of the finished build."""
    folder = settings.data_folder() / "builds" / build.id
    progress = _ProgressReporter(folder, 0 if build.kind == "withdrawal" else SPARE_BYTES)
    with closing(Database(database_url)) as database:
        with database.write() as tx:
            if not builds.begin(tx, build, os.getpid()):
                raise ConflictError(f"The {build.kind} was cancelled.")
        folder.mkdir(parents=True, exist_ok=True)
        progress(0)
        threading.Thread(target=progress.keep_stored, args=(database, build), daemon=True).start()
        work = Work(database, settings, build.id, build.request, folder, progress)
        outcome: Outcome = call_by_name(_FUNCTIONS[build.kind], work)
    done = {"state": "done", "progress": 1.0, "detail": "", "result": outcome.result}
    if outcome.file:
        with outcome.file.open("r+b") as file:
            done["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        done |= {"file_name": outcome.file.name, "size": outcome.file.stat().st_size}
    return done

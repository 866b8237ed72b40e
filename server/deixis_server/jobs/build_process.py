"""One build, in the child process that a worker has started for it."""

import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from deixis.errors import UnavailableError
from deixis.fields import new_id
from deixis_server.jobs.build_files import BuildFiles, UnfitWorkerError
from deixis_server.jobs.child_process import call_by_name
from deixis_server.jobs.work import SPARE_BYTES, Outcome, Work
from deixis_server.settings import Settings
from deixis_server.storage import builds, services
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database, DatabaseAwayError

_FUNCTIONS = {
    "export": "deixis_server.datasets.exports:build",
    "release": "deixis_server.datasets.releases.build:build",
    "rendering": "deixis_server.datasets.releases.pictures:build",
    "import": "deixis_server.datasets.imports.build:build",
    "withdrawal": "deixis_server.datasets.privacy.erasure:build",
}
_CHECK_DISK_EVERY_S = 0.2
_LOOK_S = 0.5


def run_build(
    database_url: str, settings: Settings, build: Build, files: BuildFiles
) -> dict[str, Any] | None:
    """Gives the fields of the finished build, or None if it was cancelled before it began."""
    with closing(Database(database_url)) as database:
        return _BuildProcess(database, build, files).run(settings)


class _BuildProcess:
    def __init__(self, database: Database, build: Build, files: BuildFiles) -> None:
        self._database, self._build, self._files = database, build, files
        self._folder, self._key = files.root / build.id, secrets.token_hex(16)
        self._checked_s = 0.0
        self._progress: dict[str, Any] = {"progress": 0.0, "detail": ""}

    def run(self, settings: Settings) -> dict[str, Any] | None:
        build, files = self._build, self._files
        with self._database.write() as tx:
            if not builds.begin(tx, build, files.worker, os.getpid(), self._key):
                return None
        needs_blender = build.request.get("request", {}).get("renderer") == "blender"
        if needs_blender and files.is_remote and not shutil.which(settings.blender):
            raise UnfitWorkerError("A release needs Blender, and this PC does not have it.")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._report(0)
        threading.Thread(target=self._store_progress, daemon=True).start()
        for number, file in enumerate(build.request.get("import", {}).get("files", ())):
            self._report(0, f"Fetching {file['name']}")
            files.fetch(build.id, self._key, Path(build.id, str(number), file["name"]))
        settings = settings.model_copy(update=build.request.get("settings"))
        given = self._database, settings, build.id, build.request, self._folder
        outcome: Outcome = call_by_name(_FUNCTIONS[build.kind], Work(*given, self._report, self))
        done = {"state": "done", "progress": 1.0, "detail": "", "result": outcome.result}
        if file := outcome.file:
            sha256 = files.deliver(build.id, self._key, file)
            done |= {"file_name": file.name, "size": file.stat().st_size, "sha256": sha256}
        return done

    def count_workers(self) -> int:
        with self._database.read() as tx:
            return 1 + sum(name.startswith(services.BUILD_WORKER) for name in services.current(tx))

    def share(self, session_id: str, requests: Sequence[dict[str, Any]]) -> Iterator[Path]:
        parent = {"parent": self._build.id}
        parts = [
            Build(new_id(), "rendering", each | parent, [session_id], time.time_ns())
            for each in requests
        ]
        with self._database.write() as tx:
            for part in parts:
                builds.add(tx, part)
        return self._collect([each.id for each in parts])

    def _collect(self, part_ids: list[str]) -> Iterator[Path]:
        for part_id in part_ids:
            while True:
                with self._database.read() as tx:
                    part = builds.get(tx, part_id)
                if part.state not in builds.UNFINISHED:
                    break
                self._progress = self._progress | {
                    "detail": f"Views, on several workers ({part.progress:.0%})"
                }
                time.sleep(_LOOK_S)
            if part.file_name:
                yield self._files.fetch(self._build.id, self._key, Path(part.id, part.file_name))

    def _report(self, share: float, detail: str = "", /) -> None:
        self._progress = {
            "progress": min(max(float(share), 0), 1),
            "detail": detail.replace("\0", ""),
        }
        if time.monotonic() - self._checked_s < _CHECK_DISK_EVERY_S:
            return
        self._checked_s = time.monotonic()
        # An erasure frees the disk, so it must run also when that is full.
        if self._build.kind != "withdrawal" and shutil.disk_usage(self._folder).free < SPARE_BYTES:
            if self._files.is_remote:
                raise UnfitWorkerError("This PC's disk has under 1 GB left. Free some.")
            raise UnavailableError(
                "The hub's disk has under 1 GB left, which is kept for recording. Free some."
            )

    def _store_progress(self) -> None:
        """On a thread of its own, because the build may report while it holds SQLite's lock."""
        stored = self._progress
        while True:
            time.sleep(_LOOK_S)
            # The hub cannot kill a process on another PC, so that one must keep asking.
            if self._progress != stored or self._files.is_remote:
                stored = self._progress
                with suppress(DatabaseAwayError), self._database.write() as tx:
                    if not builds.advance(tx, self._build, **stored):
                        os._exit(1)  # It was cancelled, or another worker has taken it over.

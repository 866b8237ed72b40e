"""The hub's side of builds: it stores their orders, starts its worker, and serves their files."""

import logging
import math
import secrets
import shutil
import threading
import time
from collections.abc import AsyncIterable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from anyio import open_file, to_thread

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError, first_line
from deixis.fields import new_id
from deixis_server.datasets.privacy.erasure import vacuum_due_in_s
from deixis_server.jobs.build_files import BuildFiles, synced_sha256
from deixis_server.jobs.child_process import call_by_name, run_in_child
from deixis_server.jobs.work import SPARE_BYTES
from deixis_server.settings import Settings
from deixis_server.storage import builds, imported
from deixis_server.storage.builds import HUB_WORKER, Build, Kind
from deixis_server.storage.database import Database

log = logging.getLogger(__name__)

_WORKER = "deixis_server.jobs.build_worker:run"
_KEPT_NS = 24 * 3600 * SECOND_NS
_BUSY_S, _IDLE_S, _RETRY_S = 0.5, 600, 5


class BuildQueue:
    def __init__(
        self, database: Database, settings: Settings, after_import: Callable[[], None]
    ) -> None:
        self._database = database
        self._after_import = after_import
        self._settings = settings
        self._root = settings.data_folder() / "builds"
        self._wake, self._closed = threading.Event(), threading.Event()
        self._changing = threading.Lock()
        self._due: dict[str, Kind] | None = None
        self._supervisor: threading.Thread | None = None
        self._worker: psutil.Process | None = None
        self._worker_failure = "", -math.inf

    def start(self) -> None:
        threading.Thread(target=self._serve, name="builds", daemon=True).start()

    def close(self) -> None:
        """A build that is cut off runs again at the next start."""
        self._closed.set()
        self.wake()
        # The worker first, or it would store the death of a build's process as a failure.
        _kill(self._processes())

    def folder(self, build_id: str) -> Path:
        (folder := self._root / build_id).mkdir(parents=True, exist_ok=True)
        return folder

    def submit(
        self,
        kind: Kind,
        request: dict[str, Any],
        session_ids: Iterable[str] = (),
        build_id: str | None = None,
    ) -> Build:
        build = Build(build_id or new_id(), kind, request, list(session_ids), time.time_ns())
        with self._database.write() as tx:
            builds.add(tx, build)
        self.wake()
        return build

    def wake(self) -> None:
        """Call it after storing a build."""
        self._wake.set()

    def get(self, build_id: str) -> Build:
        with self._database.read() as tx:
            build = builds.get(tx, build_id)
        if build.state in builds.UNFINISHED:
            failure, at_s = self._worker_failure
            is_recent = time.monotonic() - at_s < 2 * _RETRY_S
            return replace(build, result={}, detail=failure if is_recent else build.detail)
        if build.state == "failed" or build.kind == "import":  # It has no file to keep.
            shutil.rmtree(self._root / build.id, ignore_errors=True)
        if build.kind == "import":  # Whoever learns that it has ended may press Record at once.
            self._after_import()
        return build

    def renew(self, build: Build) -> Build:
        """Deletes the file of one that is done, and has it built again under the same id."""
        anew = Build(build.id, build.kind, build.request, build.session_ids, time.time_ns())
        with self._changing:
            if (now := self.get(build.id)) != build:  # Another request was first.
                return now
            shutil.rmtree(self._root / build.id, ignore_errors=True)
            with self._database.write() as tx:
                builds.remove(tx, [build.id])
                builds.add(tx, anew)
        self.wake()
        return anew

    def file(self, build_id: str) -> tuple[Build, Path]:
        build = self.get(build_id)
        if build.state != "done":
            advice = build.detail or f"Wait until GET /api/v1/builds/{build.id} says done."
            raise ConflictError(f"That {build.kind} is {build.state}. {advice}")
        if not (path := self._root / build.id / (build.file_name or "")).is_file():
            raise NotFoundError(f"That {build.kind} has no file in {path.parent}.")
        return build, path

    def input_file(self, build_id: str, key: str, path: str) -> Path:
        """For the worker that runs the build: an upload, or the file of one of its parts."""
        files = self._running(build_id, key).request.get("import", {}).get("files", ())
        if path in (f"{build_id}/{number}/{file['name']}" for number, file in enumerate(files)):
            return self._root / path
        part, file = self.file(path.partition("/")[0])
        if part.request.get("parent") != build_id:
            raise NotFoundError("That file is no input of this build.")
        return file

    async def receive_output(
        self, build_id: str, key: str, name: str, sha256: str, parts: AsyncIterable[bytes]
    ) -> None:
        """From the worker that runs the build."""

        def begin() -> Path:
            with self._changing:
                self._running(build_id, key)
                return self.folder(build_id) / f"{key}.partial"

        def finish(path: Path) -> None:
            if synced_sha256(path) != sha256:
                raise BadInputError(f"{name} was damaged on its way to the hub.")
            with self._changing:
                self._running(build_id, key)
                # An attempt that was cut off may have left what has been refused since.
                for left in set(path.parent.iterdir()) - {path}:
                    shutil.rmtree(left) if left.is_dir() else left.unlink()
                path.replace(path.with_name(name))

        partial = await to_thread.run_sync(begin)
        try:
            async with await open_file(partial, "wb") as file:
                async for part in parts:
                    if shutil.disk_usage(self._root).free < SPARE_BYTES:
                        raise UnavailableError("The hub's disk has under 1 GB left. Free some.")
                    await file.write(part)
            await to_thread.run_sync(finish, partial)
        finally:
            partial.unlink(missing_ok=True)

    def _running(self, build_id: str, key: str) -> Build:
        with self._database.read() as tx:
            build = builds.get(tx, build_id)
        own_key = build.result["key"] if build.state == "running" else ""
        if not (own_key and secrets.compare_digest(own_key.encode(), key.encode())):
            raise ConflictError(f"That {build.kind} is not being built by this worker.")
        return build

    def discard(self, build_ids: Collection[str]) -> None:
        """With their files, also if they are running."""
        with self._changing:
            with self._database.write() as tx:
                pids = builds.cancel(tx, build_ids)
            _kill([each for each in self._processes() if each.pid in pids])
            for build_id in build_ids:
                with suppress(FileNotFoundError):
                    shutil.rmtree(self._root / build_id)
            with self._database.write() as tx:
                builds.remove(tx, build_ids)

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            if worker := self._worker:
                return [worker, *worker.children()]
        return []

    def _serve(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            try:
                wait_s = self._tend()
            except Exception as error:
                wait_s = _RETRY_S
                if not self._closed.is_set():
                    log.error("Nothing can be built for now: %s", first_line(error))
            self._wake.wait(wait_s)

    def _tend(self) -> float:
        """Gives the time until it is next needed."""
        if self._due is None:  # The hub has just started.
            with self._database.write() as tx:
                builds.retry_withdrawals(tx)  # Users cannot ask for one twice.
        with self._database.read() as tx:
            due = {each.id: each.kind for each in builds.unfinished(tx)}
        if self._due is None and "import" not in due.values():
            imported.discard_loose(self._database)
        if due != self._due or not due:
            self._delete_leftovers()
        if "import" in (kind for key, kind in (self._due or {}).items() if key not in due):
            self._after_import()
        self._due = due
        if due and not (self._supervisor and self._supervisor.is_alive()):
            self._supervisor = threading.Thread(target=self._run_worker, name="worker", daemon=True)
            self._supervisor.start()
        if not (wait_s := vacuum_due_in_s(self._database, self._settings)):
            self.submit("withdrawal", {})
        return min(wait_s, _BUSY_S if due else _IDLE_S)

    def _delete_leftovers(self) -> None:
        with self._database.read() as tx:
            expired = builds.expired(tx, time.time_ns() - _KEPT_NS)
            parts, fileless = builds.leftovers(tx)
        for build_id in fileless:
            shutil.rmtree(self._root / build_id, ignore_errors=True)
        for build_id in {*expired, *parts}:
            try:
                self.discard([build_id])
            except OSError as error:
                log.warning("The file of an old build cannot be deleted: %s", error)

    def _run_worker(self) -> None:
        """The worker ends when it has had nothing to do for a while."""

        def note(pid: int) -> None:
            self._worker = psutil.Process(pid)
            if self._closed.is_set():
                self.close()

        try:
            arguments = (
                _WORKER,
                self._database.url,
                self._settings,
                BuildFiles(HUB_WORKER, self._root),
            )
            run_in_child("The hub's worker", call_by_name, *arguments, on_start=note)
        except Exception as error:
            if not self._closed.is_set():
                failure = f"{first_line(error)} The worker will start again."
                if failure != self._worker_failure[0]:
                    log.error("%s", failure)
                self._worker_failure = failure, time.monotonic()
                self._closed.wait(_RETRY_S)


def _kill(processes: list[psutil.Process]) -> None:
    """Returns when they can write nothing more. Their parents collect their exit codes."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.005)

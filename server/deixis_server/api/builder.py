"""Runs builds, each in a worker process, so that none costs the hub memory or a frame."""

import json
import logging
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError, NotFoundError, first_line
from deixis.fields import new_id
from deixis_server.child_process import limited
from deixis_server.imports.uploads import memory_limit_bytes
from deixis_server.priority import LOW_PRIORITY_FLAGS
from deixis_server.privacy.withdrawal import vacuum_due_in_s
from deixis_server.settings import Settings
from deixis_server.storage import builds, imported
from deixis_server.storage.builds import Build, Kind
from deixis_server.storage.database import Database

log = logging.getLogger(__name__)

_KEPT_NS = 24 * 3600 * SECOND_NS
_IDLE_S, _RETRY_S = 600, 5


@dataclass
class _Running:
    """Progress is kept here, since SQLite's one writer is needed for capture."""

    build: Build
    process: "subprocess.Popen[str]"


class Builder:
    """One build of each kind at a time: an export need not wait for a release."""

    def __init__(
        self, database: Database, settings: Settings, imported: Callable[[], None]
    ) -> None:
        self._database = database
        self._imported = imported
        self._settings = settings
        self._root = settings.data_folder() / "builds"
        self._wake = {kind: threading.Event() for kind in get_args(Kind)}
        self._running: dict[str, _Running] = {}
        self._changing = threading.Lock()
        self._closed = False
        self._started_wall_ns = time.time_ns()

    def start(self) -> None:
        for kind in self._wake:
            threading.Thread(target=self._serve, args=(kind,), name=kind, daemon=True).start()

    def close(self) -> None:
        """What is cut off stays queued for the next start."""
        with self._changing:
            self._closed = True
            self._kill(list(self._running))
        for wake in self._wake.values():
            wake.set()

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
        self.wake(kind)
        return build

    def wake(self, kind: Kind) -> None:
        self._wake[kind].set()

    def get(self, build_id: str) -> Build:
        if running := self._running.get(build_id):
            return running.build
        with self._database.read() as tx:
            return builds.get(tx, build_id)

    def renew(self, build: Build) -> Build:
        """Deletes the file of one that is done, and has it built again under the same id."""
        anew = Build(build.id, build.kind, build.request, build.session_ids, time.time_ns())
        with self._changing:
            if (now := self.get(build.id)) != build:  # Another request was first.
                return now
            with self._database.write() as tx:
                builds.remove(tx, [build.id])
                builds.add(tx, anew)
            shutil.rmtree(self._root / build.id, ignore_errors=True)
        self.wake(build.kind)
        return anew

    def file(self, build_id: str) -> tuple[Build, Path]:
        build = self.get(build_id)
        if build.state != "done":
            advice = build.detail or f"Wait until GET /api/v1/builds/{build.id} says done."
            raise ConflictError(f"That {build.kind} is {build.state}. {advice}")
        if not (path := self._root / build.id / (build.file_name or "")).is_file():
            raise NotFoundError(f"That {build.kind} has no file in {path.parent}.")
        return build, path

    def discard(self, build_ids: Collection[str]) -> None:
        """With their files, also if they are running."""
        with self._changing:
            self._kill(build_ids)
            for build_id in build_ids:
                with suppress(FileNotFoundError):
                    shutil.rmtree(self._root / build_id)
            with self._database.write() as tx:
                builds.remove(tx, build_ids)

    def _kill(self, build_ids: Iterable[str]) -> None:
        for build_id in build_ids:
            if running := self._running.pop(build_id, None):
                running.process.kill()
                running.process.wait()

    def _serve(self, kind: Kind) -> None:
        wake = self._wake[kind]
        while not self._closed:
            wake.clear()
            try:
                self._expire(kind)
                if kind == "import":  # The last may have been killed.
                    imported.discard_loose(self._database)
                if running := self._begin(kind):
                    self._follow(running)
                elif kind != "withdrawal":
                    wake.wait(_IDLE_S)
                elif wait_s := vacuum_due_in_s(self._database, self._settings):
                    wake.wait(min(wait_s, _IDLE_S))
                else:
                    self.submit(kind, {})
            except Exception as error:
                if not self._closed:
                    log.error("No %s can be built for now: %s", kind, first_line(error))
                    wake.wait(_RETRY_S)

    def _expire(self, kind: Kind) -> None:
        with self._database.read() as tx:
            known = {each.id: each for each in builds.oldest_first(tx)}
        since_ns = time.time_ns() - _KEPT_NS
        states = {"release": ("failed",), "withdrawal": ("done",)}.get(kind, ("failed", "done"))
        ended = [each for each in known.values() if each.kind == kind and each.state in states]
        if old := [each.id for each in ended if each.changed_wall_ns < since_ns]:
            self.discard(old)

    def _begin(self, kind: Kind) -> _Running | None:
        with self._changing:
            with self._database.read() as tx:
                queued = [b for b in builds.oldest_first(tx) if self._is_due(b)]
            if self._closed or not (build := next((b for b in queued if b.kind == kind), None)):
                return None
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "deixis_server.jobs.build"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                creationflags=LOW_PRIORITY_FLAGS,
            )
            self._running[build.id] = _Running(replace(build, state="running"), process)
            return self._running[build.id]

    def _is_due(self, build: Build) -> bool:
        """Nobody could ask again for a withdrawal that failed, so each start of the hub does."""
        failed_before = build.state == "failed" and build.changed_wall_ns < self._started_wall_ns
        return build.state == "queued" or (build.kind == "withdrawal" and failed_before)

    def _follow(self, running: _Running) -> None:
        build, process = running.build, running.process
        assert process.stdin
        assert process.stdout
        said: dict[str, Any] = {}
        most_bytes = memory_limit_bytes(build.request) if build.kind == "import" else sys.maxsize
        with suppress(BrokenPipeError), process, limited(process.pid, most_bytes) as passed:
            print(json.dumps(self._order(build)), file=process.stdin, flush=True)
            for line in process.stdout:
                if "state" not in (said := json.loads(line)):
                    running.build = replace(build, **said)
        if "state" not in said:
            detail = f"Its process died (code {process.returncode}). Is the hub's PC out of memory?"
            if passed:
                detail = (
                    f"Reading its files takes {passed[0]}. Check that they are not damaged, or "
                    "import fewer at once."
                )
            said = {"state": "failed", "detail": detail}
        with self._changing:
            if build.id not in self._running:
                return
            try:
                if build.kind == "import":
                    self._imported()
                if said["state"] == "failed":
                    said["detail"] = said["detail"].replace("\0", "")
                    log.warning("The %s %s failed: %s", build.kind, build.id, said["detail"])
                    shutil.rmtree(self._root / build.id, ignore_errors=True)
                with self._database.write() as tx:
                    builds.update(tx, build.id, changed_wall_ns=time.time_ns(), **said)
            finally:
                del self._running[build.id]

    def _order(self, build: Build) -> dict[str, Any]:
        secret = {"database_url", "token", "llm_key", "label_studio_token"}
        return {
            "id": build.id,
            "kind": build.kind,
            "request": build.request,
            "folder": str(self.folder(build.id)),
            "database_url": self._database.url,
            "settings": self._settings.model_dump(mode="json", exclude=secret),
        }

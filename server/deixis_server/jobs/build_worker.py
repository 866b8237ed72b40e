"""Runs builds as DBOS workflows, each in a child process, for the hub or for `deixis worker`.

A child can be killed or limited in memory by itself, and gives all its memory back.
"""

import logging
import math
import shutil
import time
from contextlib import closing, suppress
from typing import get_args

from dbos import DBOS, SetWorkflowID

import deixis
from deixis.errors import DeixisError, first_line
from deixis_server.jobs import engine
from deixis_server.jobs.build_files import BuildFiles, UnfitWorkerError
from deixis_server.jobs.build_process import run_build
from deixis_server.jobs.child_process import MAX_CHILD_BYTES, run_in_child
from deixis_server.settings import Settings
from deixis_server.storage import builds, imported, services
from deixis_server.storage.builds import Build, Kind
from deixis_server.storage.database import Database, DatabaseAwayError

log = logging.getLogger(__name__)

_LOOK_S, _SWEEP_S, _IDLE_S = 0.1, 3, 120
_KINDS = list(get_args(Kind))


def run(database_url: str, settings: Settings, files: BuildFiles) -> None:
    """The hub's worker returns when it has been idle for a while."""
    with closing(Database(database_url)) as database:
        _BuildWorker(database, settings, files).run()


class _BuildWorker:
    def __init__(self, database: Database, settings: Settings, files: BuildFiles) -> None:
        self._database, self._settings, self._files = database, settings, files
        self._unfitness: UnfitWorkerError | None = None

        @DBOS.step(name="build_step")
        def step(build_id: str, queued_wall_ns: int) -> None:
            with suppress(DatabaseAwayError):  # The sweep will queue the build again.
                with database.read() as tx:
                    due = {(b.id, b.changed_wall_ns): b for b in builds.unfinished(tx)}
                if (build := due.get((build_id, queued_wall_ns))) and build.state == "queued":
                    self._attempt(build)

        @DBOS.workflow(name="build")
        def workflow(build_id: str, queued_wall_ns: int) -> None:
            step(build_id, queued_wall_ns)

        self._workflow = workflow

    def run(self) -> None:
        # Each kind has a queue, so that an export need not wait for a release. An erasure also
        # cleans the hub's data folder, which no other worker can reach.
        kinds = [each for each in _KINDS if not (self._files.is_remote and each == "withdrawal")]
        self._report()
        engine.launch(self._database, self._files.worker, kinds, one_in_all=["import"])
        swept: set[str] = set()
        swept_s = busy_s = time.monotonic()
        while self._files.is_remote or time.monotonic() - busy_s < _IDLE_S:
            if self._unfitness:
                raise self._unfitness
            with suppress(DatabaseAwayError):
                with self._database.read() as tx:
                    due = {f"build-{b.id}-{b.changed_wall_ns}": b for b in builds.unfinished(tx)}
                if due.keys() != swept or time.monotonic() - swept_s > _SWEEP_S:
                    swept, swept_s = set(due), time.monotonic()
                    self._report()
                    self._sweep(due, kinds)
            busy_s = time.monotonic() if swept else busy_s
            time.sleep(5 * _LOOK_S if self._files.is_remote else _LOOK_S)

    def _report(self) -> None:
        if self._files.is_remote:
            own = services.Service(name=self._files.worker, state="ready")
            with self._database.write() as tx:
                services.report(tx, own)

    def _sweep(self, due: dict[str, Build], kinds: list[str]) -> None:
        """Queues each due build that no living worker will finish."""
        listed = DBOS.list_workflows(queue_name=_KINDS, load_input=False, load_output=False)
        with self._database.read() as tx:
            workers = {builds.HUB_WORKER, *services.current(tx)}
        living = {
            each.workflow_id
            for each in listed
            if each.app_version == deixis.__version__
            if each.status == "ENQUEUED"
            or (each.status == "PENDING" and each.executor_id in workers)
        }
        if dead := [each.workflow_id for each in listed if each.workflow_id not in living]:
            DBOS.delete_workflows(dead)
        for name, build in due.items():
            if name not in living and build.state == "running":
                with self._database.write() as tx:
                    builds.queue_again(tx, build)
            elif name not in living:
                with SetWorkflowID(name):
                    arguments = build.id, build.changed_wall_ns
                    DBOS.enqueue_workflow(build.kind, self._workflow, *arguments)
        for kind in {each.kind for each in due.values()}.intersection(kinds):
            DBOS.wake_queue(kind)

    def _attempt(self, build: Build) -> None:
        database, folder, most_bytes = self._database, self._files.root / build.id, math.inf
        if build.kind == "import":
            # Samples pass through in blocks, but each frame's time is kept.
            sizes = (file["size"] for file in build.request["import"]["files"])
            most_bytes = MAX_CHILD_BYTES + sum(sizes) // 5
            imported.discard_loose(database)  # A worker may have died in an earlier import.
        try:
            arguments = database.url, self._settings, build, self._files
            ended = run_in_child(f"The {build.kind}", run_build, *arguments, most_bytes=most_bytes)
        except UnfitWorkerError as error:
            self._unfitness, ended = error, None
        except Exception as error:
            detail = first_line(error).replace("\0", "")
            if not isinstance(error, DeixisError):
                log.exception("The %s %s met an unexpected error.", build.kind, build.id)
                detail = f"Unexpected: {detail}. See the log of the hub or worker."
            ended = {"state": "failed", "detail": detail, "result": {}}
        if self._files.is_remote:
            shutil.rmtree(folder, ignore_errors=True)
        if ended is None:
            return
        with database.read() as tx:
            now = [each for each in builds.unfinished(tx) if each.id == build.id]
        if now and now[0].changed_wall_ns != build.changed_wall_ns:
            return  # Another worker has taken it over.
        if build.kind == "import":
            imported.discard_loose(database)
        with database.write() as tx:
            is_stored = builds.advance(tx, build, changed_wall_ns=time.time_ns(), **ended)
        if is_stored and ended["state"] == "failed":
            log.warning("The %s %s failed: %s", build.kind, build.id, ended["detail"])

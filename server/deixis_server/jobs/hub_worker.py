"""The hub's own worker: it runs each build as a DBOS workflow, in a child process.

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
from deixis_server.jobs.build_process import run_build
from deixis_server.jobs.child_process import MAX_CHILD_BYTES, run_in_child
from deixis_server.settings import Settings
from deixis_server.storage import builds, imported
from deixis_server.storage.builds import Build, Kind
from deixis_server.storage.database import Database, DatabaseAwayError

log = logging.getLogger(__name__)

_LOOK_S, _SWEEP_S, _IDLE_S = 0.1, 5, 120
# One build of each kind runs at a time, so an export need not wait for a release.
_QUEUES = list(get_args(Kind))


def run(database_url: str, settings: Settings) -> None:
    with closing(Database(database_url)) as database:

        @DBOS.step(name="build_step")
        def step(build_id: str, queued_wall_ns: int) -> None:
            with suppress(DatabaseAwayError):  # The sweep will queue the build again.
                with database.read() as tx:
                    due = {(b.id, b.changed_wall_ns): b for b in builds.unfinished(tx)}
                if build := due.get((build_id, queued_wall_ns)):
                    _attempt(database, settings, build)

        @DBOS.workflow(name="build")
        def workflow(build_id: str, queued_wall_ns: int) -> None:
            step(build_id, queued_wall_ns)

        engine.launch(database, "deixis:hub", _QUEUES)
        due: dict[str, Build] = {}
        swept: set[str] = set()
        swept_s = time.monotonic()
        while due or time.monotonic() - swept_s < _IDLE_S:
            with suppress(DatabaseAwayError), database.read() as tx:
                due = {f"build-{b.id}-{b.changed_wall_ns}": b for b in builds.unfinished(tx)}
            if due.keys() != swept or (due and time.monotonic() - swept_s > _SWEEP_S):
                swept, swept_s, living = set(due), time.monotonic(), _living_workflows()
                for name, build in due.items():
                    if name not in living:
                        with SetWorkflowID(name):
                            arguments = build.id, build.changed_wall_ns
                            DBOS.enqueue_workflow(build.kind, workflow, *arguments)
                    DBOS.wake_queue(build.kind)
            time.sleep(_LOOK_S)
        DBOS.destroy()


def _living_workflows() -> set[str]:
    """The others are deleted, so that a build which is still due is queued again."""
    listed = DBOS.list_workflows(queue_name=_QUEUES, load_input=False, load_output=False)
    living = {
        each.workflow_id
        for each in listed
        if each.status in ("ENQUEUED", "PENDING") and each.app_version == deixis.__version__
    }
    if dead := [each.workflow_id for each in listed if each.workflow_id not in living]:
        DBOS.delete_workflows(dead)
    return living


def _attempt(database: Database, settings: Settings, build: Build) -> None:
    most_bytes = math.inf
    if build.kind == "import":
        # Samples pass through in blocks, but each frame's time is kept.
        files = build.request["import"]["files"]
        most_bytes = MAX_CHILD_BYTES + sum(file["size"] for file in files) // 5
        imported.discard_loose(database)  # The worker may have died in an earlier import.
    try:
        arguments = database.url, settings, build
        ended = run_in_child(f"The {build.kind}", run_build, *arguments, most_bytes=most_bytes)
    except DeixisError as error:
        ended = {"state": "failed", "detail": first_line(error)}
    if build.kind == "import":
        imported.discard_loose(database)
    if ended["state"] == "failed":
        ended |= {"detail": ended["detail"].replace("\0", ""), "result": {}}
        shutil.rmtree(settings.data_folder() / "builds" / build.id, ignore_errors=True)
    with database.write() as tx:
        is_stored = builds.advance(tx, build, changed_wall_ns=time.time_ns(), **ended)
    if is_stored and ended["state"] == "failed":
        log.warning("The %s %s failed: %s", build.kind, build.id, ended["detail"])

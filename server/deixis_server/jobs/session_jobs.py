"""Runs a job on a session as a DBOS workflow, and queues the jobs that are due.

DBOS resumes a workflow only under the same worker name and version. So our stored jobs say what is
due, and a sweep queues again whatever no living worker will finish.
"""

import logging
from collections.abc import Callable, Mapping

from dbos import DBOS, SetWorkflowID

import deixis
from deixis.errors import ConflictError, DeixisError, first_line
from deixis_server.annotation.speech.segmentation import Checkpoint
from deixis_server.session.model import Session, Sessions
from deixis_server.storage import services
from deixis_server.storage.database import DatabaseAwayError, Transaction
from deixis_server.storage.jobs import Job, Jobs

log = logging.getLogger(__name__)

# A step does only what is left, and returns whether it has more to do.
Step = Callable[[Session, Checkpoint], bool]


class _TakenOverError(ConflictError):
    """The job has ended, or has been given to another attempt."""


def worker_service(name: str) -> str:
    return services.WORKER + name


class SessionJob:
    def __init__(
        self,
        name: str,
        queue: str,
        sessions: Sessions,
        jobs: Jobs,
        sessions_due: Callable[[Transaction], dict[str, int]],
        steps: Mapping[str, Step],
    ) -> None:
        self.name = name
        self.queue = queue
        self._sessions = sessions
        self._database = sessions.database
        self._jobs = jobs
        self._sessions_due = sessions_due
        self._steps = steps
        self._last_due: dict[str, int] = {}

    def register(self) -> None:
        @DBOS.step(name=f"{self.name}_step")
        def run(step: str, session_id: str, attempt: int) -> bool | None:
            return self._attempt(self._steps[step], session_id, attempt)

        @DBOS.workflow(name=f"{self.name}_session", max_recovery_attempts=5)
        def workflow(session_id: str, attempt: int) -> None:
            for step in self._steps:
                while more := run(step, session_id, attempt):
                    pass
                if more is None:
                    return

        self._workflow = workflow

    def sweep(self) -> None:
        with self._database.read() as tx:
            due = self._sessions_due(tx)
        # Late data comes in bursts, so a session waits until its revision is the same in two
        # sweeps.
        settled = [
            session for session, revision in due.items() if self._last_due.get(session) == revision
        ]
        self._last_due = due
        for session_id in settled:
            with self._database.write() as tx:
                self._jobs.queue(tx, session_id, due[session_id])
        with self._database.read() as tx:
            jobs, living = self._jobs.unfinished(tx), services.current(tx)
        versions = {s.message for s in living.values() if s.name.startswith(services.WORKER)}
        for job in jobs:
            status = DBOS.get_workflow_status(self._workflow_id(job))
            if status is None:
                with SetWorkflowID(self._workflow_id(job)):
                    DBOS.enqueue_workflow(self.queue, self._workflow, job.session_id, job.attempt)
            elif status.status == "MAX_RECOVERY_ATTEMPTS_EXCEEDED":
                self._fail(job.session_id, job.attempt, "The worker keeps dying on this session.")
            elif (
                status.status not in ("ENQUEUED", "PENDING")
                or (status.app_version or deixis.__version__) not in versions
                or (
                    status.status == "PENDING"
                    and worker_service(status.executor_id or "") not in living
                )
            ):
                with self._database.write() as tx:
                    again = self._jobs.queue_again(tx, job)
                if again:
                    DBOS.cancel_workflow(status.workflow_id)

    def _workflow_id(self, job: Job) -> str:
        return f"{self.name}-{job.session_id}-{job.attempt}"

    def _attempt(self, step: Step, session_id: str, attempt: int) -> bool | None:
        """Returns None to end the workflow, if the job has failed or was taken over."""

        def checkpoint(tx: Transaction, progress: float) -> None:
            changes = {"state": "running", "progress": progress}
            if not self._jobs.advance(tx, session_id, attempt, changes):
                raise _TakenOverError

        try:
            return step(self._sessions.open(session_id), checkpoint)
        except _TakenOverError:
            return None
        except DatabaseAwayError:
            raise  # The sweep will queue the job again.
        except Exception as error:
            foreseen = isinstance(error, DeixisError)
            log.error(
                "The %s job of %s failed: %s", self.queue, session_id, error, exc_info=not foreseen
            )
            self._fail(session_id, attempt, first_line(error))
            return None

    def _fail(self, session_id: str, attempt: int, detail: str) -> None:
        with self._database.write() as tx:
            self._jobs.advance(tx, session_id, attempt, {"state": "failed", "detail": detail})

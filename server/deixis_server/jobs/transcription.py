"""The job that finds a session's speech, transcribes it, and plans its correction tasks."""

import logging
from collections.abc import Sequence

from dbos import DBOS

from deixis_server.annotation.label_studio.transcript_planning import plan_tasks
from deixis_server.annotation.speech import segmentation
from deixis_server.annotation.speech.segmentation import Checkpoint
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.jobs import engine
from deixis_server.jobs.session_jobs import SessionJob
from deixis_server.session.model import Session, Sessions
from deixis_server.storage import reference_jobs, speech_jobs

log = logging.getLogger(__name__)


class Transcription:
    """A process can have only one, because it launches DBOS. It also runs the `later` jobs."""

    def __init__(
        self,
        sessions: Sessions,
        transcriber: Transcriber,
        worker_name: str,
        later: Sequence[SessionJob] = (),
    ) -> None:
        self._database = sessions.database
        self._transcriber = transcriber
        steps = {"find": self._find, "recognise": self._recognise, "plan": self._finish}
        jobs, due = speech_jobs.JOBS, speech_jobs.sessions_due
        self._jobs = [SessionJob("transcribe", "speech", sessions, jobs, due, steps), *later]
        for job in self._jobs:
            job.register()
        # Each kind of job has its own queue, so that a long one does not delay another kind.
        engine.launch(self._database, worker_name, [job.queue for job in self._jobs])

    def close(self) -> None:
        DBOS.destroy()

    def sweep(self) -> None:
        for job in self._jobs:
            job.sweep()

    def _find(self, session: Session, checkpoint: Checkpoint) -> bool:
        log.info("Transcribing %s, take %d.", session.details.name, session.details.take)
        with self._database.write() as tx:
            checkpoint(tx, 0.0)
        segmentation.find_utterances(session.recording, self._transcriber, checkpoint)
        return False

    def _recognise(self, session: Session, checkpoint: Checkpoint) -> bool:
        vocabulary = session.object_names.vocabulary
        return segmentation.recognise_next(
            session.recording, self._transcriber, checkpoint, vocabulary
        )

    def _finish(self, session: Session, checkpoint: Checkpoint) -> bool:
        with self._database.write() as tx:
            checkpoint(tx, 1.0)
            plan_tasks(tx, session.recording)
            speech_jobs.finish(tx, session.id)
            reference_jobs.mark(tx, session.id)
        log.info("Transcribed %s, take %d.", session.details.name, session.details.take)
        return False

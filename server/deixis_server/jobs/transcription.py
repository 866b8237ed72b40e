"""The stage that finds a session's speech, writes it down, and plans its correction."""

import logging
from collections.abc import Callable, Sequence

from dbos import DBOS

from deixis_server.annotation.label_studio.transcript_planning import plan_tasks
from deixis_server.annotation.speech import segmentation
from deixis_server.annotation.speech.segmentation import Checkpoint
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.jobs import engine
from deixis_server.jobs.session_jobs import SessionJob
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import reference_jobs, speech_jobs
from deixis_server.storage.database import Database

log = logging.getLogger(__name__)


class Transcription:
    """DBOS is one to a process, and so is this. It runs the `later` stages too."""

    def __init__(
        self,
        database: Database,
        transcriber: Transcriber,
        worker_name: str,
        vocabulary_of: Callable[[Recording], Sequence[str]] = lambda _: (),
        later: Sequence[SessionJob] = (),
    ) -> None:
        self._database = database
        self._transcriber = transcriber
        self._vocabulary_of = vocabulary_of
        steps = {"find": self._find, "recognise": self._recognise, "plan": self._finish}
        jobs, due = speech_jobs.JOBS, speech_jobs.sessions_due
        self._stages = [SessionJob("transcribe", "speech", database, jobs, due, steps), *later]
        for stage in self._stages:
            stage.register()
        # Each stage has a queue, so that a long one does not hold up another.
        engine.launch(database, worker_name, [stage.queue for stage in self._stages])

    def close(self) -> None:
        DBOS.destroy()

    def sweep(self) -> None:
        for stage in self._stages:
            stage.sweep()

    def _find(self, recording: Recording, checkpoint: Checkpoint) -> bool:
        log.info("Transcribing %s, take %d.", recording.session.name, recording.session.take)
        with self._database.write() as tx:
            checkpoint(tx, 0.0)
        segmentation.find_chunks(recording, self._transcriber, checkpoint)
        return False

    def _recognise(self, recording: Recording, checkpoint: Checkpoint) -> bool:
        vocabulary = self._vocabulary_of(recording)
        return segmentation.recognise_next(recording, self._transcriber, checkpoint, vocabulary)

    def _finish(self, recording: Recording, checkpoint: Checkpoint) -> bool:
        with self._database.write() as tx:
            checkpoint(tx, 1.0)
            plan_tasks(tx, recording)
            speech_jobs.finish(tx, recording.session.id)
            reference_jobs.mark(tx, recording.session.id)
        log.info("Transcribed %s, take %d.", recording.session.name, recording.session.take)
        return False

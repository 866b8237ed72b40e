"""Transcribes the session that is recording, so that correction can begin before Stop.

It runs the same steps as the job after Stop, which then finds less to do.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from deixis.errors import ConflictError
from deixis_server.annotation.label_studio.transcript_planning import plan_tasks
from deixis_server.annotation.speech import segmentation
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.session.model import Session, Sessions
from deixis_server.storage import sessions, transcripts
from deixis_server.storage.database import Transaction

# Whisper takes as long for a few seconds as for a whole window, and recognises them less well.
ROUND_S = 20
# Opening a session gets slower as it grows, and reads the database that ingest is writing to.
_REST_PER_OPENING = 10


class LiveTranscription:
    def __init__(
        self,
        opener: Sessions,
        transcriber: Transcriber,
        clock_s: Callable[[], float] = time.monotonic,
    ) -> None:
        self._opener = opener
        self._database = opener.database
        self._transcriber = transcriber
        self._clock_s = clock_s
        self._due_s = -float("inf")

    def step(self) -> None:
        """Transcribes the new audio, if a round is due.

        After Stop, a round ends at its next write.
        """
        began_s = self._clock_s()
        if began_s < self._due_s:
            return
        with self._database.read() as tx:
            running = [s.id for s in sessions.newest_first(tx, 1) if s.state == "recording"]
        for session_id in running:
            session = self._opener.open(session_id)
            self._due_s = began_s + max(ROUND_S, _REST_PER_OPENING * (self._clock_s() - began_s))
            with suppress(ConflictError):
                self._catch_up(session)

    def _catch_up(self, session: Session) -> None:
        recording, session_id = session.recording, session.id

        def checkpoint(tx: Transaction, _progress: float) -> None:
            transcripts.lock(tx, session_id)
            if sessions.get(tx, session_id).state != "recording":
                raise ConflictError("The session has stopped, so its own job transcribes the rest.")

        segmentation.find_utterances(recording, self._transcriber, checkpoint)
        vocabulary = session.object_names.vocabulary
        while segmentation.recognise_next(recording, self._transcriber, checkpoint, vocabulary):
            pass
        with self._database.write() as tx:
            checkpoint(tx, 1.0)
            # An utterance that has a task is never transcribed, so tasks wait until all have text.
            if not segmentation.unrecognised(transcripts.of_session(tx, session_id)):
                plan_tasks(tx, recording)

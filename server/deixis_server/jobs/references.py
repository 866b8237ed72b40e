"""The job that aligns a session's words, proposes its references, and plans their tasks.

It runs again after every correction, and then redoes only what the correction has changed.
"""

from collections import Counter, defaultdict
from functools import cached_property

from deixis_server.annotation.label_studio import reference_planning
from deixis_server.annotation.references import agreement
from deixis_server.annotation.references.labels import StoredLabels, TaskContent
from deixis_server.annotation.references.phrase_finder import PhraseFinder
from deixis_server.annotation.references.proposals import Proposer
from deixis_server.annotation.references.verdicts import verified_of
from deixis_server.annotation.speech.aligner import Aligner
from deixis_server.annotation.speech.segmentation import Checkpoint
from deixis_server.annotation.speech.transcriber import to_model_rate
from deixis_server.jobs.session_jobs import SessionJob, Step
from deixis_server.session.cache import Cache
from deixis_server.session.model import Session, Sessions
from deixis_server.session.samples import audio
from deixis_server.session.samples.corrections import Corrections
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import spoken_utterances
from deixis_server.settings import Settings
from deixis_server.storage import (
    alignments,
    reference_jobs,
    reference_tasks,
    transcripts,
    utterance_labels,
)
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.database import Database
from deixis_server.storage.reference_tasks import ReferenceTask
from deixis_server.storage.transcripts import StoredUtterance


class Referencing:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self.steps: dict[str, Step] = {"align": self._align, "propose": self._propose}

    def job(self, sessions: Sessions) -> SessionJob:
        jobs, due = reference_jobs.JOBS, reference_jobs.sessions_due
        return SessionJob("reference", "references", sessions, jobs, due, self.steps)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self._settings)

    def _align(self, session: Session, checkpoint: Checkpoint) -> bool:
        recording, session_id = session.recording, session.id
        with self._database.write() as tx:
            checkpoint(tx, 0.0)
        with self._database.read() as tx:
            utterances = spoken_utterances(recording, transcripts.of_session(tx, session_id))
            known = alignments.of_session(tx, session_id)
        for done, utterance in enumerate(utterances, start=1):
            before = known.get(utterance.id)
            if (
                before
                and before.is_of(utterance.current)
                and (before.is_imported or before.model == self._settings.aligner_model)
            ):
                continue
            alignment = self._aligned(recording, utterance)
            with self._database.write() as tx:
                checkpoint(tx, done / len(utterances) / 2)
                alignments.save(tx, utterance.id, alignment)
        return False

    def _aligned(self, recording: Recording, utterance: StoredUtterance) -> StoredAlignment:
        first, end, text = (
            utterance.current.start_frame,
            utterance.current.end_frame,
            utterance.current.text,
        )
        rate_hz = audio.rate_hz(recording.stream(utterance.source.stream_id))
        sound = to_model_rate(audio.read_channel(recording, utterance.source, first, end), rate_hz)
        found = self._aligner.align(sound, text)

        def frame(time_s: float) -> int:
            return min(end, first + round(time_s * rate_hz))

        words = [
            StoredWord(w.word, frame(w.start_s), frame(w.end_s), w.estimated) for w in found.words
        ]
        model = self._settings.aligner_model
        return StoredAlignment(first, end, text, model, tuple(words), found.problem)

    def _propose(self, session: Session, checkpoint: Checkpoint) -> bool:
        recording, session_id = session.recording, session.id
        with self._database.read() as tx:
            utterances = transcripts.of_session(tx, session_id)
            aligned = alignments.of_session(tx, session_id)
            stored = utterance_labels.of_session(tx, session_id)
            tasks = reference_tasks.of_session(tx, session_id)
        rounds: dict[str, list[ReferenceTask]] = defaultdict(list)
        for task in sorted(tasks, key=lambda each: each.round):
            rounds[task.chunk_id].append(task)
        replies = Cache(self._database, self._settings.data_folder()).root / session_id / "replies"
        proposer = Proposer(session.scene, PhraseFinder(self._settings, replies))
        corrected = Corrections.of(session.details)
        nearby: dict[str | None, list[ReferenceTask]] = defaultdict(list)
        for utterance in utterances:
            nearby[utterance.task_id] += [
                task
                for task in rounds[utterance.id]
                if not reference_planning.is_of_another_room(task, proposer.labels, corrected)
            ]
        spoken, share = spoken_utterances(recording, utterances), self._settings.twice_share
        tally = agreement.tally_words(utterances) + sum(
            map(agreement.tally_task, tasks), Counter[str]()
        )
        for done, utterance in enumerate(spoken, start=1):
            alignment = aligned.get(utterance.id)
            if alignment is None or not alignment.is_of(utterance.current):
                continue  # It was corrected meanwhile, so the job will run again.
            tally["unaligned"] += bool(alignment.problem)
            verified, own = verified_of(utterance, nearby[utterance.task_id]), rounds[utterance.id]
            before = StoredLabels(**stored[utterance.id]) if utterance.id in stored else None
            labels = proposer.next(utterance, alignment, verified, before)
            audible = not audio.is_silence(recording.stream(utterance.source.stream_id))
            needed = audible and reference_planning.needs_annotator(
                utterance, labels, verified is not None
            )
            offer = (
                reference_planning.make_offer(proposer, utterance, alignment, labels)
                if needed
                else None
            )
            waiting = (
                TaskContent(**own[-1].offers[-1])
                if own and reference_planning.is_waiting(own[-1])
                else None
            )
            if labels is not before or offer != waiting:
                with self._database.write() as tx:
                    checkpoint(tx, (1 + done / len(spoken)) / 2)
                    utterance_labels.save(
                        tx, session_id, utterance.id, labels.model_dump(mode="json")
                    )
                    reference_planning.plan(tx, utterance, offer, own, share)
        wordless = stored.keys() - {utterance.id for utterance in spoken}
        with self._database.write() as tx:
            checkpoint(tx, 1.0)
            utterance_labels.remove(tx, wordless)
            for utterance in (each for each in utterances if each.id in wordless):
                reference_planning.plan(tx, utterance, None, rounds[utterance.id], share)
            reference_jobs.JOBS.finish(tx, session_id, tally=tally)
        return False

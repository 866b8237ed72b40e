"""Builds a transcript task for Label Studio: the clip's link, pre-filled regions and context."""

from typing import Any, get_args

from deixis.clocks import SECOND_NS
from deixis.fields import Role
from deixis_server.annotation.label_studio import personal_spans
from deixis_server.annotation.label_studio.transcript_form import (
    OTHER_SPEAKER,
    PREDICTION_VERSION,
    UNKNOWN_SPEAKER,
    Region,
    to_results,
)
from deixis_server.annotation.speech.hallucinations import REASONS
from deixis_server.session.name_finder import NameFinder
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import transcripts
from deixis_server.storage.sessions import StoredSession
from deixis_server.storage.tasks import Task

_CONTEXT_BEFORE_NS = 10 * SECOND_NS


def speakers(recording: Recording) -> list[str]:
    named = audio.speakers(recording)
    # With an unknown speaker, annotators can assign each region to a role.
    roles = get_args(Role) if UNKNOWN_SPEAKER in named else ()
    return list(dict.fromkeys([*named, *roles, OTHER_SPEAKER]))


def title_of(session: StoredSession, start_ns: int) -> str:
    minutes, seconds = divmod(max(0, start_ns) // SECOND_NS, 60)
    return f"{session.name}, take {session.take}, at {minutes}:{seconds:02}"


def _warning(utterances: list[transcripts.StoredUtterance]) -> str:
    if not utterances:
        return ". No speech was found here. Listen, and add any that this speaker says."
    reasons = [
        f"region {number} "
        + " and ".join(REASONS.get(flag, flag) for flag in utterance.current.flags)
        for number, utterance in enumerate(utterances, 1)
        if utterance.current.flags
    ]
    return f". Listen closely: {'; '.join(reasons)}." if reasons else ""


class Payloads:
    """Makes the tasks of one session."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        with recording.database.read() as tx:
            utterances = transcripts.of_session(tx, recording.session.id)
        timed = [
            (self._time_ns(utterance.source, utterance.current.start_frame), utterance)
            for utterance in utterances
            if not utterance.current.deleted
        ]
        self._utterances = sorted(timed, key=lambda pair: pair[0])
        self._names = NameFinder(utterance.current.text for _, utterance in timed)

    def make(self, task: Task, clip_url: str) -> dict[str, Any]:
        session = self._recording.session
        rate_hz = audio.rate_hz(self._recording.stream(task.source.stream_id))
        own = [utterance for _, utterance in self._utterances if utterance.task_id == task.id]
        regions = [
            Region(
                id=utterance.region_id,
                start_s=(utterance.current.start_frame - task.start_frame) / rate_hz,
                end_s=(utterance.current.end_frame - task.start_frame) / rate_hz,
                kind=utterance.current.kind,
                text=utterance.current.text,
                speaker=utterance.current.speaker,
            )
            for utterance in own
        ]
        end_ns = self._time_ns(task.source, task.end_frame)
        around = [
            f"{utterance.current.speaker}: "
            + (
                f"[region {own.index(utterance) + 1}]"
                if utterance in own
                else utterance.current.text
            )
            for start_ns, utterance in self._utterances
            if task.start_ns - _CONTEXT_BEFORE_NS <= start_ns < end_ns
        ]
        title = (
            f"{title_of(session, task.start_ns)}. Microphone: {task.speaker}"
            + ". Click each region, and choose its speaker" * (task.speaker == UNKNOWN_SPEAKER)
            + _warning(own)
        )
        names = personal_spans.proposed_regions(self._names, own, task.start_frame, rate_hz)
        data = {
            "title": f"{title.removesuffix('.')}. {personal_spans.PROPOSAL_HELP}"
            if names
            else title,
            "flags": " ".join(
                sorted({flag for utterance in own for flag in utterance.current.flags})
            ),
            "asr_text": " ".join(region.text for region in regions),
            "audio": clip_url,
            "context": "\n".join(["The talk around it, uncorrected:", *around]),
            "speakers": [{"value": speaker} for speaker in speakers(self._recording)],
            "asr_model": next((c.recognised.author for c in own if c.recognised), ""),
            "session_id": session.id,
            "hub_key": task.id,
        }
        prediction = {"model_version": PREDICTION_VERSION, "result": to_results(regions) + names}
        return {"data": data, "predictions": [prediction]}

    def _time_ns(self, source: transcripts.AudioSource, frame: int) -> int:
        return (
            self._recording.stream(source.stream_id).segment_near(source.run, frame).map.at(frame)
        )

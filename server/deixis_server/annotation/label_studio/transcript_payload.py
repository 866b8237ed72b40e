"""A task as Label Studio takes it: the clip's link, the pre-filled regions, and their context."""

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
    # Annotators can then say whose each region is.
    roles = get_args(Role) if UNKNOWN_SPEAKER in named else ()
    return list(dict.fromkeys([*named, *roles, OTHER_SPEAKER]))


def title_of(session: StoredSession, start_ns: int) -> str:
    minutes, seconds = divmod(max(0, start_ns) // SECOND_NS, 60)
    return f"{session.name}, take {session.take}, at {minutes}:{seconds:02}"


def _warning(chunks: list[transcripts.Chunk]) -> str:
    if not chunks:
        return ". No speech was found here. Listen, and add any that this speaker says."
    reasons = [
        f"region {number} " + " and ".join(REASONS.get(flag, flag) for flag in chunk.current.flags)
        for number, chunk in enumerate(chunks, 1)
        if chunk.current.flags
    ]
    return f". Listen closely: {'; '.join(reasons)}." if reasons else ""


class Payloads:
    """Makes the tasks of one session."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        with recording.database.read() as tx:
            chunks = transcripts.of_session(tx, recording.session.id)
        timed = [
            (self._time_ns(chunk.source, chunk.current.start_frame), chunk)
            for chunk in chunks
            if not chunk.current.deleted
        ]
        self._chunks = sorted(timed, key=lambda pair: pair[0])
        self._names = NameFinder(chunk.current.text for _, chunk in timed)

    def make(self, task: Task, clip_url: str) -> dict[str, Any]:
        session = self._recording.session
        rate_hz = audio.rate_hz(self._recording.stream(task.source.stream_id))
        own = [chunk for _, chunk in self._chunks if chunk.task_id == task.id]
        regions = [
            Region(
                id=chunk.region_id,
                start_s=(chunk.current.start_frame - task.start_frame) / rate_hz,
                end_s=(chunk.current.end_frame - task.start_frame) / rate_hz,
                kind=chunk.current.kind,
                text=chunk.current.text,
                speaker=chunk.current.speaker,
            )
            for chunk in own
        ]
        end_ns = self._time_ns(task.source, task.end_frame)
        around = [
            f"{chunk.current.speaker}: "
            + (f"[region {own.index(chunk) + 1}]" if chunk in own else chunk.current.text)
            for start_ns, chunk in self._chunks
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
            "flags": " ".join(sorted({flag for chunk in own for flag in chunk.current.flags})),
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

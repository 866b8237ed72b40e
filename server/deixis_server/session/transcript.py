"""A session's transcript: the current text of each utterance, with all earlier revisions."""

from datetime import UTC, datetime

from deixis.clocks import SECOND_NS
from deixis.models import (
    TaskState,
    TimedWord,
    Transcript,
    Utterance,
    UtteranceRevision,
    UtteranceText,
)
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import utterance_clock
from deixis_server.storage import alignments, speech_jobs, tasks, transcripts
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.transcripts import Revision, StoredUtterance


def transcript(recording: Recording) -> Transcript:
    session = recording.session
    with recording.database.read() as tx:
        utterances = transcripts.of_session(tx, session.id)
        states = {task.id: task.state for task in tasks.of_session(tx, session.id)}
        job = speech_jobs.of_sessions(tx, [session.id]).get(session.id)
        aligned = alignments.of_session(tx, session.id)
    stretches = {s.id: audio.stretches(recording, s) for s in audio.audio_streams(recording)}
    drifting = {s.id for s in audio.audio_streams(recording) if audio.drifts(recording, s)}
    segments = [
        _segment(
            recording,
            utterance,
            stretches[utterance.source.stream_id],
            utterance.source.stream_id in drifting,
            states.get(utterance.task_id or ""),
            aligned.get(utterance.id),
        )
        for utterance in utterances
    ]
    segments.sort(key=lambda segment: (segment.start, segment.channel))
    return Transcript(
        session_id=session.id,
        state=job.state if job else None,
        segments=[segment for segment in segments if not segment.revisions[-1].deleted],
        deleted=[segment for segment in segments if segment.revisions[-1].deleted],
    )


def _segment(
    recording: Recording,
    utterance: StoredUtterance,
    stretches: list[audio.AudioSpan],
    drifts: bool,
    state: TaskState | None,
    alignment: StoredAlignment | None,
) -> Utterance:
    source, current, at_ns = (
        utterance.source,
        utterance.current,
        utterance_clock(recording, utterance),
    )
    middle = (current.start_frame + current.end_frame) // 2
    words, problem = [StoredWord(*word, estimated=False) for word in current.words], ""
    words_by = utterance.recognised.author if words and utterance.recognised else None
    if alignment and alignment.is_of(current):
        words, words_by, problem = list(alignment.words), alignment.model, alignment.problem
    stretch = min(
        (each for each in stretches if each.run == source.run),
        key=lambda each: max(each.first_frame - middle, middle - each.end_frame),
    )

    def seconds(frame: int) -> float:
        return round(at_ns(frame) / SECOND_NS, 6)

    def wav_sample(frame: int) -> int:
        if drifts:
            return at_ns(frame) * audio.rate_hz(recording.stream(source.stream_id)) // SECOND_NS
        return frame + stretch.wav_sample - stretch.first_frame

    def version(revision: Revision) -> UtteranceRevision:
        return UtteranceRevision(
            **vars(revision),
            start=seconds(revision.start_frame),
            end=seconds(revision.end_frame),
            created_at=datetime.fromtimestamp(revision.created_wall_ns / SECOND_NS, UTC),
        )

    heard = [
        each for each in utterance.revisions if each.author_kind == "model" and not each.deleted
    ]
    pseudonyms: dict[str, str] = {p.role: p.pseudonym for p in recording.session.participants}
    return Utterance(
        **version(current).model_dump(include=set(UtteranceText.model_fields)),
        id=utterance.id,
        participant=pseudonyms.get(current.speaker),
        corrected=current.is_corrected,
        asr_text=heard[0].text if heard else None,
        words=[
            TimedWord(word=w, start=seconds(a), end=seconds(b), estimated=e) for w, a, b, e in words
        ],
        words_by=words_by,
        alignment_problem=problem,
        flags=("not_transcribed",)
        if len(utterance.revisions) == 1 and current.author_kind == "rule"
        else current.flags,
        split_from=utterance.split_from,
        task_state=state,
        stream_id=source.stream_id,
        channel=source.channel,
        frames=(current.start_frame, current.end_frame),
        wav_samples=(max(0, wav_sample(current.start_frame)), wav_sample(current.end_frame)),
        revisions=[version(revision) for revision in utterance.revisions],
    )

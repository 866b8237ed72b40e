"""A session's utterances with their topics and references, on its timeline."""

from deixis.clocks import SECOND_NS
from deixis.errors import NotFoundError
from deixis.models import LabelledUtterance, References, Referent, TimedReference
from deixis_server.annotation.references.labels import StoredLabels, StoredReference
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import chunk_clock, spoken_chunks
from deixis_server.storage import reference_jobs, transcripts, utterances
from deixis_server.storage.transcripts import Chunk


def references(recording: Recording, chunk_id: str | None = None) -> References:
    session_id = recording.session.id
    with recording.database.read() as tx:
        state = reference_jobs.state_of(tx, session_id)
        if chunk_id is None:
            chunks = transcripts.of_session(tx, session_id)
        else:
            chunks = transcripts.of_id(tx, chunk_id)
        stored = utterances.of_session(tx, session_id, chunk_id)
    return References(
        session_id=session_id,
        state=state,
        utterances=[
            _utterance(recording, chunk, StoredLabels(**stored[chunk.id]))
            for chunk in spoken_chunks(recording, (each for each in chunks if each.id in stored))
        ],
    )


def find_reference(recording: Recording, reference_id: str) -> tuple[str, TimedReference]:
    """With its speaker."""
    for utterance in references(recording, reference_id.rpartition("-")[0]).utterances:
        for each in utterance.references:
            if each.id == reference_id:
                return utterance.speaker, each
    raise NotFoundError(
        f"{recording.session.name} has no reference {reference_id!r}. "
        f"GET /api/v1/sessions/{recording.session.id}/references lists them."
    )


def _utterance(recording: Recording, chunk: Chunk, utterance: StoredLabels) -> LabelledUtterance:
    at_ns, said = chunk_clock(recording, chunk), chunk.current
    last_s = recording.timeline.duration_ns // 1000 / 1e6

    def seconds(frame: int) -> float:
        return round(at_ns(frame) / SECOND_NS, 6)

    def timed(each: StoredReference) -> TimedReference:
        seen = each.pixels
        pixels = {name: None if seen is None else seen.get(name, 0) for name in each.referents}
        return TimedReference(
            **each.model_dump(exclude={"id", "start", "end", "referents"}),
            id=f"{chunk.id}-{each.id}",
            phrase=utterance.text[each.start : each.end],
            span=(each.start, each.end),
            start=seconds(each.start_frame),
            end=seconds(each.end_frame),
            midpoint=min(max(seconds((each.start_frame + each.end_frame) // 2), 0), last_s),
            referents=tuple(
                Referent(name=name, in_view=None if count is None else count > 0, pixels=count)
                for name, count in pixels.items()
            ),
        )

    outdated = (utterance.text, utterance.speaker) != (said.text, said.speaker)
    return LabelledUtterance(
        id=chunk.id,
        speaker=utterance.speaker,
        start=seconds(said.start_frame),
        end=seconds(said.end_frame),
        text=utterance.text,
        corrected=said.is_corrected and not outdated,
        outdated=outdated,
        topic=utterance.topic,
        references=list(map(timed, utterance.references)),
        notes=utterance.reading.notes,
    )

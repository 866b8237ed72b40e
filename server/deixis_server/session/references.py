"""A session's utterances with their topics and references, on its timeline."""

from deixis.clocks import SECOND_NS
from deixis.errors import NotFoundError
from deixis.models import LabelledUtterance, References, Referent, TimedReference
from deixis_server.annotation.references.labels import StoredLabels, StoredReference
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import spoken_utterances, utterance_clock
from deixis_server.storage import reference_jobs, transcripts, utterance_labels
from deixis_server.storage.transcripts import StoredUtterance


def references(recording: Recording, utterance_id: str | None = None) -> References:
    session_id = recording.session.id
    with recording.database.read() as tx:
        state = reference_jobs.state_of(tx, session_id)
        if utterance_id is None:
            utterances = transcripts.of_session(tx, session_id)
        else:
            utterances = transcripts.of_id(tx, utterance_id)
        stored = utterance_labels.of_session(tx, session_id, utterance_id)
    return References(
        session_id=session_id,
        state=state,
        utterances=[
            _utterance(recording, utterance, StoredLabels(**stored[utterance.id]))
            for utterance in spoken_utterances(
                recording, (each for each in utterances if each.id in stored)
            )
        ],
    )


def find_reference(recording: Recording, reference_id: str) -> tuple[str, TimedReference]:
    """The reference's speaker, and the reference."""
    for utterance in references(recording, reference_id.rpartition("-")[0]).utterances:
        for each in utterance.references:
            if each.id == reference_id:
                return utterance.speaker, each
    raise NotFoundError(
        f"{recording.session.name} has no reference {reference_id!r}. "
        f"GET /api/v1/sessions/{recording.session.id}/references lists them."
    )


def _utterance(
    recording: Recording, utterance: StoredUtterance, labels: StoredLabels
) -> LabelledUtterance:
    at_ns, said = utterance_clock(recording, utterance), utterance.current
    last_s = recording.timeline.duration_ns // 1000 / 1e6

    def seconds(frame: int) -> float:
        return round(at_ns(frame) / SECOND_NS, 6)

    def timed(each: StoredReference) -> TimedReference:
        seen = each.pixels
        pixels = {name: None if seen is None else seen.get(name, 0) for name in each.referents}
        return TimedReference(
            **each.model_dump(exclude={"id", "start", "end", "referents"}),
            id=f"{utterance.id}-{each.id}",
            phrase=labels.text[each.start : each.end],
            span=(each.start, each.end),
            start=seconds(each.start_frame),
            end=seconds(each.end_frame),
            midpoint=min(max(seconds((each.start_frame + each.end_frame) // 2), 0), last_s),
            referents=tuple(
                Referent(name=name, in_view=None if count is None else count > 0, pixels=count)
                for name, count in pixels.items()
            ),
        )

    outdated = (labels.text, labels.speaker) != (said.text, said.speaker)
    return LabelledUtterance(
        id=utterance.id,
        speaker=labels.speaker,
        start=seconds(said.start_frame),
        end=seconds(said.end_frame),
        text=labels.text,
        corrected=said.is_corrected and not outdated,
        outdated=outdated,
        topic=labels.topic,
        references=list(map(timed, labels.references)),
        notes=labels.reading.notes,
    )

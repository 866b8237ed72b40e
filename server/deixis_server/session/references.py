"""A session's utterances with their topics and references, on its timeline."""

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.errors import NotFoundError
from deixis.fields import Frozen
from deixis_server.annotation.references.labels import (
    Credit,
    LabelState,
    Reference,
    Topic,
    Utterance,
)
from deixis_server.annotation.references.models import Candidate, Category
from deixis_server.session.samples.recording import Recording
from deixis_server.session.samples.utterance_times import chunk_clock, spoken_chunks
from deixis_server.storage import jobs, reference_jobs, transcripts, utterances
from deixis_server.storage.transcripts import Chunk


class Referent(Frozen):
    name: str
    in_view: bool | None = Field(description="At the phrase's midpoint; null if there is no view")
    pixels: int | None = Field(description="In the speaker's view of 640x480")


class TimedReference(Credit):
    id: str
    phrase: str
    span: tuple[int, int] = Field(description="Code points of the text, without the end")
    start: float = Field(description="Seconds since the session's start, as are the next two")
    end: float
    midpoint: float = Field(description="The instant of its view")
    estimated: bool = Field(description="One of its words has only an estimated time")
    category: Category
    multiple: bool
    referents: list[Referent]
    state: LabelState
    candidates: tuple[Candidate, ...] = Field(description="By rule, whatever was verified")
    notes: tuple[str, ...]


class TimedUtterance(Frozen):
    id: str = Field(description="That of its segment in the transcript")
    speaker: str
    start: float
    end: float
    text: str
    corrected: bool = Field(description="An annotator has submitted this text")
    outdated: bool = Field(description="Its text or speaker has since changed")
    topic: Topic
    references: list[TimedReference]
    notes: tuple[str, ...]


class References(Frozen):
    session_id: str
    state: jobs.State | None = Field(description="Of their job; null until it is queued")
    utterances: list[TimedUtterance]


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
            _utterance(recording, chunk, Utterance(**stored[chunk.id]))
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


def _utterance(recording: Recording, chunk: Chunk, utterance: Utterance) -> TimedUtterance:
    at_ns, said = chunk_clock(recording, chunk), chunk.current
    last_s = recording.timeline.duration_ns // 1000 / 1e6

    def seconds(frame: int) -> float:
        return round(at_ns(frame) / SECOND_NS, 6)

    def timed(each: Reference) -> TimedReference:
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
            referents=[
                Referent(name=name, in_view=None if count is None else count > 0, pixels=count)
                for name, count in pixels.items()
            ],
        )

    outdated = (utterance.text, utterance.speaker) != (said.text, said.speaker)
    return TimedUtterance(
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

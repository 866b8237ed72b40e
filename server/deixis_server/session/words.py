"""A session's words in one list, in the order in which they were spoken."""

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis_server.session.model import Session
from deixis_server.session.resampling.window import Moment, window_ns
from deixis_server.session.transcript import TimedWord
from deixis_server.storage import speech_jobs


class SpokenWord(TimedWord):
    speaker: str
    participant: str | None
    corrected: bool = Field(description="An annotator has submitted its utterance's text")
    utterance_id: str = Field(description="That of its segment in the transcript")
    index: int = Field(description="In its utterance, from 0")


class Words(Frozen):
    state: speech_jobs.State | None = Field(description="Of recognition; null until it is queued")
    untimed: int = Field(description="Utterances in the window whose words have no times yet")
    total: int
    words: list[SpokenWord]


def words(
    session: Session,
    start: Moment = None,
    end: Moment = None,
    speaker: str | None = None,
    page: slice = slice(None),
) -> Words:
    """Those that overlap the window. `speaker` may also be a pseudonym."""
    start_ns, end_ns = window_ns(session.timeline, start, end)

    def overlaps(start_s: float, end_s: float) -> bool:
        # A word may lie just outside its session, and is then still part of the whole.
        after = start is None or end_s > start_ns / SECOND_NS
        return after and (end is None or start_s < end_ns / SECOND_NS)

    said = session.transcript
    segments = [
        s for s in said.segments if speaker is None or speaker in (s.speaker, s.participant)
    ]
    found = [
        (word, segment, index)
        for segment in segments
        for index, word in enumerate(segment.words)
        if overlaps(word.start, word.end)
    ]
    found.sort(key=lambda each: each[0].start)
    untimed = [s for s in segments if s.kind == "speech" and s.text.strip() and not s.words]
    return Words(
        state=said.state,
        untimed=sum(overlaps(each.start, each.end) for each in untimed),
        total=len(found),
        words=[
            SpokenWord(
                **dict(word),
                speaker=segment.speaker,
                participant=segment.participant,
                corrected=segment.corrected,
                utterance_id=segment.id,
                index=index,
            )
            for word, segment, index in found[page]
        ],
    )

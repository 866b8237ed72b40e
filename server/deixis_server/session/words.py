"""A session's words in one list, in the order in which they were spoken."""

from deixis.clocks import SECOND_NS
from deixis.models import Word, Words
from deixis_server.session.model import Session
from deixis_server.session.resampling.window import Moment, window_ns


def words(
    session: Session,
    start: Moment = None,
    end: Moment = None,
    speaker: str | None = None,
    page: slice = slice(None),
) -> Words:
    """The words that overlap the window. `speaker` is a role or a pseudonym."""
    start_ns, end_ns = window_ns(session.timeline, start, end)

    def overlaps(start_s: float, end_s: float) -> bool:
        # A word may lie just outside its session, and still belongs to the whole list.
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
    untimed = [each for each in segments if each.is_untimed]
    return Words(
        state=said.state,
        untimed=sum(overlaps(each.start, each.end) for each in untimed),
        total=len(found),
        words=[
            Word(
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

"""A session's likely names, which a release masks unless somebody says they are not personal."""

from collections import defaultdict
from collections.abc import Collection
from typing import get_args

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen, Role
from deixis_server.datasets.releases.masking import Masking, Proposal
from deixis_server.session.model import Session
from deixis_server.session.name_finder import words_of

_NO_NAMES = {*get_args(Role), "skeleton", "other", "unknown", "speaker", "participant"}


class Occurrence(Frozen):
    start: float = Field(description="Seconds since the session's start")
    text: str = Field(description="The utterance, or the name of an object")


class LikelyName(Frozen):
    word: str
    personal: bool = Field(description="False once somebody has said that it is not personal")
    occurrences: list[Occurrence]


def masking(session: Session, tagged: Collection[str] = ()) -> Masking:
    """`tagged` are the names that were tagged in the other sessions of a release."""
    segments = [each for each in session.transcript.segments if each.text.strip()]
    described = [each.description for each in session.timeline.streams]
    typed = [
        *(each.pseudonym for each in session.participants),
        *(each.name.rpartition("/")[2] for each in described if each.kind == "skeleton"),
        *(each.speaker for each in segments),
    ]
    known = {word.key for name in typed for word in words_of(name.replace("_", " "))} - _NO_NAMES
    return Masking(segments, session.personal_ranges, session.cleared_names, known, tagged)


def listed(session: Session) -> list[LikelyName]:
    found: dict[tuple[str, bool], list[Proposal]] = defaultdict(list)
    for each in masking(session).proposals:
        found[each.word.key, each.is_cleared].append(each)
    return [
        LikelyName(
            word=own[0].word.written,
            personal=not is_cleared,
            occurrences=[
                Occurrence(start=round(each.start_ns / SECOND_NS, 3), text=each.segment.text)
                for each in own
            ],
        )
        for (_, is_cleared), own in sorted(found.items())
    ]

"""Lists a session's personal ranges, and adds or removes one without Label Studio."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.fields import Frozen, new_id
from deixis_server.session.name_finder import words_of
from deixis_server.session.samples.recording import Recording
from deixis_server.storage import personal_ranges, sessions
from deixis_server.storage.database import Database
from deixis_server.storage.personal_ranges import Tag


class TimeRange(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    start: float = Field(ge=0, description="Seconds since the session's start, as is `end`")
    end: float

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end <= self.start:
            raise ValueError("end must come after start")
        return self


class PersonalRange(Frozen):
    id: str
    start: float
    end: float
    author: str
    text: str = Field(description="The words that were selected, if it was made on text")


def tag_range_ns(recording: Recording, tag: Tag) -> tuple[int, int]:
    if not tag.stream_id:
        return tag.start, tag.end
    segment = recording.stream(tag.stream_id).segment_near(tag.run, (tag.start + tag.end) // 2)
    return segment.map.at(tag.start), segment.map.at(tag.end)


def tags(database: Database, session_id: str, cleared: bool = False) -> list[Tag]:
    with database.read() as tx:
        return personal_ranges.of_session(tx, session_id, cleared)


def listed(recording: Recording, cleared: bool = False) -> list[PersonalRange]:
    """With `cleared`, the names declared not personal. An empty range means the whole session."""
    stored = tags(recording.database, recording.session.id, cleared)
    return sorted((_placed(recording, tag) for tag in stored), key=lambda each: each.start)


def add(recording: Recording, wanted: TimeRange) -> PersonalRange:
    duration_s = recording.timeline.duration_ns / SECOND_NS
    if wanted.start >= duration_s:
        raise BadInputError(f"The session ends at {duration_s:.3f} s. Tag a range within it.")
    start_ns, end_ns = (round(s * SECOND_NS) for s in (wanted.start, min(wanted.end, duration_s)))
    tag = Tag(new_id(), recording.session.id, start_ns, end_ns, "hub user")
    with recording.database.write() as tx:
        personal_ranges.add(tx, [tag])
    return _placed(recording, tag)


def remove(recording: Recording, tag_id: str) -> None:
    with recording.database.write() as tx:
        by_id = {tag.id: tag for tag in personal_ranges.of_session(tx, recording.session.id)}
        if tag_id not in by_id:
            raise NotFoundError(f"{recording.session.name} has no personal tag {tag_id!r}.")
        if personal_ranges.is_held_by_a_task(tx, by_id[tag_id]):
            raise ConflictError("That tag is part of an annotation. Delete it in Label Studio.")
        personal_ranges.remove(tx, [tag_id])


def judge_name(database: Database, session_id: str, word: str, is_personal: bool) -> None:
    """Declares that a likely name is not personal anywhere in the session, or undoes that."""
    found = words_of(word)
    if len(found) != 1:
        raise BadInputError(f"{word!r} is not one word. Give each word as `deixis names` lists it.")
    key = found[0].key
    with database.write() as tx:
        sessions.get(tx, session_id)
        said = personal_ranges.of_session(tx, session_id, cleared=True)
        personal_ranges.remove(
            tx, [each.id for each in said if not each.stream_id and each.text == key]
        )
        if not is_personal:
            personal_ranges.add(
                tx, [Tag(new_id(), session_id, 0, 0, "hub user", text=key, cleared=True)]
            )


def _placed(recording: Recording, tag: Tag) -> PersonalRange:
    start, end = (round(ns / SECOND_NS, 6) for ns in tag_range_ns(recording, tag))
    return PersonalRange(id=tag.id, start=start, end=end, author=tag.author, text=tag.text)

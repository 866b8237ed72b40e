"""References as they are stored: proposed, offered to annotators, and answered."""

from pydantic import Field

from deixis.fields import Frozen
from deixis.models import Candidate, Credit, LabelState, Topic
from deixis_server.annotation.references.models import FoundPhrases, Phrase
from deixis_server.storage.alignments import StoredAlignment

Frames = tuple[int, int]


def word_frames(alignment: StoredAlignment) -> tuple[Frames | None, ...]:
    """For each of `text.split()`. An estimate does not tell which spoken word it is."""
    return tuple(None if w.estimated else (w.start_frame, w.end_frame) for w in alignment.words)


class ReferenceLabel(Phrase, Credit):
    id: str
    referents: tuple[str, ...] = Field(description="Objects' names. None if it means no object")
    state: LabelState = Field(description="`review`: verified, but its words have since changed")

    def overlaps(self, other: Phrase) -> bool:
        return self.start < other.end and other.start < self.end

    def says(self) -> tuple[object, ...]:
        return self.start, self.end, self.category, frozenset(self.referents)


class Labelling(Frozen):
    text: str
    topic: Topic
    labels: tuple[ReferenceLabel, ...]

    def says(self) -> frozenset[tuple[object, ...]]:
        return frozenset(each.says() for each in self.labels)


class Verified(Labelling):
    """With the audio frames of its text, and of each word, as its annotators heard them."""

    frames: Frames
    words: tuple[Frames | None, ...]


class StoredReference(ReferenceLabel):
    """`pixels` has what was in view at its midpoint, or is None if there is no view."""

    start_frame: int
    end_frame: int
    estimated: bool
    pixels: dict[str, int] | None
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]

    def label(self) -> ReferenceLabel:
        return ReferenceLabel(**self.model_dump(include=set(ReferenceLabel.model_fields)))


class StoredLabels(Frozen):
    """`basis` is a digest of all that it was made from, and `reader` of what `reading` was."""

    basis: str
    text: str
    speaker: str
    reader: str
    reading: FoundPhrases
    topic: Topic
    references: tuple[StoredReference, ...]


class OfferedObject(Frozen):
    name: str
    number: int
    label: str
    in_view: bool


class TaskContent(Labelling):
    """`times_ns` has each label's midpoint, and `reasons` what speaks for its referents.

    `words` has the frames of each word. Offers that earlier versions stored have none.
    """

    speaker: str
    frames: Frames
    words: tuple[Frames | None, ...] = ()
    start_ns: int
    middle_ns: int
    times_ns: tuple[int, ...]
    reasons: tuple[str, ...]
    earlier: tuple[str, ...]
    objects: tuple[OfferedObject, ...]


class Answer(Labelling):
    """One annotation. It stays, no longer `current`, if it is updated or deleted."""

    annotation: str
    author: str = Field(description="Who last changed it")
    submitted_by: str | None = Field(default=None, description="If that is not its `author`")
    offer: int
    current: bool = True

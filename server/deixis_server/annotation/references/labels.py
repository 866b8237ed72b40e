"""References as they are stored: proposed, offered to annotators, and answered."""

from pydantic import Field

from deixis.fields import Frozen
from deixis.models import Candidate, Credit, LabelState, Topic
from deixis_server.annotation.references.models import FoundPhrases, Phrase
from deixis_server.storage.alignments import StoredAlignment

Frames = tuple[int, int]


def word_frames(alignment: StoredAlignment) -> tuple[Frames | None, ...]:
    """The frames of each of `text.split()`. An estimated word has None, as it was not located."""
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
    """A verdict, with the audio frames of the text and words that its annotators heard."""

    frames: Frames
    words: tuple[Frames | None, ...]


class StoredReference(ReferenceLabel):
    """`pixels` counts each object's pixels in the view at the midpoint, or is None with no view."""

    start_frame: int
    end_frame: int
    estimated: bool
    pixels: dict[str, int] | None
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]

    def label(self) -> ReferenceLabel:
        return ReferenceLabel(**self.model_dump(include=set(ReferenceLabel.model_fields)))


class StoredLabels(Frozen):
    """An utterance's topic and references.

    `basis` is a digest of all their inputs, and `reader` a digest of the inputs of `reading`.
    """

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
    """What a reference task shows.

    `times_ns` has each label's midpoint, and `reasons` the evidence for its referents. `words` has
    the frames of each word, and is empty in tasks that earlier versions stored.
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
    """One annotation. If it is updated or deleted, it stays stored, but is no longer `current`."""

    annotation: str
    author: str = Field(description="Who last changed it")
    submitted_by: str | None = Field(default=None, description="Set if it differs from `author`")
    offer: int
    current: bool = True

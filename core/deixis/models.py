"""The data classes that the hub's `Session`, its REST routes and the client share.

`start` and `end` are seconds since the session's start, and names that end in `_ns` are
nanoseconds since then.
"""

from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import Field

from deixis.fields import Frozen, Name, Role

SessionState = Literal["recording", "draining", "complete"]
# A session with a mark stays readable, but is neither corrected nor released.
Mark = Literal["", "sound_check", "bad_take"]
JobState = Literal["queued", "running", "done", "failed"]
# Only imported streams have the last two: the session runs on the file's own clock, or the user
# stated where the file begins.
SyncMethod = Literal["device_clock", "timecode", "arrival", "wall_time", "file", "stated"]
LatencySource = Literal["rig", "timecode", "calibration"]
UtteranceKind = Literal["speech", "laughter", "noise"]
# An "import" came in a file that does not say whether a person or a program made it.
AuthorKind = Literal["rule", "model", "annotator", "import"]
TaskState = Literal["unsent", "open", "corrected", "disputed", "skipped", "invalid"]
Category = Literal["full", "partitive", "pronominal"]
LabelState = Literal["proposed", "verified", "review", "disputed"]

# The `author` of everything that came from a file begins with this.
IMPORTED = "imported "


class Participant(Frozen):
    pseudonym: Name
    role: Role


class Marker(Frozen):
    time_ns: int
    label: str


class Gap(Frozen):
    start_ns: int = Field(description="When the first missing sample was due")
    end_ns: int = Field(description="When samples resume")
    cause: str
    detail: str


class Placement(Frozen):
    """How a stream's samples got their session times. See docs/time.md."""

    method: SyncMethod = Field(description="The least exact method used for any of its samples")
    error_ns: int | None = Field(
        description="The error bound. Null if the bound, or the device's latency, is unknown"
    )
    error_without_latency_ns: int | None = Field(
        default=None, description="The error bound without any unknown constant latency"
    )
    measured_rate_hz: float | None
    drift_ppm: float | None = Field(
        default=None, description="How much faster than nominal the device ran, by the hub's clock"
    )
    latency_known: bool = False
    latency_ns: int = Field(default=0, description="Already subtracted from the samples' times")
    latency_from: LatencySource | None = None


class TimedWord(Frozen):
    word: str
    start: float
    end: float
    estimated: bool = Field(
        default=False, description="The aligner did not find it, so its time is interpolated"
    )


class Word(TimedWord):
    """A word together with the facts of its utterance."""

    table_columns: ClassVar = (
        "word start end speaker participant estimated corrected utterance_id index"
    )

    speaker: str
    participant: str | None
    corrected: bool = Field(description="An annotator has submitted its utterance's text")
    utterance_id: str = Field(description="The id in the transcript's `segments`")
    index: int = Field(description="Its position in its utterance, from 0")


class Words(Frozen):
    state: JobState | None = Field(description="Of speech recognition; null until that is queued")
    untimed: int = Field(description="Utterances in the window whose words have no times yet")
    total: int
    words: list[Word]


class UtteranceText(Frozen):
    start: float = Field(description="Seconds since the session's start, as is `end`")
    end: float
    text: str
    kind: UtteranceKind
    speaker: str
    author_kind: AuthorKind
    author: str


class UtteranceRevision(UtteranceText):
    deleted: bool
    created_at: datetime


class Utterance(UtteranceText):
    """The current revision of an utterance, with its words and all its revisions."""

    table_columns: ClassVar = (
        "id text start end speaker participant kind corrected author_kind author"
    )

    id: str
    participant: str | None = Field(description="The pseudonym whose role is `speaker`")
    corrected: bool = Field(description="An annotator has submitted the text, changed or not")
    asr_text: str | None = Field(description="Null for a region that no recogniser transcribed")
    words: list[TimedWord] = Field(
        repr=False, description="Empty while a changed text waits for the aligner"
    )
    words_by: str | None = Field(default=None, description="The model or file that timed the words")
    alignment_problem: str = ""
    flags: tuple[str, ...]
    split_from: str | None
    task_state: TaskState | None
    stream_id: str
    channel: int = Field(description="From 0, as in the stream's values")
    frames: tuple[int, int] = Field(
        description="Start and end in `frame`, which restarts with its agent"
    )
    wav_samples: tuple[int, int] = Field(description="Start and end in the stream's WAV file")
    revisions: list[UtteranceRevision] = Field(repr=False)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_untimed(self) -> bool:
        """Whether it has spoken words that the aligner has not timed yet."""
        return self.kind == "speech" and bool(self.text.strip()) and not self.words


class Transcript(Frozen):
    session_id: str
    state: JobState | None = Field(description="Of speech recognition; null until that is queued")
    segments: list[Utterance]
    deleted: list[Utterance] = Field(description="Utterances that an annotator removed")


class Credit(Frozen):
    author_kind: AuthorKind
    author: str


class Topic(Credit):
    text: str


class Referent(Frozen):
    name: str
    in_view: bool | None = Field(description="At the phrase's midpoint; null if there is no view")
    pixels: int | None = Field(description="In the speaker's view of 640x480")


class Candidate(Frozen):
    name: str
    score: float = Field(description="From 0 to 1. The scores for one phrase add up to at most 1")
    evidence: dict[str, str] = Field(
        description="The score's reasons, under `words`, `gaze`, `pointing`, `view` and `talk`"
    )


class TimedReference(Credit):
    id: str
    phrase: str
    span: tuple[int, int] = Field(description="Code points of the text; the end is excluded")
    start: float = Field(description="Seconds since the session's start, as are the next two")
    end: float
    midpoint: float = Field(description="The instant of its view")
    estimated: bool = Field(description="One of its words has only an estimated time")
    category: Category
    multiple: bool
    referents: tuple[Referent, ...]
    state: LabelState
    candidates: tuple[Candidate, ...] = Field(
        repr=False, description="As the rules ranked them, even after an annotator has answered"
    )
    notes: tuple[str, ...]


class Reference(TimedReference):
    """A reference together with the facts of its utterance. `span` counts within `text`."""

    table_columns: ClassVar = (
        "id phrase start end midpoint speaker category referents multiple state author_kind "
        "author estimated outdated utterance_id text span topic"
    )

    speaker: str
    outdated: bool = Field(description="Its utterance has changed since it was labelled")
    utterance_id: str
    text: str
    topic: str

    def __hash__(self) -> int:
        return hash(self.id)


class LabelledUtterance(Frozen):
    """An utterance as it read when its topic and references were labelled."""

    id: str = Field(description="The id in the transcript's `segments`")
    speaker: str
    start: float
    end: float
    text: str
    corrected: bool = Field(description="An annotator has submitted this text")
    outdated: bool = Field(description="Its text or speaker has changed since it was labelled")
    topic: Topic
    references: list[TimedReference]
    notes: tuple[str, ...]


class References(Frozen):
    session_id: str
    state: JobState | None = Field(description="Of the references' job; null until that is queued")
    utterances: list[LabelledUtterance]


class BuildStatus(Frozen):
    id: str
    kind: str = Field(description="The kind of job, such as `export`")
    state: JobState
    progress: float
    detail: str = Field(description="What the job is doing, or why it failed")
    file_name: str | None = None
    size: int | None = None
    sha256: str | None = None
    result: dict[str, Any] = Field(default={})

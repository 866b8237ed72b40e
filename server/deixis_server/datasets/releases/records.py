"""Everything that a release's JSON files can hold. What has no field here does not go out.

Times are seconds since a recording's start. Places are metres in the room's frame, right-handed
with y up. A pixel's centre is at its index plus a half, from the top left.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from deixis.models import AuthorKind, LabelState
from deixis.quality import BadKind
from deixis.scene import Box, ObjectState, Trait
from deixis.streams import StreamDescription

Split = Literal["train", "validation", "test"]
RefType = Literal["exact", "part", "pronominal"]
Plurality = Literal["single", "multiple"]
Visibility = Literal["visible", "partly", "out_of_view", "no_object", "no_view"]

Point = Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
Pose = Annotated[tuple[float, ...], Field(min_length=7, max_length=7, description="xyz, xyzw")]
Pixel = Annotated[
    tuple[float, ...], Field(min_length=2, max_length=2, description="x, y in the view")
]
PixelBox = Annotated[
    tuple[int, ...],
    Field(min_length=4, max_length=4, description="x1, y1, x2, y2: least and greatest indices"),
]
Span = Annotated[tuple[int, ...], Field(min_length=2, max_length=2)]


class ReleaseRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Author(ReleaseRecord):
    kind: AuthorKind
    names: tuple[str, ...] = Field(description="Annotators are numbered within the release")


class Interval(ReleaseRecord):
    start: float
    end: float


class ReleaseBadSegment(Interval):
    """A time in which one stream cannot be trusted. Nothing is known there: it does not mean that
    nothing happened."""

    stream: str = Field(description="Its name in this recording")
    kind: BadKind
    cause: str
    detail: str = Field(description="The cause in a sentence")
    included: bool = Field(description="Its samples were not cut out")


class ReleaseWord(Interval):
    word: str
    estimated: bool = Field(description="Not heard, but put between its neighbours")


class ReleaseTurn(Interval):
    segment_id: str = Field(description="Its place among the recording's utterances")
    speaker: str
    text: str
    topic: str = Field(description="Empty if it has none that may be released")


class ReleaseUtterance(ReleaseTurn):
    recording_id: str
    split: Split
    participant: str | None
    words: tuple[ReleaseWord, ...] = Field(
        description="One for each token: the text split at spaces"
    )
    text_by: Author
    words_by: Author | None
    topic_by: Author | None


class ReleaseContext(ReleaseRecord):
    previous: tuple[ReleaseTurn, ...] = Field(description="Up to five utterances, the oldest first")
    recent_words: str = Field(description="Of all speakers, in the 20 s before the utterance")


class ReleaseImagePaths(ReleaseRecord):
    """From the folder of the file that names them."""

    color: str
    depth: str = Field(description="16-bit millimetres along the camera's axis; 0 for nothing")
    overlay: str = Field(description="The colour picture with the referents marked")
    mask: str = Field(description="255 on any referent, else 0")
    instances: str = Field(description="16-bit ids; 0 for nothing")


class ReleaseTiming(ReleaseRecord):
    """As in MM-Conv's own files, these span the whole utterance. See `phrase_time`."""

    phrase_start: float
    phrase_end: float


class ReleasePhraseTime(Interval):
    midpoint: float = Field(description="The instant of the view")
    estimated: bool


class ReleaseVisibleObject(ReleaseRecord):
    object_id: str
    object_name: str
    instance: int = Field(description="Its id in the instance map")
    pixels: int
    box: PixelBox
    drawn_as_box: bool = Field(description="Its true shape was not recorded")


class ReleaseReferent(ReleaseRecord):
    object_id: str
    object_name: str
    pixels: int | None = Field(description="Null if there is no view")
    box: PixelBox | None
    mask: str | None = Field(description="The path of a mask of it alone")


class ReleaseCamera(ReleaseRecord):
    pose: Pose = Field(description="xyz, xyzw. It looks along its -z")
    fov_deg: float = Field(description="Vertical")
    width: int
    height: int
    focal_px: float
    placed_by: Literal["headset", "mocap"]


class ReleaseRay(ReleaseRecord):
    time: float
    origin: Point
    direction: Point
    target: str | None = Field(description="The object, or part of a person, that it hit")
    point: Point | None
    pixel: Pixel | None = Field(description="Of `point`. Null outside the picture")


class Dwell(ReleaseRecord):
    target: str
    share: float = Field(description="Of all the samples at which there was a ray")


class ReleaseAim(ReleaseRecord):
    """From 1 s before the phrase to 0.5 s after it. Nothing here depends on the referent."""

    by: Literal["gaze", "arm", "finger"]
    side: Literal["", "left", "right"]
    dwells: tuple[Dwell, ...] = Field(description="The longest first")
    typical: ReleaseRay = Field(description="The most central ray of the longest dwell")
    rays: tuple[ReleaseRay, ...] = Field(
        description="Ten a second, while tracked and while pointing"
    )


class Annotation(ReleaseRecord):
    """MM-Conv's fields come first, up to `timing`."""

    recording_id: str
    segment_id: str
    plurality: Plurality
    ref_type: RefType = Field(description="Full, partitive or pronominal")
    phrase: str
    utterance: str
    object_id: str = Field(description="Several are joined by commas; see `referents`")
    object_name: str
    topic: str
    image_paths: ReleaseImagePaths | None = Field(description="Never null in annotations.json")
    timing: ReleaseTiming

    id: str
    split: Split
    room: str
    speaker: str
    participant: str | None
    tokens: Span = Field(description="Indices into the utterance split at spaces, without the end")
    characters: Span = Field(description="Code points of the utterance, without the end")
    phrase_time: ReleasePhraseTime
    state: LabelState = Field(description="Only `verified` has an annotator's word")
    labelled_by: Author
    text_by: Author
    topic_by: Author | None
    context: ReleaseContext
    visibility: Visibility = Field(description="`partly`: only some of its referents show")
    box: PixelBox | None = Field(description="Of the mask")
    referents: tuple[ReleaseReferent, ...]
    visible_objects: tuple[ReleaseVisibleObject, ...] = Field(description="The largest first")
    visible_people: tuple[ReleaseVisibleObject, ...] = Field(description="Such as main:right_hand")
    camera: ReleaseCamera | None
    gaze: ReleaseAim | None = Field(description="The speaker's, as is `pointing`")
    pointing: tuple[ReleaseAim, ...] = Field(description="What pointed for longest comes first")
    no_view_cause: str | None = Field(description="Null if it has a view. See the datasheet")
    unfit: bool = Field(description="Its view or rays may rest on data that is not fit")
    quality: tuple[ReleaseBadSegment, ...] = Field(
        description="The recording's, from 1 s before the phrase to 0.5 s after it"
    )


class ReleasePerson(ReleaseRecord):
    participant: str
    role: str


class ReleaseStream(ReleaseRecord):
    path: str
    description: StreamDescription
    error_ms: float | None = Field(description="The bound on its times, if one is known")
    latency_known: bool = Field(description="If not, the device's delay comes on top of that bound")
    gaps: tuple[Interval, ...] = Field(description="Where it is missing, or was cut out")
    quality: tuple[ReleaseBadSegment, ...]


class ReleaseRecording(ReleaseRecord):
    recording_id: str
    split: Split
    rooms: tuple[str, ...]
    scenario: str
    participants: tuple[ReleasePerson, ...]
    duration: float
    audio: Literal["included", "withheld", "not included"]
    personal: tuple[Interval, ...] = Field(
        description="Silenced: personal words, and speech that is unknown or has no consent"
    )
    quality: tuple[ReleaseBadSegment, ...] = Field(default=(), description="In order of time")


class ReleaseSceneObject(ObjectState):
    object_id: str
    object_name: str
    kind: str
    traits: tuple[Trait, ...]
    box: Box | None
    drawn_as_box: bool = Field(description="Its true shape was not recorded")


class ReleaseArrangement(ReleaseRecord):
    time: float
    changes: dict[str, ObjectState] = Field(description="All that is not as in `objects`")


class ReleaseRoom(Interval):
    room: str
    mocap_origin: Pose | None = Field(description="At `start`. Null if nothing ties the two")
    objects: tuple[ReleaseSceneObject, ...] = Field(description="Instance ids count these from 1")
    arrangements: tuple[ReleaseArrangement, ...]


class ReleaseCalibration(ReleaseRecord):
    wearer: str
    since: float
    until: float | None = Field(description="Null if it has no end. See also `quality`")
    headset_room: Pose = Field(description="xyz, xyzw, in mocap's frame with y up")


class ReleaseSetting(ReleaseRecord):
    """A recording's rooms and streams."""

    rooms: tuple[ReleaseRoom, ...]
    calibrations: tuple[ReleaseCalibration, ...]
    streams: tuple[ReleaseStream, ...]


class ReleaseTable(ReleaseRecord):
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | int | float, ...], ...]


class ReleaseManifest(ReleaseRecord):
    format: Literal["deixis-release"] = "deixis-release"
    format_version: Literal[1] = 1
    deixis_version: str
    licence: str
    starter_pack: bool = Field(description="This is a sample of a larger release")
    unverified: bool = Field(description="Labels that no annotator confirmed were let in")
    unfit: bool = Field(description="Samples and views that are not fit were let in")
    renderer: str
    split_by: Literal["participant", "room"]
    seed: int
    split_note: str
    counts: dict[str, int]
    left_out: dict[str, int]
    recordings: tuple[ReleaseRecording, ...]

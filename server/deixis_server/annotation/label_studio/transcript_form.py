"""Label Studio's form for transcripts: its definition, its prefilled regions and its answers."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from deixis.errors import BadInputError, describe_invalid
from deixis.fields import Name, Text
from deixis.models import UtteranceKind
from deixis_server.annotation.label_studio import personal_spans

# Label Studio shows a prediction only if its version is the project's, so this never changes.
PREDICTION_VERSION = "deixis"
OTHER_SPEAKER = "other"
# The speaker of a microphone that several participants may share.
UNKNOWN_SPEAKER = "unknown"

LABEL_CONFIG = f"""\
<View>
  <Text name="title" value="$title"/>
  <Labels name="kind" toName="audio">
    <Label value="speech" background="#2b7bba"/>
    <Label value="laughter" background="#f5a000"/>
    <Label value="noise" background="#d62728"/>
  </Labels>
  {personal_spans.labels("audio")}
  <Audio name="audio" value="$audio"/>
  <Choices name="speaker" toName="audio" perRegion="true" showInline="true" value="$speakers"/>
  <TextArea name="text" toName="audio" perRegion="true" displayMode="region-list"
            editable="true" maxSubmissions="1" rows="2"/>
  <Text name="context" value="$context"/>
  <Header size="5" value="Ctrl+P plays and pauses. Correct the text in the Regions panel."/>
  <Text name="help" value="Write what was said, with every um, repeat and broken-off word. Drag a \
region's edges to fit the speech. To add a region, pick a colour and drag over the waveform; to \
split one, shorten it and add another. Mark anything that is not speech as laughter or noise. \
Leave out the other speaker, who is heard faintly here and has tasks of their own. Write names, \
places and dates down too. Then pick personal, hold Shift and drag over them."/>
</View>
"""

# A browser's decoder can make a clip a few milliseconds longer than it is.
_OVERHANG_S = 0.05


@dataclass(frozen=True)
class Region:
    """A stretch of a task's clip, with its label. Times are seconds from the clip's start."""

    id: str
    start_s: float
    end_s: float
    kind: UtteranceKind
    text: str
    speaker: str | None


def to_results(regions: Sequence[Region]) -> list[dict[str, Any]]:
    """Convert regions to Label Studio's results. A region has three, which share its id."""
    return [
        {
            "id": region.id,
            "from_name": control,
            "to_name": "audio",
            "type": part_type,
            "value": {"start": region.start_s, "end": region.end_s, key: [content]},
        }
        for region in regions
        for control, part_type, key, content in (
            ("kind", "labels", "labels", region.kind),
            ("text", "textarea", "text", region.text),
            ("speaker", "choices", "choices", region.speaker),
        )
        if content
    ]


class _TranscriptValue(BaseModel):
    start: float
    end: float
    labels: list[UtteranceKind] = Field(default=[], max_length=1)
    text: list[Text] = Field(default=[], max_length=20)
    choices: list[Name] = Field(default=[], max_length=1)


class _TranscriptResult(BaseModel):
    id: Name
    from_name: Literal["kind", "text", "speaker"]
    value: _TranscriptValue


_RESULTS: TypeAdapter[list[_TranscriptResult]] = TypeAdapter(
    Annotated[list[_TranscriptResult], Field(max_length=600)]
)


def read_regions(
    annotation: Mapping[str, Any], clip_s: float, speakers: Collection[str], prefilled: bool = True
) -> list[Region]:
    """Return an answer's regions in time order.

    Every value is validated, because Label Studio stores whatever it is sent.
    """
    try:
        parts = _RESULTS.validate_python(annotation.get("result"))
    except ValidationError as error:
        raise BadInputError(f"result {describe_invalid(error.errors()[:1])}") from error
    if prefilled and not parts and not annotation.get("parent_prediction"):
        raise BadInputError("it is empty, and the task seems to have opened without its regions")
    by_region: dict[str, dict[str, _TranscriptValue]] = defaultdict(dict)
    for part in parts:
        by_region[part.id][part.from_name] = part.value
    regions = []
    for region_id, values in by_region.items():
        span = values.get("kind")
        if span is None or not span.labels:
            raise BadInputError("a region is not labelled speech, laughter or noise")
        finite = math.isfinite(span.start) and math.isfinite(span.end)
        start_s, end_s = max(span.start, 0), min(span.end, clip_s)
        if not finite or start_s >= end_s or max(-span.start, span.end - clip_s) > _OVERHANG_S:
            raise BadInputError(
                f"a region runs from {span.start:g} to {span.end:g} s in a clip of {clip_s:.2f} s"
            )
        speaker = next(iter(values["speaker"].choices), None) if "speaker" in values else None
        if speaker is not None and speaker not in speakers:
            raise BadInputError(f"{speaker!r} is not a speaker of this session")
        lines = values["text"].text if "text" in values else []
        text = " ".join(" ".join(lines).split())
        regions.append(Region(region_id, start_s, end_s, span.labels[0], text, speaker))
    return sorted(regions, key=lambda region: region.start_s)

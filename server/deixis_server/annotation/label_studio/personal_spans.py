"""The label with which annotators tag personal speech, in transcript and reference tasks."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deixis.errors import BadInputError, describe_invalid
from deixis_server.annotation.references.labels import TaskContent
from deixis_server.session.name_finder import NameFinder, words_of
from deixis_server.storage.alignments import StoredAlignment
from deixis_server.storage.personal_ranges import Tag
from deixis_server.storage.transcripts import StoredUtterance

CONTROL = "privacy"
PROPOSAL_HELP = "Grey marks a likely name. If it is not personal, select it and pick not personal."

_CLEARED = "not personal"
_CLEARED_LABEL = (
    f'<Label value="{_CLEARED}" background="#bbbbbb" hotkey="n" '
    'hint="For a proposed name that is none: it stays in releases"/>'
)
_PERSONAL_LABEL = re.compile(r'<Label value="personal"[^>]*/>')
_PROPOSED = "likely-name-"


def labels(over: str) -> str:
    return (
        f'<Labels name="{CONTROL}" toName="{over}"><Label value="personal" background="#555555" '
        'hotkey="p" hint="Names, places and dates: masked in releases"/>'
        f"{_CLEARED_LABEL}</Labels>"
    )


def upgraded(config: str) -> str:
    """Add the label "not personal" to a form of the first release, and keep the lab's changes."""
    if f'value="{_CLEARED}"' in config:
        return config
    return _PERSONAL_LABEL.sub(lambda found: found[0] + _CLEARED_LABEL, config, count=1)


def proposed_regions(
    finder: NameFinder, utterances: Iterable[StoredUtterance], first_frame: int, rate_hz: int
) -> list[dict[str, Any]]:
    """Regions over the likely names in a clip that begins at `first_frame`.

    A name without word times gets no region. It is still proposed in the reference task's text, and
    before a release.
    """
    spans, written = [], []
    for said in (each.current for each in utterances):
        if len(said.words) == len(tokens := list(re.finditer(r"\S+", said.text))):
            names = finder.find(said.text)
            for token, word in zip(tokens, said.words, strict=True):
                start, end = (
                    min(max(frame, said.start_frame), said.end_frame) - first_frame
                    for frame in (word.start_frame, word.end_frame)
                )
                if start < end and any(token.start() <= n.start < token.end() for n in names):
                    # Whisper's edges are rough, and a word that is touched is masked whole.
                    edge = (end - start) / 4
                    spans.append({"start": (start + edge) / rate_hz, "end": (end - edge) / rate_hz})
                    written.append(token[0])
    regions = _proposed("audio", spans)
    # Each region also gets its word as text, which Label Studio's list of regions shows.
    return regions + [
        region | {"from_name": "text", "type": "textarea", "value": span | {"text": [word]}}
        for region, span, word in zip(regions, spans, written, strict=True)
    ]


def proposed_spans(offer: TaskContent, cleared: Sequence[Tag] = ()) -> list[dict[str, Any]]:
    """Spans over the likely names in a reference task's text.

    A name that was cleared is not proposed again, because a plain Submit would tag it as personal
    after all.
    """
    text, (first, end) = offer.text, offer.frames
    here = (
        each for each in cleared if not each.stream_id or (first <= each.end and each.start <= end)
    )
    kept = {word.key for each in here for word in words_of(each.text)}
    finder = NameFinder([*(each.partition(": ")[2] for each in offer.earlier), text])
    spans = (
        {"start": name.start, "end": name.end, "text": name.written}
        for name in finder.find(text)
        if name.key not in kept
    )
    return _proposed("text", spans)


def _proposed(over: str, spans: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    part = {"from_name": CONTROL, "to_name": over, "type": "labels"}
    return [
        part | {"id": f"{_PROPOSED}{number}", "value": span | {"labels": ["personal"]}}
        for number, span in enumerate(spans)
    ]


class TextSpan(BaseModel):
    """`start` and `end` are seconds into a clip, or code points of a text."""

    model_config = ConfigDict(allow_inf_nan=False)

    start: float
    end: float
    # Left out of the repr, because every stored tag's id is a hash of that repr.
    labels: object = Field(default=None, repr=False)

    @property
    def cleared(self) -> bool:
        return self.labels == [_CLEARED]


def split(annotation: Mapping[str, Any]) -> tuple[dict[str, Any], list[TextSpan]]:
    """Returns the annotation without its personal regions, and those regions."""
    result = annotation.get("result")
    if not isinstance(result, list) or not all(isinstance(part, dict) for part in result):
        return dict(annotation), []  # The form's own reader reports the error.
    tagged = [part for part in result if part.get("from_name") == CONTROL]
    try:
        spans = [TextSpan.model_validate(part.get("value")) for part in tagged]
    except ValidationError as error:
        raise BadInputError(f"a personal region's {describe_invalid(error.errors())}") from error
    if any(span.start >= span.end for span in spans):
        raise BadInputError("a personal region is empty")
    # A personal region that also has another label stays. Otherwise all its parts go, such as a
    # speaker that was chosen for it.
    ids = [part.get("id") for part in tagged]
    labelled = [p.get("id") for p in result if p.get("type") == "labels" and p not in tagged]
    rest = [
        part
        for part in result
        if part not in tagged and (part.get("id") not in ids or part.get("id") in labelled)
    ]
    return {**annotation, "result": rest}, spans


def readable(annotation: Mapping[str, Any]) -> Iterator[TextSpan]:
    """The annotation's personal regions, even if the rest of it is invalid.

    A skipped annotation neither accepts nor clears a proposed name.
    """
    result = annotation.get("result")
    for part in result if isinstance(result, list) else ():
        with suppress(BadInputError):
            for span in split({"result": [part]})[1]:
                is_proposal = str(part.get("id")).startswith(_PROPOSED)
                if not (annotation.get("was_cancelled") and (is_proposal or span.cleared)):
                    yield span


def tag_id(task_id: str, annotation: Mapping[str, Any], what: object) -> str:
    """An id for a personal tag, which comes out the same at every poll."""
    cleared = " cleared" * (isinstance(what, TextSpan) and what.cleared)
    return hashlib.sha256(f"{task_id} {annotation['id']} {what}{cleared}".encode()).hexdigest()[:16]


def frames_of(span: TextSpan, text: str, alignment: StoredAlignment | None) -> Iterator[int]:
    """The start and end frames of the words that the span touches, if `text` has been aligned."""
    if alignment and alignment.text == text:
        for token, word in zip(re.finditer(r"\S+", text), alignment.words, strict=True):
            if span.start < token.end() and token.start() < span.end:
                yield from (word.start_frame, word.end_frame)

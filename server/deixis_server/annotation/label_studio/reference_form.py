"""The reference project's form: its XML, a task's pre-filled data, and the reading of answers."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from deixis.errors import BadInputError, describe_invalid
from deixis.fields import Name, Text
from deixis.models import Category, Topic
from deixis_server.annotation.label_studio import personal_spans
from deixis_server.annotation.references.labels import (
    Answer,
    OfferedObject,
    ReferenceLabel,
    TaskContent,
)
from deixis_server.annotation.references.verdicts import in_order
from deixis_server.storage.reference_tasks import ReferenceTask

# This cannot clash with an object's name, because `quote` escapes brackets.
NO_OBJECT = "(none)"

LABEL_CONFIG = f"""\
<View>
  <Style>
    .earlier {{ opacity: .7; font-size: .9em; }}
    .said .lsf-htx-richtext {{ font-size: 1.35em; }}
    .objects {{ max-height: 9em; overflow-y: auto; }}
    .objects sup {{ display: none; }}
    .row {{ display: flex; gap: 1.5em; align-items: start; }}
    .topic {{ flex: 1; display: grid; grid-template-columns: auto 1fr; gap: .6em; }}
  </Style>
  <View className="earlier"><Text name="earlier" value="$earlier"/></View>
  <View className="row">
    <Labels name="category" toName="text">
      <Label value="full" background="#2ca02c"/>
      <Label value="partitive" background="#f5a000"/>
      <Label value="pronominal" background="#9467bd"/>
    </Labels>
    {personal_spans.labels("text")}
    <View className="topic">
      <Text name="topic_title" value="Topic"/>
      <TextArea name="topic" toName="text" editable="true" maxSubmissions="1" rows="1"/>
    </View>
  </View>
  <View className="said"><Text name="text" value="$text"/></View>
  <View className="objects">
    <Choices name="referents" toName="text" perRegion="true" choice="multiple" showInline="true"
             required="true" requiredMessage="Click the new span, and tick what it means."
             visibleWhen="region-selected" whenTagName="category" value="$objects"/>
  </View>
  <Text name="proposals" value="$proposals"/>
  <Image name="views" value="$views" maxWidth="100%" maxHeight="none"/>
  <Audio name="audio" value="$audio" height="40"/>
  <Text name="help" value="If all is right, press Submit. Click a span to change its colour or its \
objects, or to delete it. To add one, pick a colour and select the words. Full names a whole \
object (the couch, a lamp). Partitive is a part, attribute, subset, something depicted or a place \
(its legs, the yellowish one, there). Pronominal is it, that one, those. Tick several objects for \
a plural. The cross in a view is the speaker's gaze. Select names, places and dates as personal."/>
  <View style="display: none"><TextArea name="offer" toName="text"/></View>
</View>
"""


def shown(each: OfferedObject) -> str:
    # Label Studio would take a dollar sign for one of the task's fields.
    return f"{each.number} {each.label}".replace("$", "\uff04")


def to_data(offer: TaskContent, title: str) -> dict[str, Any]:
    objects = {each.name: each for each in offer.objects}
    choices = [
        {"value": shown(each) + " (out of view)" * (not each.in_view), "alias": quote(each.name)}
        for each in offer.objects
    ]
    proposals = [
        f"\u201c{offer.text[label.start : label.end]}\u201d \u2192 "
        + (", ".join(shown(objects[name]) for name in label.referents) or "no object")
        + f" ({reason})" * bool(reason)
        for label, reason in zip(offer.labels, offer.reasons, strict=True)
    ]
    return {
        "text": offer.text,
        "earlier": "\n".join([title, *offer.earlier, f"{offer.speaker} says:"]),
        "proposals": "\n".join(proposals) or "No reference was found.",
        "objects": [{"value": "No object", "alias": NO_OBJECT}, *choices],
    }


def to_results(task: ReferenceTask) -> list[dict[str, Any]]:
    """The pre-filled results.

    The hidden `offer` field comes back with each annotation, and says which version of the text its
    spans refer to.
    """
    offer = TaskContent(**task.offers[-1])

    def part(control: str, kind: str, value: dict[str, Any], region_id: str) -> dict[str, Any]:
        return {
            "id": region_id,
            "from_name": control,
            "to_name": "text",
            "type": kind,
            "value": value,
        }

    results = [part("offer", "textarea", {"text": [_mark(task, len(task.offers) - 1)]}, "offer")]
    if offer.topic.text:
        results.append(part("topic", "textarea", {"text": [offer.topic.text]}, "topic"))
    for label in offer.labels:
        span = {"start": label.start, "end": label.end, "text": offer.text[label.start : label.end]}
        meant = [quote(name) for name in label.referents] or [NO_OBJECT]
        results.append(part("category", "labels", span | {"labels": [label.category]}, label.id))
        results.append(part("referents", "choices", span | {"choices": meant}, label.id))
    return results


def _mark(task: ReferenceTask, number: int) -> str:
    return f"{task.id} {number}"


class _ReferenceValue(BaseModel):
    start: int = 0
    end: int = 0
    text: Text | list[Text] = ""
    labels: list[Category] = Field(default=[], max_length=1)
    choices: list[Text] = []


class _ReferenceResult(BaseModel):
    id: Name = "-"
    from_name: Literal["category", "referents", "topic", "offer"]
    value: _ReferenceValue


_RESULTS: TypeAdapter[list[_ReferenceResult]] = TypeAdapter(
    Annotated[list[_ReferenceResult], Field(max_length=600)]
)


def read_answer(annotation: Mapping[str, Any], task: ReferenceTask, author: str) -> Answer:
    """Label Studio stores whatever it is sent, so every part of the annotation is checked."""
    try:
        parts = _RESULTS.validate_python(annotation.get("result"))
    except ValidationError as error:
        raise BadInputError(f"result {describe_invalid(error.errors()[:1])}") from error
    if not parts:
        raise BadInputError("it is empty, and the task seems to have opened without its spans")
    spans: dict[str, dict[str, _ReferenceValue]] = defaultdict(dict)
    typed = {"topic": "", "offer": _mark(task, len(task.offers) - 1)}
    for part in parts:
        if part.from_name in typed:
            lines = [part.value.text] if isinstance(part.value.text, str) else part.value.text
            typed[part.from_name] = " ".join(" ".join(lines).split())
        else:
            spans[part.id][part.from_name] = part.value
    marks = [_mark(task, number) for number in range(len(task.offers))]
    if typed["offer"] not in marks:
        raise BadInputError("it was made for another task")
    # The task may have been updated after the annotation began. Its spans then fit a later text.
    marked = [each["category"] for each in spans.values() if "category" in each]
    since = range(marks.index(typed["offer"]), len(marks))
    fitting = (n for n in since if all(_fits(span, task.offers[n]["text"]) for span in marked))
    number = next(fitting, since[0])
    offer = TaskContent(**task.offers[number])
    return Answer(
        text=offer.text,
        topic=Topic(text=typed["topic"], author_kind="annotator", author=author),
        labels=in_order(_label(key, values, offer, author) for key, values in spans.items()),
        annotation=str(annotation["id"]),
        author=author,
        offer=number,
    )


def _fits(span: _ReferenceValue, text: str) -> bool:
    return 0 <= span.start < span.end <= len(text) and span.text in (
        "",
        text[span.start : span.end],
    )


def _label(
    region_id: str, values: dict[str, _ReferenceValue], offer: TaskContent, author: str
) -> ReferenceLabel:
    span = values.get("category")
    if span is None or not span.labels:
        raise BadInputError("a span is not labelled full, partitive or pronominal")
    marked = offer.text[span.start : span.end]
    if not _fits(span, offer.text):
        raise BadInputError(f"the span from {span.start} to {span.end} is not in the utterance")
    # A selection with the mouse may include a space or a comma.
    letters = [at for at, c in enumerate(marked, span.start) if unicodedata.category(c)[0] in "LMN"]
    ticked = values["referents"].choices if "referents" in values else []
    names = {quote(each.name): each.name for each in offer.objects}
    if not letters:
        raise BadInputError(f"the span {marked!r} has no word")
    if not ticked or set(ticked) - {NO_OBJECT, *names}:
        raise BadInputError(f"{marked!r} needs objects of this room, or No object")
    # If an annotator ticks an object and leaves the proposed "No object" ticked, the object counts.
    referents = tuple(dict.fromkeys(names[each] for each in ticked if each != NO_OBJECT))
    offered = next((each for each in offer.labels if each.id == region_id), None)
    return ReferenceLabel(
        id=region_id if offered else hashlib.sha256(region_id.encode()).hexdigest()[:8],
        start=letters[0],
        end=letters[-1] + 1,
        category=span.labels[0],
        multiple=len(referents) > 1 if referents else bool(offered and offered.multiple),
        referents=referents,
        state="verified",
        author_kind="annotator",
        author=author,
    )

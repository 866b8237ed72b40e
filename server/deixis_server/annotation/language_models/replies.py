"""A language model's reply, and the parsing of the JSON inside it."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from deixis.errors import DeixisError, describe_invalid
from deixis.fields import Frozen

Shape = TypeVar("Shape", bound=BaseModel)

# Some chat templates open the tag in the prompt, so that a reply holds only its end.
_REASONING = re.compile(
    r"\A.*</(?:think|thinking|reasoning)>|<(?:think|thinking|reasoning)>.*", re.DOTALL | re.I
)


class BadReplyError(DeixisError):
    """The endpoint works, but gave nothing usable for this one request."""


class ModelReply(Frozen):
    text: str
    cut_off: bool = False
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    cached: bool = False

    @property
    def answer(self) -> str:
        """The text without the model's reasoning."""
        return _REASONING.sub("", self.text).strip()


def parse_json(answer: str, shape: type[Shape]) -> Shape:
    """Parses the last JSON object that has the shape's fields. Earlier ones are drafts."""
    required = [name for name, field in shape.model_fields.items() if field.is_required()]
    found = [value for value in json_objects(answer) if all(name in value for name in required)]
    if not found:
        raise BadReplyError(f"it holds no JSON object with {', '.join(map(json.dumps, required))}")
    try:
        return shape.model_validate(found[-1])
    except ValidationError as error:
        raise BadReplyError(describe_invalid(error.errors()[:3])) from error


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder()
    end = 0
    while (start := text.find("{", end)) >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield value

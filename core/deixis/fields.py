"""Types with constraints. A value that passes them can be stored in SQLite and PostgreSQL."""

import re
import secrets
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    StringConstraints,
)
from pydantic_core import CoreSchema

from deixis.errors import BadInputError


def _storable(text: str) -> str:
    # Postgres refuses NUL, and one refused row would hold up a whole group commit.
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


Int63 = Annotated[int, Field(gt=-(2**62), lt=2**62)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8,32}$")]
Label = Annotated[str, StringConstraints(max_length=200), AfterValidator(_storable)]
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_storable),
]
Text = Annotated[str, StringConstraints(max_length=20_000), AfterValidator(_storable)]
AGENT_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,49}$"
AgentName = Annotated[str, StringConstraints(pattern=AGENT_NAME_PATTERN)]
# Label Studio expands "$" inside a choice, and speakers are offered as choices.
SPEAKER_PATTERN = r"^\w[\w .-]{0,49}$"
Speaker = Annotated[str, StringConstraints(pattern=SPEAKER_PATTERN)]
Role = Literal["main", "interlocutor"]


def _stop_at_first_error(schema: Any) -> None:
    """pydantic otherwise keeps an error for each wrong item of a list, 500 times its size."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "set", "frozenset", "dict"):
            schema["fail_fast"] = True
        schema = [part for key, part in schema.items() if key not in ("default", "metadata")]
    for part in schema if isinstance(schema, list | tuple) else ():
        _stop_at_first_error(part)


def stored_as(name: str) -> Any:
    """For a field of a `Frozen` that has another name in stored files."""
    return Field(alias=name)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        if not cls.__pydantic_complete__:
            _stop_at_first_error(handler.resolve_ref_schema(schema))
        return schema


def count_json_values(text: str | bytes) -> int:
    """An upper bound, found without parsing. Parsed, a value takes up to 200 bytes."""
    if isinstance(text, str):
        return sum(map(text.count, ",[{"))
    return sum(map(text.count, b",[{"))


def check_json_values(text: str | bytes, most: int, subject: str) -> None:
    if len(text) > most and count_json_values(text) > most:
        raise BadInputError(f"{subject} holds over {most:,} JSON values")


def new_id() -> str:
    return secrets.token_hex(8)


def file_name(text: str) -> str:
    """A file name that is safe on any system and in an HTTP header, made from any text."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_]+", "-", plain)[:80].strip("-") or "unnamed"


def no_formula(text: str) -> str:
    """Escape the text of a CSV cell, so that a spreadsheet does not run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

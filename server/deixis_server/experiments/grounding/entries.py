"""Reads an annotation file: MM-Conv's fields, and those that a release adds."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter

from deixis.errors import BadInputError
from deixis_server.experiments.grounding.boxes import Box
from deixis_server.experiments.user_files import checked, read_json

Subset = Literal["full", "partitive", "pronominal"]

MAX_BYTES = 10**9

_SUBSETS = {"exact": "full", "part": "partitive"}


def _subset(ref_type: Any) -> Any:
    name = str(ref_type).strip().lower()
    return _SUBSETS.get(name, name)


Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]


class EntryPart(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class EntryImagePaths(EntryPart):
    mask: str
    color: Text = ""
    instances: Text = ""


class EntryTiming(EntryPart):
    phrase_start: float = 0
    phrase_end: float = 0


class EntryPhraseTime(EntryPart):
    start: float


class EntryTurn(EntryPart):
    text: str
    speaker: str = ""
    topic: str = ""


class EntryContext(EntryPart):
    previous: tuple[EntryTurn, ...]
    recent_words: str


class EntryVisibleObject(EntryPart):
    object_name: str
    box: Box
    object_id: str = ""
    instance: int = 0
    pixels: int = 0


class EntryRay(EntryPart):
    time: float
    pixel: tuple[float, float] | None


class EntryAim(EntryPart):
    rays: tuple[EntryRay, ...]


class EntryCamera(EntryPart):
    focal_px: float


class Entry(EntryPart):
    image_paths: EntryImagePaths
    ref_type: Annotated[Subset, BeforeValidator(_subset)] = "full"
    plurality: Literal["single", "multiple"] = "single"
    recording_id: Text = ""
    segment_id: Text = ""
    phrase: Text = ""
    utterance: Text = ""
    object_id: Text = ""
    object_name: Text = ""
    topic: Text = ""
    timing: EntryTiming = EntryTiming()

    split: str = ""
    speaker: str = ""
    state: str = "verified"
    unfit: bool = False
    characters: tuple[int, int] | None = None
    phrase_time: EntryPhraseTime | None = None
    context: EntryContext | None = None
    visible_objects: tuple[EntryVisibleObject, ...] = ()
    camera: EntryCamera | None = None
    gaze: EntryAim | None = None
    pointing: tuple[EntryAim, ...] = ()


def read_entries(path: Path) -> dict[str, Entry]:
    content = read_json(path, MAX_BYTES)
    if not isinstance(content, dict):
        raise BadInputError(f'{path} must be a JSON object keyed "0", "1", ..., as MM-Conv has it.')
    adapter = TypeAdapter(Entry)
    return {key: checked(adapter, each, f"{path}, entry {key!r},") for key, each in content.items()}

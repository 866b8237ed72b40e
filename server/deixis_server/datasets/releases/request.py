"""What a researcher asks of a release."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator

from deixis.fields import Frozen, Label, Name, Text
from deixis_server.datasets.releases import licences
from deixis_server.datasets.releases.datasheet import KEYS

SplitBy = Literal["participant", "room"]
_Names = Annotated[tuple[Name, ...], Field(max_length=10_000)]


class ReleaseRequest(Frozen):
    """With no `sessions`, all are taken. The filters and `without` narrow the choice."""

    model_config = ConfigDict(extra="forbid")

    name: Name = Field(description="Used once. It appears in none of the release's files")
    sessions: _Names = Field(default=(), description="Ids, or names, which mean all their takes")
    without: _Names = Field(default=(), description="Ids or names")
    rooms: _Names = ()
    scenarios: _Names = ()
    participants: _Names = Field(default=(), description="Sessions with any of these pseudonyms")

    unverified: bool = Field(default=False, description="Also what no annotator has confirmed")
    streams: bool = Field(default=False, description="Also audio, motion, gaze and face")
    unfit: bool = Field(
        default=False,
        description="Also frozen, uncalibrated or loosely timed samples, and views of boxes",
    )
    starter_pack: bool = False
    split_by: SplitBy = "participant"
    seed: int = Field(default=0, ge=0, lt=2**31)
    keep_room_names: bool = Field(default=False, description="The lab's own rooms and scenarios")
    size: Label | None = Field(default=None, description="As in 640x480. By default, the hub's")
    fov_deg: float | None = Field(default=None, ge=1, le=170)
    renderer: Literal["builtin", "blender"] = "builtin"

    licence: Name = Field(default=licences.DEFAULT, description="A known one, or the name of yours")
    licence_text: Annotated[str, StringConstraints(max_length=200_000)] = ""
    datasheet: dict[str, Text] = Field(default={}, description="Answers, published as typed")

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        if len(name) > 80 or name.strip("._-") != name or not _is_plain(name):
            raise ValueError(
                "must be up to 80 letters and digits, with . _ or - between them, as in study-v1"
            )
        return name

    @field_validator("datasheet")
    @classmethod
    def _answers_its_questions(cls, answers: dict[str, str]) -> dict[str, str]:
        if stray := answers.keys() - set(KEYS):
            raise ValueError(f"{min(stray)[:40]!r} is not one of {', '.join(KEYS)}")
        return {key: text.strip() for key, text in answers.items() if text.strip()}

    @model_validator(mode="after")
    def _has_terms(self) -> Self:
        licences.terms(self.licence, self.licence_text)
        return self


def _is_plain(name: str) -> bool:
    return all(each.isalnum() or each in "._-" for each in name)

"""Reads an experiment's TOML file: its models, sets, protocols and numbers of games."""

import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from deixis.errors import BadInputError
from deixis.fields import Frozen, Name
from deixis.rig import toml_hint
from deixis_server.annotation.language_models.client import LanguageModel
from deixis_server.annotation.language_models.endpoint import SettingNames
from deixis_server.annotation.speech.text_files import read_text
from deixis_server.experiments.endpoints import EndpointModel
from deixis_server.experiments.games.material.tangrams import MAX_FIGURES
from deixis_server.experiments.games.models import (
    DEFAULT_EFFORT,
    GIVEN,
    LIVE,
    MAX_CANDIDATES,
    MAX_GAMES,
    PERSON,
    PROTOCOLS,
    TURNS,
    GameSetting,
    Protocol,
    Rounds,
    TypedProtocol,
)
from deixis_server.experiments.user_files import checked

Value = TypeVar("Value")

Several = Annotated[
    tuple[Value, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


class _ExperimentSection(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Model(EndpointModel):
    max_tokens: int = Field(default=4096, ge=1)

    def connected(self, name: str, cache: Path) -> LanguageModel:
        keys = ("url", "model", "key_variable", "timeout_s")
        url, model, key, timeout = (f"models.{name}.{each}" for each in keys)
        return self.connect(
            cache, SettingNames(url, model, f"the variable named by {key}", timeout)
        )


class HumanBaseline(_ExperimentSection):
    """People's accuracy in a first round. `n` is their number of selections, if it is known."""

    accuracy: float = Field(ge=0, le=1)
    n: int | None = Field(default=None, ge=1, le=10**7)


class SetPlan(_ExperimentSection):
    """A set of images.

    Without a path, it is the built-in tangrams. A release always has one target per game, and its
    visible objects are the distractors.
    """

    path: Path | None = None
    figures: int = Field(default=24, ge=2, le=MAX_FIGURES)
    targets: int = Field(default=6, ge=1)
    distractors: int = Field(default=3, ge=0)
    games: int | None = Field(default=None, ge=1, le=MAX_GAMES)
    descriptions: dict[Name, Path] = Field(default={})
    human: HumanBaseline | None = None

    @model_validator(mode="after")
    def _fits_a_grid(self) -> Self:
        if not 2 <= self.targets + self.distractors <= MAX_CANDIDATES:
            raise ValueError(f"targets and distractors must add up to 2 to {MAX_CANDIDATES}")
        if LIVE in self.descriptions:
            raise ValueError(f"the descriptions {LIVE!r} are given in play, and have no file")
        return self


class Experiment(_ExperimentSection):
    seed: int = Field(default=0, ge=0, lt=2**31)
    games: int = Field(default=5, ge=1, le=MAX_GAMES)
    turns: int = Field(default=TURNS, ge=1, le=100)
    rounds: Several[Rounds] = Field(default=(1,), min_length=1)
    protocols: Several[TypedProtocol] = Field(default=PROTOCOLS, min_length=1)
    descriptions: Several[Name] = Field(default=(GIVEN,), min_length=1)
    efforts: Several[Name] = Field(default=(DEFAULT_EFFORT,), min_length=1)
    matchers: Several[Name] = ()
    directors: Several[Name] = ()
    models: dict[Name, Model] = Field(default={})
    sets: dict[Name, SetPlan] = Field(default={"tangrams": SetPlan()}, min_length=1)

    @model_validator(mode="after")
    def _knows_its_players(self) -> Self:
        if PERSON in self.models:
            raise ValueError(f"no model may be called {PERSON!r}")
        for name in (*self.matchers, *self.directors):
            if name not in self.models:
                raise ValueError(f"the player {name!r} needs a table [models.{name}]")
        return self

    def settings(self) -> Iterator[GameSetting]:
        """Yield each distinct setting once, also where a protocol ignores a factor."""
        if not self.matchers:
            raise BadInputError("The experiment has no matchers. Name some of its models.")
        factors = self.protocols, self.descriptions, self.matchers, self.efforts
        crossed = product(self.sets, *factors, self.directors or [""])
        yield from dict.fromkeys(
            setting(*each) for each in crossed if (each[1], each[2]) != ("PARTIAL", LIVE)
        )


def setting(
    name: str, protocol: Protocol, source: str, matcher: str, effort: str, director: str
) -> GameSetting:
    if (protocol, source) == ("PARTIAL", LIVE):
        raise BadInputError("PARTIAL needs descriptions that are split. Choose stored ones.")
    has_director = protocol != "STATIC" or source == LIVE
    if has_director and not director:
        raise BadInputError(f"{protocol} needs a Director. Name a model under directors.")
    return GameSetting(
        set=name,
        protocol=protocol,
        descriptions="" if protocol == "NONE" else source,
        matcher=matcher,
        effort="" if effort == DEFAULT_EFFORT else effort,
        director=director if has_director else "",
    )


def read_experiment(path: Path) -> Experiment:
    """Read an experiment. Its paths are relative to the file's folder."""
    text = read_text(path)
    try:
        content: dict[str, Any] = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = toml_hint(text, str(error))
        raise BadInputError(f"{path} is not valid TOML: {error}.{hint}") from error
    experiment = checked(TypeAdapter(Experiment), content, str(path))

    def found(own: Path) -> Path:
        return path.parent / Path(str(own).replace("\\", "/")).expanduser()

    sets = {
        name: plan.model_copy(
            update={
                "path": plan.path and found(plan.path),
                "descriptions": {key: found(file) for key, file in plan.descriptions.items()},
            }
        )
        for name, plan in experiment.sets.items()
    }
    return experiment.model_copy(update={"sets": sets})

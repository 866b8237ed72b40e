"""The rig file: the agents and streams that a lab expects, and who wears what."""

import hashlib
import re
import tomllib
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from deixis.clocks import MILLISECOND_NS
from deixis.errors import BadInputError, describe_invalid
from deixis.fields import AgentName, Label, Name, Role
from deixis.streams import StreamDescription

AgentType = Literal["natnet", "audio", "mtc", "headset", "gloves", "opengloves", "thor"]
# The limit keeps a shifted stream within the margin that is stored around a session.
LatencyMs = Annotated[float, Field(ge=-500, le=500, strict=True)]
Option = bool | int | float | Label

_PATHS = "Write Windows paths in 'single quotes'"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _has_no_stray_key(cls, given: object) -> object:
        """Refuse unknown keys, since a misspelt key would otherwise turn a check off silently."""
        if isinstance(given, dict) and (stray := given.keys() - cls.model_fields.keys()):
            raise ValueError(f"{min(stray)!r} is not one of {', '.join(cls.model_fields)}")
        return given


class RigStream(_Section):
    name: Name = Field(description="As the dashboard shows it, without the agent's name")
    required: bool = True
    wearer: Role | None = None
    latency_ms: LatencyMs | None = Field(default=None, description="Added to its agent's latency")
    may_rest: bool = Field(default=False, description="Constant values raise no alarm")
    gloves: bool = Field(default=False, description="Gloves drive this skeleton's fingers")


class RigAgent(_Section):
    streams: tuple[RigStream, ...] = ()
    latency_ms: LatencyMs | None = None
    type: AgentType | None = Field(default=None, description="What `deixis rig start` runs")
    pc: Name | None = None
    options: dict[Name, Option | tuple[Option, ...]] = Field(default={})

    @field_validator("options", mode="before")
    @classmethod
    def _holds_plain_values(cls, options: object) -> object:
        for key, given in options.items() if isinstance(options, dict) else ():
            for value in given if isinstance(given, list | tuple) else [given]:
                if not isinstance(value, bool | int | float | str):
                    raise ValueError(
                        f"{key} must be text, a number or a switch. Is a [header] missing?"
                    )
                if isinstance(value, str) and not value.isprintable():
                    raise ValueError(f"{key} has a control character. {_PATHS}")
        return options


class Checks(_Section):
    timecode: bool = Field(default=True, description="Whether the lab has timecode")
    calibration: bool = Field(default=True, description="Whether headsets need a calibration")
    dead_below_dbfs: float = Field(default=-85, ge=-200, le=0)
    least_disk_minutes: float = Field(default=30, ge=0, le=1e6)
    database_disk: Label | None = Field(default=None, description="A folder on the database's disk")


class Rig(_Section):
    """With no agents listed, any agent is accepted."""

    name: Name = "Lab"
    hub: Label | None = Field(default=None, description="The hub's address, for `deixis rig`")
    agents: dict[AgentName, RigAgent] = Field(default={})
    checks: Checks = Checks()

    @model_validator(mode="after")
    def _lists_streams_once(self) -> Self:
        for agent, section in self.agents.items():
            names = [stream.name for stream in section.streams]
            if twice := {name for name in names if names.count(name) > 1}:
                raise ValueError(f"agent {agent} lists {', '.join(sorted(twice))} twice")
        return self

    def accepts(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    def streams(self) -> dict[str, RigStream]:
        """The expected streams by their full name, `agent/stream`."""
        return dict(self._streams)

    @cached_property
    def _streams(self) -> dict[str, RigStream]:
        return {
            f"{agent}/{stream.name}": stream
            for agent, section in self.agents.items()
            for stream in section.streams
        }

    def digest(self) -> str:
        """A hash of the parts that the hub uses. It leaves out how agents are started."""
        unused: dict[str, Any] = {"hub": True, "agents": {"__all__": {"pc", "options"}}}
        return hashlib.sha256(self.model_dump_json(exclude=unused).encode()).hexdigest()[:16]

    def wearer(self, description: StreamDescription) -> Role | None:
        """The wearer by this file, else by the agent, else by the name of the skeleton."""
        listed = self._streams.get(description.name)
        roles: dict[str, Role] = {role: role for role in get_args(Role)}
        model = description.name.rpartition("/")[2].lower()
        named = roles.get(model) if description.kind == "skeleton" else None
        return (listed.wearer if listed else None) or description.wearer or named

    def latencies_ns(self, agent: str, stream: str) -> tuple[int | None, int | None]:
        """The latencies of the agent and of the stream, given by its full name. None if not set."""
        parts = (self.agents.get(agent), self._streams.get(stream))
        of_agent, own = (
            None if ms is None else round(ms * MILLISECOND_NS)
            for ms in (part.latency_ms if part else None for part in parts)
        )
        return of_agent, own


def load_rig(path: Path) -> Rig:
    try:
        text = path.read_text(encoding="utf-8-sig")
        rig = Rig.model_validate(tomllib.loads(text))
    except OSError as error:
        raise BadInputError(f"Cannot read the rig file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInputError(f"The rig file {path} is not UTF-8. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = toml_hint(text, str(error))
        raise BadInputError(f"The rig file {path} is not valid TOML: {error}.{hint}") from error
    except ValidationError as error:
        raise BadInputError(
            f"In the rig file {path}, {describe_invalid(error.errors())}. See docs/rig.md."
        ) from error
    if not rig.model_fields_set:
        raise BadInputError(f"The rig file {path} is empty. See docs/rig.md, or leave out --rig.")
    return rig


def toml_hint(text: str, fault: str) -> str:
    """Advice for a TOML error from a backslash, or from a look-alike such as a curly quote."""
    if "\\" in fault or "hex value" in fault:
        return f" {_PATHS}."
    if at := re.search(r"at line (\d+), column (\d+)", fault):
        found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not found.isascii():
            name = unicodedata.name(found, "special character").lower()
            return f" Replace the {name} there with a plain character."
    return ""

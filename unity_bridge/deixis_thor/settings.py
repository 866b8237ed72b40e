"""Which Unity to drive, and how long to wait for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from deixis.errors import BadInputError, describe_invalid


@dataclass(frozen=True)
class ThorSettings:
    """With neither an executable nor the Editor, it is the release under ~/.ai2thor."""

    executable: Path | None = None
    download: bool = False
    editor_port: int | None = None
    display: str | None = None
    cloud_rendering: bool = False
    step_timeout_s: float = 10
    # Also the limit for starting Unity.
    load_timeout_s: float = 60

    def __post_init__(self) -> None:
        if not (self.step_timeout_s > 0 and self.load_timeout_s > 0):
            raise BadInputError("--timeout and --load-timeout must be above 0 seconds.")
        if self.editor_port and (self.executable or self.download or self.cloud_rendering):
            raise BadInputError(
                "--editor-port attaches to the Unity Editor, which needs no build. Leave out "
                "--executable, --download and --cloud-rendering."
            )


class _Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DEIXIS_THOR_", env_ignore_empty=True)

    executable: Path | None = None
    cloud_rendering: bool = False
    step_timeout_s: float | None = None
    load_timeout_s: float | None = None


def read_settings(**flags: Any) -> ThorSettings:
    """A flag that is None or False leaves the setting to `DEIXIS_THOR_<NAME>`."""
    try:
        build = {"executable", "cloud_rendering"} if flags.get("editor_port") else set()
        inherited = _Environment().model_dump(exclude=build, exclude_none=True)
    except ValidationError as error:
        raise BadInputError(
            f"Check the variables that begin DEIXIS_THOR_: {describe_invalid(error.errors())}."
        ) from error
    given = {name: flag for name, flag in flags.items() if flag is not None and flag is not False}
    return ThorSettings(**inherited | given)

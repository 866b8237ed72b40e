"""Saves the live room and its arrangement, for the agent's next start."""

import os
from pathlib import Path

from pydantic import Field, ValidationError

from deixis.errors import BadInputError, UnavailableError, first_line
from deixis.fields import Frozen, Name
from deixis.scene import ObjectState, ScenePose


class SavedRoom(Frozen):
    room: Name
    mocap_origin: ScenePose | None = None
    changes: dict[Name, ObjectState] = Field(default={})
    first_room: str | None = Field(default=None, description="What the agent was started with")


def read_saved_room(path: Path) -> SavedRoom | None:
    try:
        return SavedRoom.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        raise BadInputError(
            f"The last room cannot be read from {path} ({first_line(error)}). Load one."
        ) from error


def save_room(path: Path, saved: SavedRoom) -> None:
    draft = path.with_suffix(".new")
    try:
        with draft.open("wb") as file:
            file.write(saved.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UnavailableError(
            f"Cannot write {path} ({error.strerror}), so a restart would lose the arrangement. "
            "Check that disk."
        ) from error

"""Keeps a copy of the token table in the data folder, so that a restore can repeat revocations."""

import logging
import os
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from deixis_server.access.private_files import write_private
from deixis_server.storage.tokens import StoredToken

log = logging.getLogger(__name__)

_TOKENS = TypeAdapter(list[StoredToken])


def _path(data: Path, database_id: str) -> Path:
    return data / f"tokens-{database_id}.json"


def read(data: Path, database_id: str) -> list[StoredToken] | None:
    """Return None if no hub has used this folder with that database, or the file is damaged."""
    try:
        return _TOKENS.validate_json(_path(data, database_id).read_bytes())
    except (OSError, ValidationError):
        return None


def write(data: Path, database_id: str, tokens: list[StoredToken]) -> None:
    try:
        write_private(_path(data, database_id), _TOKENS.dump_json(tokens))
    except OSError as error:
        # A full disk must not stop a revocation. The old record is deleted, so that no restore
        # trusts it.
        _path(data, database_id).unlink(missing_ok=True)
        log.warning("A restore will ask to confirm every token: %s", error)


def note_move(old_data: Path, database_id: str, data: Path) -> None:
    """Note in the old data folder where the hub has moved, because its record is now outdated."""
    write_private(_path(old_data, database_id).with_suffix(".moved"), bytes(data))


def forget_move(data: Path, database_id: str) -> None:
    _path(data, database_id).with_suffix(".moved").unlink(missing_ok=True)


def latest_folder(data: Path, database_id: str) -> Path | None:
    """Follow the notes of moves to the hub's latest data folder. None if that has no record."""
    seen = set()
    while (note := _path(data, database_id).with_suffix(".moved")).is_file():
        if data in seen:
            return None
        seen.add(data)
        data = Path(os.fsdecode(note.read_bytes()))
    return None if read(data, database_id) is None else data

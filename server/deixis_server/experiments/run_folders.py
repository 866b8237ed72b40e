"""The folder of a run that can be resumed: its plan, its lock, and a journal of finished work."""

import csv
import io
import json
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError

from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis.fields import no_formula
from deixis_server.experiments.user_files import checked, read_json
from deixis_server.storage.atomic_files import written_whole

Entry = TypeVar("Entry", bound=BaseModel)

_LOCK = ".lock"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"Cannot write {path}: {error.strerror}. Make room, or check the path's permissions."
        ) from error


def save(path: Path, content: str | bytes) -> None:
    with _writing(path), written_whole(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def save_json(path: Path, value: Any) -> None:
    save(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def to_csv(records: Sequence[Mapping[str, Any]]) -> bytes:
    """Return CSV with a byte order mark, by which Excel recognises UTF-8."""
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.DictWriter(text := io.StringIO(), names)
    writer.writeheader()
    for record in records:
        writer.writerow({n: no_formula(v) if isinstance(v, str) else v for n, v in record.items()})
    return text.getvalue().encode("utf-8-sig")


def read_plan(path: Path, shape: type[Entry]) -> Entry:
    if not path.is_file():
        raise NotFoundError(f"{path.parent} has no {path.name}. Name the folder given as --out.")
    return checked(TypeAdapter(shape), read_json(path), str(path))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / _LOCK)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise ConflictError(f"Another command is using {folder}. Wait, or stop it.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed(path: Path, plan: BaseModel, journal: "Journal[Any]") -> Iterator[None]:
    """Lock a folder and store its plan. A changed plan is refused once there are results."""
    folder = path.parent
    if not path.exists() and any(each.name != _LOCK for each in folder.glob("*")):
        raise ConflictError(f"{folder} holds other files. Choose a new folder with --out.")
    with locked(folder):
        wanted = plan.model_dump(mode="json")
        if path.exists() and journal.read():
            stored = read_plan(path, type(plan)).model_dump(mode="json")
            if changes := list(_changes(stored, wanted)):
                raise ConflictError(
                    f"{folder} was begun with other settings ({'; '.join(changes[:3])}). Resume "
                    "it with those, or choose a new folder with --out."
                )
        save_json(path, wanted)
        yield


def _changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in old:
            yield from _changes(old[key], new.get(key), key)
    elif old != new and name.endswith("sha256"):
        yield f"the {name.removesuffix('_sha256')} changed"
    elif old != new:
        yield f"{name} was {json.dumps(old)[:80]}"


class Journal(Generic[Entry]):
    """A file of JSON lines. An entry is on disk before `add` returns. Threads may share it."""

    def __init__(self, path: Path, shape: type[Entry]) -> None:
        self.path, self._shape = path, shape
        self._lock = threading.Lock()
        self._complete_bytes: int | None = None

    def read(self) -> list[Entry]:
        entries = []
        for number, line in enumerate(self._whole_lines().splitlines(), 1):
            try:
                entries += [self._shape.model_validate_json(line)] if line.strip() else []
            except ValidationError as error:
                raise BadInputError(
                    f"{self.path}, line {number}, is damaged. Restore the file, or delete the line."
                ) from error
        return entries

    def add(self, entry: Entry) -> None:
        line = entry.model_dump_json().encode() + b"\n"
        with self._lock, _writing(self.path), self.path.open("ab") as file:
            if self._complete_bytes is None:
                self._complete_bytes = len(self._whole_lines())
            file.truncate(self._complete_bytes)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            self._complete_bytes += len(line)

    def _whole_lines(self) -> bytes:
        """Read all complete lines.

        An incomplete one is from a crash or a full disk, and is ignored.
        """
        content = self.path.read_bytes() if self.path.exists() else b""
        return content[: content.rfind(b"\n") + 1]

"""Streams an import's uploads to disk, and holds them there until all have arrived."""

import hashlib
import re
import shutil
import time
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis.fields import new_id
from deixis_server.datasets.imports.request import NewImport
from deixis_server.jobs.work import SPARE_BYTES
from deixis_server.storage import builds, sessions
from deixis_server.storage.database import Database

_ABANDONED_S = 3600
_REQUEST = "request.json"
_SHA256 = "sha256"


def path_of(folder: Path, request: NewImport, number: int) -> Path:
    return folder / str(number) / request.files[number].name


class Uploads:
    def __init__(
        self, database: Database, data_folder: Path, build_folder: Callable[[str], Path]
    ) -> None:
        self._database = database
        self._build_folder = build_folder
        self._root = data_folder / "uploads"

    def begin(self, request: NewImport) -> str:
        """Returns the upload's id.

        Checks the session and the disk space before any file is sent.
        """
        if request.session_id is not None:
            with self._database.read() as tx:
                session = sessions.get(tx, request.session_id)
            if session.state != "complete":
                raise ConflictError(
                    f"{session.name} is still {session.state}. Import when it is complete."
                )
        self._root.mkdir(exist_ok=True)
        # Each file needs space once as an upload, and once in the database.
        needed = 2 * sum(file.size for file in request.files) + SPARE_BYTES
        if (free := shutil.disk_usage(self._root).free) < needed:
            raise UnavailableError(
                f"The hub's disk has {free / 1e9:.1f} GB free, and this import needs "
                f"{needed / 1e9:.1f}. Free some."
            )
        (folder := self._root / new_id()).mkdir()
        (folder / _REQUEST).write_text(request.model_dump_json(), encoding="utf-8")
        return folder.name

    async def receive(self, import_id: str, number: int, parts: AsyncIterable[bytes]) -> str:
        """Returns the file's SHA-256. A file that is sent again replaces the first."""
        folder, request = self._open(import_id)
        if not 0 <= number < len(request.files):
            raise NotFoundError(f"That import has the files 0 to {len(request.files) - 1}.")
        path, stated = path_of(folder, request, number), request.files[number].size
        path.parent.mkdir(exist_ok=True)
        path.with_name(_SHA256).unlink(missing_ok=True)
        digest, size = hashlib.sha256(), 0
        try:
            async with await anyio.open_file(path, "wb") as file:
                async for part in parts:
                    if (size := size + len(part)) > stated:
                        break
                    digest.update(part)
                    await file.write(part)
        except OSError as error:
            raise UnavailableError(
                f"The hub cannot keep {path.name}: {error.strerror}. Free its disk, or rename it."
            ) from error
        if size != stated:
            raise BadInputError(
                f"{path.name} was to be {stated} bytes, and {'more' if size > stated else size} "
                "came. Is it still being written?"
            )
        path.with_name(_SHA256).write_text(digest.hexdigest(), encoding="ascii")
        return digest.hexdigest()

    def order(self, import_id: str) -> dict[str, Any]:
        """The import job's request. The same files, name and options give the same session id."""
        folder, request = self._open(import_id)
        digests = []
        for number, file in enumerate(request.files):
            if not (path := path_of(folder, request, number).with_name(_SHA256)).exists():
                raise ConflictError(f"{file.name} has not arrived. PUT it as file {number}.")
            digests.append(path.read_text(encoding="ascii"))
        placing = request.model_dump(include={"use_timecode", "timecode_rate", "timecode_channel"})
        key = repr((request.new_name, sorted(digests), request.moment(), placing))
        session_id = request.session_id or hashlib.sha256(key.encode()).hexdigest()[:16]
        return {"import": request.model_dump(mode="json"), "session_id": session_id}

    def hand_over(self, import_id: str) -> None:
        """Moves the files to the job's folder.

        The upload's folder stays until `discard`, so that files whose job was never queued can be
        found and deleted.
        """
        folder, request = self._open(import_id)
        for number in range(len(request.files)):
            shutil.move(folder / str(number), self._build_folder(import_id))

    def discard(self, import_id: str) -> None:
        self._remove(self._open(import_id)[0])

    def discard_abandoned(self) -> None:
        for folder in self._root.glob("*"):
            with suppress(FileNotFoundError):  # The upload is being moved to its job.
                changed_s = max(each.stat().st_mtime for each in (folder, *folder.rglob("*")))
                if time.time() - changed_s > _ABANDONED_S:
                    self._remove(folder)

    def _remove(self, folder: Path) -> None:
        try:
            with self._database.read() as tx:
                builds.get(tx, folder.name)
        except NotFoundError:
            shutil.rmtree(self._build_folder(folder.name), ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)

    def _open(self, import_id: str) -> tuple[Path, NewImport]:
        folder = self._root / import_id
        if not (re.fullmatch(r"[0-9a-f]{16}", import_id) and (folder / _REQUEST).exists()):
            raise NotFoundError(
                f"No import {import_id[:40]!r} is waiting for files. Begin a new one."
            )
        return folder, NewImport.model_validate_json((folder / _REQUEST).read_bytes())

"""Waits for the hub's jobs, and downloads their files. An interrupted download is resumed."""

import glob
import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from deixis.errors import BadInputError, ConflictError, DeixisError, NotFoundError
from deixis.hub_calls import Connection, NoAnswerError
from deixis.models import BuildStatus

# Is called with the share that is done, from 0 to 1, and a line about the current step.
Progress = Callable[[float, str], object]

_POLL_S = 0.2
_STALLED_S = 30


class BuildError(DeixisError):
    """A job failed, or its file is wrong. Retrying the download cannot help; order a new job."""


class Builds:
    """Once the hub has answered, it may be unreachable for up to `patience_s`, as in a restart."""

    def __init__(self, connection: Connection, patience_s: float) -> None:
        self._connection = connection
        self._patience_s = patience_s

    def get(self, build_id: str) -> BuildStatus:
        return BuildStatus(**self._connection.request("GET", f"/builds/{quote(build_id, safe='')}"))

    def wait(self, build_id: str, report: Progress) -> BuildStatus:
        build, heard_s = self.get(build_id), time.monotonic()
        while build.state in ("queued", "running"):
            queued = build.state == "queued"
            report(build.progress, build.detail or ("Waiting its turn" if queued else "Building"))
            time.sleep(_POLL_S)
            try:
                build, heard_s = self.get(build_id), time.monotonic()
            except NoAnswerError:
                if time.monotonic() - heard_s > self._patience_s:
                    raise
        if build.state == "failed":
            raise BuildError(build.detail)
        report(1, "Built")
        return build

    def download(self, build_id: str, path: Path, progress: Progress) -> Path:
        """If the session is corrected meanwhile, the hub rewrites the export, and we save that."""
        while True:
            build = self.wait(build_id, progress)
            try:
                return self._download(build, path, progress)
            except (BuildError, ConflictError):
                if self.get(build_id) == build:
                    raise

    def _download(self, build: BuildStatus, path: Path, progress: Progress) -> Path:
        if not (build.file_name and build.sha256):
            raise ConflictError(f"Build {build.id} made no file. Read its result instead.")
        if path.is_dir():
            path /= Path(build.file_name).name
        # The checksum in the name keeps us from appending one file's end to another's start.
        part = path.with_name(f"{path.name}.{build.sha256[:12]}.part")
        with writing(path), _locked(path):
            for other in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 12}.part"):
                if other != part:
                    other.unlink()
            # A power failure may have damaged an earlier part, so a wrong checksum gets one retry.
            for _ in range(2 if part.exists() else 1):
                self._complete(build, part, progress)
                with part.open("rb") as file:
                    is_intact = hashlib.file_digest(file, "sha256").hexdigest() == build.sha256
                if is_intact:
                    return part.replace(path)
                part.unlink()
        raise BuildError(
            f"{path.name} came with the wrong SHA-256, and was not kept. Ask for it again."
        )

    def export(self, session_id: str, form: str, path: Path, report: Progress) -> Path:
        """Orders an export and downloads it. An export that an earlier call ordered is resumed."""
        key = hashlib.sha256(f"{session_id} {form}".encode()).hexdigest()[:16]
        ticket = (path if path.is_dir() else path.parent) / f".deixis-{key}"
        with writing(ticket):
            build_id = ticket.read_text("ascii", "replace") if ticket.exists() else ""
            if not self._is_usable(build_id):
                self._discard(build_id, ticket)
                route = f"/sessions/{session_id}/exports"
                build_id = self._connection.request("POST", route, json={"format": form})["id"]
                ticket.write_text(build_id, "ascii")
        try:
            saved = self.download(build_id, path, report)
        except BuildError:
            self._discard(build_id, ticket)
            raise
        self._discard(build_id, ticket)
        return saved

    def save(self, route: str, params: Mapping[str, Any], path: Path, report: Progress) -> Path:
        """Saves a reply that the hub makes while sending.

        It has no length, but HTTP reports a reply that was cut off.
        """
        report(0, "Reading")
        with (
            replacing(path) as part,
            part.open("wb") as file,
            self._connection.open("GET", route, params) as reply,
        ):
            for block in reply.iter_bytes():
                file.write(block)
                report(0, f"Downloading {file.tell() / 1e6:.1f} MB")
        report(1, "Saved")
        return path

    def _discard(self, build_id: str, ticket: Path) -> None:
        """Deletes the export on the hub.

        Otherwise a study's exports could fill the recording disk before they expire.
        """
        ticket.unlink(missing_ok=True)
        if build_id.isalnum():
            with suppress(DeixisError):
                self._connection.request("DELETE", f"/builds/{build_id}")

    def _is_usable(self, build_id: str) -> bool:
        try:
            return build_id.isalnum() and self.get(build_id).state != "failed"
        except NotFoundError:
            return False

    def _complete(self, build: BuildStatus, part: Path, report: Progress) -> None:
        size, heard_s = build.size or 0, time.monotonic()
        with part.open("ab") as file:
            while (had := file.tell()) < size:
                try:
                    for block in self._bytes_from(build, had):
                        file.write(block)
                        heard_s, done = time.monotonic(), file.tell()
                        report(done / size, f"Downloading {done / 1e6:.1f} of {size / 1e6:.1f} MB")
                except NoAnswerError:
                    if time.monotonic() - heard_s > self._patience_s:
                        raise
                    time.sleep(_POLL_S)
                else:
                    break
            file.flush()
            os.fsync(file.fileno())

    def _bytes_from(self, build: BuildStatus, first: int) -> Iterator[bytes]:
        headers = {"Range": f"bytes={first}-"} if first else {}
        path = f"/builds/{build.id}/file"
        with self._connection.open("GET", path, headers=headers, timeout=_STALLED_S) as reply:
            unwanted = 0 if reply.status_code == 206 else first  # A proxy may ignore the range.
            for block in reply.iter_bytes():
                yield block[unwanted:]
                unwanted = max(0, unwanted - len(block))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Creates the file's folder, and turns any `OSError` into a message for the user."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BadInputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or name another place."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary file, which is renamed to `path` only once it is completely written."""
    if path.is_dir():
        raise BadInputError(f"{path} is a folder. Name a file.")
    part = path.with_name(f"{path.name}.part")
    with writing(path), _locked(path):
        try:
            yield part
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_name(f"{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise ConflictError(f"{path} is being written already. Wait for that.") from error
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)

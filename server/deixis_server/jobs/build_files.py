"""Where a worker keeps a build's files, and how they travel between it and the hub."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from deixis.errors import ConflictError, DeixisError, UnavailableError
from deixis.hub_calls import Connection
from deixis_server.storage.builds import HUB_WORKER
from deixis_server.storage.sha256sums import sha256_of

# Only the worker that runs a build knows its key. A worker's token alone thus opens no file.
KEY_HEADER = "Deixis-Build-Key"


class UnfitWorkerError(UnavailableError):
    """The build is not at fault, so it is left to another worker."""


def synced_sha256(file: Path) -> str:
    """Gives the file's SHA-256, once the file is on the disk."""
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())
    return sha256_of(file)


@dataclass(frozen=True)
class BuildFiles:
    """For the hub's own worker, whose `root` is the hub's folder of builds."""

    worker: str
    root: Path

    @property
    def is_remote(self) -> bool:
        return self.worker != HUB_WORKER

    def fetch(self, build_id: str, key: str, source: Path) -> Path:
        """`source` is an input of that build, relative to the hub's folder of builds."""
        return self.root / source

    def deliver(self, build_id: str, key: str, file: Path) -> str:
        """Gives the SHA-256 of the build's file, once that is on the hub's disk."""
        return synced_sha256(file)


@dataclass(frozen=True)
class RemoteBuildFiles(BuildFiles):
    hub_url: str
    token: str

    def fetch(self, build_id: str, key: str, source: Path) -> Path:
        path = self.root / build_id / source.relative_to(source.parts[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        route, asked = f"/builds/{build_id}/input", {"path": source.as_posix()}
        with (
            self._hub() as hub,
            hub.open("GET", route, asked, headers={KEY_HEADER: key}) as reply,
            path.open("wb") as file,
        ):
            file.writelines(reply.iter_bytes())
        return path

    def deliver(self, build_id: str, key: str, file: Path) -> str:
        sha256 = sha256_of(file)
        route = f"/builds/{build_id}/output/{quote(file.name)}"
        with self._hub() as hub, file.open("rb") as content:
            hub.request(
                "PUT", route, {"sha256": sha256}, content=content, headers={KEY_HEADER: key}
            )
        return sha256

    @contextmanager
    def _hub(self) -> Iterator[Connection]:
        try:
            yield Connection(self.hub_url, self.token)
        except ConflictError:  # The build was cancelled or taken over.
            raise
        except DeixisError as error:
            raise UnfitWorkerError(f"A build's file could not be transferred. {error}") from error

"""What a build is given and gives back. A build is long work in a process of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from deixis_server.settings import Settings
from deixis_server.storage.database import Database

# Left free, because the database is often on the same disk, and a full one stops the recording.
SPARE_BYTES = 10**9
# In the data folder of `deixis worker`. Below it, each worker and each build has a folder.
WORKER_BUILDS = "worker-builds"


class Progress(Protocol):
    def __call__(self, share: float, detail: str = "", /) -> None: ...


class Team(Protocol):
    """The workers among which a release can share its rendering."""

    def count_workers(self) -> int: ...

    def share(self, session_id: str, requests: Sequence[dict[str, Any]]) -> Iterator[Path]:
        """Queues a part for each request. The iterator waits for the files that are made."""


@dataclass(frozen=True)
class Work:
    """`folder` may hold an upload, and what an attempt that was cut off has left."""

    database: Database
    settings: Settings
    id: str
    request: dict[str, Any]
    folder: Path
    progress: Progress
    team: Team | None = None


@dataclass(frozen=True)
class Outcome:
    """`file` lies directly in the work's folder."""

    file: Path | None = None
    result: dict[str, Any] = field(default_factory=dict)

"""Exports, releases, imports and withdrawals that were asked for, and how each ended."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa

from deixis.errors import NotFoundError
from deixis_server.storage.database import Transaction
from deixis_server.storage.jobs import State
from deixis_server.storage.schema import builds

Kind = Literal["export", "release", "rendering", "import", "withdrawal"]
HUB_WORKER = "deixis:hub"
UNFINISHED = ("queued", "running")

_QUEUED = {"state": "queued", "progress": 0.0, "detail": "", "result": {}}
_IS_UNFINISHED = builds.c.state.in_(UNFINISHED)


@dataclass(frozen=True)
class Build:
    """`session_ids` are those whose data it holds, so that a withdrawal can find it.

    While it runs, `result` has its worker, its process and the key to its files.
    """

    id: str
    kind: Kind
    request: dict[str, Any]
    session_ids: list[str]
    changed_wall_ns: int
    state: State = "queued"
    progress: float = 0.0
    detail: str = ""
    file_name: str | None = None
    size: int | None = None
    sha256: str | None = None
    result: dict[str, Any] = field(default_factory=dict)


def add(tx: Transaction, build: Build) -> None:
    tx.execute(builds.insert().values(vars(build)))


def update(tx: Transaction, build_id: str, **changes: Any) -> None:
    tx.execute(builds.update().filter_by(id=build_id).values(changes))


def advance(tx: Transaction, build: Build, **changes: Any) -> bool:
    """False if it has ended, or was cancelled or queued anew, since it was read."""
    own = builds.update().filter_by(id=build.id, changed_wall_ns=build.changed_wall_ns)
    return tx.execute(own.where(_IS_UNFINISHED).values(changes)).rowcount > 0


def begin(tx: Transaction, build: Build, worker: str, pid: int, key: str) -> bool:
    queued = builds.update().filter_by(id=build.id, changed_wall_ns=build.changed_wall_ns)
    running = {"state": "running", "result": {"worker": worker, "pid": pid, "key": key}}
    return tx.execute(queued.filter_by(state="queued").values(running)).rowcount > 0


def cancel(tx: Transaction, build_ids: Iterable[str]) -> set[int]:
    """None of them can begin after this. Gives the processes of those that run on the hub's PC."""
    these = builds.update().where(builds.c.id.in_(build_ids), _IS_UNFINISHED)
    cancelled = these.values(state="failed", detail="It was cancelled.").returning(builds.c.result)
    return {each["pid"] for each in tx.scalars(cancelled) if each.get("worker") == HUB_WORKER}


def queue_again(tx: Transaction, build: Build) -> None:
    """Its earlier process can then store nothing more."""
    advance(tx, build, changed_wall_ns=time.time_ns(), **_QUEUED)


def retry_withdrawals(tx: Transaction) -> None:
    tx.execute(builds.update().filter_by(kind="withdrawal", state="failed").values(_QUEUED))


def remove(tx: Transaction, build_ids: Iterable[str]) -> None:
    tx.execute(builds.delete().where(builds.c.id.in_(build_ids)))


def get(tx: Transaction, build_id: str) -> Build:
    row = tx.execute(builds.select().filter_by(id=build_id.replace("\0", " "))).first()
    if row is None:
        raise NotFoundError(f"There is no build {build_id!r}. It may have expired; ask again.")
    return Build(**row._mapping)


def oldest_first(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> list[Build]:
    rows = tx.execute(builds.select().where(*conditions).order_by(builds.c.changed_wall_ns))
    return [Build(**row._mapping) for row in rows]


def unfinished(tx: Transaction) -> list[Build]:
    return oldest_first(tx, _IS_UNFINISHED)


def expired(tx: Transaction, before_wall_ns: int) -> list[str]:
    """A finished release and a failed withdrawal never expire."""
    done = (builds.c.state == "done") & (builds.c.kind != "release")
    failed = (builds.c.state == "failed") & (builds.c.kind != "withdrawal")
    old = builds.c.changed_wall_ns < before_wall_ns
    return list(tx.scalars(sa.select(builds.c.id).where(done | failed, old)))


def leftovers(tx: Transaction) -> tuple[list[str], list[str]]:
    """The parts whose release has ended, and the builds that need their folder no more."""
    due = set(tx.scalars(sa.select(builds.c.id).where(_IS_UNFINISHED)))
    parts = oldest_first(tx, builds.c.kind == "rendering")
    is_fileless = (builds.c.state == "failed") | ((builds.c.kind == "import") & ~_IS_UNFINISHED)
    fileless = tx.scalars(sa.select(builds.c.id).where(is_fileless))
    return [each.id for each in parts if each.request["parent"] not in due], list(fileless)

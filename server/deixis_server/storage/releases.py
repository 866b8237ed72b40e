"""Stores releases by name, with the sessions and participants in each."""

from collections.abc import Collection
from typing import Any, NamedTuple

from deixis.errors import NotFoundError
from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import releases


class Release(NamedTuple):
    """`content` maps the release's anonymous names to the hub's names. It never leaves the hub."""

    name: str
    build_id: str
    session_ids: list[str]
    participants: list[str]
    content: dict[str, Any]
    erased: bool = False
    recalled: bool = False


def add(tx: Transaction, release: Release) -> None:
    tx.execute(releases.insert().values(release._asdict()))


def update(tx: Transaction, build_id: str, **changes: Any) -> None:
    """Update a release, unless it was erased."""
    tx.execute(releases.update().filter_by(build_id=build_id, erased=False).values(changes))


def erase(
    tx: Transaction, build_ids: Collection[str], pseudonym: str, gone: Collection[str]
) -> None:
    """Erase the content of releases after a participant's withdrawal.

    The other participants stay listed, because their own withdrawal must name the releases to
    recall.
    """
    for each in (one for one in by_name(tx).values() if one.build_id in build_ids):
        tx.execute(
            releases.update()
            .filter_by(build_id=each.build_id)
            .values(
                session_ids=[one for one in each.session_ids if one not in gone],
                participants=[one for one in each.participants if one != pseudonym],
                content={},
                erased=True,
                # A release that was never finished has no copies to recall.
                recalled=each.recalled or not (each.content or each.erased),
            )
        )


def mark_recalled(tx: Transaction, name: str) -> None:
    """Forget all of a release except its name, which no other release may take."""
    gone = {"session_ids": [], "participants": [], "content": {}, "erased": True, "recalled": True}
    tx.execute(releases.update().filter_by(name=name).values(gone))


def remove(tx: Transaction, build_id: str) -> None:
    tx.execute(releases.delete().filter_by(build_id=build_id))


def by_name(tx: Transaction) -> dict[str, Release]:
    found = {row.name: Release(**row._mapping) for row in tx.execute(releases.select())}
    return dict(sorted(found.items()))


def named(tx: Transaction, name: str) -> Release:
    if not (release := by_name(tx).get(name)):
        raise NotFoundError(f"There is no release {name!r}. See `deixis releases`.")
    return release

"""Sessions, their participants and markers, and which streams they hold."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from deixis.clocks import SECOND_NS, Instant
from deixis.errors import NotFoundError
from deixis.models import Mark, Participant, SessionState
from deixis_server.storage.database import Transaction, insert_new, upsert
from deixis_server.storage.schema import (
    markers,
    participants,
    session_streams,
    sessions,
)

# Samples are stored from this long before Record until this long after Stop.
MARGIN_NS = 2 * SECOND_NS


@dataclass(frozen=True)
class StoredSession:
    """`awaiting` names the agents that have not yet sent up to Stop.

    `revision` rises with late data.
    """

    id: str
    name: str
    take: int
    room: str
    scenario: str
    notes: str
    participants: tuple[Participant, ...]
    rig: dict[str, Any]
    state: SessionState
    start_wall_ns: int
    start: Instant
    stop: Instant | None
    awaiting: frozenset[str]
    revision: int = 0
    mark: Mark = ""
    imported: bool = False
    corrections: dict[str, Any] = field(default_factory=dict)


class Membership(NamedTuple):
    session_id: str
    stream_id: str
    epoch: str


@dataclass(frozen=True)
class StoredMarker:
    id: str
    session_id: str
    hub_epoch: str
    hub_ns: int
    label: str


def save(tx: Transaction, session: StoredSession) -> None:
    """Insert or overwrite a session, except for the revision, which only `raise_revision` sets."""
    stop_epoch, stop_hub_ns = session.stop or (None, None)
    row = {name: value for name, value in vars(session).items() if name in sessions.c} | {
        "start_epoch": session.start.epoch,
        "start_hub_ns": session.start.ns,
        "stop_epoch": stop_epoch,
        "stop_hub_ns": stop_hub_ns,
        "awaiting": sorted(session.awaiting),
    }
    upsert(tx, sessions, row, changing=row.keys() - {"id", "revision"})
    tx.execute(participants.delete().where(participants.c.session_id == session.id))
    people = [{"session_id": session.id, **p.model_dump()} for p in session.participants]
    insert_new(tx, participants, people)


def raise_revision(tx: Transaction, session_id: str) -> None:
    statement = sessions.update().where(sessions.c.id == session_id)
    tx.execute(statement.values(revision=sessions.c.revision + 1))


def get(tx: Transaction, session_id: str) -> StoredSession:
    found = load(tx, sessions.select().where(sessions.c.id == session_id.replace("\0", " ")))
    if not found:
        raise NotFoundError(f"There is no session {session_id!r}. See GET /api/v1/sessions.")
    return found[0]


def newest_first(tx: Transaction, limit: int | None = None, offset: int = 0) -> list[StoredSession]:
    query = sessions.select().order_by(sessions.c.start_hub_ns.desc())
    return load(tx, query.limit(limit).offset(offset))


def next_take(tx: Transaction, name: str) -> int:
    return 1 + (tx.scalar(sa.select(sa.func.max(sessions.c.take)).filter_by(name=name)) or 0)


def imported_takes(tx: Transaction) -> dict[str, int]:
    """The highest take among the imported sessions of each name."""
    query = sa.select(sessions.c.name, sa.func.max(sessions.c.take)).where(sessions.c.imported)
    return dict(tx.execute(query.group_by(sessions.c.name)).all())


def count(tx: Transaction) -> int:
    return tx.execute(sa.select(sa.func.count()).select_from(sessions)).scalar_one()


def load(tx: Transaction, query: sa.Select[Any]) -> list[StoredSession]:
    rows = tx.execute(query).all()
    people = defaultdict(list)
    of_these = participants.c.session_id.in_([row.id for row in rows])
    for row in tx.execute(
        participants.select().where(of_these).order_by(participants.c.role.desc())
    ):
        people[row.session_id].append(Participant(pseudonym=row.pseudonym, role=row.role))
    return [
        StoredSession(
            id=row.id,
            name=row.name,
            take=row.take,
            room=row.room,
            scenario=row.scenario,
            notes=row.notes,
            participants=tuple(people[row.id]),
            rig=row.rig,
            state=row.state,
            start_wall_ns=row.start_wall_ns,
            start=Instant(row.start_epoch, row.start_hub_ns),
            stop=Instant(row.stop_epoch, row.stop_hub_ns) if row.stop_epoch else None,
            awaiting=frozenset(row.awaiting),
            revision=row.revision,
            mark=row.mark,
            imported=row.imported,
            corrections=row.corrections or {},
        )
        for row in rows
    ]


def add_memberships(tx: Transaction, memberships: Iterable[Membership]) -> None:
    insert_new(tx, session_streams, [membership._asdict() for membership in memberships])


def memberships(tx: Transaction, session_id: str) -> list[Membership]:
    return memberships_of(tx, [session_id])


def memberships_of(tx: Transaction, session_ids: list[str]) -> list[Membership]:
    query = session_streams.select().where(session_streams.c.session_id.in_(session_ids))
    return sorted(Membership(*row) for row in tx.execute(query))


def add_markers(tx: Transaction, new: Iterable[StoredMarker]) -> None:
    """Raises a complete recording's revision, because its stored timeline lacks the marker."""
    for marker in new:
        if insert_new(tx, markers, [asdict(marker)]):
            own = sessions.update().filter_by(
                id=marker.session_id, state="complete", imported=False
            )
            tx.execute(own.values(revision=sessions.c.revision + 1))


def markers_of(tx: Transaction, session_id: str) -> list[StoredMarker]:
    query = markers.select().where(markers.c.session_id == session_id).order_by(markers.c.hub_ns)
    return [StoredMarker(*row) for row in tx.execute(query)]

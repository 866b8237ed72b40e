"""Filters the list of sessions by name, participant, room, state and date."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from deixis.fields import Frozen, Label
from deixis.models import Mark, SessionState
from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import participants, sessions
from deixis_server.storage.sessions import StoredSession, load

_PATTERN = "Case is ignored; * stands for any text"
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class SessionFilter(Frozen):
    name: Label | None = Field(default=None, description=_PATTERN)
    participant: Label | None = Field(default=None, description="A pseudonym, in either role")
    room: Label | None = Field(default=None, description=_PATTERN)
    scenario: Label | None = Field(default=None, description=_PATTERN)
    state: SessionState | None = None
    mark: Mark | None = Field(default=None, description="Empty for sessions without a mark")
    since: datetime | None = Field(default=None, description="The earliest start; UTC if no zone")
    before: datetime | None = Field(default=None, description="Sessions that start before this")


def matching(
    tx: Transaction, wanted: SessionFilter, limit: int, offset: int
) -> tuple[list[StoredSession], int]:
    """Return one page of the matching sessions, newest first, and their total number."""
    tests = _tests(wanted)
    total = tx.execute(sa.select(sa.func.count()).select_from(sessions).where(*tests)).scalar_one()
    query = sessions.select().where(*tests).order_by(sessions.c.start_hub_ns.desc(), sessions.c.id)
    return load(tx, query.limit(limit).offset(offset)), total


def _tests(wanted: SessionFilter) -> list[sa.ColumnElement[Any]]:
    tests: list[sa.ColumnElement[Any]] = []
    for name in ("name", "room", "scenario"):
        if (pattern := getattr(wanted, name)) is not None:
            literal = pattern.replace("/", "//").replace("%", "/%").replace("_", "/_")
            tests.append(sessions.c[name].ilike(literal.replace("*", "%"), escape="/"))
    for name in ("state", "mark"):
        if (value := getattr(wanted, name)) is not None:
            tests.append(sessions.c[name] == value)
    if wanted.participant is not None:
        theirs = sa.select(participants.c.session_id).filter_by(pseudonym=wanted.participant)
        tests.append(sessions.c.id.in_(theirs))
    if wanted.since:
        tests.append(sessions.c.start_wall_ns >= _wall_ns(wanted.since))
    if wanted.before:
        tests.append(sessions.c.start_wall_ns < _wall_ns(wanted.before))
    return tests


def _wall_ns(moment: datetime) -> int:
    passed = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _UNIX_EPOCH
    # A caller may give the year 9999 to mean never, and that does not fit into the column.
    return min(max(passed // timedelta(microseconds=1) * 1000, -(2**63)), 2**63 - 1)

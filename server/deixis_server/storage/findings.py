"""Stores the preflight's findings of each session, from Record until Stop."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from deixis.clocks import Instant
from deixis.fields import Frozen
from deixis_server.storage.database import Transaction, upsert
from deixis_server.storage.schema import findings

HUB_OUTAGE = "hub_outage"


class Finding(Frozen):
    code: str = Field(description="The kind of finding, as listed in docs/recording.md")
    subject: str = Field(default="", description="The agent, stream or wearer that it is about")
    severity: Literal["alarm", "warning"] = "alarm"
    message: str = Field(description="What is wrong, and what to do")

    @property
    def key(self) -> tuple[str, str, str]:
        """Identifies one fault while it lasts, although the numbers in its message change."""
        return self.code, self.subject, re.sub(r"[-+]?[\d.:;]+", "", self.message)


@dataclass(frozen=True)
class StoredFinding:
    """A finding of one session. If `until` is None, it lasted until the session's end."""

    id: str
    session_id: str
    finding: Finding
    since: Instant
    until: Instant | None = None


def save(tx: Transaction, changed: Iterable[StoredFinding]) -> None:
    for each in changed:
        until_epoch, until_hub_ns = each.until or (None, None)
        times: dict[str, Any] = {"since_epoch": each.since.epoch, "since_hub_ns": each.since.ns}
        times |= {"until_epoch": until_epoch, "until_hub_ns": until_hub_ns}
        ids = {"id": each.id, "session_id": each.session_id}
        upsert(tx, findings, ids | each.finding.model_dump() | times)


def of_session(tx: Transaction, session_id: str) -> list[StoredFinding]:
    query = findings.select().where(findings.c.session_id == session_id)
    return [
        StoredFinding(
            row.id,
            row.session_id,
            Finding(**row._mapping),
            Instant(row.since_epoch, row.since_hub_ns),
            Instant(row.until_epoch, row.until_hub_ns) if row.until_epoch else None,
        )
        for row in tx.execute(query.order_by(findings.c.since_hub_ns, findings.c.message))
    ]


def count_alarms(tx: Transaction, session_ids: list[str]) -> dict[str, int]:
    query = sa.select(findings.c.session_id, sa.func.count()).group_by(findings.c.session_id)
    wanted = (findings.c.session_id.in_(session_ids), findings.c.severity == "alarm")
    return dict(tx.execute(query.where(*wanted)).all())

"""Stores and lists the entries of the audit log. No entry is ever removed."""

from typing import Literal, NamedTuple

import sqlalchemy as sa

from deixis_server.storage.database import Transaction
from deixis_server.storage.schema import audit

Action = Literal["export", "review", "delete", "consent", "token"]
# The `method` of an entry that `deixis backup` writes, and its `status` when the backup is
# complete.
BACKUP, DONE = "BACKUP", 200


class AuditEntry(NamedTuple):
    """One logged request.

    `name` and `role` are those of its token. `status` is None until the hub has answered.
    """

    wall_ns: int
    name: str
    role: str
    address: str
    action: Action
    method: str
    path: str
    status: int | None = None


def add(tx: Transaction, entry: AuditEntry) -> int:
    return int(
        tx.execute(audit.insert().values(entry._asdict()).returning(audit.c.id)).scalar_one()
    )


def set_status(tx: Transaction, entry_id: int, status: int) -> None:
    tx.execute(audit.update().filter_by(id=entry_id).values(status=status))


def last_backup_wall_ns(tx: Transaction) -> int | None:
    query = sa.select(sa.func.max(audit.c.wall_ns)).where(audit.c.method == BACKUP)
    wall_ns: int | None = tx.scalar(query.where(audit.c.status == DONE))
    return wall_ns


def newest_first(
    tx: Transaction, limit: int, offset: int, **equal: str | None
) -> tuple[list[AuditEntry], int]:
    """Return one page of the matching entries, and their total number."""
    tests = [audit.c[name] == value for name, value in equal.items() if value is not None]
    total = tx.execute(sa.select(sa.func.count()).select_from(audit).where(*tests)).scalar_one()
    query = sa.select(*(audit.c[name] for name in AuditEntry._fields)).where(*tests)
    rows = tx.execute(query.order_by(audit.c.id.desc()).limit(limit).offset(offset))
    return [AuditEntry(*row) for row in rows], total

"""Writes the audit log: a change before it is made, and an export before any data is sent."""

import threading
from datetime import datetime

from pydantic import Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis_server.access.keyring import moment
from deixis_server.storage import audit
from deixis_server.storage.audit import Action, AuditEntry
from deixis_server.storage.database import Database

# Equal reads within this time are logged once. A script that reads a stream in a thousand windows
# must not delay recording with a thousand commits.
_REPEATS_WITHIN_NS = 60 * SECOND_NS


class ListedEntry(Frozen):
    at: datetime
    name: str = Field(description="The name of the token")
    role: str
    address: str
    action: Action
    method: str
    path: str
    status: int | None = Field(description="The HTTP status; null if the hub never answered")


class AuditPage(Frozen):
    total: int
    entries: list[ListedEntry]


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent_wall_ns: dict[AuditEntry, int] = {}
        self._remembering = threading.Lock()

    def begin(self, entry: AuditEntry) -> int:
        with self._database.write() as tx:
            return audit.add(tx, entry)

    def end(self, entry_id: int, status: int) -> None:
        with self._database.write() as tx:
            audit.set_status(tx, entry_id, status)

    def note_reading(self, entry: AuditEntry) -> None:
        same = entry._replace(wall_ns=0)
        with self._remembering:
            self._recent_wall_ns = {
                each: wall_ns
                for each, wall_ns in self._recent_wall_ns.items()
                if abs(entry.wall_ns - wall_ns) < _REPEATS_WITHIN_NS
            }
            if same in self._recent_wall_ns:
                return
        self.begin(entry)
        with self._remembering:
            self._recent_wall_ns[same] = entry.wall_ns

    def page(self, limit: int, offset: int, name: str | None, action: Action | None) -> AuditPage:
        with self._database.read() as tx:
            found, total = audit.newest_first(tx, limit, offset, name=name, action=action)
        entries = [ListedEntry(**each._asdict(), at=moment(each.wall_ns)) for each in found]
        return AuditPage(total=total, entries=entries)

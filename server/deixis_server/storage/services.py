"""What runs beside the hub and how it is doing, as each last reported."""

from typing import Literal

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen
from deixis_server.storage.database import Transaction, upsert, wall_ns
from deixis_server.storage.schema import services

State = Literal["ready", "busy", "failed", "absent"]

SILENT_AFTER_NS = 30 * SECOND_NS

SPEECH = "speech"
LABEL_STUDIO = "label_studio"
# Before its name, in the report by which a worker shows that it lives.
WORKER, BUILD_WORKER = "worker ", "builds "


class Service(Frozen):
    name: str
    state: State
    message: str = ""


def report(tx: Transaction, service: Service) -> None:
    """To be repeated every few seconds: a report lapses."""
    upsert(tx, services, service.model_dump() | {"seen_wall_ns": wall_ns(tx)})


def withdraw(tx: Transaction, name: str) -> None:
    tx.execute(services.delete().where(services.c.name == name))


def current(tx: Transaction) -> dict[str, Service]:
    query = services.select().where(services.c.seen_wall_ns > wall_ns(tx) - SILENT_AFTER_NS)
    return {row.name: Service(**row._mapping) for row in tx.execute(query)}


def hold_lease(tx: Transaction, name: str, holder: str) -> bool:
    """Take or renew a duty that one worker at a time performs."""
    now_ns = wall_ns(tx)
    row = {"name": name, "state": "ready", "message": holder, "seen_wall_ns": now_ns}
    upsert(tx, services, row, changing=["name"])
    free = (services.c.message == holder) | (services.c.seen_wall_ns < now_ns - SILENT_AFTER_NS)
    return (
        tx.execute(services.update().where(services.c.name == name, free).values(row)).rowcount > 0
    )

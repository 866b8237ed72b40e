"""Stores the epochs of the agents' clocks, and the probes between clocks."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from deixis.clocks import Probe
from deixis_server.storage.database import Transaction, insert_new
from deixis_server.storage.schema import epochs, probes


class Epoch(NamedTuple):
    """An epoch of an agent's clock.

    If there are no probes, `hub_offset_ns` converts host time to hub time. It comes from the two
    PCs' wall clocks.
    """

    id: str
    agent: str
    hub_offset_ns: int


def add_epochs(tx: Transaction, new: Iterable[Epoch]) -> None:
    insert_new(tx, epochs, [epoch._asdict() for epoch in new])


def get_epoch(tx: Transaction, epoch_id: str) -> Epoch | None:
    row = tx.execute(epochs.select().where(epochs.c.id == epoch_id)).first()
    return Epoch(*row) if row else None


def add_probes(tx: Transaction, new: Iterable[Probe]) -> None:
    insert_new(tx, probes, [probe.model_dump() for probe in new])


def latest_probes(tx: Transaction, epoch: str) -> list[Probe]:
    """Return the latest probe against each epoch that this epoch was compared with."""
    latest = (
        sa.select(probes.c.reference_epoch, sa.func.max(probes.c.local_ns))
        .where(probes.c.epoch == epoch)
        .group_by(probes.c.reference_epoch)
    )
    key = sa.tuple_(probes.c.reference_epoch, probes.c.local_ns)
    return _load(tx, probes.select().where(probes.c.epoch == epoch, key.in_(latest)))


def probes_between(tx: Transaction, epoch: str, since_ns: int, until_ns: int) -> list[Probe]:
    """The times given here and in the next two functions are on the reference clock."""
    within = probes.c.reference_ns.between(since_ns, until_ns)
    return _load(tx, probes.select().where(probes.c.epoch == epoch, within))


def probes_before(tx: Transaction, epoch: str, until_ns: int, count: int) -> list[Probe]:
    query = probes.select().where(probes.c.epoch == epoch, probes.c.reference_ns < until_ns)
    return _load(tx, query.order_by(probes.c.reference_ns.desc()).limit(count))


def probes_after(tx: Transaction, epoch: str, since_ns: int, count: int) -> list[Probe]:
    query = probes.select().where(probes.c.epoch == epoch, probes.c.reference_ns > since_ns)
    return _load(tx, query.order_by(probes.c.reference_ns).limit(count))


def _load(tx: Transaction, query: sa.Select[Any]) -> list[Probe]:
    return [Probe(**row._mapping) for row in tx.execute(query)]

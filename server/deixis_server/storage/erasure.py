"""The SQL of an erasure: deletes sessions, their batches and the traces of a pseudonym."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from deixis_server.storage import batch_checksums, calibrations, schema
from deixis_server.storage.consents import Consent
from deixis_server.storage.database import Transaction, get_property, insert_new, set_property
from deixis_server.storage.schema import (
    agents,
    audit,
    batches,
    consents,
    loose_imports,
    personal,
    releases,
    session_streams,
    sessions,
    streams,
)
from deixis_server.storage.streams import remove_batches

_STUDY_PLAN = "study_plan"
_WITHDRAWN = "(withdrawn)"
_PARTICIPANT_PATH = re.compile(r"(/api/v1/participants/)(.+)(/[a-z]+)")
_JUDGED_NAME_PATH = "/api/v1/sessions/{}/names/"
_EVER_NS = 2**62
# Each transaction deletes this many, so that recording never waits long for SQLite's write lock.
_BATCHES_AT_ONCE = 200


class BatchRange(NamedTuple):
    """A stream's batches that begin in an interval of one epoch, except in `spared_host_ns`."""

    stream_id: str
    epoch: str
    since_host_ns: int
    until_host_ns: int
    spared_host_ns: list[tuple[int, int]]


class HoldingRelease(NamedTuple):
    name: str
    build_id: str


def sessions_with(tx: Transaction, stream_id: str, epoch: str) -> set[str]:
    query = sa.select(session_streams.c.session_id).filter_by(stream_id=stream_id, epoch=epoch)
    return set(tx.scalars(query))


def streams_of_others(tx: Transaction, session_ids: Collection[str]) -> set[str]:
    """Return the streams that other sessions or a running import use."""
    others = session_streams.c.session_id.not_in(session_ids)
    held = sa.select(session_streams.c.stream_id).where(others)
    return set(tx.scalars(held.union(sa.select(loose_imports.c.stream_id))))


def epochs_of(tx: Transaction, stream_id: str) -> list[str]:
    return list(tx.scalars(sa.select(batches.c.epoch).filter_by(stream_id=stream_id).distinct()))


def last_host_ns(tx: Transaction, stream_id: str, epoch: str) -> int | None:
    query = sa.select(sa.func.max(batches.c.since_host_ns))
    found: int | None = tx.scalar(query.filter_by(stream_id=stream_id, epoch=epoch))
    return found


def remove_sessions(tx: Transaction, ids: Collection[str], stream_ids: Collection[str]) -> None:
    """Delete sessions and streams, with all rows that refer to the sessions."""
    _remove_calibrations(tx, ids)
    # These audit paths end with a word that a participant said.
    for path in map(_JUDGED_NAME_PATH.format, ids):
        tx.execute(audit.update().where(audit.c.path.startswith(path)).values(path=path))
    tx.execute(sessions.delete().where(sessions.c.id.in_(ids)))
    tx.execute(streams.delete().where(streams.c.id.in_(stream_ids)))
    for name, open_ids in tx.execute(sa.select(agents.c.name, agents.c.stream_ids)).all():
        if (kept := [each for each in open_ids if each not in stream_ids]) != open_ids:
            tx.execute(agents.update().filter_by(name=name).values(stream_ids=kept))


def _remove_calibrations(tx: Transaction, ids: Collection[str]) -> None:
    """Delete the calibrations that applied only to these sessions.

    Each wearer's latest calibration stays, because the next session needs it.
    """
    own = sessions.c
    spans = tx.execute(sa.select(own.id, own.start_hub_ns, own.stop_hub_ns).where(~own.imported))
    taken = [(each in ids, start, stop or _EVER_NS) for each, start, stop in spans]
    for is_gone, start_ns, stop_ns in taken:
        for at, made in calibrations.in_force(tx, start_ns, stop_ns) if is_gone else ():
            of_wearer = schema.calibrations.c.wearer == made.wearer
            later = sa.select(sa.func.min(schema.calibrations.c.hub_ns))
            next_ns = tx.scalar(later.where(of_wearer, schema.calibrations.c.hub_ns > at.ns))
            if next_ns and all(gone for gone, a, b in taken if at.ns <= b and a < next_ns):
                tx.execute(
                    schema.calibrations.delete().where(
                        of_wearer, schema.calibrations.c.hub_ns == at.ns
                    )
                )


def pseudonyms(tx: Transaction) -> set[str]:
    """Return the pseudonyms in consents, the study plan, releases and the audit log."""
    found = {*tx.scalars(sa.select(consents.c.pseudonym)), *_plan(tx).get("participants", ())}
    found |= {name for each in tx.scalars(sa.select(releases.c.participants)) for name in each}
    return found | {path[2] for _, path in _audited(tx)} - {_WITHDRAWN}


def audited_withdrawals(tx: Transaction) -> dict[str, int]:
    """Return the time of each withdrawal whose pseudonym is still in the audit log.

    The first release left the pseudonyms there.
    """
    done = ((row, path) for row, path in _audited(tx) if row.status == 202)
    return {p[2]: row.wall_ns for row, p in done if p[3] == "/withdraw" and p[2] != _WITHDRAWN}


def hide_in_audit(tx: Transaction, pseudonym: str, until_wall_ns: int = _EVER_NS) -> None:
    for row, path in _audited(tx):
        if path[2] == pseudonym and row.wall_ns <= until_wall_ns:
            hidden = path[1] + _WITHDRAWN + path[3]
            tx.execute(audit.update().filter_by(id=row.id).values(path=hidden))


def _audited(tx: Transaction) -> list[tuple[sa.Row[Any], re.Match[str]]]:
    query = audit.select().where(audit.c.path.startswith("/api/v1/participants/"))
    rows = tx.execute(query.order_by(audit.c.id))
    return [(row, path) for row in rows if (path := _PARTICIPANT_PATH.fullmatch(row.path))]


def remove_from_plan(tx: Transaction, pseudonym: str) -> None:
    if pseudonym in (plan := _plan(tx)).get("participants", ()):
        plan["participants"].remove(pseudonym)
        set_property(tx, _STUDY_PLAN, json.dumps(plan) if plan["participants"] else "")


def _plan(tx: Transaction) -> dict[str, Any]:
    return dict(json.loads(get_property(tx, _STUDY_PLAN) or "{}"))


def unconfirm_consents(tx: Transaction) -> int:
    """Mark all consents to release as unconfirmed. A refusal needs no confirmation."""
    return tx.execute(consents.update().filter_by(release=True).values(confirmed=False)).rowcount


def restrict_consent(tx: Transaction, pseudonym: str, release: bool, audio: bool) -> None:
    """Remove the permissions that are given as False. This never adds a permission."""
    own = consents.c
    changes: dict[str, Any] = {"release": own.release & release, "audio": own.audio & audio}
    if not release:
        insert_new(tx, consents, [Consent(pseudonym, False, False)._asdict()])
        changes["confirmed"] = True
    tx.execute(consents.update().filter_by(pseudonym=pseudonym).values(changes))


def tags_of_the_review_page(tx: Transaction) -> list[dict[str, Any]]:
    """Return the personal ranges set on the review page. Label Studio keeps the other ones."""
    return [
        dict(row._mapping)
        for row in tx.execute(personal.select().filter_by(task_id="", cleared=False))
    ]


def add_tags(tx: Transaction, rows: Iterable[dict[str, Any]]) -> None:
    """Add personal ranges, except those of sessions that this database does not have."""
    here = set(tx.scalars(sa.select(sessions.c.id)))
    insert_new(tx, personal, [row for row in rows if row["session_id"] in here])


def remove_batch(tx: Transaction, stream_id: str, run: str, sequence: int) -> bool:
    query = batches.delete().filter_by(stream_id=stream_id, run=run, sequence=sequence)
    return bool(tx.execute(query).rowcount)


def remove_payload(tx: Transaction, stream_id: str, run: str, sequence: int) -> None:
    query = batches.update().filter_by(stream_id=stream_id, run=run, sequence=sequence)
    tx.execute(query.values(payload=b""))


def batch_keys(tx: Transaction, batch_range: BatchRange) -> list[tuple[str, str, int]]:
    query = sa.select(*batches.primary_key).where(_within(batch_range))
    with batch_checksums.reading_any_text(tx):
        return [(row.stream_id, row.run, row.sequence) for row in tx.execute(query)]


def count_batches(tx: Transaction, batch_range: BatchRange) -> int:
    return tx.execute(sa.select(sa.func.count()).where(_within(batch_range))).scalar_one()


def remove_some_batches(tx: Transaction, batch_range: BatchRange) -> int:
    """Delete some of the batches and return their number, which is 0 when none is left."""
    return remove_batches(tx, batch_range.stream_id, _within(batch_range), _BATCHES_AT_ONCE)


def _within(batch_range: BatchRange) -> sa.ColumnElement[bool]:
    own = batches.c
    return sa.and_(
        own.stream_id == batch_range.stream_id,
        own.epoch == batch_range.epoch,
        own.since_host_ns.between(batch_range.since_host_ns, batch_range.until_host_ns),
        *((own.until_host_ns < a) | (own.since_host_ns > b) for a, b in batch_range.spared_host_ns),
    )


def releases_holding(tx: Transaction, pseudonym: str, ids: Collection[str]) -> list[HoldingRelease]:
    return [
        HoldingRelease(row.name, row.build_id)
        for row in tx.execute(releases.select().order_by(releases.c.name))
        if pseudonym in row.participants or set(ids) & set(row.session_ids)
    ]

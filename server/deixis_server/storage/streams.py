"""Stores streams, their batches, the causes of their gaps, and the agents that send them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Any, NamedTuple
from zlib import crc32

import sqlalchemy as sa

from deixis.streams import StreamDescription
from deixis_server.storage import batch_checksums
from deixis_server.storage.database import Transaction, insert_new, upsert
from deixis_server.storage.schema import agents, batches, gaps, streams


class StoredStream(NamedTuple):
    id: str
    agent: str
    description: StreamDescription


class BatchInfo(NamedTuple):
    """A batch's header. The times of its first and last sample are 0 if the batch is empty."""

    stream_id: str
    run: str
    sequence: int
    epoch: str
    since_host_ns: int
    until_host_ns: int
    wall_offset_ns: int
    sample_count: int
    row_count: int
    first_host_ns: int
    last_frame: int
    last_host_ns: int
    last_device_ns: int
    device_epoch: str | None
    ends_stream: bool
    encoding: str
    first_device_ns: int = 0
    longest_wait_ns: int = 0  # The longest time between two samples, for an uneven stream.

    @property
    def first_frame(self) -> int:
        """The first frame number. It is only right for a continuous stream."""
        return self.last_frame + 1 - self.sample_count

    def unpacked_bytes(self, description: StreamDescription) -> int:
        stamps = 0 if description.timing == "samples" else self.sample_count
        return 24 * stamps + self.row_count * sum(each.row_bytes for each in description.columns)


class Batch(NamedTuple):
    info: BatchInfo
    payload: bytes


class GapCause(NamedTuple):
    """Why samples are missing. An empty `stream_id` means all of the agent's streams."""

    epoch: str
    until_host_ns: int
    stream_id: str
    cause: str
    since_host_ns: int
    detail: str


@dataclass
class AgentRecord:
    name: str
    run: str
    epoch: str
    running: bool
    seen_hub_ns: int
    stream_ids: list[str]


_INFO_COLUMNS = [batches.c[name] for name in BatchInfo._fields]
_KEY = list(batches.primary_key)
_CRCS = [batches.c.header_crc, batches.c.payload_crc]
_GIVEN = [*_INFO_COLUMNS, *_CRCS]
_HEADERS = sa.select(*_INFO_COLUMNS, batches.c.header_crc)
_WHOLE = sa.select(*_GIVEN, batches.c.payload).execution_options(binary=True)
_INFO_BYTES = 300
_STATEMENT_BYTES = 2**20


def _field(at: int, kind: str = "INTEGER") -> str:
    return f"(info ->> {at})::{kind}"


_KINDS = {str: "TEXT", bool: "BOOLEAN", int: "BIGINT"}
_FIELDS = [_field(at, _KINDS[column.type.python_type]) for at, column in enumerate(_GIVEN)]
_END, _SIZE = _field(len(_FIELDS)), _field(len(_FIELDS) + 1)
_ADD_TOGETHER = f"""
    INSERT INTO batches ({", ".join(column.name for column in _GIVEN)}, payload)
    SELECT {", ".join(_FIELDS)}, substring(%b::bytea FROM {_END} - {_SIZE} + 1 FOR {_SIZE})
    FROM jsonb_array_elements(%s::jsonb) AS info
    ON CONFLICT DO NOTHING"""
_READ = _WHOLE.where(
    batches.c.stream_id == sa.bindparam("stream_id"),
    batches.c.run == sa.bindparam("run"),
    batches.c.sequence.between(sa.bindparam("first"), sa.bindparam("last")),
).order_by(batches.c.sequence)
_READ_FRAMES = _READ.where(
    batches.c.last_frame >= sa.bindparam("low"),
    batches.c.last_frame < sa.bindparam("end", type_=sa.BigInteger) + batches.c.sample_count,
)


def add_streams(tx: Transaction, new: Iterable[StoredStream]) -> None:
    rows = [
        stream._asdict() | {"description": stream.description.model_dump(exclude_defaults=True)}
        for stream in new
    ]
    insert_new(tx, streams, rows)


def load_streams(tx: Transaction, ids: Iterable[str] | None = None) -> dict[str, StoredStream]:
    query = streams.select() if ids is None else streams.select().where(streams.c.id.in_(ids))
    return {
        row.id: StoredStream(row.id, row.agent, StreamDescription.model_validate(row.description))
        for row in tx.execute(query)
    }


def add_batches(tx: Transaction, new: Iterable[Batch]) -> int:
    """Store batches, and return how many of them were new."""
    if tx.dialect.name != "postgresql":
        rows = [{**b.info._asdict(), **_crcs(b), "payload": b.payload} for b in new]
        return insert_new(tx, batches, rows)
    added, size, taken = 0, 0, []
    for batch in new:
        taken.append(batch)
        if (size := size + len(batch.payload) + _INFO_BYTES) >= _STATEMENT_BYTES:
            added, size, taken = added + _add_together(tx, taken), 0, []
    return added + _add_together(tx, taken) if taken else added


def _crcs(batch: Batch) -> dict[str, int]:
    return {
        "header_crc": batch_checksums.header_crc(batch.info),
        "payload_crc": crc32(batch.payload),
    }


def _add_together(tx: Transaction, new: list[Batch]) -> int:
    """Insert many batches into PostgreSQL with only two parameters.

    The driver spends more time on a parameter than PostgreSQL spends on a row.
    """
    ends = accumulate(len(batch.payload) for batch in new)
    infos = [
        (*batch.info, *_crcs(batch).values(), end, len(batch.payload))
        for batch, end in zip(new, ends, strict=True)
    ]
    given = (b"".join([batch.payload for batch in new]), json.dumps(infos, default=_plain))
    return tx.exec_driver_sql(_ADD_TOGETHER, given).rowcount


def _plain(number: Any) -> Any:
    """Convert a NumPy number, which an import may supply, for JSON."""
    return number.item()


def _headers(tx: Transaction, query: sa.Select[Any]) -> list[BatchInfo | None]:
    """Return the selected batch headers, with None in place of each damaged one."""
    with batch_checksums.reading_any_text(tx):
        found = [(BatchInfo._make(row[:-1]), row[-1]) for row in tx.execute(query)]
    return [
        info if crc in (None, batch_checksums.header_crc(info)) else None for info, crc in found
    ]


def batches_beginning_in(
    tx: Transaction, stream_id: str, epoch: str, since_host_ns: int, until_host_ns: int
) -> list[BatchInfo]:
    """Return the intact headers of the batches that begin in an interval."""
    query = _HEADERS.filter_by(stream_id=stream_id, epoch=epoch)
    query = query.where(batches.c.since_host_ns.between(since_host_ns, until_host_ns))
    return sorted(filter(None, _headers(tx, query)))


def has_damaged_header(tx: Transaction, before: BatchInfo, after: BatchInfo) -> bool:
    """Whether a damaged header lies between two batches.

    It is searched for both by key and by time, because either of them may be the damaged field.
    """
    own, at = _HEADERS.filter_by(stream_id=before.stream_id), batches.c
    by_key = (at.run == before.run, at.sequence.between(before.sequence, after.sequence))
    by_time = at.since_host_ns.between(before.since_host_ns, after.since_host_ns)
    queries = own.where(*by_key), own.where(at.epoch == before.epoch, by_time)
    return any(None in _headers(tx, query) for query in queries)


def has_any(tx: Transaction, stream_id: str, run: str, sequences: range) -> bool:
    within = batches.c.sequence.between(sequences.start, sequences.stop - 1)
    query = sa.select(batches.c.sequence).filter_by(stream_id=stream_id, run=run).where(within)
    return tx.scalar(query.limit(1)) is not None


def last_filled_batch(
    tx: Transaction, stream_id: str, epoch: str, before_host_ns: int
) -> BatchInfo | None:
    """Return the last batch with samples before a time, in this or an earlier epoch of its run."""
    of_stream = batches.c.stream_id == stream_id
    so_far = (batches.c.epoch == epoch) & (batches.c.since_host_ns < before_host_ns)
    latest = sa.select(batches.c.run, batches.c.sequence).where(of_stream, so_far)
    if not (key := tx.execute(latest.order_by(batches.c.since_host_ns.desc()).limit(1)).first()):
        return None
    return last_filled_of_run(tx, stream_id, key.run, key.sequence)


def last_filled_of_run(
    tx: Transaction, stream_id: str, run: str, up_to_sequence: int = 2**31 - 1
) -> BatchInfo | None:
    """Return a run's last batch with samples.

    If that batch is damaged, return None, because an earlier batch would give an outdated state.
    """
    query = _HEADERS.filter_by(stream_id=stream_id, run=run)
    query = query.where(batches.c.sequence <= up_to_sequence, batches.c.sample_count != 0)
    return next(iter(_headers(tx, query.order_by(batches.c.sequence.desc()).limit(1))), None)


def read_batches(
    tx: Transaction,
    stream_id: str,
    run: str,
    first_sequence: int,
    last_sequence: int,
    frames: range | None = None,
) -> list[Batch]:
    """Return the intact batches. For a regular stream, `frames` keeps those with such frames."""
    wanted = {"stream_id": stream_id, "run": run, "first": first_sequence, "last": last_sequence}
    if frames is not None:
        wanted |= {"low": int(frames.start), "end": int(frames.stop) - 1}
    with batch_checksums.reading_any_text(tx):
        rows = tx.execute(_READ if frames is None else _READ_FRAMES, wanted).all()
    return _intact(tx, rows)


def _intact(tx: Transaction, rows: Sequence[Any]) -> list[Batch]:
    unchecked = {row.stream_id for row in rows if row[-3:-1] == (None, None)}
    described = load_streams(tx, unchecked) if unchecked else {}
    intact = []
    for row in rows:
        batch, stored = Batch(BatchInfo._make(row[:-3]), row[-1]), row[-3:-1]
        if stored == (None, None) and (stream := described.get(row.stream_id)):
            fault = batch_checksums.fault_in_content(*batch, stream.description)
        else:
            fault = batch_checksums.fault(*batch, stored)
        if not fault:
            intact.append(batch)
    return intact


def add_checksums(tx: Transaction, after: Sequence[Any], count: int) -> list[Any]:
    """Add missing checksums to the `count` batches after the key `after`, if they seem intact.

    Returns the last key that was read, or an empty list at the end.
    """
    query = sa.select(*_KEY).order_by(*_KEY).limit(count)
    later = sa.tuple_(*_KEY) > tuple(after) if after else sa.true()
    with batch_checksums.reading_any_text(tx):
        if not (keys := tx.execute(query.where(later)).all()):
            return []
        these = (later, sa.tuple_(*_KEY) <= tuple(keys[-1]), *(crc.is_(None) for crc in _CRCS))
        rows = tx.execute(_WHOLE.where(*these)).all()
    names = [f"own_{column.name}" for column in _KEY]
    own = [column == sa.bindparam(name) for column, name in zip(_KEY, names, strict=True)]
    if given := [dict(zip(names, b.info, strict=False)) | _crcs(b) for b in _intact(tx, rows)]:
        tx.execute(batches.update().where(*own), given)
    return list(keys[-1])


def remove_batches(
    tx: Transaction, stream_id: str, where: sa.ColumnElement[bool], most: int
) -> int:
    """Delete up to `most` of a stream's matching batches, and return their number."""
    query = sa.select(batches.c.run, batches.c.sequence).filter_by(stream_id=stream_id)
    keys = tx.execute(query.where(where).limit(most)).all()
    for run in {key.run for key in keys}:
        of_run = batches.delete().filter_by(stream_id=stream_id, run=run)
        numbers = [key.sequence for key in keys if key.run == run]
        tx.execute(of_run.where(batches.c.sequence.in_(numbers)))
    return len(keys)


def add_gap_causes(tx: Transaction, causes: Iterable[GapCause]) -> None:
    insert_new(tx, gaps, [cause._asdict() for cause in causes])


def gap_causes(
    tx: Transaction, epoch: str, since_host_ns: int, until_host_ns: int
) -> list[GapCause]:
    query = gaps.select().where(
        gaps.c.epoch == epoch,
        gaps.c.until_host_ns >= since_host_ns,
        gaps.c.since_host_ns <= until_host_ns,
    )
    return sorted(map(GapCause._make, tx.execute(query)))


def save_agent(tx: Transaction, agent: AgentRecord) -> None:
    upsert(tx, agents, asdict(agent))


def load_agents(tx: Transaction) -> dict[str, AgentRecord]:
    return {row.name: AgentRecord(*row) for row in tx.execute(agents.select())}

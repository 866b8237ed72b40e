"""Finds the stored samples of erased sessions, and removes them from the database.

A batch that no other session needs is deleted. A batch in a neighbouring session's margin is
blanked instead, because the neighbour's times are fitted to the headers of those batches.
"""

import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from deixis import codec
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import NotFoundError
from deixis.streams import Array, Samples, StreamDescription
from deixis.wire import MAX_REACH_NS
from deixis_server.jobs.work import Progress
from deixis_server.recording.ingest.retention import WALL_DOUBT_NS
from deixis_server.session.samples.blocks import block_of
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.sync.models import Timeline
from deixis_server.session.sync.timeline import session_clock_of
from deixis_server.storage import clocks, erasure, imported, sessions, streams
from deixis_server.storage.database import Database, Transaction
from deixis_server.storage.erasure import BatchRange
from deixis_server.storage.sessions import MARGIN_NS
from deixis_server.storage.streams import Batch, StoredStream
from deixis_server.storage.throttle import throttled_write

_EVER_NS = 2**62
# Ingest stores a batch up to this far from a session when the batch's time is uncertain.
_REACH_NS = MARGIN_NS + WALL_DOUBT_NS + SECOND_NS
# An agent that has been silent for longer declares its streams again before they are needed.
_LIVE_NS = 10 * SECOND_NS
_BLANKED_AT_ONCE = 20

Window = tuple[int, int]
# Each timeline comes with whether its session has stopped.
Timelines = list[tuple[Timeline, bool]]


class Margin(NamedTuple):
    """An interval of an erased session, whose batches the `neighbours` share.

    Each neighbour keeps the samples that lie within `kept_ns` of its own ends.
    """

    stream_id: str
    epoch: str
    since_host_ns: int
    until_host_ns: int
    neighbours: list[str]
    kept_ns: int


@dataclass
class SamplesToErase:
    """`streams` are erased with their descriptions, whose names may be people's names."""

    streams: set[str]
    stretches: list[BatchRange] = field(default_factory=list)
    margins: list[Margin] = field(default_factory=list)


def find(
    tx: Transaction, ids: Collection[str], is_withdrawal: bool, named: set[str]
) -> SamplesToErase:
    """`named` are further streams to erase, unless another session has them."""
    members = sessions.memberships_of(tx, list(ids))
    known = streams.load_streams(tx, {each.stream_id for each in members} | named)
    pairs = {(each.stream_id, each.epoch) for each in members if each.stream_id in known}
    pairs |= {
        (s, epoch) for s in _own_streams(tx, ids, known) for epoch in erasure.epochs_of(tx, s)
    }
    # Read before the other sessions, so that a recording that begins meanwhile has only later
    # batches.
    lasts_ns = {pair: erasure.last_host_ns(tx, *pair) for pair in sorted(pairs)}
    found, window = SamplesToErase(_own_streams(tx, ids, known)), _windows(tx)
    unfinished = {each.id for each in sessions.newest_first(tx) if each.state != "complete"}
    for (stream_id, epoch), last_ns in lasts_ns.items():
        if last_ns is None:
            continue
        if stream_id in found.streams or imported.is_imported(epoch):
            found.stretches.append(BatchRange(stream_id, epoch, -_EVER_NS, last_ns, []))
            continue
        holders = erasure.sessions_with(tx, stream_id, epoch)
        others = {o: window(o, epoch, MARGIN_NS) for o in (holders | unfinished) - set(ids)}
        description = known[stream_id].description
        for session_id in holders & set(ids):
            since_ns, until_ns = window(session_id, epoch, _REACH_NS if others else _EVER_NS // 2)
            until_ns = min(until_ns, last_ns)
            # A timeline is fitted to batch headers from this far before its session.
            reach_ns = 0 if description.timing == "state" else MAX_REACH_NS
            near = {
                other: (a - reach_ns, b)
                for other, (a, b) in others.items()
                if a - reach_ns <= until_ns and since_ns <= b
            }
            spared = list(near.values())
            if description.timing == "state":
                spared = _with_states_in_force(tx, stream_id, epoch, spared, until_ns)
            elif near:
                since, until = window(session_id, epoch, MARGIN_NS)
                blanked = (
                    since,
                    min(until, last_ns),
                    [*near],
                    _kept_ns(description, is_withdrawal),
                )
                found.margins.append(Margin(stream_id, epoch, *blanked))
            found.stretches.append(BatchRange(stream_id, epoch, since_ns, until_ns, spared))
    return found


def _is_motion(description: StreamDescription) -> bool:
    return description.continuous and description.kind != "audio"


def _kept_ns(description: StreamDescription, is_withdrawal: bool) -> int:
    """Resampling needs a little beyond a session's ends, and a refit can move motion."""
    if not _is_motion(description):
        return 50 * MILLISECOND_NS
    period_ns = round(SECOND_NS / (description.nominal_rate_hz or math.inf))
    return period_ns + (250 * MILLISECOND_NS if is_withdrawal else MARGIN_NS)


def _own_streams(tx: Transaction, ids: Collection[str], known: dict[str, StoredStream]) -> set[str]:
    """The streams that no other session has or awaits, and that no agent is sending."""
    needed = erasure.streams_of_others(tx, ids)
    awaited = {a for s in sessions.newest_first(tx) if s.id not in ids for a in s.awaiting}
    for agent in streams.load_agents(tx).values():
        is_live = time.time_ns() - agent.seen_hub_ns < _LIVE_NS
        for stream_id in known.keys() & agent.stream_ids:
            # An agent that reconnects does not send its room again.
            if is_live or known[stream_id].description.timing == "state":
                needed.add(stream_id)
    return {s.id for s in known.values() if s.id not in needed and s.agent not in awaited}


def _with_states_in_force(
    tx: Transaction, stream_id: str, epoch: str, windows: list[Window], until_ns: int
) -> list[Window]:
    """Also spares each state in force when a neighbour, or any later session, begins."""
    instants_ns = [until_ns + 1, *(since_ns for since_ns, _ in windows)]
    lasts = (streams.last_filled_batch(tx, stream_id, epoch, at_ns) for at_ns in instants_ns)
    # A stream's first batch may have no length.
    within_ns = (max(each.since_host_ns, each.until_host_ns - 1) for each in lasts if each)
    return windows + [(at_ns, at_ns) for at_ns in within_ns]


def _windows(tx: Transaction) -> Callable[[str, str, int], Window]:
    """Returns a function that gives a session's interval on an epoch's clock, with a margin."""
    session_clock = cache(lambda session_id: session_clock_of(tx, sessions.get(tx, session_id)))

    @cache
    def window(session_id: str, epoch_id: str, margin_ns: int) -> Window:
        if not (epoch := clocks.get_epoch(tx, epoch_id)):
            return -_EVER_NS, _EVER_NS
        host, duration_ns = (
            session_clock(session_id).of_host(epoch),
            session_clock(session_id).duration_ns,
        )
        margin_ns += WALL_DOUBT_NS if host.error_ns is None else host.error_ns
        to_host = host.map.inverse()
        until_ns = _EVER_NS if duration_ns is None else to_host.at(duration_ns) + margin_ns
        return to_host.at(0) - margin_ns, until_ns

    return window


def delete(database: Database, stretches: Sequence[BatchRange], progress: Progress) -> int:
    """Returns the number of deleted batches."""
    with database.read() as tx:
        total = sum(erasure.count_batches(tx, each) for each in stretches)
    done = 0
    for stretch in stretches:
        while True:
            with throttled_write(database) as tx:
                removed = erasure.remove_some_batches(tx, stretch)
            if not removed:
                break
            done += removed
            progress(done / max(total, done), "Deleting samples")
    return done


def blank(database: Database, margins: Sequence[Margin]) -> None:
    """Blanks the margins. Call it after `delete`, which spares only the neighbours' batches."""
    recordings = Recordings(database)

    @cache
    def timeline_of(session_id: str) -> Timelines:
        with suppress(NotFoundError):
            recording = recordings.open(session_id).as_recorded
            return [(recording.timeline, recording.session.stop is not None)]
        return []

    for margin in margins:
        with database.read() as tx:
            stream = streams.load_streams(tx, [margin.stream_id]).get(margin.stream_id)
            keys = erasure.batch_keys(tx, BatchRange(*margin[:4], []))
        if not stream:
            continue
        timelines = [each for session_id in margin.neighbours for each in timeline_of(session_id)]
        for first in range(0, len(keys), _BLANKED_AT_ONCE):
            some = keys[first : first + _BLANKED_AT_ONCE]
            with database.read() as tx:
                batches = [
                    batch for key in some for batch in streams.read_batches(tx, *key, key[2])
                ]
            changed = [_blanked(stream, each, timelines, margin.kept_ns) for each in batches]
            with throttled_write(database) as tx:
                # A damaged batch cannot be decoded, but still holds nearly all its sound, so it is
                # removed.
                for damaged in set(some) - {each.info[:3] for each in batches}:
                    erasure.remove_payload(tx, *damaged)
                stored = [b for b in changed if b and erasure.remove_batch(tx, *b.info[:3])]
                streams.add_batches(tx, stored)


def _blanked(
    stream: StoredStream, batch: Batch, timelines: Timelines, kept_ns: int
) -> Batch | None:
    """Sound becomes silence, measurements NaN and events empty. None if every sample is needed."""
    info, description = batch.info, stream.description
    samples = codec.decode(
        description, batch.payload, info.encoding, info.sample_count, info.row_count
    )
    if (needed := _needed(stream, info.run, samples, timelines, kept_ns)).all():
        return None
    if samples.counts is None:
        arrays = {name: array.copy() for name, array in samples.arrays.items()}
        for array in arrays.values():
            array[~needed] = np.nan if array.dtype.kind == "f" and _is_motion(description) else 0
        samples = Samples(samples.stamps, arrays)
    else:
        rows = np.repeat(needed, samples.counts)
        arrays = {name: array[rows] for name, array in samples.arrays.items()}
        samples = Samples(samples.stamps, arrays, samples.counts * needed)
    return Batch(
        info._replace(encoding="delta-zstd", row_count=samples.rows), codec.encode(samples)
    )


def _needed(
    stream: StoredStream, run: str, samples: Samples, timelines: Timelines, kept_ns: int
) -> Array:
    needed = np.zeros(len(samples), bool)
    for timeline, has_stopped in timelines:
        segments = [
            p for each in timeline.streams if each.id == stream.id for p in each.clock_segments
        ]
        for segment in (each for each in segments if each.run == run):
            slack_ns = kept_ns + (WALL_DOUBT_NS if segment.error_ns is None else segment.error_ns)
            time_ns = segment.map(block_of(samples).per_sample[segment.by])
            end_ns = timeline.duration_ns if has_stopped else _EVER_NS
            needed |= (-slack_ns <= time_ns) & (time_ns <= end_ns + slack_ns)
    return needed

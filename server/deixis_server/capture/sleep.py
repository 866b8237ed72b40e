"""Puts a stream's batches on the right side of a sleep of its agent's PC."""

from itertools import pairwise

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.storage import streams
from deixis_server.storage.database import Transaction
from deixis_server.storage.streams import BatchInfo

# An agent that wakes has read its sockets empty within this time. No sleep is shorter.
_WAKING_NS = 400 * MILLISECOND_NS
_FASTEST_HZ = 1000


def carry_state_over(tx: Transaction, by_epoch: dict[str, list[BatchInfo]]) -> None:
    """State that a run told in an epoch before the session holds in its first one within it."""
    earliest: dict[str, list[BatchInfo]] = {}
    for batches in sorted(filter(None, by_epoch.values()), key=lambda each: each[0].sequence):
        earliest.setdefault(batches[0].run, batches)
    for run, batches in earliest.items():
        first = batches[0]
        told = streams.last_filled_of_run(tx, first.stream_id, run, first.sequence - 1)
        # Unless this epoch has its own from before the session.
        if told and told.epoch != first.epoch:
            batches.insert(0, told._replace(epoch=first.epoch))


def return_held_frames(by_epoch: dict[str, list[BatchInfo]], rate_hz: float | None) -> None:
    """Frames that waited in a socket during a sleep belong to the epoch before it.

    They continue that epoch's count, and the frames that were missed in the sleep come after them.
    """
    filled = (batch for batches in by_epoch.values() for batch in batches if batch.sample_count)
    last: BatchInfo | None = None
    held: list[BatchInfo] = []
    for before, batch in pairwise(sorted(filled, key=lambda each: (each.run, each.sequence))):
        if before.epoch != batch.epoch:
            last, held = before, []
        if not last or batch.run != last.run:
            continue
        skipped = batch.first_frame - before.last_frame - 1
        if not skipped and batch.last_host_ns - last.last_host_ns < _WAKING_NS:
            held.append(batch)
            continue
        if skipped * SECOND_NS / (rate_hz or _FASTEST_HZ) > _WAKING_NS:
            for each in held:
                by_epoch[each.epoch].remove(each)
                by_epoch[last.epoch].append(each._replace(epoch=last.epoch))
            by_epoch[last.epoch].sort(key=lambda each: each.sequence)
        last = None

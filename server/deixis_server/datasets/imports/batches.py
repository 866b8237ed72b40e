"""Cuts imported samples into batches, and stores them without delaying a running recording."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from deixis import codec
from deixis.clock_fit import Ints
from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis.streams import Samples, StreamDescription
from deixis_server.session.samples.blocks import rows_of, samples_of, sizes_of
from deixis_server.session.samples.recording import Block
from deixis_server.session.sync.clock_segments import ClockSegment
from deixis_server.storage import imported, streams
from deixis_server.storage.database import Database
from deixis_server.storage.streams import Batch, BatchInfo
from deixis_server.storage.throttle import throttled_write

# A read fetches a hundred batches at once, so these limits bound its memory.
_BATCH_NS = SECOND_NS // 2
_BATCH_BYTES = 2**18
_BATCHES_PER_BOOKMARK = 4
_COMMIT_BYTES = 2**20
_COMMIT_BATCHES = 200


class Attempt:
    """One attempt to store an import's batches. `stored` counts the batches."""

    def __init__(self, database: Database, session_id: str) -> None:
        self.database = database
        self.epoch = imported.new_epoch(session_id)
        self.stored = 0
        self._waiting: list[Batch] = []
        self._waiting_bytes = 0
        self._sequences: dict[tuple[str, str], int] = {}

    def add(self, stream_id: str, run: str, samples: Samples) -> int:
        """Returns the batch's sequence number, which follows those of any earlier attempt."""
        if (sequence := self._sequences.get((stream_id, run))) is None:
            with self.database.read() as tx:
                sequence = imported.next_sequence(tx, stream_id, run)
        self._sequences[stream_id, run] = sequence + 1
        _, first_host_ns, first_device_ns = samples.stamps[0].tolist()
        frame, host_ns, device_ns = samples.stamps[-1].tolist()
        info = BatchInfo(
            stream_id=stream_id,
            run=run,
            sequence=sequence,
            epoch=self.epoch,
            since_host_ns=first_host_ns,
            until_host_ns=host_ns,
            wall_offset_ns=0,
            sample_count=len(samples),
            row_count=samples.rows,
            first_host_ns=first_host_ns,
            last_frame=frame,
            last_host_ns=host_ns,
            last_device_ns=device_ns,
            device_epoch=None,
            ends_stream=False,
            encoding="delta-zstd",
            first_device_ns=first_device_ns,
        )
        self._waiting.append(Batch(info, payload := codec.encode(samples)))
        self._waiting_bytes += len(payload)
        if self._waiting_bytes > _COMMIT_BYTES or len(self._waiting) >= _COMMIT_BATCHES:
            self.flush()
        return sequence

    def flush(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        with throttled_write(self.database) as tx:
            if streams.add_batches(tx, waiting) < len(waiting):
                raise overtaken()
        self.stored += len(waiting)


def overtaken() -> ConflictError:
    return ConflictError("The same samples are being imported by another job. Wait for it to end.")


class SegmentWriter:
    """Stores the samples of one clock segment, in order, and collects its bookmarks."""

    def __init__(
        self, attempt: Attempt, stream_id: str, description: StreamDescription, run: str
    ) -> None:
        self._attempt = attempt
        self._stream_id = stream_id
        self._description = description
        self._run = run
        self._marks: list[tuple[int, int, int]] = []
        self._last_sequence, self._highest = 0, -(2**62)
        self.count = 0

    def add(self, block: Block, position: Ints) -> None:
        """`position` has each sample's input to the clock segment's map."""
        for first, end in self._cuts(block):
            samples = samples_of(self._description, rows_of(block, first, end))
            sequence = self._attempt.add(self._stream_id, self._run, samples)
            lowest = int(position[first:].min())
            # Arrivals may be out of order, and all samples before a bookmark must have lower
            # positions.
            is_due = self._marks and sequence - self._marks[-1][1] >= _BATCHES_PER_BOOKMARK
            if not self._marks or (is_due and self._highest <= lowest):
                self._marks.append((lowest, sequence, self.count))
            self._highest = max(self._highest, int(position[first:end].max()))
            self._last_sequence = sequence
            self.count += end - first

    def finish(self, segment: ClockSegment) -> ClockSegment:
        """The clock segment, updated with the run and the batches in which its samples now lie."""
        # With no samples, the range of sequences is empty.
        marks = self._marks or [(segment.spans[0][0], self._last_sequence + 1, 0)]
        counted = {"counted": tuple(count for _, _, count in marks)}
        changes = {
            "run": self._run,
            "epoch": self._attempt.epoch,
            "bookmarks": tuple((at, sequence) for at, sequence, _ in marks),
            "last_sequence": self._last_sequence,
            "uneven": segment.uneven and segment.uneven.model_copy(update=counted),
        }
        return segment.model_copy(update=changes)

    def _cuts(self, block: Block) -> Iterator[tuple[int, int]]:
        if not len(block):
            return iter(())
        own, sizes = block.per_sample, sizes_of(self._description, block)
        cut = (np.diff(own["time_ns"] // _BATCH_NS) != 0) | (
            np.diff(np.cumsum(sizes) // _BATCH_BYTES) != 0
        )
        if self._description.continuous:
            cut |= np.diff(own["frame"]) != 1
        return pairwise([0, *(np.flatnonzero(cut) + 1).tolist(), len(block)])

"""Slices blocks of samples, and converts between a read's `Block` and a batch's `Samples`."""

import numpy as np

from deixis.clock_fit import Ints
from deixis.streams import Samples, StreamDescription
from deixis_server.session.samples.recording import Block

_STAMP_BYTES = 24


def rows_of(block: Block, first: int, end: int) -> Block:
    """The samples first <= n < end."""
    rows = slice(first, end)
    if (counts := block.per_sample.get("counts")) is not None:
        rows = slice(int(counts[:first].sum()), int(counts[:end].sum()))
    return Block(
        {name: array[first:end] for name, array in block.per_sample.items()},
        {name: array[rows] for name, array in block.per_row.items()},
    )


def samples_of(description: StreamDescription, block: Block) -> Samples:
    own = block.per_sample
    if description.timing == "samples":
        stamps = np.array([[own["frame"][-1], 0, 0]], np.int64)
    else:
        stamps = np.column_stack([own["frame"], own["host_ns"], own["device_ns"]])
    arrays = {column.name: block.per_row[column.name] for column in description.columns}
    counts = own["counts"].astype(np.int32) if description.ragged else None
    return Samples(stamps.astype(np.int64), arrays, counts)


def block_of(samples: Samples) -> Block:
    """The block has no `time_ns`, which only a clock segment can give."""
    per_sample = {"frame": samples.frames}
    if len(samples.stamps) == len(samples):
        per_sample |= {"host_ns": samples.stamps[:, 1], "device_ns": samples.stamps[:, 2]}
    counts = {} if samples.counts is None else {"counts": samples.counts}
    return Block(per_sample | counts, samples.arrays)


def sizes_of(description: StreamDescription, block: Block) -> Ints:
    """Each sample's size in bytes."""
    rows = block.per_sample.get("counts", np.ones(len(block))).astype(np.int64)
    stamp_bytes = _STAMP_BYTES * (description.timing != "samples")
    return rows * sum(column.row_bytes for column in description.columns) + stamp_bytes

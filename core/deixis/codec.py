"""A batch's payload: its arrays one after another, raw or compressed. Both are bit-exact."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import zstandard

from deixis.errors import BadInputError
from deixis.streams import Array, Column, Samples, StreamDescription

Encoding = Literal["raw", "delta-zstd"]

MAX_DECODED_BYTES = 32 * 2**20

_STAMPS = Column(name="stamps", dtype="int64", shape=(3,))
_COUNTS = Column(name="counts", dtype="int32")


def encode(samples: Samples, encoding: Encoding = "delta-zstd") -> bytes:
    if not len(samples):
        return b""
    counts = [] if samples.counts is None else [samples.counts]
    arrays: list[Array] = [samples.stamps, *counts, *samples.arrays.values()]
    if encoding == "raw":
        return b"".join(array.tobytes() for array in arrays)
    return zstandard.compress(b"".join(map(_to_planes, arrays)), level=1)


def decode(
    description: StreamDescription, payload: bytes, encoding: str, count: int, rows: int
) -> Samples:
    """Read `count` samples that hold `rows` rows, or say why the payload cannot be that."""
    return decode_alike(description, [payload], encoding, count, rows)[0]


def decode_alike(
    description: StreamDescription, payloads: Sequence[bytes], encoding: str, count: int, rows: int
) -> list[Samples]:
    """A batch is so small that most of the work is NumPy's for each call, which these share."""
    if rows != count and not (description.ragged and count):
        raise BadInputError(f"{count} samples cannot hold {rows} rows")
    layout = [(_STAMPS, min(count, 1) if description.timing == "samples" else count)]
    layout += [(_COUNTS, count)] * description.ragged
    layout += [(column, rows) for column in description.columns]
    size = sum(column.row_bytes * length for column, length in layout)
    if size > MAX_DECODED_BYTES:
        raise BadInputError(f"it would hold {size} bytes, over the limit of {MAX_DECODED_BYTES}")
    compressed = encoding != "raw" and count > 0
    unpacked = [_decompress(each, size) for each in payloads] if compressed else payloads
    if wrong := {len(data) for data in unpacked} - {size}:
        raise BadInputError(f"it holds {min(wrong)} bytes where its description needs {size}")

    table = np.frombuffer(b"".join(unpacked), np.uint8).reshape(len(payloads), size)
    arrays, start = {}, 0
    for column, length in layout:
        part = table[:, start : (start := start + column.row_bytes * length)]
        flat = _from_planes(part, column, length) if compressed else np.ascontiguousarray(part)
        arrays[column.name] = flat.view(column.dtype).reshape(len(table), length, *column.shape)
    stamps, counts = arrays.pop("stamps"), arrays.pop("counts", None)
    if counts is not None and ((counts.sum(axis=1) != rows).any() or (counts < 0).any()):
        raise BadInputError(f"its samples' row counts do not add up to {rows}")
    return [
        Samples(
            stamps[number],
            {name: array[number] for name, array in arrays.items()},
            None if counts is None else counts[number],
        )
        for number in range(len(table))
    ]


def _decompress(payload: bytes, size: int) -> bytes:
    try:
        # The frame's own claim decides how much is allocated, so it is checked first.
        claimed = zstandard.frame_content_size(payload)
        if claimed not in (size, -1):
            raise BadInputError(f"it unpacks to {claimed} bytes where its description needs {size}")
        return zstandard.decompress(payload, max_output_size=size)
    except zstandard.ZstdError as error:
        raise BadInputError(f"it is not one whole zstd frame ({error})") from error


def _to_planes(array: Array) -> bytes:
    """Neighbours in time differ little, so the high bytes of their differences are all zero."""
    if not array.size:
        return b""
    width = array.dtype.itemsize
    whole = np.ascontiguousarray(array).reshape(len(array), -1).view(f"<i{width}")
    delta = whole.copy()
    delta[1:] -= whole[:-1]
    zigzag: Array = (delta << 1) ^ (delta >> (8 * width - 1))
    return zigzag.view(np.uint8).reshape(*whole.shape, width).transpose(2, 1, 0).tobytes()


def _from_planes(planes: Array, column: Column, length: int) -> Array:
    """`planes` has a row for each batch."""
    width = np.dtype(column.dtype).itemsize
    by_row = planes.reshape(len(planes), width, math.prod(column.shape), length).transpose(
        0, 3, 2, 1
    )
    zigzag = np.ascontiguousarray(by_row).reshape(-1).view(f"<u{width}").reshape(by_row.shape[:3])
    delta = (zigzag >> 1) ^ -(zigzag & 1)
    return np.cumsum(delta, axis=1, dtype=delta.dtype).reshape(-1)

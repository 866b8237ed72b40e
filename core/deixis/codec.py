"""A batch's payload: its arrays one after another, raw or compressed. Both are bit-exact."""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import zstandard

from deixis.errors import BadInputError
from deixis.streams import Array, Column, Samples, StreamDescription

Encoding = Literal["raw", "delta-zstd"]

MAX_DECODED_BYTES = 32 * 2**20

_STAMPS = Column(name="stamps", dtype="int64", shape=(3,))
_COUNTS = Column(name="counts", dtype="int32")
# A shorter byte plane is not worth a Huffman table of its own.
_OWN_BLOCK_BYTES = 512
# This many bytes fit in the processor's cache.
_DECODED_TOGETHER_BYTES = 2**19
# From this many columns on, adding whole rows is faster than NumPy's cumsum of each column.
_WIDE_COLUMNS = 400

_Layout = list[tuple[Column, int]]


class _Zstd(threading.local):
    """A zstd context for each thread: making one is costly, and threads must not share one."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


def encode(samples: Samples, encoding: Encoding = "delta-zstd") -> bytes:
    if not len(samples):
        return b""
    counts = [] if samples.counts is None else [samples.counts]
    arrays: list[Array] = [samples.stamps, *counts, *samples.arrays.values()]
    if encoding == "raw":
        return b"".join(array.tobytes() for array in arrays)
    frame = _zstd.compressor.compressobj(size=sum(array.nbytes for array in arrays))
    parts = []
    for planes in (_to_planes(array) for array in arrays if array.size):
        if planes.shape[1] < _OWN_BLOCK_BYTES:
            parts.append(frame.compress(planes.data))
            continue
        # Low bytes are noise and high ones nearly all zero, so one table would suit neither.
        for plane in planes:
            parts += frame.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK), frame.compress(plane.data)
    return b"".join([*parts, frame.flush()])


def decode(
    description: StreamDescription, payload: bytes, encoding: str, count: int, rows: int
) -> Samples:
    """Read `count` samples that hold `rows` rows, or say why the payload cannot be that."""
    return decode_alike(description, [payload], encoding, count, rows)[0]


def decode_alike(
    description: StreamDescription, payloads: Sequence[bytes], encoding: str, count: int, rows: int
) -> list[Samples]:
    """Decode batches of one shape together, since NumPy's cost per call outweighs a batch's."""
    layout, size = _layout(description, count, rows)
    step, decoded = max(1, _DECODED_TOGETHER_BYTES // max(size, 1)), []
    for first in range(0, len(payloads), step):
        some = payloads[first : first + step]
        arrays = _arrays(some, encoding != "raw" and count > 0, layout, size)
        stamps, counts = arrays.pop("stamps"), _checked(arrays.pop("counts", None), rows)
        decoded += [
            Samples(
                stamps[number],
                {name: array[number] for name, array in arrays.items()},
                None if counts is None else counts[number],
            )
            for number in range(len(some))
        ]
    return decoded


class Deferred(Samples):
    """A batch that is checked as `decode` does, but whose values are unpacked only on demand.

    Any bytes of the right length are valid values, so the check reads only stamps and counts.
    """

    _packed: tuple[StreamDescription, bytes, str, int, int]

    def __init__(
        self, description: StreamDescription, payload: bytes, encoding: str, count: int, rows: int
    ) -> None:
        layout, size = _layout(description, count, rows)
        wanted = layout[: 1 + description.ragged]
        arrays = _arrays([payload], encoding != "raw" and count > 0, wanted, size)
        counts = _checked(arrays.get("counts"), rows)
        vars(self).update(
            stamps=arrays["stamps"][0],
            counts=None if counts is None else counts[0],
            _packed=(description, payload, encoding, count, rows),
        )

    @property
    def rows(self) -> int:
        return self._packed[-1]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return decode(*self._packed).arrays


def _layout(description: StreamDescription, count: int, rows: int) -> tuple[_Layout, int]:
    """Each array with its length, and their size together."""
    if rows != count and not (description.ragged and count):
        raise BadInputError(f"{count} samples cannot hold {rows} rows")
    layout = [(_STAMPS, min(count, 1) if description.timing == "samples" else count)]
    layout += [(_COUNTS, count)] * description.ragged
    layout += [(column, rows) for column in description.columns]
    size = sum(column.row_bytes * length for column, length in layout)
    if size > MAX_DECODED_BYTES:
        raise BadInputError(f"it would hold {size} bytes, over the limit of {MAX_DECODED_BYTES}")
    return layout, size


def _arrays(
    payloads: Sequence[bytes], compressed: bool, layout: _Layout, size: int
) -> dict[str, Array]:
    """The arrays, each with a first axis for the payloads. `layout` may omit the last arrays."""
    unpacked = [_decompress(each, size) for each in payloads] if compressed else payloads
    if wrong := {len(data) for data in unpacked} - {size}:
        raise BadInputError(f"it holds {min(wrong)} bytes where its description needs {size}")
    table = np.frombuffer(b"".join(unpacked), np.uint8).reshape(len(payloads), size)
    arrays, start = {}, 0
    for column, length in layout:
        part = table[:, start : (start := start + column.row_bytes * length)]
        flat = _from_planes(part, column, length) if compressed else np.ascontiguousarray(part)
        arrays[column.name] = flat.view(column.dtype).reshape(len(table), length, *column.shape)
    return arrays


def _checked(counts: Array | None, rows: int) -> Array | None:
    if counts is not None and ((counts.sum(axis=1) != rows).any() or (counts < 0).any()):
        raise BadInputError(f"its samples' row counts do not add up to {rows}")
    return counts


def _decompress(payload: bytes, size: int) -> bytes:
    try:
        # The size in the zstd header decides how much is allocated, so it is checked first.
        claimed = zstandard.frame_content_size(payload)
        if claimed not in (size, -1):
            raise BadInputError(f"it unpacks to {claimed} bytes where its description needs {size}")
        return _zstd.decompressor.decompress(payload, max_output_size=size)
    except zstandard.ZstdError as error:
        raise BadInputError(f"it is not one whole zstd frame ({error})") from error


def _to_planes(array: Array) -> Array:
    """Split the differences between rows into byte planes. The high bytes are mostly zero."""
    width = array.dtype.itemsize
    whole = np.ascontiguousarray(array).reshape(len(array), -1).view(f"<i{width}")
    zigzag = whole.copy()
    zigzag[1:] -= whole[:-1]
    signs = zigzag >> (8 * width - 1)
    zigzag += zigzag
    zigzag ^= signs
    by_byte = zigzag.view(np.uint8).reshape(*whole.shape, width).transpose(2, 1, 0)
    return np.ascontiguousarray(by_byte).reshape(width, -1)


def _from_planes(planes: Array, column: Column, length: int) -> Array:
    """`planes` has a row for each batch."""
    width, columns = np.dtype(column.dtype).itemsize, math.prod(column.shape)
    planes = planes.reshape(len(planes), width, columns * length)
    if planes.size < width * _WIDE_COLUMNS:
        delta = np.ascontiguousarray(planes.transpose(0, 2, 1)).reshape(-1).view(f"<u{width}")
    else:  # More calls, but each runs on whole vectors where a copy goes byte by byte.
        delta = planes[:, -1].astype(f"<u{width}")
        for byte in reversed(range(width - 1)):
            delta <<= 8
            delta |= planes[:, byte]
    delta = (delta >> 1) ^ -(delta & 1)
    by_row = delta.reshape(len(planes), columns, length).transpose(0, 2, 1)
    rows: Array = np.ascontiguousarray(by_row)
    if len(planes) * columns < _WIDE_COLUMNS or columns < 16:
        np.add.accumulate(rows, axis=1, out=rows)
    else:
        for row in range(1, length):
            rows[:, row] += rows[:, row - 1]
    return rows.reshape(-1)

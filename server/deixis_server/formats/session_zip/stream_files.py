"""Reads a stream's samples back from the Parquet or WAV file of a session's zip."""

import math
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from deixis.columns import holds_json
from deixis.streams import StreamDescription
from deixis_server.session.samples import audio
from deixis_server.session.samples.blocks import rows_of
from deixis_server.session.samples.recording import Block, Recording
from deixis_server.session.sync.models import StreamTimeline

STAMPS = ("time_ns", "frame", "host_ns", "device_ns")
_VALUES_AT_ONCE = 2**19
_RAGGED_AT_ONCE = 256


def count_rows(file: IO[bytes]) -> int:
    return int(pq.ParquetFile(file).metadata.num_rows)


def table_blocks(description: StreamDescription, file: IO[bytes]) -> Iterator[Block]:
    width = len(STAMPS) + sum(math.prod(column.shape) for column in description.columns)
    size = _RAGGED_AT_ONCE if description.ragged else max(1, _VALUES_AT_ONCE // width)
    table = pq.ParquetFile(file, pre_buffer=False)
    for batch in table.iter_batches(size, use_threads=False):
        yield _block(description, batch.columns)


def _block(description: StreamDescription, columns: list[Any]) -> Block:
    """Columns are taken by position, because the lab chooses their names, which may repeat."""
    stamps = STAMPS[:2] if description.timing == "samples" else STAMPS
    per_sample = {name: each.to_numpy() for name, each in zip(stamps, columns, strict=False)}
    rest = columns[len(stamps) :]
    if holds_json(description):
        texts = rest[0].cast(pa.binary()).to_pylist()
        values = np.frombuffer(b"".join(texts), np.uint8).reshape(-1, *description.shape)
        counts = np.array([len(text) for text in texts]) // math.prod(description.shape)
        extras = {c.name: np.zeros((len(values), *c.shape), c.dtype) for c in description.extras}
        return Block(per_sample | {"counts": counts}, {"values": values} | extras)
    if description.ragged:
        per_sample["counts"] = rest[0].value_lengths().to_numpy()
        rest = [each.flatten() for each in rest]
    per_row = {}
    for column in description.columns:
        own, rest = rest[: math.prod(column.shape)], rest[math.prod(column.shape) :]
        values = np.column_stack([each.to_numpy() for each in own])
        per_row[column.name] = values.astype(column.dtype).reshape(len(values), *column.shape)
    return Block(per_sample, per_row)


def sound_blocks(recording: Recording, stream: StreamTimeline, file: IO[bytes]) -> Iterator[Block]:
    """The recorded samples of a WAV file, without the silence that fills its gaps."""
    size = max(1, _VALUES_AT_ONCE // stream.description.shape[0])
    with soundfile.SoundFile(file) as sound:
        for _, first, end, wav_sample in audio.stretches(recording, stream):
            sound.seek(wav_sample)
            for at in range(first, end, size):
                values = sound.read(min(size, end - at), stream.description.dtype, always_2d=True)
                frames = np.arange(at, at + len(values))
                yield Block({"time_ns": frames, "frame": frames}, {"values": values})


class Taker:
    """Regroups a stream's blocks, to hand out any number of samples at a time."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = iter(blocks)
        self._held: Block | None = None

    def take(self, count: int) -> Iterator[Block]:
        while count > 0:
            if (block := self._held or next(self._blocks, None)) is None:
                raise EOFError("a stream has fewer samples than the session lists")
            taken = min(count, len(block))
            self._held, count = rows_of(block, taken, len(block)), count - taken
            yield rows_of(block, 0, taken)

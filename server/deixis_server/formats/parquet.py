"""A stream as a Parquet table, with a row per sample and a column per named value."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deixis.clocks import SECOND_NS
from deixis.columns import holds_json, value_names
from deixis.streams import StreamDescription
from deixis_server.formats.zip_stream import drain
from deixis_server.session.resampling.selection import Selected, as_received
from deixis_server.session.samples import audio
from deixis_server.session.samples.recording import Block, Recording
from deixis_server.session.sync.models import StreamTimeline

_ROW_GROUP_BYTES = 16 * 2**20
_INDEX_ROWS_PER_S = 10


def parquet(recording: Recording, stream: StreamTimeline, scratch: Path) -> Iterator[bytes]:
    if stream.description.kind == "audio":
        return _write(stream.description, _audio_index(recording, stream), (), scratch)
    return selected_parquet(as_received(recording, stream), scratch)


def selected_parquet(selected: Selected, scratch: Path) -> Iterator[bytes]:
    description = selected.description
    rest = (_table(description, block) for block in selected.blocks)
    return _write(description, _table(description, selected.empty), rest, scratch)


def _write(
    description: StreamDescription, first: Any, rest: Iterable[Any], scratch: Path
) -> Iterator[bytes]:
    schema = first.schema.with_metadata({"deixis": description.model_dump_json()})
    with TemporaryFile(dir=scratch) as file:
        with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=False) as writer:
            waiting, size = [first], 0
            for table in rest:
                if size > _ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(waiting))
                    waiting, size = [], 0
                waiting.append(table)
                size += table.nbytes
            writer.write_table(pa.concat_tables(waiting))
        yield from drain(file)


def _audio_index(recording: Recording, stream: StreamTimeline) -> Any:
    """The session times of a WAV file's samples, which drift as no card's rate is exact."""
    columns, drifts = [np.zeros((4, 0), np.int64)], audio.drifts(recording, stream)
    step = max(1, (rate_hz := audio.rate_hz(stream)) // _INDEX_ROWS_PER_S)
    for run, first, end, wav_sample in audio.stretches(recording, stream):
        frames = np.union1d(np.arange(first, end, step), [end - 1])
        times_ns = stream.segment_near(run, first).map(frames)
        raw = frames - first + wav_sample
        timed = (times_ns * (rate_hz / SECOND_NS)).astype(np.int64) if drifts else raw
        columns.append(np.stack([times_ns, frames, timed, raw]))
    names = ["time_ns", "frame", "wav_sample", "raw_wav_sample"]
    return pa.table(list(np.hstack(columns)), names=names)


def _table(description: StreamDescription, block: Block) -> Any:
    per_sample = dict(block.per_sample)
    counts = per_sample.pop("counts", None)
    names, arrays = list(per_sample), [pa.array(array) for array in per_sample.values()]
    offsets = None if counts is None else np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    if offsets is not None and holds_json(description):
        texts = np.split(block.per_row["values"], offsets[1:-1])[: len(block)]
        decoded = [text.tobytes().decode(errors="replace") for text in texts]
        return pa.table([*arrays, pa.array(decoded, pa.string())], names=[*names, "json"])
    for name, labels in value_names(description).items():
        rows = block.per_row[name].reshape(-1, len(labels))
        for label, values in zip(labels, np.ascontiguousarray(rows.T), strict=True):
            names.append(f"{name}.{label}" if label in names else label)
            arrays.append(values if offsets is None else pa.ListArray.from_arrays(offsets, values))
    return pa.table(arrays, names=names)

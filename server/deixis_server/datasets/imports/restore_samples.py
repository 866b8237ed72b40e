"""Stores the samples of a session zip, with the clock segments that the exporting hub computed."""

import io
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import IO

from deixis import codec
from deixis_server.datasets.imports.batches import Attempt, SegmentWriter
from deixis_server.formats.session_zip import stream_files
from deixis_server.formats.session_zip.reader import SessionZip
from deixis_server.formats.session_zip.restore_record import MARGINS, Payload, SampleCounts
from deixis_server.jobs.work import Progress
from deixis_server.session.samples.blocks import block_of
from deixis_server.session.samples.recording import Block, Recording
from deixis_server.session.sync.models import StreamTimeline, Timeline


def store_samples(
    bundle: SessionZip,
    recording: Recording,
    holdings: Mapping[str, list[SampleCounts]],
    runs: Mapping[str, str],
    attempt: Attempt,
    progress: Progress,
) -> Timeline:
    """`recording` has the zip's timeline.

    The returned timeline refers to the newly stored batches.
    """
    sizes = dict.fromkeys(holdings, 1)
    for file in (each for each in bundle.files.values() if each.stream_id):
        sizes[file.stream_id or ""] += file.size
    stored, done, total = [], 0, sum(sizes.values())
    with bundle.open(MARGINS) if MARGINS in bundle.files else io.BytesIO() as margins:
        for stream in recording.timeline.streams:
            description, own = stream.description, holdings[stream.id]
            listed, seen, segments = sum(each.listed for each in own), 0, []
            with closing(_listed(bundle, recording, stream, listed)) as blocks:
                taker = stream_files.Taker(blocks)
                for segment, holding in zip(stream.clock_segments, own, strict=True):
                    writer = SegmentWriter(attempt, stream.id, description, runs[segment.run])
                    for block in chain(
                        _unpacked(stream, margins, holding.before),
                        taker.take(holding.listed),
                        _unpacked(stream, margins, holding.after),
                    ):
                        position = block.per_sample[segment.by]
                        block.per_sample["time_ns"] = segment.map(position)
                        writer.add(block, position)
                        share = min(1, (seen := seen + len(block)) / max(1, listed))
                        progress((done + share * sizes[stream.id]) / total, description.name)
                    segments.append(writer.finish(segment))
            stored.append(stream.model_copy(update={"clock_segments": tuple(segments)}))
            done += sizes[stream.id]
    attempt.flush()
    return recording.timeline.model_copy(update={"streams": tuple(stored)})


def _listed(
    bundle: SessionZip, recording: Recording, stream: StreamTimeline, count: int
) -> Generator[Block, None, None]:
    is_audio = stream.description.kind == "audio"
    with bundle.unpacked(stream.id, ".wav" if is_audio else ".parquet") as file:
        if is_audio:
            yield from stream_files.sound_blocks(recording, stream, file)
            return
        taker = stream_files.Taker(stream_files.table_blocks(stream.description, file))
        # A state stream's table begins with a copy of the sample that was in force at Record.
        deque(taker.take(stream_files.count_rows(file) - count), maxlen=0)
        yield from taker.take(count)


def _unpacked(
    stream: StreamTimeline, margins: IO[bytes], payloads: Iterable[Payload]
) -> Iterator[Block]:
    for count, rows, size in payloads:
        payload = margins.read(size)
        yield block_of(codec.decode(stream.description, payload, "delta-zstd", count, rows))

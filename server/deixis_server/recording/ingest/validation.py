"""Checks each batch of a tick against its stream's description."""

from dataclasses import dataclass, field

import numpy as np

from deixis import codec
from deixis.errors import BadInputError
from deixis.streams import Array, Samples
from deixis.wire import MAX_TICK_DECODED_BYTES, BatchHeader, Tick, TickHeader
from deixis_server.storage.streams import Batch, BatchInfo, GapCause, StoredStream

_STAMP_LIMIT = 2**62

# The bytes of one sample's three stamps and its count of rows.
_STAMP_BYTES = 28


@dataclass
class CheckedTick:
    """A tick after its check. A refused batch has become a gap, so the tick can be acknowledged."""

    header: TickHeader
    streams: list[StoredStream] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    gap_causes: list[GapCause] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def check(
    tick: Tick, agent: str, catalogue: dict[str, StoredStream]
) -> tuple[CheckedTick, list[Samples]]:
    """Check a tick, and add its streams to the catalogue. Also return the accepted samples."""
    header = tick.header
    checked = CheckedTick(header)
    for stream_id, description in header.streams.items():
        stream = StoredStream(stream_id, agent, description)
        known = catalogue.setdefault(stream_id, stream)
        if (known.agent, known.description.content_id()) != (agent, description.content_id()):
            raise BadInputError(
                f"The id {stream_id} of {description.name} belongs to another description. "
                "A changed description needs a new id."
            )
        checked.streams.append(known)
    checked.gap_causes = [
        GapCause(
            header.epoch,
            gap.until_host_ns,
            gap.stream or "",
            gap.cause,
            gap.since_host_ns,
            gap.detail,
        )
        for gap in header.gaps
    ]
    accepted, room_bytes = [], MAX_TICK_DECODED_BYTES
    for batch, payload in zip(header.batches, tick.payloads, strict=True):
        declared = catalogue.get(batch.stream)
        try:
            if declared is None or declared.agent != agent:
                raise BadInputError("this agent never declared that stream")
            room_bytes -= min(_most_bytes(batch, declared), codec.MAX_DECODED_BYTES)
            if room_bytes < 0:
                raise BadInputError(f"its tick unpacks to over {MAX_TICK_DECODED_BYTES >> 20} MiB")
            samples = _decode(batch, payload, declared)
        except BadInputError as error:
            name = declared.description.name if declared else batch.stream
            detail = f"The hub refused a batch of {name}: {error}."
            checked.refusals.append(detail)
            checked.gap_causes.append(
                GapCause(
                    header.epoch,
                    header.host_ns,
                    batch.stream,
                    "refused",
                    batch.since_host_ns,
                    detail,
                )
            )
        else:
            info = _info(header, batch, samples)
            if declared.description.timing == "uneven" and batch.count:
                info = _of_uneven(info, samples)
            checked.batches.append(Batch(info, payload))
            accepted.append(samples)
    return checked, accepted


def _most_bytes(batch: BatchHeader, stream: StoredStream) -> int:
    row_bytes = sum(column.row_bytes for column in stream.description.columns)
    return batch.rows * row_bytes + batch.count * _STAMP_BYTES


def _decode(batch: BatchHeader, payload: bytes, stream: StoredStream) -> Samples:
    samples = codec.Deferred(stream.description, payload, batch.encoding, batch.count, batch.rows)
    if not batch.count:
        return samples
    stamps = samples.stamps
    if not -_STAMP_LIMIT < stamps.min() <= stamps.max() < _STAMP_LIMIT:
        raise BadInputError("its frame numbers or times are beyond 2^62")
    if stream.description.continuous and len(stamps) > 1 and _skips(stamps[:, 0]):
        raise BadInputError("its frames are not consecutive; begin a new batch after a jump")
    return samples


def _skips(frames: Array) -> bool:
    return bool(np.count_nonzero(frames[1:] - frames[:-1] - 1))


def _info(tick: TickHeader, batch: BatchHeader, samples: Samples) -> BatchInfo:
    frame, host_ns, device_ns = samples.stamps[-1].tolist() if batch.count else (0, 0, 0)
    _, first_host_ns, first_device_ns = samples.stamps[0].tolist() if batch.count else (0, 0, 0)
    return BatchInfo(
        stream_id=batch.stream,
        run=tick.run,
        sequence=batch.sequence,
        epoch=tick.epoch,
        since_host_ns=batch.since_host_ns,
        until_host_ns=tick.host_ns,
        wall_offset_ns=tick.wall_offset_ns,
        sample_count=batch.count,
        row_count=batch.rows,
        first_host_ns=first_host_ns,
        last_frame=frame,
        last_host_ns=host_ns,
        last_device_ns=device_ns,
        device_epoch=batch.device_epoch,
        ends_stream=batch.last,
        encoding=batch.encoding,
        first_device_ns=first_device_ns,
    )


def _of_uneven(info: BatchInfo, samples: Samples) -> BatchInfo:
    """Make the header cover all arrival times, because each sample is placed by its own stamp."""
    arrivals_ns, stamps_ns = samples.stamps[:, 1], samples.stamps[:, 2]
    return info._replace(
        first_host_ns=int(arrivals_ns.min()),
        last_host_ns=int(arrivals_ns.max()),
        longest_wait_ns=int(np.diff(arrivals_ns).max(initial=0)),
        device_epoch=None if (np.diff(stamps_ns) < 0).any() else info.device_epoch,
    )

"""Reads streams with the same name, form and wearer as one.

A changed description begins a new stream, as when a device gets a wearer, or Motive's bone space or
up axis is changed. A researcher still expects one file.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial, reduce

import numpy as np

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.models import Gap, Placement
from deixis.quality import BadSegment
from deixis.streams import Array, StreamDescription
from deixis_server.session.model import Session
from deixis_server.session.quality import is_frozen
from deixis_server.session.resampling import grid
from deixis_server.session.resampling.coordinate_frames import wearer_of
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.recording import Block, Recording, concatenate
from deixis_server.session.samples.wearers import Wearer, model_of
from deixis_server.session.sync.models import StreamTimeline, shared_gaps
from deixis_server.session.sync_report import placement, segments_in_session

Convert = Callable[[Block], Array]
Wanted = Callable[[StreamDescription], bool]

_NOT_OF_THE_FORM = {"wearer", "stamp_error_ns", "carrier"}
_UNKNOWN_RATE_HZ = 60


@dataclass(frozen=True)
class JoinedStream:
    session: Session
    streams: tuple[StreamTimeline, ...]

    @property
    def recording(self) -> Recording:
        return self.session.recording

    @property
    def wearer(self) -> Wearer:
        known = [self.session.wearers[each.id] for each in self.streams]
        return next((each for each in known if each.role), known[0])

    @property
    def description(self) -> StreamDescription:
        return self.streams[0].description

    @property
    def name(self) -> str:
        return self.wearer.stream

    @property
    def model(self) -> str:
        return model_of(self.name, self.description.kind)

    @property
    def stream_ids(self) -> list[str]:
        return [stream.id for stream in self.streams]

    @cached_property
    def placements(self) -> list[Placement]:
        duration_ns = self.recording.timeline.duration_ns
        return [placed for each in self.streams if (placed := placement(each, duration_ns))]

    @property
    def measured_rate_hz(self) -> float | None:
        return self.placements[0].measured_rate_hz

    @property
    def rate_hz(self) -> Fraction:
        """The nominal rate, or else the whole number nearest to the measured rate."""
        measured = max(1, round(self.measured_rate_hz or _UNKNOWN_RATE_HZ))
        return Fraction(self.description.rate_hz or measured)

    @cached_property
    def gaps(self) -> list[Gap]:
        """Where none of its streams has samples."""
        return shared_gaps(self.streams)

    @cached_property
    def quality(self) -> list[BadSegment]:
        ids = self.stream_ids
        return [each for each in self.session.quality if each.stream_id in ids]

    @cached_property
    def frozen_ns(self) -> list[tuple[int, int]]:
        return [(each.start_ns, each.end_ns) for each in self.quality if each.kind == "frozen"]

    def _alike(self, stream: StreamTimeline, block: Block) -> Block:
        """Converts a block to the bone space and axes of the first stream."""
        own, wanted, values = stream.description, self.description, block.per_row["values"]
        if own.bone_space != wanted.bone_space and len(values):
            rebase = geometry.to_global if wanted.bone_space == "global" else geometry.to_parent
            values = rebase(values, geometry.parent_rows(own.bones)).astype(values.dtype)
        if own.coordinate_frame != wanted.coordinate_frame:
            values = geometry.from_z_up(values)
        return Block(block.per_sample, block.per_row | {"values": values})

    def _measured(self, block: Block) -> Block:
        """A frozen sample is no measurement, so it becomes NaN."""
        values, time_ns = block.per_row["values"], block.per_sample["time_ns"]
        if not self.frozen_ns or self.description.ragged or values.dtype.kind != "f":
            return block
        values = values.copy()
        values[is_frozen(self.quality, time_ns)] = np.nan
        return Block(block.per_sample, block.per_row | {"values": values})

    def samples(self, start_ns: int, end_ns: int) -> Block:
        """The samples with start <= t < end, as recorded."""
        blocks = [
            self._alike(each, block)
            for each in self.streams
            for block in self.recording.read(each, start_ns, end_ns)
        ]
        return self._measured(concatenate(self.streams[0], blocks))

    def on_grid(
        self,
        rate_hz: Fraction,
        frames: range,
        convert: Convert | None = None,
        **now: object,
    ) -> Iterator[Array]:
        """Yields the values at n / rate, a few seconds at a time, with NaN where there are none.

        `convert` is applied before interpolation, and `now` has the fields of the description that
        it changes.
        """
        from_ns, to_ns = (math.floor(n * SECOND_NS / rate_hz) for n in (frames.start, frames.stop))
        description = self.description.model_copy(update=now)

        def read(stream: StreamTimeline, start_ns: int, end_ns: int) -> Block:
            blocks = self.recording.read_around(stream, start_ns, end_ns)
            block = self._measured(self._alike(stream, concatenate(stream, blocks)))
            if convert is None:
                return block
            times = {name: block.per_sample[name] for name in ("time_ns", "frame")}
            return Block(times, {"values": convert(block)})

        readers = [
            grid.on_grid(
                stream.model_copy(update={"description": description}),
                partial(read, stream),
                rate_hz,
                from_ns,
                to_ns,
                self.recording.timeline.duration_ns,
            )
            for stream in self.streams
        ]
        for blocks in zip(*readers, strict=True):
            yield reduce(either, (block.per_row["values"] for block in blocks))


def series_of(session: Session, wanted: Wanted) -> list[JoinedStream]:
    """The wanted streams that have samples, sorted by name and then by their start."""
    recording, duration_ns = session.recording, session.timeline.duration_ns
    began = [
        (stream.description.name, min(segment.extent_ns[0] for segment in segments), stream)
        for stream in recording.timeline.streams
        if stream.description.continuous and wanted(stream.description)
        if (segments := segments_in_session(stream, duration_ns))
    ]
    alike = defaultdict(list)
    for *_, stream in sorted(began, key=lambda each: each[:2]):
        alike[_form(stream.description), wearer_of(recording, stream.description)].append(stream)
    return [
        JoinedStream(
            session, tuple(sorted(streams, key=lambda each: pose_tracks.is_z_up(each.description)))
        )
        for streams in alike.values()
    ]


def _form(description: StreamDescription) -> str:
    """A key that is equal for streams whose values can be converted into each other."""
    changes: dict[str, object] = {}
    if description.bone_space and description.shape == (len(description.bones), 7):
        changes["bone_space"] = "global"
    if description.coordinate_frame.startswith("motive") and description.shape[-1:] in ((3,), (7,)):
        changes["coordinate_frame"] = description.coordinate_frame.replace("z up", "y up")
    return description.model_copy(update=changes).model_dump_json(exclude=_NOT_OF_THE_FORM)


def frame_count(recording: Recording, rate_hz: Fraction) -> int:
    return math.ceil(recording.timeline.duration_ns * rate_hz / SECOND_NS)


def either(first: Array, second: Array) -> Array:
    return np.where(np.isnan(first), second, first)

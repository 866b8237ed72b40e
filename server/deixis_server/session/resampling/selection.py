"""Reads a stream as a user selects it: a window, a coordinate frame, a rate and timecode."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from deixis import geometry
from deixis.errors import BadInputError
from deixis.streams import Array, StreamDescription
from deixis_server.session.resampling import coordinate_frames, grid
from deixis_server.session.resampling.window import Moment, parse_window, timecode_spans, window_ns
from deixis_server.session.samples.recording import Block, Recording, concatenate, empty_block
from deixis_server.session.sync.models import StreamTimeline, Timeline
from deixis_server.session.sync.timecode_axis import labels_at

BoneSpace = Literal["global", "parent"]

# A frame that is locked to timecode begins with its label. This keeps fitting errors from putting
# it just before.
_SNAP_NS = 250_000


@dataclass(frozen=True)
class Selection:
    """By default, the whole stream as received.

    An option that does not apply to a stream is ignored.
    """

    start: Moment = None
    end: Moment = None
    rate_hz: Fraction | None = None
    space: Literal["mocap"] | None = None
    bones: BoneSpace | None = None
    timecode: bool = False

    def __post_init__(self) -> None:
        parse_window(self.start, self.end)


@dataclass(frozen=True)
class Selected:
    """`description` describes the converted values. `empty` has the blocks' types and shapes."""

    description: StreamDescription
    empty: Block
    blocks: Iterable[Block]


def as_received(
    recording: Recording, stream: StreamTimeline, start_ns: int = 0, end_ns: int | None = None
) -> Selected:
    return Selected(
        stream.description, empty_block(stream), recording.read(stream, start_ns, end_ns)
    )


def select(recording: Recording, stream: StreamTimeline, selection: Selection) -> Selected:
    """Anything that is wrong with the selection is raised here, before a block is read."""
    description, rate_hz = stream.description, selection.rate_hz
    snap_ns = 0 if description.timing == "samples" or rate_hz else _SNAP_NS
    start_ns, end_ns = window_ns(recording.timeline, selection.start, selection.end, snap_ns)
    steps: list[coordinate_frames.Transform] = []
    changes: dict[str, object] = {}
    if selection.space and description.coordinate_frame:
        steps.append(coordinate_frames.to_mocap(recording, stream, start_ns, end_ns))
        changes["coordinate_frame"] = coordinate_frames.MOCAP_FRAME
    if description.bones and selection.bones not in (None, description.bone_space):
        steps.append(_rebased(description, selection.bones))
        changes["bone_space"] = selection.bones

    def converted(block: Block) -> Block:
        values = block.per_row["values"]
        for step in steps if len(values) else ():
            values = step(block.per_sample["time_ns"], values).astype(description.dtype)
        return Block(block.per_sample, block.per_row | {"values": values})

    def read(since_ns: int, until_ns: int) -> Block:
        blocks, size = [], 0
        for block in recording.read_around(stream, since_ns, until_ns):
            blocks.append(block)
            size += sum(array.nbytes for array in (block.per_sample | block.per_row).values())
            if size > grid.MAX_RESAMPLED_BYTES:
                raise BadInputError(
                    f"{description.name} has too many values a second to be resampled to "
                    f"{float(rate_hz or 0):g} Hz. Ask for a higher rate, or leave out rate."
                )
        return converted(concatenate(stream, blocks))

    empty = empty_block(stream)
    blocks: Iterator[Block] = map(converted, recording.read(stream, start_ns, end_ns))
    if rate_hz is not None:
        grid.check_rate(description, rate_hz)
        empty = grid.resample(stream, empty, np.zeros(0, np.int64), rate_hz)
        blocks = grid.on_grid(
            stream, read, rate_hz, start_ns, end_ns, recording.timeline.duration_ns
        )
        changes |= {"rate_hz": str(rate_hz), "dtype": empty.per_row["values"].dtype.name}
    fields = description.model_dump() | changes
    selected = Selected(StreamDescription(**fields), empty, blocks)
    return with_timecode(selected, recording.timeline, snap_ns) if selection.timecode else selected


def with_timecode(selected: Selected, timeline: Timeline, snap_ns: int = _SNAP_NS) -> Selected:
    spans = timecode_spans(timeline)

    def labelled(block: Block) -> Block:
        texts, fractions = labels_at(spans, block.per_sample["time_ns"], snap_ns)
        labels: dict[str, Array] = {"timecode_label": texts, "timecode_fraction": fractions}
        return Block(block.per_sample | labels, block.per_row)

    return Selected(selected.description, labelled(selected.empty), map(labelled, selected.blocks))


def _rebased(
    description: StreamDescription, wanted: BoneSpace | None
) -> coordinate_frames.Transform:
    if description.bone_space is None or description.shape != (len(description.bones), 7):
        raise BadInputError(
            f"It is not known whether {description.name} came global or parent-relative. Leave "
            "out bones."
        )
    parents = geometry.parent_rows(description.bones)
    rebase = geometry.to_global if wanted == "global" else geometry.to_parent
    return lambda _, poses: rebase(poses, parents)

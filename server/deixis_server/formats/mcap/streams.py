"""A stream's samples as messages: in Foxglove's schemas where one fits, and else as JSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from foxglove import Context, channels, messages
from pydantic_core import to_json

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.columns import fully_named, holds_json, value_names
from deixis.errors import DeixisError
from deixis.streams import POSE_CHANNELS, Array, StreamDescription, to_full_scale
from deixis_server.formats.all_streams import json_texts, stream_facts
from deixis_server.formats.mcap.messages import DRAWN_HZ, MOCAP, Message, json_channel, pose, stamp
from deixis_server.scenes import room_state
from deixis_server.session.model import Session
from deixis_server.session.quality import is_frozen
from deixis_server.session.resampling.selection import Selection, select
from deixis_server.session.samples import audio, pose_tracks
from deixis_server.session.samples.recording import Block, select_samples
from deixis_server.session.sync.models import StreamTimeline

_SOUNDS_A_SECOND = 10
_BONE_COLOUR = messages.Color(r=0.3, g=0.62, b=0.87, a=1)
# A body whose samples stop disappears after this time, instead of standing frozen.
_SEEN_FOR = messages.Duration(0, SECOND_NS // 4)
_FLOAT = messages.PackedElementFieldNumericType.Float32
_XYZ = [
    messages.PackedElementField(name=n, offset=4 * at, type=_FLOAT) for at, n in enumerate("xyz")
]


def messages_of(
    session: Session, stream: StreamTimeline, topic: str, context: Context, notes: dict[str, None]
) -> list[Iterator[Message]]:
    """One iterator for each of the stream's channels, each in order of time."""
    description = fully_named(stream.description)
    recording, about = session.recording, stream_facts(session, stream)
    if description.kind == "audio":
        channel = channels.RawAudioChannel(topic, metadata=about, context=context)
        return [_sound(recording.read(stream), audio.rate_hz(stream), channel)]
    if holds_json(description):
        return [_texts(recording.read(stream), topic, context, about)]
    found, width = [], description.shape[-1:]
    motive = description.coordinate_frame.startswith("motive")
    are_poses = description.channels == POSE_CHANNELS and not description.ragged
    are_poses &= bool(description.coordinate_frame) and not room_state.is_frame(description)
    if are_poses or (motive and width == (3,)):
        try:
            placed = select(recording, stream, Selection(space="mocap", bones="global")).blocks
        except DeixisError as error:
            notes[f"{description.name} is only there as JSON. {error}"] = None
        else:
            draw = _poses if are_poses else _points
            bad = [each for each in session.quality if each.stream_id == stream.id]
            moving = (select_samples(b, ~is_frozen(bad, b.per_sample["time_ns"])) for b in placed)
            found.append(draw(description, filter(len, moving), topic, context))
    # Motive's values are complete in the pose or point messages, so the JSON does not repeat them.
    repeated = bool(found) and motive and description.shape != (7,)
    return [*found, _numbers(description, recording.read(stream), repeated, topic, context, about)]


def _sound(blocks: Iterable[Block], rate_hz: int, channel: object) -> Iterator[Message]:
    step = max(1, rate_hz // _SOUNDS_A_SECOND)
    for block in blocks:
        values, time_ns = block.per_row["values"], block.per_sample["time_ns"]
        if values.dtype != np.int16:  # The only format that RawAudio has.
            values = np.rint(to_full_scale(values) * 2**15).clip(-(2**15), 2**15 - 1)
        breaks = np.flatnonzero(np.diff(block.per_sample["frame"]) != 1) + 1
        edges = np.union1d(np.arange(0, len(values), step), [*breaks, len(values)])
        for first, end in pairwise(edges.tolist()):
            sound = messages.RawAudio(
                timestamp=stamp(at_ns := int(time_ns[first])),
                data=values[first:end].astype("<i2").tobytes(),
                format="pcm-s16",
                sample_rate=rate_hz,
                number_of_channels=values.shape[1],
            )
            yield at_ns, channel, sound


def _texts(
    blocks: Iterable[Block], topic: str, context: Context, about: dict[str, str]
) -> Iterator[Message]:
    """Sends JSON samples as strings, because an agent's JSON may be invalid."""
    channel = json_channel(topic, {"json": {"type": "string"}}, context, about)
    for block in blocks:
        for at_ns, text in zip(
            block.per_sample["time_ns"].tolist(), json_texts(block), strict=True
        ):
            yield at_ns, channel, to_json({"json": text.decode(errors="replace")})


def _numbers(
    description: StreamDescription,
    blocks: Iterable[Block],
    without_values: bool,
    topic: str,
    context: Context,
    about: dict[str, str],
) -> Iterator[Message]:
    """Arrays are flattened, because Foxglove does not read nested arrays."""
    names = {
        n: each
        for n, each in value_names(description).items()
        if n != "values" or not without_values
    }
    numbers = {"type": "array", "items": {"type": "number"}}
    fields = {"frame": {"type": "integer"}} | dict.fromkeys(names, numbers)
    channel = json_channel(topic, fields, context, about | {"names": json.dumps(names)})
    for block in blocks:
        stamps = zip(*(block.per_sample[n].tolist() for n in ("time_ns", "frame")), strict=True)
        for (at_ns, frame), rows in zip(stamps, _rows(block), strict=True):
            arrays = {name: block.per_row[name][rows].ravel().tolist() for name in names}
            yield at_ns, channel, to_json({"frame": frame, **arrays}, inf_nan_mode="null")


def _points(
    description: StreamDescription, blocks: Iterable[Block], topic: str, context: Context
) -> Iterator[Message]:
    about = {"names": json.dumps(description.items)}
    channel = channels.PointCloudChannel(f"{topic}/points", metadata=about, context=context)
    for block in blocks:
        values = block.per_row["values"].astype("<f4")
        if description.kind == "marker_set":
            values[~values.any(axis=-1)] = np.nan  # Zeros mean an unseen marker.
        for at_ns, rows in zip(block.per_sample["time_ns"].tolist(), _rows(block), strict=True):
            yield at_ns, channel, _cloud(at_ns, values[rows])


def _poses(
    description: StreamDescription, blocks: Iterable[Block], topic: str, context: Context
) -> Iterator[Message]:
    """Samples that were not tracked, or have no pose in the mocap frame, are left out."""
    about = {"names": json.dumps(description.items)}
    channel = channels.PosesInFrameChannel(f"{topic}/poses", metadata=about, context=context)
    parents = enumerate(geometry.parent_rows(description.bones))
    ends = np.array([(up, row) for row, up in parents if up is not None], int).reshape(-1, 2)
    figure = channels.SceneUpdateChannel(f"{topic}/bones", context=context) if len(ends) else None
    # Rerun draws points, but no SceneUpdate.
    joints = channels.PointCloudChannel(f"{topic}/joints", context=context) if figure else None
    drawn = -1
    for block in blocks:
        values = block.per_row["values"].reshape(len(block), -1, 7)
        good = geometry.usable(values).any(axis=1)
        if (tracked := pose_tracks.tracked(description, block.per_row)) is not None:
            good &= tracked.reshape(len(block), -1).any(axis=1)
        for at_ns, poses in zip(
            block.per_sample["time_ns"][good].tolist(), values[good], strict=True
        ):
            own = list(map(pose, poses.tolist()))
            yield (
                at_ns,
                channel,
                messages.PosesInFrame(timestamp=stamp(at_ns), frame_id=MOCAP, poses=own),
            )
            if figure and drawn < (drawn := at_ns * DRAWN_HZ // SECOND_NS):
                bones = poses[ends, :3]
                points = bones[np.isfinite(bones).all(axis=(1, 2))].reshape(-1, 3).tolist()
                yield at_ns, figure, _lines(description.name, at_ns, points)
                yield at_ns, joints, _cloud(at_ns, poses[:, :3])


def _cloud(time_ns: int, points: Array) -> messages.PointCloud:
    return messages.PointCloud(
        timestamp=stamp(time_ns),
        frame_id=MOCAP,
        pose=pose(geometry.IDENTITY),
        point_stride=12,
        fields=_XYZ,
        data=points.astype("<f4").tobytes(),
    )


def _lines(name: str, time_ns: int, points: list[list[float]]) -> messages.SceneUpdate:
    lines = messages.LinePrimitive(
        type=messages.LinePrimitiveLineType.LineList,
        pose=pose(geometry.IDENTITY),
        thickness=0.012,
        points=[messages.Point3(x=x, y=y, z=z) for x, y, z in points],
        color=_BONE_COLOUR,
    )
    entity = messages.SceneEntity(
        timestamp=stamp(time_ns), frame_id=MOCAP, id=name, lifetime=_SEEN_FOR, lines=[lines]
    )
    return messages.SceneUpdate(entities=[entity])


def _rows(block: Block) -> Iterator[slice]:
    """The slice of rows that belongs to each sample."""
    counts = block.per_sample.get("counts", np.ones(len(block), int))
    return (slice(*each) for each in pairwise([0, *np.cumsum(counts).tolist()]))

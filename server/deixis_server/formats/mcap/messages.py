"""Helpers that build the parts of Foxglove's messages."""

from collections.abc import Sequence
from typing import Any

import foxglove
from foxglove.messages import Pose, Quaternion, Timestamp, Vector3

from deixis.clocks import SECOND_NS

WORLD, ROOM, MOCAP = "world", "room", "mocap"
# The rate of the messages that exist only for display.
DRAWN_HZ = 30

# A time since the session's start, a channel, and what is logged on it.
Message = tuple[int, Any, Any]


def stamp(time_ns: int) -> Timestamp:
    return Timestamp(*divmod(time_ns, SECOND_NS))


def position(values: Sequence[float]) -> Vector3:
    return Vector3(x=values[0], y=values[1], z=values[2])


def rotation(values: Sequence[float]) -> Quaternion:
    return Quaternion(x=values[3], y=values[4], z=values[5], w=values[6])


def pose(values: Sequence[float]) -> Pose:
    return Pose(position=position(values), orientation=rotation(values))


def json_channel(
    topic: str,
    fields: dict[str, Any],
    context: foxglove.Context,
    metadata: dict[str, str] | None = None,
) -> foxglove.Channel:
    schema = {"type": "object", "properties": fields}
    return foxglove.Channel(topic, schema=schema, context=context, metadata=metadata)

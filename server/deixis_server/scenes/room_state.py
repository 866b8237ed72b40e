"""Decides which room and arrangement apply, from the messages of simulators and of the hub."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from deixis import geometry
from deixis.errors import describe_invalid
from deixis.fields import Frozen
from deixis.scene import (
    ARRANGEMENT_KIND,
    FRAME_KIND,
    MOVES_KIND,
    ROOM_KIND,
    Arrangement,
    ObjectState,
    RoomDescription,
)
from deixis.streams import Array, StreamDescription
from deixis_server.storage.rooms import CHOICE_KIND

# The source of a room that the hub loaded from a file. No agent can have this name.
HUB_FILE = "hub file"


class SourceChoice(Frozen):
    """The source from which the operator last loaded a room.

    `over` lists the drawing agents that were connected then, and were not chosen.
    """

    source: str
    over: tuple[str, ...] = ()


Content = RoomDescription | Arrangement | SourceChoice
KINDS: dict[str, type[Content]] = {
    ROOM_KIND: RoomDescription,
    ARRANGEMENT_KIND: Arrangement,
    CHOICE_KIND: SourceChoice,
}


class SceneMessage(NamedTuple):
    """One room, arrangement or choice from a source. A `content` of None unloads its room."""

    time_ns: int
    source: str
    content: Content | None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class RoomState:
    """The room and arrangement from `since_ns` on, which the source sent at `sent_ns`."""

    since_ns: int
    source: str = ""
    room: RoomDescription | None = None
    changes: dict[str, ObjectState] = field(default_factory=dict)
    sent_ns: int = 0

    def with_moves(self, instances: Array, poses: Array) -> "RoomState":
        objects, changes = self.room.objects if self.room else (), dict(self.changes)
        good = geometry.usable(poses) & (instances > 0) & (instances <= len(objects))
        for instance, pose in zip(instances[good].tolist(), poses[good].tolist(), strict=True):
            each = objects[instance - 1]
            state = changes.get(each.name) or each.state()
            changes[each.name] = state.model_copy(update={"pose": tuple(pose), "rests_on": ()})
        return replace(self, changes=changes)


def is_room_stream(description: StreamDescription) -> bool:
    form = (description.timing, description.dtype, description.ragged, description.shape)
    return description.kind in (ROOM_KIND, ARRANGEMENT_KIND) and form == (
        "state",
        "uint8",
        True,
        (),
    )


def is_moves(description: StreamDescription) -> bool:
    numbered = any(
        (each.name, each.dtype, each.shape) == ("instance", "uint16", ())
        for each in description.extras
    )
    form = (description.kind, description.shape, description.ragged)
    return numbered and form == (MOVES_KIND, (7,), True)


def is_frame(description: StreamDescription) -> bool:
    return (description.kind, description.shape, description.ragged) == (FRAME_KIND, (7,), False)


def samples_of(values: Array, counts: Array) -> list[bytes]:
    return [part.tobytes() for part in np.split(values, np.cumsum(counts)[:-1])]


def parse(time_ns: int, source: str, kind: str, text: str | bytes) -> SceneMessage:
    """Parse a message. An unreadable one unloads the room, since the old room would be wrong."""
    try:
        return SceneMessage(
            time_ns, source, KINDS[kind].model_validate_json(text) if text else None
        )
    except ValidationError as error:
        cause = describe_invalid(error.errors()[:1])[:300]
        return SceneMessage(
            time_ns, source, None, f"The {kind} from {source} cannot be read ({cause})."
        )


def stagings(messages: Iterable[SceneMessage], drawing: Collection[str]) -> list[RoomState]:
    """Return the room states in time order, beginning with an empty one.

    `drawing` are the agents that draw what participants see.
    """
    result, choice, before = [RoomState(-(2**62))], SourceChoice(source=""), None
    standing: dict[str, RoomState] = {}

    def rank(source: str) -> tuple[object, ...]:
        """Time is not a criterion, because a restart or a new prop also sends a room again."""
        seen = source in drawing and source not in choice.over
        return not seen, source != choice.source, source not in drawing, source != HUB_FILE, source

    in_order = sorted(
        messages, key=lambda each: (each.time_ns, isinstance(each.content, Arrangement))
    )
    for time_ns, source, content, _ in in_order:
        if isinstance(content, SourceChoice):
            choice = content
        elif isinstance(content, RoomDescription):
            standing[source] = RoomState(time_ns, source, content)
        elif content is None:
            standing.pop(source, None)
        elif source in standing:
            standing[source] = RoomState(time_ns, source, standing[source].room, content.changes)
        now = standing[min(standing, key=rank)] if standing else None
        if now is not before:
            result.append(
                replace(now, since_ns=time_ns, sent_ns=now.since_ns) if now else RoomState(time_ns)
            )
        before = now
    return result

"""Which room is in force, and how it is arranged, from what simulators and the hub have told."""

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

# The source of a room that no simulator shows. No agent can have this name.
HUB_FILE = "hub file"


class SourceChoice(Frozen):
    """The source that an operator last loaded a room with, and the drawing agents passed over."""

    source: str
    over: tuple[str, ...] = ()


Content = RoomDescription | Arrangement | SourceChoice
KINDS: dict[str, type[Content]] = {
    ROOM_KIND: RoomDescription,
    ARRANGEMENT_KIND: Arrangement,
    CHOICE_KIND: SourceChoice,
}


class SceneMessage(NamedTuple):
    """One sample. None takes the source's room away."""

    time_ns: int
    source: str
    content: Content | None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class Staging:
    """A scene from `since_ns` on, as its source told it at `told_ns`. It may have no room."""

    since_ns: int
    source: str = ""
    room: RoomDescription | None = None
    changes: dict[str, ObjectState] = field(default_factory=dict)
    told_ns: int = 0

    def with_moves(self, instances: Array, poses: Array) -> "Staging":
        objects, changes = self.room.objects if self.room else (), dict(self.changes)
        good = geometry.usable(poses) & (instances > 0) & (instances <= len(objects))
        for instance, pose in zip(instances[good].tolist(), poses[good].tolist(), strict=True):
            each = objects[instance - 1]
            state = changes.get(each.name) or each.state()
            changes[each.name] = state.model_copy(update={"pose": tuple(pose), "rests_on": ()})
        return replace(self, changes=changes)


def is_told(description: StreamDescription) -> bool:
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
    """What cannot be read takes the room away, since the one before it would be wrong."""
    try:
        return SceneMessage(
            time_ns, source, KINDS[kind].model_validate_json(text) if text else None
        )
    except ValidationError as error:
        cause = describe_invalid(error.errors()[:1])[:300]
        return SceneMessage(
            time_ns, source, None, f"The {kind} from {source} cannot be read ({cause})."
        )


def stagings(told: Iterable[SceneMessage], drawing: Collection[str]) -> list[Staging]:
    """Oldest first, beginning with none. `drawing` are the agents that participants see by."""
    result, choice, before = [Staging(-(2**62))], SourceChoice(source=""), None
    standing: dict[str, Staging] = {}

    def rank(source: str) -> tuple[object, ...]:
        """Never by time: a restart or an added prop sends a room again, and that is no choice."""
        seen = source in drawing and source not in choice.over
        return not seen, source != choice.source, source not in drawing, source != HUB_FILE, source

    in_order = sorted(told, key=lambda each: (each.time_ns, isinstance(each.content, Arrangement)))
    for time_ns, source, content, _ in in_order:
        if isinstance(content, SourceChoice):
            choice = content
        elif isinstance(content, RoomDescription):
            standing[source] = Staging(time_ns, source, content)
        elif content is None:
            standing.pop(source, None)
        elif source in standing:
            standing[source] = Staging(time_ns, source, standing[source].room, content.changes)
        now = standing[min(standing, key=rank)] if standing else None
        if now is not before:
            result.append(
                replace(now, since_ns=time_ns, told_ns=now.since_ns) if now else Staging(time_ns)
            )
        before = now
    return result

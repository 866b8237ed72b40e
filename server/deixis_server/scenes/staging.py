"""Which room is in force, and how it is arranged, from what simulators and the hub have told."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from deixis import geometry
from deixis.errors import describe_invalid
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

# The source of a room that no simulator shows. No agent can have this name.
HUB_FILE = "hub file"


class Told(NamedTuple):
    """One sample of a room or an arrangement. None takes the source's room away."""

    time_ns: int
    source: str
    content: RoomDescription | Arrangement | None
    problem: str = ""


@dataclass(frozen=True, eq=False)
class Staging:
    """A scene from `since_ns` on. With no room, there is none."""

    since_ns: int
    source: str = ""
    room: RoomDescription | None = None
    changes: dict[str, ObjectState] = field(default_factory=dict)
    timecode: str = ""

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


def parse(time_ns: int, source: str, kind: str, text: str | bytes) -> Told:
    """What cannot be read takes the room away, since the one before it would be wrong."""
    model = RoomDescription if kind == ROOM_KIND else Arrangement
    try:
        return Told(time_ns, source, model.model_validate_json(text) if text else None)
    except ValidationError as error:
        cause = describe_invalid(error.errors()[:1])[:300]
        return Told(time_ns, source, None, f"The {kind} from {source} cannot be read ({cause}).")


def stagings(told: Iterable[Told]) -> list[Staging]:
    """Oldest first, beginning with none. Of several sources, the one that loaded last holds."""
    result = [Staging(-(2**62))]
    standing: dict[str, Staging] = {}
    in_order = sorted(told, key=lambda each: (each.time_ns, isinstance(each.content, Arrangement)))
    for time_ns, source, content, _ in in_order:
        before = next(reversed(standing.values()), None)
        if not isinstance(content, Arrangement):
            standing.pop(source, None)
            if content:
                standing[source] = Staging(time_ns, source, content, {}, content.timecode)
        elif source in standing:
            standing[source] = replace(
                standing[source],
                since_ns=time_ns,
                changes=content.changes,
                timecode=content.timecode,
            )
        if (now := next(reversed(standing.values()), None)) is not before:
            result.append(replace(now, since_ns=time_ns) if now else Staging(time_ns))
    return result

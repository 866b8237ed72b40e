"""The room for a 3D panel: each object's mesh once, and then the poses of objects and mocap."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from foxglove import Context, channels, messages

from deixis import geometry
from deixis.errors import ConflictError
from deixis.streams import Array
from deixis_server.formats.mcap.messages import (
    DRAWN_HZ,
    MOCAP,
    ROOM,
    WORLD,
    Message,
    pose,
    position,
    rotation,
    stamp,
)
from deixis_server.scenes.history import RoomSpan
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.assembly import RoomGeometry
from deixis_server.scenes.rooms.room import Surface, box
from deixis_server.scenes.targets.participants import ParticipantStreams, SceneWindow
from deixis_server.session.resampling.grid import grids

# Foxglove and Rerun take z for up.
_UPRIGHT = (0, 0, 0, 0.5**0.5, 0, 0, 0.5**0.5)
# The whole room is one message, because after a seek a viewer loads only a topic's latest.
_MOST_TRIANGLES = 300_000
# Larger objects are translucent, because walls and ceilings would hide what happens inside.
_SEE_THROUGH_M = 3.5


class _RoomFrame(NamedTuple):
    """Rows of `poses` are mocap's origin, then the objects."""

    time_ns: int
    furniture: RoomGeometry | None
    poses: Array
    absent: frozenset[str]


def staged(scene: RecordedScene, context: Context, notes: dict[str, None]) -> Iterator[Message]:
    transforms = channels.FrameTransformsChannel("/tf", context=context)
    room = channels.SceneUpdateChannel("/room", context=context) if scene.has_room else None
    ticks, before = _ticks(scene, notes), None
    for number, (tick, after) in enumerate(pairwise(chain(ticks, [None]))):
        assert tick
        is_new = before is None or before.furniture is not tick.furniture
        if is_new or number % DRAWN_HZ == 0:
            due = np.ones(len(tick.poses), bool)
        else:
            # Viewers interpolate between transforms, so a move also needs a transform just before
            # it.
            due = _moved(tick, before) | _moved(tick, after)
        if due.any():
            yield tick.time_ns, transforms, _transforms(tick, due, scene.has_room)
        if room and (is_new or (before and before.absent != tick.absent)):
            yield tick.time_ns, room, _drawn(tick)
        before = tick


def _ticks(scene: RecordedScene, notes: dict[str, None]) -> Iterator[_RoomFrame]:
    history, cast, rate_hz = scene.history, ParticipantStreams(scene.recording), Fraction(DRAWN_HZ)
    origin, since_ns, end_ns = np.array(geometry.IDENTITY), 0, scene.recording.timeline.duration_ns
    furniture = None
    for act in (*history.acts(0, end_ns), None):
        for time_ns in grids(rate_hz, since_ns, act.start_ns if act else end_ns):
            yield from (_RoomFrame(ns, None, origin[None], frozenset()) for ns in time_ns.tolist())
        if act is None:
            return
        if furniture is None or furniture.description != act.room:
            furniture = scene.library.store.furnish(act.room)
        since_ns, arranged = act.end_ns, None
        for time_ns in grids(rate_hz, act.start_ns, act.end_ns):
            stretch = SceneWindow(
                history, cast, RoomSpan(int(time_ns[0]), int(time_ns[-1]) + 1, *act[2:])
            )
            try:
                origins = stretch.mocap(time_ns)
            except ConflictError as error:
                notes[f"Bodies may be drawn at the wrong place in the room. {error}"] = None
                origins = np.tile(origin, (len(time_ns), 1))
            rows, instances, moved = history.moves(stretch.moves, time_ns)
            good = geometry.usable(moved) & (instances > 0) & (instances <= len(act.room.objects))
            for row, chosen in enumerate(history.chosen(time_ns).tolist()):
                if arranged != chosen:
                    arranged, changes = chosen, history.stagings[chosen].changes
                    states = {each.name: changes.get(each.name, each) for each in act.room.objects}
                    resting = np.array([each.pose for each in states.values()])
                    absent = frozenset(name for name, each in states.items() if each.absent)
                origin = origins[row] if geometry.usable(origins[row]) else origin
                poses, own = np.vstack([origin, resting]), good & (rows == row)
                poses[instances[own]] = moved[own]
                yield _RoomFrame(int(time_ns[row]), furniture, poses, absent)


def _moved(tick: _RoomFrame, other: _RoomFrame | None) -> Array:
    if other is None or other.furniture is not tick.furniture:
        return np.ones(len(tick.poses), bool)
    return np.asarray((tick.poses != other.poses).any(axis=1))


def _transforms(tick: _RoomFrame, due: Array, has_room: bool) -> messages.FrameTransforms:
    links = [(WORLD, ROOM if has_room else MOCAP, _UPRIGHT)] * bool(due[0])
    objects = tick.furniture.description.objects if tick.furniture else ()
    for row in np.flatnonzero(due).tolist() if has_room else ():
        child = _frame(objects[row - 1].name) if row else MOCAP
        links.append((ROOM, child, tick.poses[row].tolist()))
    return messages.FrameTransforms(
        transforms=[
            messages.FrameTransform(
                timestamp=stamp(tick.time_ns),
                parent_frame_id=parent,
                child_frame_id=child,
                translation=position(values),
                rotation=rotation(values),
            )
            for parent, child, values in links
        ]
    )


def _drawn(tick: _RoomFrame) -> messages.SceneUpdate:
    """If the room has too many triangles, the objects with the most are drawn as boxes."""
    at, entities = stamp(tick.time_ns), []
    if furniture := tick.furniture:
        counts = np.array([sum(len(each.faces) for each in own) for own in furniture.surfaces])
        fewest_first = np.argsort(counts, kind="stable")
        boxed = set(fewest_first[np.cumsum(counts[fewest_first]) > _MOST_TRIANGLES].tolist())
        for row, each in enumerate(furniture.description.objects):
            if (surfaces := furniture.surfaces[row]) and each.name not in tick.absent:
                centre, half_axes = furniture.bounds[row][0], furniture.bounds[row][1:]
                if row in boxed:
                    surfaces = (box(centre, half_axes, _colour(surfaces[0])),)
                alpha = 0.25 if 2 * np.linalg.norm(half_axes) > _SEE_THROUGH_M else 1
                entity = messages.SceneEntity(
                    timestamp=at,
                    frame_id=_frame(each.name),
                    id=each.name,
                    frame_locked=True,
                    triangles=[_triangles(surface, alpha) for surface in surfaces],
                )
                entities.append(entity)
    clear = messages.SceneEntityDeletion(timestamp=at, type=messages.SceneEntityDeletionType.All)
    return messages.SceneUpdate(deletions=[clear], entities=entities)


def _triangles(surface: Surface, alpha: float) -> messages.TriangleListPrimitive:
    red, green, blue = _colour(surface).tolist()
    return messages.TriangleListPrimitive(
        pose=pose(geometry.IDENTITY),
        points=[messages.Point3(x=x, y=y, z=z) for x, y, z in surface.vertices.tolist()],
        color=messages.Color(r=red, g=green, b=blue, a=alpha),
        indices=surface.faces.ravel().tolist(),
    )


def _colour(surface: Surface) -> Array:
    painted = 1 if surface.texture is None else surface.texture.mean(axis=(0, 1)) / 255
    return np.asarray(surface.colours.mean(axis=0) * painted)


def _frame(object_name: str) -> str:
    return f"{ROOM}/{object_name}"

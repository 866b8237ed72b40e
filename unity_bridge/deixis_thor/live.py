"""The room that is loaded now. Its state survives a restart of Unity."""

from typing import Any

from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.scene import ObjectState, RoomDescription, ScenePose
from deixis_thor import object_states
from deixis_thor.object_states import States
from deixis_thor.unity import Unity

# In real events, things at rest creep by up to half a millimetre a step.
_MOVED_M, _TURNED_DEG = 1e-3, 0.2


def _different(one: States, other: States) -> set[str]:
    return object_states.displaced(one, other, _MOVED_M, _TURNED_DEG) | {
        name
        for name, a in one.items()
        if (a.absent, a.states, set(a.rests_on))
        != (other[name].absent, other[name].states, set(other[name].rests_on))
    }


class LiveRoom:
    def __init__(self, unity: Unity) -> None:
        self._unity = unity
        self._scene: object | None = None
        self._listed: Any = None
        self.room: RoomDescription | None = None
        self.changes: dict[str, ObjectState] = {}

    def load(self, name: str, mocap_origin: ScenePose | None, changes: States) -> RoomDescription:
        self._unity.load(name)
        room = object_states.describe(self._unity, name)
        self._arrange(changes)
        self.room = room.model_copy(update={"mocap_origin": mocap_origin or room.mocap_origin})
        self.changes, self._listed = {}, None
        return self._read()

    def reset(self) -> RoomDescription:
        room = self._loaded()
        return self.load(room.name, room.mocap_origin, {})

    def move(self, name: str, pose: ScenePose) -> None:
        room = self._loaded()
        self.restore()
        if (listed := self._unity.objects().get(name)) is None:
            kind = name.partition("_")[0].lower()
            alike = [each for each in sorted(self._unity.objects()) if kind in each.lower()]
            advice = f"Try {', '.join(alike[:5])}" if alike else "Use a name from the scene"
            raise NotFoundError(f"{room.name} has no object {name!r}. {advice}.")
        if not object_states.is_movable(listed):
            raise BadInputError(
                f"{name} is fixed in {room.name}. Choose an object that is pickupable or moveable."
            )
        object_states.teleport(self._unity, name, pose)
        self._read()

    def poll(self) -> None:
        self.restore()
        self._unity.step("Pass")
        if self.room:
            self._read()

    def restore(self) -> None:
        """Load and arrange the room again, if Unity was restarted or has shown another room."""
        if self.room and self._scene is not self._unity.scene:
            self._unity.load(self.room.name)
            self._arrange(self.changes)

    def _loaded(self) -> RoomDescription:
        if self.room is None:
            raise ConflictError("No room is loaded. Load one first.")
        return self.room

    def _arrange(self, changes: States) -> None:
        # One by one, since SetObjectPoses would take every object out of the physics.
        object_states.switch(self._unity, changes)
        for name, state in changes.items():
            listed = self._unity.objects().get(name)
            if listed and object_states.is_movable(listed) and not state.absent:
                object_states.teleport(self._unity, name, state.pose)
        object_states.hide(self._unity, changes)
        self._scene = self._unity.scene

    def _read(self) -> RoomDescription:
        room = self._loaded()
        if (listed := self._unity.event.metadata["objects"]) == self._listed:
            return room
        seen = object_states.describe(self._unity, room.name)
        known = {each.name for each in room.objects}
        if added := tuple(each for each in seen.objects if each.name not in known):
            room = room.model_copy(update={"objects": room.objects + added})
        described = object_states.states_of(room)
        before = described | self.changes
        now = {name: state.model_copy(update={"absent": True}) for name, state in before.items()}
        now |= object_states.states_of(seen)
        now = before | {name: now[name] for name in _different(now, before)}
        self.changes = {name: now[name] for name in sorted(_different(now, described))}
        self.room, self._listed = room, listed
        return room

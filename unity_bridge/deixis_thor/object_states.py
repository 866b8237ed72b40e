"""Puts objects into recorded states, and reads their states back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deixis import geometry, thor
from deixis.errors import BadInputError
from deixis.scene import ObjectState, RoomDescription
from deixis_thor.unity import RefusedError, Unity

States = Mapping[str, ObjectState]

_SAME_OPENNESS = 0.01


def place_of(pose: ArrayLike) -> dict[str, dict[str, float]]:
    """Position and rotation as dictionaries. The Controller reads any other rotation as a yaw."""
    position, euler_deg = thor.position_and_rotation(pose)
    return {
        "position": dict(zip("xyz", position.tolist(), strict=True)),
        "rotation": dict(zip("xyz", euler_deg.tolist(), strict=True)),
    }


def is_movable(listed: Mapping[str, Any]) -> bool:
    return bool(listed["pickupable"] or listed["moveable"])


def describe(unity: Unity, room: str) -> RoomDescription:
    objects = unity.objects()
    listed = [each for each in unity.event.metadata["objects"] if each["name"] in objects]
    try:
        return thor.describe_room(listed, thor.room_name(room), unity.build)
    except BadInputError as error:
        raise BadInputError(f"{room} cannot be used: {error}. Correct it in Unity.") from error


def states_of(room: RoomDescription) -> dict[str, ObjectState]:
    return {each.name: each.state() for each in room.objects}


def displaced(one: States, other: States, limit_m: float, limit_deg: float) -> set[str]:
    """The objects that are in both states, but in different places."""
    if not (names := [name for name in one if name in other]):
        return set()
    poses = ([states[name].pose for name in names] for states in (one, other))
    distance_m, angle_deg = geometry.apart(*poses)
    return {names[row] for row in np.flatnonzero((distance_m > limit_m) | (angle_deg > limit_deg))}


def teleport(unity: Unity, name: str, pose: ArrayLike) -> None:
    """Move an object. It stays there, even in a collision or in mid-air."""
    unity.step(
        "TeleportObject",
        objectId=unity.objects()[name]["objectId"],
        **place_of(pose),
        forceAction=True,
        forceKinematic=True,
    )


def switch(unity: Unity, wanted: States) -> None:
    """Open, shut, and turn objects on or off where THOR allows it. `unswitched` lists the rest."""
    for name, state in wanted.items():
        # The state is read just before each action, since one switch can work several lamps.
        if listed := unity.objects().get(name):
            for action, arguments in _switches(listed, state):
                with suppress(RefusedError):
                    unity.step(action, objectId=listed["objectId"], forceAction=True, **arguments)


def unswitched(unity: Unity, wanted: States) -> set[str]:
    objects = unity.objects()
    return {name for name in objects if name in wanted and _switches(objects[name], wanted[name])}


def hide(unity: Unity, wanted: States) -> None:
    for name, state in wanted.items():
        if state.absent and (listed := unity.objects().get(name)):
            unity.step("DisableObject", objectId=listed["objectId"])


def _switches(listed: Mapping[str, Any], wanted: ObjectState) -> list[tuple[str, dict[str, float]]]:
    actions: list[tuple[str, dict[str, float]]] = []
    openness = wanted.states.get("openness", wanted.states.get("open"))
    if listed["openable"] and openness is not None:
        openness = min(max(float(openness), 0), 1)
        if abs(openness - listed["openness"]) > _SAME_OPENNESS:
            actions += [("OpenObject", {"openness": openness}) if openness else ("CloseObject", {})]
    on = wanted.states.get("on")
    if listed["toggleable"] and on is not None and bool(on) != listed["isToggled"]:
        actions += [("ToggleObjectOn" if on else "ToggleObjectOff", {})]
    return actions

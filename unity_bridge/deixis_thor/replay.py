"""Draws a recorded instant through a third-party camera, since the agent's own cannot roll."""

from collections.abc import Collection

import numpy as np

from deixis import geometry, thor
from deixis.errors import UnavailableError
from deixis.scene import ObjectState
from deixis.simulator_commands import Picture, Replay
from deixis_thor import depth_and_ids, object_states
from deixis_thor.object_states import States
from deixis_thor.unity import Unity

_MISPLACED_M, _MISPLACED_DEG = 0.005, 0.5
_MOST_NAMED = 20


def _listing(what: str, names: Collection[str]) -> list[str]:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return [f"{what}: {', '.join(sorted(names)[:_MOST_NAMED])}{more}."] if names else []


def _over(loaded: ObjectState, recorded: ObjectState) -> ObjectState:
    """Fill in the states that a recording lacks, so that none stays from the last replay."""
    usual = {key: value for key, value in loaded.states.items() if key != "openness"}
    if recorded.states.get("open", usual.get("open")) == usual.get("open"):
        usual = loaded.states
    return recorded.model_copy(update={"states": usual | recorded.states})


class Replayer:
    def __init__(self, unity: Unity) -> None:
        self._unity = unity
        self._set_up: object = None
        self._as_loaded: dict[str, ObjectState] = {}
        self._names_as_loaded: dict[str, str] = {}

    def draw(self, order: Replay) -> Picture:
        unity = self._unity
        self._prepare(order)
        wanted = {n: _over(each, order.objects.get(n, each)) for n, each in self._as_loaded.items()}
        names = self._names_as_loaded | self._names()
        # Switch first, since a drawer that opens takes its contents along.
        object_states.switch(unity, wanted)
        # SetObjectPoses removes objects that are left out, and refuses fixed ones. So all movable
        # objects are listed.
        movable = [each for each in unity.objects().values() if object_states.is_movable(each)]
        poses = [
            {"objectName": each["name"], **object_states.place_of(wanted[each["name"]].pose)}
            for each in sorted(movable, key=lambda each: each["pickupable"])
            if each["name"] in wanted
        ]
        if poses:
            unity.step("SetObjectPoses", objectPoses=poses, placeStationary=True)
        object_states.hide(unity, wanted)
        camera = object_states.place_of(geometry.compose(order.camera, thor.ABOUT_TURN))
        unity.step("UpdateThirdPartyCamera", thirdPartyCameraId=0, **camera)
        # The picture can be a step behind.
        unity.step("Pass")
        return self._picture(order, wanted, names | self._names())

    def _names(self) -> dict[str, str]:
        return {each["objectId"]: name for name, each in self._unity.objects().items()}

    def _prepare(self, order: Replay) -> None:
        """Load the room if needed.

        Only a load restores hidden objects or changes the field of view.
        """
        unity, size_px = self._unity, (order.width, order.height)
        absent = {name for name, state in order.objects.items() if state.absent}
        needs = (order.room, size_px, order.fov_deg, absent)
        if self._set_up == (unity.scene, needs):
            return
        unity.load(order.room, size_px)
        self._as_loaded = object_states.states_of(object_states.describe(unity, order.room))
        self._names_as_loaded = self._names()
        window_px = (unity.event.screen_width, unity.event.screen_height)
        fov_deg = depth_and_ids.covering_fov_deg(order.fov_deg, size_px, window_px)
        unity.step(
            "AddThirdPartyCamera", **object_states.place_of(geometry.IDENTITY), fieldOfView=fov_deg
        )
        self._set_up = (unity.scene, needs)

    def _picture(self, order: Replay, wanted: States, names: dict[str, str]) -> Picture:
        unity, event, size_px = self._unity, self._unity.event, (order.width, order.height)
        frames = (
            event.third_party_camera_frames,
            event.third_party_depth_frames,
            event.third_party_instance_segmentation_frames,
        )
        if not all(frames):
            raise UnavailableError(
                "Unity sent no picture. The Editor sends them only if it was started with "
                "AI2THOR_SERVER_SIDE_SCREENSHOT=True in its environment."
            )
        # ai2thor squeezes away a side of one pixel.
        shape = (event.screen_height, event.screen_width, -1)
        rgb, depth, painted = (
            depth_and_ids.fit(np.reshape(each[0], shape), size_px) for each in frames
        )
        depth_m = depth_and_ids.metres(depth[..., 0], unity.near_m, unity.far_m)
        colours = depth_and_ids.colour_names(event.metadata.get("colors") or (), names)
        instances, seen = depth_and_ids.instances(painted, depth_m, colours)
        notes = self._notes(order, wanted)
        if depth_and_ids.UNKNOWN in seen:
            count = np.count_nonzero(instances == seen.index(depth_and_ids.UNKNOWN) + 1)
            notes += [f"{count} pixels have a colour that names no object."]
        unmatched = sorted(set(order.objects) - set(wanted))
        return Picture.of(
            rgb[..., :3], depth_m, instances, names=seen, unmatched=unmatched, notes=notes
        )

    def _notes(self, order: Replay, wanted: States) -> list[str]:
        unity, event = self._unity, self._unity.event
        now = object_states.states_of(object_states.describe(unity, order.room))
        recorded = {name: state for name, state in order.objects.items() if name in wanted}
        lost = {name for name, state in wanted.items() if not state.absent} - set(now)
        notes = [
            f"Drawn by {unity.build}.",
            *_listing("Not recorded, so as the build has them", now.keys() - order.objects.keys()),
            *_listing(
                "Not where they were recorded, since THOR cannot move them",
                object_states.displaced(now, recorded, _MISPLACED_M, _MISPLACED_DEG),
            ),
            *_listing(
                "Not open, shut, on or off as recorded", object_states.unswitched(unity, recorded)
            ),
            *_listing("Gone from the simulator", lost),
        ]
        if (event.screen_width, event.screen_height) != (order.width, order.height):
            notes += [f"Resampled from a window of {event.screen_width}x{event.screen_height}."]
        if unity.is_editor:
            notes += ["The Editor's depth is coarse. Take depth from a build."]
        return notes

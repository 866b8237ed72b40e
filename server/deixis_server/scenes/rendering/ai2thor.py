"""Renders a view with AI2-THOR, by sending it the recorded state of every object."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from deixis import geometry
from deixis.errors import BadInputError
from deixis.scene import ObjectState, RoomDescription
from deixis.simulator_commands import MAX_REPLAY_SIDE_PX, Picture, Replay
from deixis_server.scenes.graph import some
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.scenes.rooms.room import Room, SceneObject


@dataclass(frozen=True)
class ThorReplay:
    """A renderer. AI2-THOR cannot draw bodies or a lab's props, so they are merged in by depth."""

    replay: Callable[[Replay], Picture]
    description: RoomDescription
    changes: Mapping[str, ObjectState]

    def __call__(self, room: Room, camera: Camera) -> RenderedView:
        if max(camera.width, camera.height) > MAX_REPLAY_SIDE_PX:
            raise BadInputError(f"AI2-THOR draws up to {MAX_REPLAY_SIDE_PX} pixels a side.")
        states = {o.name: self.changes.get(o.name) or o.state() for o in self.description.objects}
        optics = camera.model_dump(exclude={"pose"})
        picture = self.replay(
            Replay(room=self.description.name, objects=states, camera=camera.pose, **optics)
        )
        rgb, depth_m, instances = picture.arrays(camera.width, camera.height)
        # Objects that only AI2-THOR knows, such as walls, get the ids after all others.
        more = [name for name in dict.fromkeys(picture.names) if name not in room.instance_ids()]
        nowhere = np.array(geometry.IDENTITY)
        whole = Room((*room.objects, *(SceneObject(name, "", nowhere, ()) for name in more)))
        ids = whole.instance_ids()
        instances = np.array([0, *(ids[name] for name in picture.names)], np.uint16)[instances]

        by_thor = (states.keys() - set(picture.unmatched)) | set(picture.names)
        rest = (
            SceneObject(o.name, o.kind, o.pose, ()) if o.name in by_thor else o
            for o in room.objects
        )
        own = builtin.render(Room(tuple(rest)), camera)
        nearer = (own.instances > 0) & ((own.depth_m < depth_m) | (depth_m == 0))
        rgb[nearer], depth_m[nearer] = own.rgb[nearer], own.depth_m[nearer]
        instances[nearer] = own.instances[nearer]
        notes = picture.notes
        if picture.unmatched:
            notes += (
                f"This build of AI2-THOR lacks {some(picture.unmatched)}: drawn as recorded.",
            )
        return RenderedView(whole, camera, rgb, depth_m, instances, notes)

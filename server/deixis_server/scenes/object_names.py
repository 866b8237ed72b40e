"""What people call the objects of a session's rooms."""

from typing import NamedTuple

from deixis_server.scenes.graph import label_of
from deixis_server.scenes.recorded_scene import RecordedScene


class ObjectNames(NamedTuple):
    """`labels` is keyed by the object's name. `vocabulary` has every alias and label once."""

    labels: dict[str, str]
    vocabulary: list[str]


def object_names(scene: RecordedScene) -> ObjectNames:
    labels: dict[str, str] = {}
    called = []
    for room in scene.rooms:
        aliases = scene.library.settings(room.name).aliases
        labels |= {each.name: label_of(each, aliases) for each in room.objects}
        called += [alias for each in room.objects for alias in aliases.get(each.name, ())]
    return ObjectNames(labels, list(dict.fromkeys([*called, *labels.values()])))

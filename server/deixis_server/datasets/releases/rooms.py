"""A recording's rooms, object by object.

Meshes are left out: their files name authors and dates.
"""

from collections.abc import Sequence

from deixis.clocks import SECOND_NS
from deixis.scene import RoomDescription
from deixis_server.datasets.releases import records
from deixis_server.datasets.releases.anonymous_names import AnonymousNames
from deixis_server.datasets.releases.streams import interval
from deixis_server.scenes.history import RoomSpan
from deixis_server.scenes.recorded_scene import RecordedScene


def setting(
    scene: RecordedScene,
    labels: dict[str, str],
    names: AnonymousNames,
    streams: Sequence[records.ReleaseStream],
) -> records.ReleaseSetting:
    timeline = scene.recording.timeline
    return records.ReleaseSetting(
        rooms=[
            _room(scene, act, labels, names) for act in scene.history.acts(0, timeline.duration_ns)
        ],
        calibrations=[
            records.ReleaseCalibration(
                wearer=each.wearer,
                since=max(0, each.since_ns) / SECOND_NS,
                until=None if each.until_ns is None else each.until_ns / SECOND_NS,
                headset_room=each.alignment.room,
            )
            for each in timeline.calibrations
        ],
        streams=streams,
    )


def drawn_as_boxes(scene: RecordedScene, room: RoomDescription) -> set[str]:
    """The objects that are drawn as boxes, and those that are not drawn for lack of geometry."""
    furniture = scene.library.store.furnish(room)
    pairs = zip(room.objects, furniture.is_box, strict=True)
    return {*furniture.missing, *(each.name for each, is_box in pairs if is_box)}


def _room(
    scene: RecordedScene, act: RoomSpan, labels: dict[str, str], names: AnonymousNames
) -> records.ReleaseRoom:
    boxes = drawn_as_boxes(scene, act.room)
    return records.ReleaseRoom(
        **interval(act.start_ns, act.end_ns).model_dump(),
        room=names.room(act.room.name),
        mocap_origin=scene.graph(act.start_ns / SECOND_NS).mocap_origin,
        objects=[
            records.ReleaseSceneObject(
                **each.model_dump(include=set(records.ReleaseSceneObject.model_fields)),
                object_id=each.name,
                object_name=labels.get(each.name, each.name),
                drawn_as_box=each.name in boxes,
            )
            for each in act.room.objects
        ],
        arrangements=[
            records.ReleaseArrangement(
                time=round(max(each.since_ns, act.start_ns) / SECOND_NS, 6), changes=each.changes
            )
            for each in scene.history.during(act)
        ],
    )

"""Makes each reference's record: its speaker's view, what shows in it, and gaze and pointing."""

from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError, NotFoundError
from deixis.fields import Role
from deixis_server.datasets.releases import causes, records
from deixis_server.datasets.releases.anonymous_names import AnonymousNames
from deixis_server.datasets.releases.fitness import overlapping
from deixis_server.datasets.releases.gaze_and_pointing import Aims
from deixis_server.datasets.releases.pictures import PictureMaker, PictureRegion, Pictures, Shot
from deixis_server.datasets.releases.rooms import drawn_as_boxes
from deixis_server.datasets.releases.streams import Streams
from deixis_server.datasets.releases.utterances import ChosenReference
from deixis_server.scenes.targets.participants import ParticipantStreams
from deixis_server.session.samples import pose_tracks


def shot_of(mention: ChosenReference) -> Shot | None:
    """None if the speaker is no participant."""
    if mention.speaker not in get_args(Role):
        return None
    meant = tuple(each.name for each in mention.reference.referents)
    speaker = cast(Role, mention.speaker)
    return Shot(time_s=mention.reference.midpoint, speaker=speaker, referents=meant)


class ReferenceViews:
    def __init__(
        self,
        streams: Streams,
        labels: dict[str, str],
        names: AnonymousNames,
        maker: PictureMaker,
        to: Path,
    ) -> None:
        self._streams, self._fitness = streams, streams.fitness
        self._scene, self._labels, self._names = streams.fitness.scene, labels, names
        self._maker, self._folder = maker, to
        self._aims = Aims(self._scene, self._renamed)

    def annotation(self, mention: ChosenReference) -> records.Annotation:
        fitness, window_ns = self._fitness, self._aims.window_ns(mention.reference)
        meant = [each.name for each in mention.reference.referents]
        untimed = fitness.untimed(mention.microphone_id, *window_ns)
        view: Pictures | str
        try:
            instant = self._scene.instant(mention.reference.midpoint)
        except NotFoundError:
            room, boxes, view = self._scene.recording.session.room, set[str](), "no_room"
        else:
            room, boxes = instant.description.name, drawn_as_boxes(self._scene, instant.description)
            view = untimed.cause if untimed else self._view(mention)
        camera = view.camera if isinstance(view, Pictures) else None
        gaze, pointing = (
            (None, []) if untimed else self._aims.around(mention.speaker, mention.reference, camera)
        )
        is_of_boxes = isinstance(view, Pictures) and view.is_of_boxes
        fields = mention.fields | {
            "room": self._names.room(room),
            "gaze": gaze,
            "pointing": pointing,
            "no_view_cause": None if isinstance(view, Pictures) else causes.listed(view),
            "unfit": fitness.keeps_unfit
            and (is_of_boxes or bool(overlapping(fitness.unfit, *window_ns))),
            "quality": self._streams.quality(overlapping(fitness.quality, *window_ns)),
        }
        if isinstance(view, Pictures):
            return records.Annotation(**fields, **self._seen(view, meant, boxes, mention.fields))
        return records.Annotation(
            **fields,
            **dict.fromkeys(("image_paths", "box", "camera")),
            visibility="no_view",
            referents=[self._referent(name, None, None) for name in meant],
            visible_objects=(),
            visible_people=(),
        )

    def _view(self, mention: ChosenReference) -> Pictures | str:
        """Or the cause why there is none."""
        if not (shot := shot_of(mention)):
            return "no_head"
        try:
            view = self._maker.pictures(shot)
        except ConflictError:
            return self._cause_of_no_view(mention)
        return view if view.pngs else "boxes"

    def _cause_of_no_view(self, mention: ChosenReference) -> str:
        """A view goes by the speaker's headset or else their skeleton, as their rays do."""
        people, who = ParticipantStreams(self._scene.recording), mention.speaker
        heads = {each.id for each in people.worn(who, pose_tracks.is_headset)}
        heads |= {each.skeleton.id for each in people.people if each.who == who}
        if not heads:
            return "no_head"
        rays = {each.id for each in self._scene.derived() if each.wearer == who}
        at_ns = round(mention.reference.midpoint * SECOND_NS)
        then = overlapping(self._fitness.quality, at_ns, at_ns + 1)
        found = (each.cause for own in (rays, heads) for each in then if each.stream_id in own)
        return next((each for each in found if each != "not_tracked"), "not_tracked")

    def _seen(
        self, view: Pictures, meant: list[str], boxes: set[str], fields: dict[str, Any]
    ) -> dict[str, Any]:
        paths = {k: f"images/{fields['recording_id']}/{fields['id']}_{k}.png" for k in view.pngs}
        for kind, path in paths.items():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / path).write_bytes(view.pngs[kind])
        referents = [
            self._referent(name, region, paths.pop(f"mask{number}", paths["mask"]))
            for number, (name, region) in enumerate(zip(meant, view.referents, strict=True), 1)
        ]
        seen = {
            name: records.ReleaseVisibleObject(
                object_id=self._renamed(name),
                object_name=self._labels.get(name) or self._renamed(name),
                instance=instance,
                drawn_as_box=name in boxes,
                **dict(region),
            )
            for name, (instance, region) in view.objects.items()
        }
        camera = view.camera
        return {
            "image_paths": records.ReleaseImagePaths(**paths),
            "visibility": _visibility([bool(each.pixels) for each in referents]),
            "box": view.box,
            "referents": referents,
            "visible_objects": [each for name, each in seen.items() if name in self._labels],
            "visible_people": [each for name, each in seen.items() if name not in self._labels],
            "camera": records.ReleaseCamera(
                **camera.model_dump() | {"pose": np.round(camera.pose, 6).tolist()},
                focal_px=round(camera.focal_px, 6),
                placed_by=view.placed_by,
            ),
        }

    def _referent(
        self, name: str, region: PictureRegion | None, path: str | None
    ) -> records.ReleaseReferent:
        return records.ReleaseReferent(
            object_id=name,
            object_name=self._labels.get(name, name),
            pixels=region.pixels if region else None,
            box=region.box if region else None,
            mask=path,
        )

    def _renamed(self, name: str) -> str:
        return name if name in self._labels else self._names.body_part(name)


def _visibility(shown: list[bool]) -> records.Visibility:
    if not shown:
        return "no_object"
    return "visible" if all(shown) else "partly" if any(shown) else "out_of_view"

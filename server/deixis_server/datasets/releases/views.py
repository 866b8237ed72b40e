"""Gives each reference its speaker's view: the pictures, what shows in them, and the rays."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from scipy import ndimage

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError, NotFoundError
from deixis.fields import Role
from deixis.streams import Array
from deixis_server.datasets.releases import causes, records
from deixis_server.datasets.releases.anonymous_names import AnonymousNames
from deixis_server.datasets.releases.fitness import overlapping
from deixis_server.datasets.releases.gaze_and_pointing import Aims
from deixis_server.datasets.releases.rooms import drawn_as_boxes
from deixis_server.datasets.releases.streams import Streams
from deixis_server.datasets.releases.utterances import ChosenReference
from deixis_server.scenes.instant import SceneInstant
from deixis_server.scenes.rendering.masks import mask_of
from deixis_server.scenes.rendering.views import View, to_png
from deixis_server.scenes.targets.participants import Cast
from deixis_server.session.samples import pose_tracks

Drawing = Callable[[SceneInstant, Role], View]

_MARK, _TINT, _OUTLINE_PX = np.array([255, 0, 170]), 0.35, 2


class Sights:
    def __init__(
        self,
        streams: Streams,
        labels: dict[str, str],
        names: AnonymousNames,
        draw: Drawing,
        to: Path,
    ) -> None:
        self._streams, self._fitness = streams, streams.fitness
        self._scene, self._labels, self._names = streams.fitness.scene, labels, names
        self._draw, self._folder = draw, to
        self._aims = Aims(self._scene, self._renamed)

    def annotation(self, mention: ChosenReference) -> records.Annotation:
        fitness, window_ns = self._fitness, self._aims.window_ns(mention.reference)
        meant = [each.name for each in mention.reference.referents]
        untimed = fitness.untimed(mention.microphone_id, *window_ns)
        view: View | str
        try:
            instant = self._scene.instant(mention.reference.midpoint)
        except NotFoundError:
            room, boxes, view = self._scene.recording.session.room, set[str](), "no_room"
        else:
            room, boxes = instant.description.name, drawn_as_boxes(self._scene, instant.description)
            view = untimed.cause if untimed else self._view(mention, instant, meant, boxes)
        camera = view.camera if isinstance(view, View) else None
        gaze, pointing = (
            (None, []) if untimed else self._aims.around(mention.speaker, mention.reference, camera)
        )
        is_of_boxes = isinstance(view, View) and self._is_of_boxes(view, meant, boxes)
        fields = mention.fields | {
            "room": self._names.room(room),
            "gaze": gaze,
            "pointing": pointing,
            "no_view_cause": None if isinstance(view, View) else causes.listed(view),
            "unfit": fitness.keeps_unfit
            and (is_of_boxes or bool(overlapping(fitness.unfit, *window_ns))),
            "quality": self._streams.quality(overlapping(fitness.quality, *window_ns)),
        }
        if isinstance(view, View):
            return records.Annotation(**fields, **self._seen(view, meant, boxes, mention.fields))
        return records.Annotation(
            **fields,
            **dict.fromkeys(("image_paths", "box", "camera")),
            visibility="no_view",
            referents=[self._referent(name, None, None) for name in meant],
            visible_objects=(),
            visible_people=(),
        )

    def _view(
        self, mention: ChosenReference, instant: SceneInstant, meant: list[str], boxes: set[str]
    ) -> View | str:
        """Or the cause why there is none."""
        if mention.speaker not in get_args(Role):
            return "no_head"
        try:
            view = self._draw(instant, cast(Role, mention.speaker))
        except ConflictError:
            return self._cause_of_no_view(mention)
        is_fit = self._fitness.keeps_unfit or not self._is_of_boxes(view, meant, boxes)
        return view if is_fit else "boxes"

    def _is_of_boxes(self, view: View, meant: list[str], boxes: set[str]) -> bool:
        """A few boxes in the background spoil neither the mask nor the picture."""
        shown = {name: count for name, count in view.pixels().items() if name in self._labels}
        boxed = sum(count for name, count in shown.items() if name in boxes)
        return not boxes.isdisjoint(meant) or 2 * boxed > sum(shown.values())

    def _cause_of_no_view(self, mention: ChosenReference) -> str:
        """A view goes by the speaker's headset or else their skeleton, as their rays do."""
        people, who = Cast(self._scene.recording), mention.speaker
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
        self, view: View, meant: list[str], boxes: set[str], fields: dict[str, Any]
    ) -> dict[str, Any]:
        def save(kind: str, pixels: Array) -> str:
            path = f"images/{fields['recording_id']}/{fields['id']}_{kind}.png"
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / path).write_bytes(to_png(pixels))
            return path

        mask = mask_of(view, meant)
        paths = records.ReleaseImagePaths(
            color=save("color", view.rgb),
            depth=save("depth", np.rint(view.depth_m * 1000).clip(0, 2**16 - 1).astype(np.uint16)),
            overlay=save("overlay", _overlay(view.rgb, mask)),
            mask=save("mask", mask * np.uint8(255)),
            instances=save("instances", view.instances),
        )
        referents = []
        for number, name in enumerate(meant, start=1):
            own = mask_of(view, [name])
            path = save(f"mask{number}", own * np.uint8(255)) if meant[1:] else paths.mask
            referents.append(self._referent(name, own, path))
        ids, camera = view.room.instance_ids(), view.camera
        seen = {
            name: records.ReleaseVisibleObject(
                object_id=self._renamed(name),
                object_name=self._labels.get(name) or self._renamed(name),
                instance=ids[name],
                pixels=count,
                box=_box(view.instances == ids[name]),
                drawn_as_box=name in boxes,
            )
            for name, count in sorted(view.pixels().items(), key=lambda each: -each[1])
        }
        return {
            "image_paths": paths,
            "visibility": _visibility([bool(each.pixels) for each in referents]),
            "box": _box(mask),
            "referents": referents,
            "visible_objects": [each for name, each in seen.items() if name in self._labels],
            "visible_people": [each for name, each in seen.items() if name not in self._labels],
            "camera": records.ReleaseCamera(
                **camera.model_dump() | {"pose": np.round(camera.pose, 6).tolist()},
                focal_px=round(camera.focal_px, 6),
                placed_by=view.about["placed_by"],
            ),
        }

    def _referent(self, name: str, mask: Array | None, path: str | None) -> records.ReleaseReferent:
        return records.ReleaseReferent(
            object_id=name,
            object_name=self._labels.get(name, name),
            pixels=None if mask is None else int(mask.sum()),
            box=None if mask is None else _box(mask),
            mask=path,
        )

    def _renamed(self, name: str) -> str:
        return name if name in self._labels else self._names.body_part(name)


def _visibility(shown: list[bool]) -> records.Visibility:
    if not shown:
        return "no_object"
    return "visible" if all(shown) else "partly" if any(shown) else "out_of_view"


def _box(mask: Array) -> list[int] | None:
    columns, rows = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (0, 1))
    return [columns[0], rows[0], columns[-1], rows[-1]] if rows else None


def _overlay(rgb: Array, mask: Array) -> Array:
    marked = rgb.copy()
    marked[mask] = np.rint((1 - _TINT) * rgb[mask] + _TINT * _MARK)
    marked[ndimage.binary_dilation(mask, iterations=_OUTLINE_PX) & ~mask] = _MARK
    return marked

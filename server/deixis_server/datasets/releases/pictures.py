"""Renders the pictures of a release's references, in its own process or on several workers."""

import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field
from scipy import ndimage

from deixis.errors import ConflictError, NotFoundError
from deixis.fields import Frozen, Role
from deixis.streams import Array
from deixis_server.datasets.releases.catalogue import ReleaseOrder
from deixis_server.datasets.releases.fitness import Fitness
from deixis_server.datasets.releases.rooms import drawn_as_boxes
from deixis_server.datasets.releases.streams import of_consenting
from deixis_server.jobs.work import Outcome, Work
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.blender import Blender
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rendering.masks import mask_of
from deixis_server.scenes.rendering.views import RenderedView, Renderer, to_png
from deixis_server.session.cache import digest
from deixis_server.session.model import Session, Sessions

_MARK, _TINT, _OUTLINE_PX = np.array([255, 0, 170]), 0.35, 2

Box = list[int] | None


class Shot(Frozen):
    """What a speaker saw at one instant, with the objects that they meant."""

    time_s: float
    speaker: Role
    referents: tuple[str, ...]


class PictureRegion(Frozen):
    pixels: int
    box: Box


class Pictures(Frozen):
    """`pngs` are by kind. There are none if the view is left out because it shows boxes."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    camera: Camera
    placed_by: str
    is_of_boxes: bool
    pngs: dict[str, bytes] = Field(default={})
    box: Box = None
    referents: tuple[PictureRegion, ...] = ()
    # Each object in view, the largest first, with its id in the instance map.
    objects: dict[str, tuple[int, PictureRegion]] = Field(default={})


class _Part(Frozen):
    order: ReleaseOrder
    session_id: str
    recording_version: str
    consenting: list[str]
    object_names: list[str]
    shots: list[Shot]


class PictureMaker:
    def __init__(
        self, work: Work, order: ReleaseOrder, fitness: Fitness, object_names: Collection[str]
    ) -> None:
        self._work, self._order, self._fitness = work, order, fitness
        self._object_names = set(object_names)
        self._awaited: Iterable[Path] = ()
        self._parts: dict[str, Path] = {}

    def share(self, session: Session, shots: list[Shot], consenting: Collection[str]) -> None:
        """If there are several workers, they begin to render these shots."""
        team = self._work.team
        if not (team and shots) or (count := team.count_workers()) < 2:
            return
        size = -(-len(shots) // count)
        parts = [
            _Part(
                order=self._order,
                session_id=session.id,
                recording_version=session.recording_version,
                consenting=list(consenting),
                object_names=list(self._object_names),
                shots=shots[first : first + size],
            ).model_dump(mode="json")
            for first in range(0, len(shots), size)
        ]
        self._awaited = team.share(session.id, parts)

    def pictures(self, shot: Shot) -> Pictures:
        """Raises ConflictError if the speaker has no view then."""
        for path in self._awaited:
            with zipfile.ZipFile(path) as archive:
                self._parts |= dict.fromkeys(archive.namelist(), path)
        if part := self._parts.get(digest(shot)):
            with zipfile.ZipFile(part) as archive:
                return Pictures.model_validate_json(archive.read(digest(shot)))
        # There is no other worker, or its part has failed, as on a PC without Blender.
        return self._render(shot)

    def _render(self, shot: Shot) -> Pictures:
        order, scene = self._order, self._fitness.scene
        draw: Renderer = builtin.render
        if order.request.renderer != "builtin":
            draw = Blender(self._work.settings.blender)
        instant = scene.instant(shot.time_s)
        view = instant.view(scene.library.store, draw, shot.speaker, order.size_px, order.fov_deg)
        boxes, pixels = drawn_as_boxes(scene, instant.description), view.pixels()
        shown = {name: count for name, count in pixels.items() if name in self._object_names}
        # A few boxes in the background spoil neither the mask nor the picture.
        boxed = sum(count for name, count in shown.items() if name in boxes)
        is_of_boxes = not boxes.isdisjoint(shot.referents) or 2 * boxed > sum(shown.values())
        bare = Pictures(
            camera=view.camera, placed_by=view.about["placed_by"], is_of_boxes=is_of_boxes
        )
        if is_of_boxes and not self._fitness.keeps_unfit:
            return bare
        return bare.model_copy(update=_contents(view, shot.referents))


def _contents(view: RenderedView, referents: tuple[str, ...]) -> dict[str, object]:
    mask, masks = mask_of(view, referents), [mask_of(view, [name]) for name in referents]
    arrays: dict[str, Array] = {
        "color": view.rgb,
        "depth": np.rint(view.depth_m * 1000).clip(0, 2**16 - 1).astype(np.uint16),
        "overlay": _overlay(view.rgb, mask),
        "mask": mask * np.uint8(255),
        "instances": view.instances,
    }
    if len(masks) > 1:
        arrays |= {f"mask{n}": own * np.uint8(255) for n, own in enumerate(masks, start=1)}
    ids = view.room.instance_ids()
    return {
        "pngs": {kind: to_png(array) for kind, array in arrays.items()},
        "box": _box(mask),
        "referents": tuple(PictureRegion(pixels=int(own.sum()), box=_box(own)) for own in masks),
        "objects": {
            name: (ids[name], PictureRegion(pixels=count, box=_box(view.instances == ids[name])))
            for name, count in sorted(view.pixels().items(), key=lambda each: -each[1])
        },
    }


def build(work: Work) -> Outcome:
    """A worker's part of one session's pictures, as a zip with a member for each shot."""
    part = _Part(**work.request)
    session = Sessions(work.database, work.settings.data_folder()).open(part.session_id)
    if session.recording_version != part.recording_version:
        raise ConflictError("The session has changed since the release read it.")
    consenting = of_consenting(session, part.consenting)
    fitness = Fitness(session, consenting, part.order.request.unfit, lambda _: None)
    maker = PictureMaker(work, part.order, fitness, part.object_names)
    with zipfile.ZipFile(path := work.folder / f"{work.id}.zip", "w") as archive:
        for done, shot in enumerate(part.shots):
            work.progress(done / len(part.shots), "Views")
            with suppress(ConflictError, NotFoundError):  # The release will find the cause.
                archive.writestr(digest(shot), maker.pictures(shot).model_dump_json())
    return Outcome(path)


def _box(mask: Array) -> Box:
    columns, rows = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (0, 1))
    return [columns[0], rows[0], columns[-1], rows[-1]] if rows else None


def _overlay(rgb: Array, mask: Array) -> Array:
    marked = rgb.copy()
    marked[mask] = np.rint((1 - _TINT) * rgb[mask] + _TINT * _MARK)
    marked[ndimage.binary_dilation(mask, iterations=_OUTLINE_PX) & ~mask] = _MARK
    return marked

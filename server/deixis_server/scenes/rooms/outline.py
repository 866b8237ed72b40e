"""Simplifies a room to a few coloured boxes per object, which a browser can draw quickly."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from deixis.fields import Frozen
from deixis.scene import Box, ScenePose, Vector
from deixis.streams import Array
from deixis_server.scenes.graph import label_of
from deixis_server.scenes.rendering.builtin import paint
from deixis_server.scenes.rooms import boxes
from deixis_server.scenes.rooms.assembly import RoomGeometry
from deixis_server.scenes.rooms.room import Surface

_MOST_BOXES, _MOST_AN_OBJECT = 1500, 16
_ON_A_FACE = np.random.default_rng(0).dirichlet((1, 1, 1), 256)[:, :2]


class ColouredBox(Box):
    colour: Vector = Field(description="sRGB, from 0 to 1")


class ObjectOutline(Frozen):
    name: str
    label: str
    pose: ScenePose = Field(description="As loaded")
    boxes: list[ColouredBox]


class Outline(Frozen):
    room: str
    objects: list[ObjectOutline]


def outline(furniture: RoomGeometry, aliases: Mapping[str, tuple[str, ...]]) -> Outline:
    listed = furniture.description.objects
    most = min(_MOST_AN_OBJECT, max(1, _MOST_BOXES // len(listed)))
    objects = []
    for row, (each, surfaces) in enumerate(zip(listed, furniture.surfaces, strict=True)):
        parts = [(boxes.around([surface]), surface) for surface in surfaces if len(surface.faces)]
        parts.sort(key=lambda part: -np.sort(np.diag(part[0][1:]))[1:].prod())
        if parts and (most == 1 or furniture.is_box[row]):
            parts = [(furniture.bounds[row], parts[0][1])]
        drawn = [_box(*part) for part in parts[:most]]
        label = label_of(each, aliases)
        objects.append(ObjectOutline(name=each.name, label=label, pose=each.pose, boxes=drawn))
    return Outline(room=furniture.description.name, objects=objects)


def _box(bounds: Array, surface: Surface) -> ColouredBox:
    colour = surface.colours.mean(axis=0)
    if surface.texture is not None:
        # Only the surface's own part of the texture is sampled, because a whole room may share one
        # texture.
        faces = np.linspace(0, len(surface.faces) - 1, len(_ON_A_FACE)).round().astype(int)
        colour = paint(surface, faces, _ON_A_FACE).mean(axis=0)
    centre, *half_axes = bounds.round(4).tolist()
    return ColouredBox(centre=centre, half_axes=half_axes, colour=colour.round(3).tolist())

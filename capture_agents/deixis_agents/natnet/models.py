"""Decodes NatNet's model definitions, which give names to the ids in frames."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

from deixis_agents.natnet.packets import MalformedPacketError, PacketReader, Version

Vector = tuple[float, float, float]


class ModelType(IntEnum):
    MARKER_SET = 0
    RIGID_BODY = 1
    SKELETON = 2
    FORCE_PLATE = 3
    DEVICE = 4
    CAMERA = 5


@dataclass(frozen=True)
class BodyModel:
    """A rigid body or a bone. Before 3.0, offsets are left-handed: x has the opposite sign."""

    name: str
    id: int
    parent: int
    offset_m: Vector = (0, 0, 0)
    markers_m: tuple[Vector, ...] = ()


@dataclass(frozen=True)
class SkeletonModel:
    name: str
    id: int
    bones: tuple[BodyModel, ...]


@dataclass
class Models:
    marker_sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    rigid_bodies: list[BodyModel] = field(default_factory=list)
    skeletons: list[SkeletonModel] = field(default_factory=list)
    cameras: list[str] = field(default_factory=list)


def decode_models(payload: bytes, version: Version) -> Models:
    reader = PacketReader(payload)
    models = Models()
    for _ in range(reader.count()):
        kind = reader.integer()
        end = reader.count() + reader.offset if version >= (4, 1) else None
        if kind == ModelType.MARKER_SET:
            name = reader.text()
            models.marker_sets[name] = _texts(reader, reader.count())
        elif kind == ModelType.RIGID_BODY:
            models.rigid_bodies.append(_body(reader, version))
        elif kind == ModelType.SKELETON:
            name, number = reader.text(), reader.integer()
            bones = tuple(_body(reader, version) for _ in range(reader.count()))
            models.skeletons.append(SkeletonModel(name, number, bones))
        elif kind == ModelType.CAMERA:
            models.cameras.append(reader.text())
            reader.skip(7 * 4)
        elif end is not None:
            reader.skip(end - reader.offset)
        elif kind in (ModelType.FORCE_PLATE, ModelType.DEVICE):
            plate = kind == ModelType.FORCE_PLATE
            reader.integer()
            _texts(reader, 1 if plate else 2)
            reader.skip(4 * (163 if plate else 2))
            _texts(reader, reader.count())
        else:
            raise MalformedPacketError(f"{kind} at byte {reader.offset - 4} is no type of model")
        if end is not None:
            reader.expect_offset(end, "a model")
    reader.expect_end("the definitions")
    return models


def _texts(reader: PacketReader, count: int) -> tuple[str, ...]:
    return tuple(reader.text() for _ in range(count))


def _vector(reader: PacketReader) -> Vector:
    x, y, z = (value if math.isfinite(value) else 0.0 for value in reader.values("3f"))
    return x, y, z


def _body(reader: PacketReader, version: Version) -> BodyModel:
    name, number, parent = reader.text(), reader.integer(), reader.integer()
    offset_m = _vector(reader)
    reader.skip(16 if version >= (4, 2) else 0)  # rotation offset
    count = reader.count() if version >= (3, 0) else 0
    markers_m = tuple(_vector(reader) for _ in range(count))
    reader.skip(4 * count)  # active labels
    _texts(reader, count if version >= (4, 0) else 0)
    return BodyModel(name, number, parent, offset_m, markers_m)

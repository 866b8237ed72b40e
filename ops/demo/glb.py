"""Writes furniture as binary glTF: a top-level node for each piece, and a child for each part."""

import io
import json
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from demo.shapes import Part, Triple
from PIL import Image, ImageColor

from deixis.scene import Trait
from deixis.streams import Array

_COMPONENTS = {"float32": 5126, "uint16": 5123}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3"}


@dataclass(frozen=True)
class Piece:
    """Its parts are in its own frame, which is turned about y."""

    name: str
    kind: str
    parts: Sequence[Part]
    position: Triple
    heading_deg: float = 0
    traits: tuple[Trait, ...] = ()
    rests_on: tuple[str, ...] = ()


class _File:
    def __init__(self) -> None:
        self.lists: dict[str, list[Any]] = defaultdict(list)
        self.binary = b""

    def add(self, kind: str, **item: object) -> int:
        if item not in self.lists[kind]:
            self.lists[kind].append(item)
        return self.lists[kind].index(item)

    def view(self, data: bytes) -> int:
        view = self.add("bufferViews", buffer=0, byteOffset=len(self.binary), byteLength=len(data))
        self.binary += data + bytes(-len(data) % 4)
        return view

    def accessor(self, rows: Array) -> int:
        return self.add(
            "accessors",
            bufferView=self.view(rows.tobytes()),
            componentType=_COMPONENTS[rows.dtype.name],
            type=_TYPES[rows.shape[1]],
            count=len(rows),
            min=rows.min(axis=0).tolist(),
            max=rows.max(axis=0).tolist(),
        )

    def material(self, paint: str | Image.Image) -> int:
        colour: dict[str, object]
        if isinstance(paint, str):
            srgb = np.array(ImageColor.getrgb(paint)) / 255
            linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
            colour = {"baseColorFactor": [*linear.round(4).tolist(), 1]}
        else:
            paint.save(png := io.BytesIO(), "PNG", optimize=True)
            image = self.add("images", bufferView=self.view(png.getvalue()), mimeType="image/png")
            colour = {"baseColorTexture": {"index": self.add("textures", source=image)}}
        matte = colour | {"metallicFactor": 0}
        return self.add("materials", pbrMetallicRoughness=matte, doubleSided=True)

    def mesh(self, part: Part) -> int:
        # Rounded, and rid of -0, so that every machine's sines give the same bytes.
        attributes = {"POSITION": self.accessor((part.vertices.round(4) + 0).astype("<f4"))}
        if part.uv is not None:
            attributes["TEXCOORD_0"] = self.accessor(part.uv.astype("<f4"))
        primitive = {
            "attributes": attributes,
            "indices": self.accessor(part.faces.astype("<u2").reshape(-1, 1)),
            "material": self.material(part.paint),
        }
        return self.add("meshes", primitives=[primitive])

    def piece(self, piece: Piece) -> int:
        half_rad = np.radians(piece.heading_deg) / 2
        return self.add(
            "nodes",
            name=piece.name,
            translation=piece.position,
            rotation=np.round([0, np.sin(half_rad), 0, np.cos(half_rad)], 7).tolist(),
            extras={"kind": piece.kind, "traits": piece.traits, "rests_on": piece.rests_on},
            children=[
                self.add("nodes", name=f"{piece.name}, part {number}", mesh=self.mesh(part))
                for number, part in enumerate(piece.parts, start=1)
            ],
        )


def encode(pieces: Iterable[Piece]) -> bytes:
    file = _File()
    scene = file.add("scenes", nodes=[file.piece(piece) for piece in pieces])
    file.add("buffers", byteLength=len(file.binary))
    asset = {"version": "2.0", "generator": "ops/demo/make-room"}
    text = json.dumps({"asset": asset, "scene": scene, **file.lists}, separators=(",", ":"))
    chunks = {b"JSON": text.encode() + b" " * (-len(text) % 4), b"BIN\0": file.binary}
    body = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks.items())
    return b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body

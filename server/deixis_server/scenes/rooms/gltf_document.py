"""Reads and writes the JSON document of a .gltf or .glb file."""

import base64
import json
import struct
from typing import Any

from deixis.errors import BadInputError
from deixis.fields import check_json_values

GLB_MAGIC = b"glTF"
MAX_JSON_VALUES = 2_000_000

_HEADER = struct.Struct("<4sIII4s")  # magic, version, length; the JSON's length and type
_UNDERSTOOD = ("KHR_materials_", "KHR_lights_", "KHR_texture_transform", "EXT_texture_webp")


def read(content: bytes) -> tuple[Any, memoryview]:
    """Return a file's JSON, which need not be glTF, and the binary chunks of a .glb file."""
    if not content.startswith(GLB_MAGIC):
        return _parsed(content), memoryview(b"")
    _, _, length, size, _ = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if length != len(content):
        raise BadInputError("it is not readable as glTF, and may have been cut short")
    end = _HEADER.size + size
    return _parsed(content[_HEADER.size : end]), memoryview(content)[end:]


def _parsed(text: bytes) -> Any:
    check_json_values(text, MAX_JSON_VALUES, "it")
    return json.loads(text)


def binary_buffer(chunks: memoryview) -> memoryview:
    """Return the first chunk's content, without its length and type."""
    return chunks[8 : 8 + int.from_bytes(chunks[:4], "little")]


def image_content(image: Any, document: Any, binary: memoryview) -> bytes:
    def embedded(uri: str) -> bytes:
        return base64.b64decode(uri.partition("base64,")[2])

    if "bufferView" not in image:
        return embedded(image.get("uri", ""))
    view = document["bufferViews"][image["bufferView"]]
    uri, start = document["buffers"][view["buffer"]].get("uri"), view.get("byteOffset", 0)
    return bytes((embedded(uri) if uri else binary)[start : start + view["byteLength"]])


def write(document: Any, chunks: memoryview) -> bytes:
    text = json.dumps(document).encode()
    if not chunks:
        return text
    text += b" " * (-len(text) % 4)
    length = _HEADER.size + len(text) + len(chunks)
    return b"".join([_HEADER.pack(GLB_MAGIC, 2, length, len(text), b"JSON"), text, chunks])


def is_gltf(document: Any) -> bool:
    return isinstance(document, dict) and "asset" in document


def outside(document: Any) -> list[dict[str, str]]:
    """Return the buffers and images that are separate files."""
    return [
        part
        for parts in (document.get(key) for key in ("buffers", "images"))
        for part in (parts if isinstance(parts, list) else ())
        if isinstance(part, dict) and isinstance(uri := part.get("uri"), str)
        if not uri.startswith("data:")
    ]


def check(document: Any) -> None:
    if needed := outside(document):
        raise BadInputError(
            f"it needs the file {needed[0]['uri'][:80]!r}; export it as one .glb, or add the "
            ".gltf with `deixis scene add`"
        )
    for name in document.get("extensionsRequired", ()):
        if not name.startswith(_UNDERSTOOD):
            raise BadInputError(
                f"it needs {name[:80]}; export it without compression or instancing"
            )

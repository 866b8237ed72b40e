"""The JSON of a glTF file, binary or not: reading it, and writing a changed one back."""

import json
import struct
from typing import Any

from deixis.errors import BadInputError

GLB_MAGIC = b"glTF"

_HEADER = struct.Struct("<4sIII4s")  # magic, version, length; the JSON's length and type
_UNDERSTOOD = ("KHR_materials_", "KHR_lights_", "KHR_texture_transform", "EXT_texture_webp")


def read(content: bytes) -> tuple[Any, bytes]:
    """Any JSON, and the chunks that follow it in a binary file."""
    if not content.startswith(GLB_MAGIC):
        return json.loads(content), b""
    _, _, length, size, _ = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if length != len(content):
        raise BadInputError("it is not readable as glTF, and may have been cut short")
    return json.loads(content[_HEADER.size : _HEADER.size + size]), content[_HEADER.size + size :]


def write(document: Any, chunks: bytes) -> bytes:
    text = json.dumps(document).encode()
    if not chunks:
        return text
    text += b" " * (-len(text) % 4)
    length = _HEADER.size + len(text) + len(chunks)
    return b"".join([_HEADER.pack(GLB_MAGIC, 2, length, len(text), b"JSON"), text, chunks])


def is_gltf(document: Any) -> bool:
    return isinstance(document, dict) and "asset" in document


def outside(document: Any) -> list[dict[str, str]]:
    """The buffers and images that are files of their own."""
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

"""Room files of either kind: AI2-THOR's metadata, and glTF."""

import base64
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from deixis import geometry, thor
from deixis.errors import BadInputError, describe_invalid
from deixis.scene import MAX_GEOMETRY_BYTES, ObjectDescription, RoomDescription
from deixis_server.scenes.assembly import Furniture, Store
from deixis_server.scenes.room import Room

GLB_MAGIC = b"glTF"
_PACKINGS = ("KHR_draco_mesh_compression", "meshopt_compression", "KHR_texture_basisu")
TOO_LARGE = f"it is over {MAX_GEOMETRY_BYTES // 2**20} MiB; make its textures smaller"


@contextmanager
def as_room(called: object) -> Iterator[None]:
    """Whatever is wrong with the file becomes one error that names it."""
    try:
        yield
    except OSError as error:
        raise BadInputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (BadInputError, ValueError, RecursionError) as error:
        invalid = isinstance(error, ValidationError) and describe_invalid(error.errors()[:1])
        raise BadInputError(
            f"{called} cannot be a room: {invalid or error}. Give AI2-THOR's metadata as JSON, or "
            "a glTF file."
        ) from error


def read_whole(path: Path) -> bytes:
    """With the files that a glTF file names put into it, so that it can be stored alone."""
    if path.stat().st_size > MAX_GEOMETRY_BYTES:
        raise BadInputError(TOO_LARGE)
    content = path.read_bytes()
    if content.startswith(GLB_MAGIC) or not _is_gltf(document := json.loads(content)):
        return content
    for part in _outside(document):
        named = base64.b64encode((path.parent / unquote(part["uri"])).read_bytes()).decode()
        part["uri"] = f"data:application/octet-stream;base64,{named}"
    return json.dumps(document).encode()


def describe(content: bytes, name: str) -> RoomDescription:
    if content.startswith(GLB_MAGIC):
        if int.from_bytes(content[8:12], "little") != len(content):
            raise BadInputError("it is not readable as glTF, and may have been cut short")
        document = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])
    elif not _is_gltf(document := json.loads(content)):
        return thor.describe_room(document, name)
    if not _is_gltf(document):
        raise BadInputError("it is not readable as glTF")
    if outside := _outside(document):
        raise BadInputError(
            f"it needs the file {outside[0]['uri'][:80]!r}; export it as one .glb, or add the "
            ".gltf with `deixis scene add`"
        )
    if packed := [each for each in _PACKINGS if each in str(document.get("extensionsRequired"))]:
        raise BadInputError(f"it is compressed ({packed[0]}); export it without compression")
    from deixis_server.scenes import gltf  # trimesh takes a while to load.

    sha256 = hashlib.sha256(content).hexdigest()
    objects = [
        ObjectDescription(name=each.name, pose=each.pose.tolist(), geometry=sha256)
        for each in gltf.read_room(content).objects
    ]
    return RoomDescription(name=name, mocap_origin=geometry.IDENTITY, objects=tuple(objects))


def name_of(path: Path) -> str:
    return thor.room_name(path.stem).strip()[:200] or "Room"


def open_room(path: Path, name: str | None = None) -> Furniture:
    with as_room(path):
        content = read_whole(path)
        return Store(lambda _: content).furnish(describe(content, name or name_of(path)))


def load_room(path: Path) -> Room:
    return open_room(path).arranged({})


def _is_gltf(document: Any) -> bool:
    return isinstance(document, dict) and "asset" in document


def _outside(document: Any) -> list[dict[str, str]]:
    lists = (document.get(key) for key in ("buffers", "images"))
    return [
        part
        for parts in lists
        for part in (parts if isinstance(parts, list) else ())
        if isinstance(part, dict) and isinstance(uri := part.get("uri"), str)
        if not uri.startswith("data:")
    ]

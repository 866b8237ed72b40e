"""Reads a room file, which is either AI2-THOR's metadata or glTF."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from pydantic import ValidationError

from deixis import geometry, thor
from deixis.errors import BadInputError, describe_invalid, first_line
from deixis.scene import MAX_GEOMETRY_BYTES, ObjectDescription, RoomDescription
from deixis_server.scenes.rooms import gltf_document, gltf_limits
from deixis_server.scenes.rooms.assembly import GeometryStore, RoomGeometry

TOO_LARGE = f"it is over {MAX_GEOMETRY_BYTES // 2**20} MiB; make its textures smaller"


@contextmanager
def as_room(called: object) -> Iterator[None]:
    """Turn any fault of a room file into one error that names the file."""
    try:
        yield
    except OSError as error:
        raise BadInputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (BadInputError, ValueError, RecursionError) as error:
        invalid = isinstance(error, ValidationError) and describe_invalid(error.errors()[:1])
        cause = invalid or first_line(error)
        # If the cause has a semicolon, it already tells the user what to do.
        step = "" if "; " in cause else " Give AI2-THOR's metadata as JSON, or a glTF file."
        raise BadInputError(f"{called} cannot be a room: {cause}.{step}") from error


def read_whole(path: Path) -> bytes:
    """Read a room file. The files that a glTF file refers to are embedded in the result."""
    if path.stat().st_size > MAX_GEOMETRY_BYTES:
        raise BadInputError(TOO_LARGE)
    content = path.read_bytes()
    document, chunks = gltf_document.read(content)
    if not gltf_document.is_gltf(document) or not (outside := gltf_document.outside(document)):
        return content
    for part in outside:
        named = base64.b64encode((path.parent / unquote(part["uri"])).read_bytes()).decode()
        part["uri"] = f"data:application/octet-stream;base64,{named}"
    return gltf_document.write(document, chunks)


def describe(content: bytes, name: str) -> RoomDescription:
    """Return a room file's description. A file over a limit is refused before it is loaded."""
    document, chunks = gltf_document.read(content)
    if not gltf_document.is_gltf(document):
        described = thor.describe_room(document, name)
        GeometryStore(lambda _: None).furnish(described).arranged(
            {}
        )  # This checks the limit on nested boxes.
        return described
    gltf_document.check(document)
    gltf_limits.check(document, gltf_document.binary_buffer(chunks))
    del document  # This frees memory. Loading parses the document again.
    from deixis_server.scenes.rooms import gltf  # trimesh is slow to import.

    sha256 = hashlib.sha256(content).hexdigest()
    objects = [
        ObjectDescription(name=each.name, pose=each.pose.tolist(), geometry=sha256)
        for each in gltf.read_room(content).objects
    ]
    return RoomDescription(name=name, mocap_origin=geometry.IDENTITY, objects=tuple(objects))


def describe_file(path: Path, name: str) -> RoomDescription:
    return describe(path.read_bytes(), name)


def name_of(path: Path) -> str:
    return thor.room_name(path.stem).strip()[:200] or "Room"


def open_room(path: Path, name: str | None = None) -> RoomGeometry:
    with as_room(path):
        content = read_whole(path)
        return GeometryStore(lambda _: content).furnish(describe(content, name or name_of(path)))

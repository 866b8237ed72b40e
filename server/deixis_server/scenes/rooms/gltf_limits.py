"""Refuses a glTF file that would take too much memory, which its size on disk does not show."""

import io
import warnings
from collections import Counter
from typing import Any

from PIL import Image

from deixis.errors import BadInputError, first_line
from deixis_server.scenes.rooms.gltf_document import image_content

MAX_TRIANGLES, MAX_VERTICES = 2_000_000, 3_000_000
MAX_NODES, MAX_DEPTH = 20_000, 100
MAX_TEXTURE_SIDE_PX = 8192
MAX_TEXTURE_PIXELS = 32 * 4096**2

_MOST_NUMBERS = 20 * MAX_VERTICES
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}
_STRIP = 5
_SIMPLIFY = "simplify it, for example with Blender's Decimate"


def check(document: Any, binary: memoryview) -> None:
    try:
        _check_nodes(document)
        _check_meshes(document)
        _check_textures(document, binary)
    except (LookupError, TypeError, AttributeError) as error:
        raise BadInputError(f"it is not readable as glTF ({first_line(error)[:100]})") from error


def _refuse_over(count: int, most: int, what: str, advice: str) -> None:
    if count > most:
        raise BadInputError(f"it has {count:,} {what}, and may have {most:,}; {advice}")


def _check_nodes(document: Any) -> None:
    nodes = document.get("nodes", [])
    _refuse_over(len(nodes), MAX_NODES, "nodes", "join small objects")
    children = Counter(child for node in nodes for child in node.get("children", ()))
    level = document["scenes"][document.get("scene", 0)].get("nodes", ())
    if max((children + Counter(level)).values(), default=0) > 1:
        raise BadInputError("one of its nodes has two parents")
    for _ in range(MAX_DEPTH):
        level = [child for number in level for child in nodes[number].get("children", ())]
    if level:
        raise BadInputError(f"its nodes are nested over {MAX_DEPTH} deep; flatten their groups")


def _check_meshes(document: Any) -> None:
    """Check the meshes' totals. A mesh counts once per node that uses it, and at least once."""
    numbers = [abs(each["count"]) * _WIDTHS[each["type"]] for each in document.get("accessors", ())]
    placed = Counter(node.get("mesh") for node in document.get("nodes", ()))
    parts = triangles = vertices = 0
    for number, mesh in enumerate(document.get("meshes", ())):
        copies = max(1, placed[number])
        for part in mesh["primitives"]:
            position = part["attributes"].get("POSITION")
            own = 0 if position is None else numbers[position] // 3
            corners = numbers[part["indices"]] if "indices" in part else own
            parts += copies
            vertices += copies * own
            triangles += copies * (corners if part.get("mode") == _STRIP else corners // 3)
    _refuse_over(vertices, MAX_VERTICES, "vertices, counting each copy of a mesh", _SIMPLIFY)
    _refuse_over(triangles, MAX_TRIANGLES, "triangles, counting each copy of a mesh", _SIMPLIFY)
    _refuse_over(parts, MAX_NODES, "meshes", "join small objects")
    _refuse_over(sum(numbers), _MOST_NUMBERS, "numbers in its accessors", "leave out animations")


def _check_textures(document: Any, binary: memoryview) -> None:
    sizes = [_size_px(image_content(each, document, binary)) for each in document.get("images", ())]
    advice = "make its textures smaller"
    largest = max((width * height for width, height in sizes), default=0)
    _refuse_over(largest, MAX_TEXTURE_SIDE_PX**2, "pixels in one texture", advice)
    _refuse_over(sum(w * h for w, h in sizes), MAX_TEXTURE_PIXELS, "pixels of textures", advice)


def _size_px(content: bytes) -> tuple[int, int]:
    """Read an image's size from its header. An unreadable image counts as 0, and is not loaded."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as opened:
            return opened.size
    except Image.DecompressionBombError as error:
        raise BadInputError(
            f"one of its textures is over {MAX_TEXTURE_SIDE_PX} pixels a side; make it smaller"
        ) from error
    except (OSError, SyntaxError, ValueError):
        return 0, 0

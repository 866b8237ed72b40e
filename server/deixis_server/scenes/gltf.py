"""A glTF file as a room. Each top-level node is an object, with all that hangs from it."""

import io
from collections import defaultdict
from typing import Any

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.errors import BadInputError, first_line
from deixis.streams import Array
from deixis_server.scenes.room import Room, SceneObject, Surface, place

_UNPAINTED = (0.8, 0.8, 0.8)


class _Textures(dict[int, Array]):
    """Many meshes may share one."""

    def of(self, image: Any) -> Array:
        if id(image) not in self:
            try:
                self[id(image)] = np.asarray(image.convert("RGB"))
            except OSError as error:
                raise BadInputError(f"one of its textures is broken ({error})") from error
        return self[id(image)]


def read_room(content: bytes) -> Room:
    """Of a file that needs no other, binary or not."""
    form = "glb" if content.startswith(b"glTF") else "gltf"
    try:
        scene = trimesh.load_scene(io.BytesIO(content), file_type=form, process=False)
    except Exception as error:  # It has no error of its own for a broken file.
        raise BadInputError(f"it is not readable as glTF ({first_line(error)})") from error
    graph = scene.graph
    parents, children = graph.transforms.parents, graph.transforms.children
    meshes = [
        n for n in graph.nodes_geometry if isinstance(scene.geometry[graph[n][1]], trimesh.Trimesh)
    ]
    # Exporters often hang everything from one empty node.
    root = graph.base_frame
    while (
        len(only := children.get(root, [])) == 1
        and only[0] not in meshes
        and _is_group(only[0], children)
    ):
        root = only[0]
    parts = defaultdict(list)
    for node in meshes:
        top = node
        while parents[top] != root:
            top = parents[top]
        parts[top].append(node)

    objects, textures = [], _Textures()
    for name in sorted(parts, key=str):
        pose = _rigid_part(graph[name][0])
        surfaces = [
            _surface(scene.geometry[graph[n][1]], graph[n][0], pose, textures) for n in parts[name]
        ]
        objects.append(SceneObject(str(name), "", pose, tuple(surfaces)))
    return Room(tuple(objects))


def _is_group(node: str, children: dict[str, list[str]]) -> bool:
    """Not so if its children are only the primitives of its own mesh, which are named after it."""
    return any(not child.startswith(f"{node}_") for child in children.get(node, []))


def _rigid_part(matrix: Array) -> Array:
    """Scale and mirroring stay in the vertices."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    left[:, 2] *= np.linalg.det(left @ right)
    return np.asarray(np.r_[matrix[:3, 3], Rotation.from_matrix(left @ right).as_quat()])


def _surface(mesh: Any, matrix: Array, pose: Array, textures: _Textures) -> Surface:
    in_room = np.asarray(mesh.vertices) @ matrix[:3, :3].T + matrix[:3, 3]
    vertices, faces = place(geometry.invert(pose), in_room), np.asarray(mesh.faces)
    if not np.isfinite(vertices).all() or faces.max(initial=0) >= max(1, len(vertices)):
        raise BadInputError("one of its meshes has vertices that are missing or not numbers")
    visual = mesh.visual
    if visual.kind == "vertex":
        return Surface(vertices, faces, _to_srgb(visual.vertex_colors[:, :3]))
    material = getattr(visual, "material", None)
    factor, image = (getattr(material, f"baseColor{part}", None) for part in ("Factor", "Texture"))
    textured = image is not None and visual.uv is not None
    plain = (1.0, 1.0, 1.0) if textured else _UNPAINTED
    colours = np.tile(plain if factor is None else _to_srgb(factor[:3]), (len(vertices), 1))
    if image is None or not textured:
        return Surface(vertices, faces, colours)
    return Surface(vertices, faces, colours, np.asarray(visual.uv), textures.of(image))


def _to_srgb(linear_bytes: Array) -> Array:
    """glTF's factors and vertex colours are linear, and its textures sRGB."""
    return np.asarray(trimesh.visual.color.linear_to_srgb(np.asarray(linear_bytes) / 255))

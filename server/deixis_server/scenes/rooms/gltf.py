"""Loads a glTF file as a room. Each object is a node with all its descendants."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.errors import BadInputError, first_line
from deixis.streams import Array
from deixis_server.scenes.rooms import gltf_document
from deixis_server.scenes.rooms.room import Room, SceneObject, Surface, place

_UNPAINTED = (0.8, 0.8, 0.8)
# A node that is longer and wider than this, and than half of the room, is a group of objects. No
# furniture is that large.
_GROUP_M = 3
# A file's textures are scaled down to this total of pixels. A usual view has 0.3 million.
HELD_TEXTURE_PIXELS = 2 * 4096**2


class GltfFile:
    """A self-contained glTF file.

    Nodes are identified by number, as names may be missing or equal.
    """

    def __init__(self, content: bytes) -> None:
        self._textures: dict[int, Array] = {}
        self._objects: dict[int, SceneObject] = {}
        self._meshes: dict[int, list[str]] = defaultdict(list)
        try:
            self._load(*gltf_document.read(content))
        except BadInputError:
            raise
        except Exception as error:  # trimesh raises all kinds of errors for a broken file.
            raise BadInputError(f"it is not readable as glTF ({first_line(error)})") from error
        meshes = [mesh for root in self._roots for mesh, _ in self._parts(root)]
        images = {id(image): image for image in map(_texture_of, meshes) if image is not None}
        pixels = sum(image.width * image.height for image in images.values())
        self._texture_scale = min(1, math.sqrt(HELD_TEXTURE_PIXELS / max(pixels, 1)))
        # An estimate of the memory used, including one ray caster.
        self.held_bytes = len(content) + 3 * min(pixels, HELD_TEXTURE_PIXELS)
        self.held_bytes += sum(100 * len(mesh.vertices) + 120 * len(mesh.faces) for mesh in meshes)

    def room(self) -> Room:
        return Room(tuple(sorted(map(self._object, self._object_nodes), key=lambda o: o.name)))

    def surfaces(self, name: str) -> tuple[Surface, ...]:
        """Return the surfaces of a root or object node.

        Other nodes have none, because otherwise each level of a group could copy all meshes below
        it.
        """
        node = self._nodes.get(name, -1)
        return (
            self._object(node).surfaces if node in self._roots or node in self._object_nodes else ()
        )

    @cached_property
    def _object_nodes(self) -> set[int]:
        """The objects' nodes: the top-level nodes, with groups replaced by their children."""
        level = [node for node in self._roots if self._parts(node)]
        whole_m = self._extent_m(level)
        while groups := {
            node
            for node in level
            if not self._meshes[node] and (len(level) == 1 or self._fills_the_room(node, whole_m))
        }:
            inner = [child for node in groups for child in self._children[node]]
            level = [node for node in level + inner if node not in groups and self._parts(node)]
        return set(level)

    def _load(self, document: Any, chunks: memoryview) -> None:
        gltf_document.check(document)
        nodes = document.get("nodes", [])
        self._children = [list(node.get("children", ())) for node in nodes]
        waiting = list(document["scenes"][document.get("scene", 0)].get("nodes", ()))
        self._roots = set(waiting)
        self._nodes: dict[str, int] = {}
        self._names: dict[int, str] = {}
        # The search is breadth first, so of two nodes with the same name, the higher one keeps it.
        for number in waiting:
            if number in self._names:
                raise BadInputError("one of its nodes has two parents")
            waiting += self._children[number]
            name = stem = str(nodes[number].get("name") or "").strip()[:200] or f"Node {number}"
            if name in self._nodes:
                name = f"{stem[:190]}#{number}"
            self._nodes[name], self._names[number] = number, name
        for number, node in enumerate(nodes):
            node["name"] = f"{number}"
            node.pop("camera", None)
        self._transforms = {}
        for number, material in enumerate(document.get("materials", ())):
            material["name"] = f"{number}"
            texture = material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})
            if moved := texture.get("extensions", {}).get("KHR_texture_transform"):
                self._transforms[f"{number}"] = _uv_transform(moved)

        # The buffer is passed as a memory view of a separate file, so that trimesh does not copy it
        # three times.
        binary = gltf_document.binary_buffer(chunks)
        beside: dict[str, bytes | memoryview] = {"binary": binary}
        for number, image in enumerate(document.get("images", ())):
            # trimesh accepts an image only as bytes.
            beside[f"{number}"] = gltf_document.image_content(image, document, binary)
            image.pop("bufferView", None)
            image["uri"] = f"{number}"
        for buffer in document.get("buffers", ()) if chunks else ():
            buffer.setdefault("uri", "binary")
        file = io.BytesIO(json.dumps(document).encode())
        self._scene = trimesh.load_scene(file, "gltf", resolver=beside, process=False)
        graph = self._scene.graph
        for part in graph.nodes_geometry:
            if isinstance(self._scene.geometry[graph[part][1]], trimesh.Trimesh):
                # trimesh turns a mesh with several materials into one child node per material.
                node = part if part.isdigit() else graph.transforms.parents[part]
                self._meshes[int(node)].append(part)

    def _below(self, node: int) -> Iterator[int]:
        for number in (waiting := [node]):
            waiting += self._children[number]
            yield number

    def _parts(self, node: int) -> list[tuple[Any, Array]]:
        """Return each mesh at or below a node, with its matrix."""
        placed = (self._scene.graph[part] for n in self._below(node) for part in self._meshes[n])
        return [(self._scene.geometry[name], matrix) for matrix, name in placed]

    def _extent_m(self, nodes: list[int]) -> Array:
        """Return the size of the nodes' bounding box along the two axes of the floor."""
        corners = [
            trimesh.transform_points(trimesh.bounds.corners(bounds), matrix)
            for node in nodes
            for mesh, matrix in self._parts(node)
            if len(mesh.vertices)
            for bounds in [(mesh.vertices.min(axis=0), mesh.vertices.max(axis=0))]
        ]
        return np.asarray(np.ptp(np.vstack(corners or [np.zeros(3)]), axis=0)[::2])

    def _fills_the_room(self, node: int, whole_m: Array) -> bool:
        several = len(self._children[node]) > 1
        return several and bool((self._extent_m([node]) > np.maximum(whole_m / 2, _GROUP_M)).all())

    def _object(self, node: int) -> SceneObject:
        if node not in self._objects:
            matrix = self._scene.graph[f"{node}"][0]
            if not np.isfinite(matrix).all():
                raise BadInputError(f"the place of {self._names[node]!r} is not a number")
            pose = _rigid_part(matrix)
            surfaces = tuple(self._surface(*part, pose) for part in self._parts(node))
            self._objects[node] = SceneObject(self._names[node], "", pose, surfaces)
        return self._objects[node]

    def _surface(self, mesh: Any, matrix: Array, pose: Array) -> Surface:
        in_room = np.asarray(mesh.vertices) @ matrix[:3, :3].T + matrix[:3, 3]
        vertices, faces = place(geometry.invert(pose), in_room), np.asarray(mesh.faces)
        if not np.isfinite(vertices).all() or faces.max(initial=0) >= max(1, len(vertices)):
            raise BadInputError("one of its meshes has vertices that are missing or not numbers")
        visual = mesh.visual
        if visual.kind == "vertex":
            return Surface(vertices, faces, _to_srgb(visual.vertex_colors[:, :3]))
        factor = getattr(getattr(visual, "material", None), "baseColorFactor", None)
        plain = _UNPAINTED if (image := _texture_of(mesh)) is None else (1.0, 1.0, 1.0)
        colours = np.broadcast_to(plain if factor is None else _to_srgb(factor[:3]), vertices.shape)
        if image is None:
            return Surface(vertices, faces, colours)
        uv = np.asarray(visual.uv)
        if (moved := self._transforms.get(visual.material.name)) is not None:
            uv = uv @ moved[:2, :2].T + moved[:2, 2]
        return Surface(vertices, faces, colours, uv, self._texture(image))

    def _texture(self, image: Any) -> Array:
        """Return a scaled texture. It is cached, because many meshes may share it."""
        if id(image) not in self._textures:
            try:
                size = [math.ceil(side * self._texture_scale) for side in image.size]
                with closing(image):  # An open image keeps its own copy of the pixels.
                    scaled = image.resize(size, Image.Resampling.NEAREST)
                self._textures[id(image)] = np.asarray(scaled.convert("RGB"))
            except (OSError, SyntaxError) as error:  # Pillow raises either for a damaged file.
                raise BadInputError(f"one of its textures is broken ({error})") from error
        return self._textures[id(image)]


def read_room(content: bytes) -> Room:
    return GltfFile(content).room()


def _texture_of(mesh: Any) -> Any:
    """Return a mesh's texture as a Pillow image that is not decoded yet, or None."""
    image = getattr(getattr(mesh.visual, "material", None), "baseColorTexture", None)
    return None if image is None or mesh.visual.uv is None else image


def _uv_transform(given: dict[str, Any]) -> Array:
    """Return a texture transform's matrix. glTF counts v from the top, trimesh from the bottom."""
    (du, dv), (su, sv) = given.get("offset", (0, 0)), given.get("scale", (1, 1))
    cos, sin = np.cos(given.get("rotation", 0)), np.sin(given.get("rotation", 0))
    flip = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])
    return np.asarray(
        flip @ [[su * cos, sv * sin, du], [-su * sin, sv * cos, dv], [0, 0, 1]] @ flip
    )


def _rigid_part(matrix: Array) -> Array:
    """Return a matrix's position and rotation. Scale and mirroring stay in the vertices."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    left[:, 2] *= np.linalg.det(left @ right)
    return np.asarray(np.r_[matrix[:3, 3], Rotation.from_matrix(left @ right).as_quat()])


def _to_srgb(linear_bytes: Array) -> Array:
    """Convert glTF's linear colour factors and vertex colours to sRGB, which textures use."""
    return np.asarray(trimesh.visual.color.linear_to_srgb(np.asarray(linear_bytes) / 255))

"""glTF files as exporters arrange them, written here node by node."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from deixis.errors import BadInputError
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rooms.files import open_room

# A square that faces +z: corners, their places in the texture, and two triangles.
ARRAYS = (
    np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], "<f4"),
    np.array([(0, 1), (1, 1), (1, 0), (0, 0)], "<f4"),
    np.array([0, 1, 2, 0, 2, 3], "<u2"),
)
# Red at the top left, then green; blue and white below.
QUARTERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8)


def embedded(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


def opened(tmp_path, nodes, roots, moved=None, encoding="utf-8", **more):
    Image.fromarray(QUARTERS).save(picture := io.BytesIO(), "PNG")
    square = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}
    texture = {"index": 0, "extensions": {"KHR_texture_transform": moved or {}}}
    forms = (("VEC3", 5126), ("VEC2", 5126), ("SCALAR", 5123))
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": roots}],
        "nodes": nodes,
        "meshes": [{"primitives": [square]}, {"primitives": [square, square | {"material": 1}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorTexture": texture}}, {}],
        "textures": [{"source": 0}],
        "images": [{"uri": embedded(picture.getvalue())}],
        "cameras": [{"type": "perspective", "perspective": {"yfov": 1, "znear": 0.1}}],
        "buffers": [{"uri": embedded(a.tobytes()), "byteLength": a.nbytes} for a in ARRAYS],
        "bufferViews": [{"buffer": n, "byteLength": a.nbytes} for n, a in enumerate(ARRAYS)],
        "accessors": [
            {"bufferView": n, "count": len(ARRAYS[n]), "type": form, "componentType": kind}
            for n, (form, kind) in enumerate(forms)
        ],
    }
    (tmp_path / "room.gltf").write_text(json.dumps(document | more), encoding)
    return open_room(tmp_path / "room.gltf")


def mesh(name, x=0, z=0, **more):
    return {"name": name, "mesh": 0, "translation": [x, 0, z], **more}


def group(name, *children):
    return {"name": name, "children": children}


@pytest.mark.parametrize(
    ("nodes", "roots", "parts"),
    [
        (
            [group("Room", 1, 2), mesh("Room_Sofa"), mesh("Lamp"), {"camera": 0}, {"name": "Sun"}],
            [0, 3, 4],
            {"Room_Sofa": 1, "Lamp": 1},
        ),
        (
            [
                group("Objects", 2, 3),
                group("Structure", 4, 5),
                group("Sofa", 6, 7),
                mesh("Lamp", 4, 4),
                *(mesh("Wall", at, at) for at in (-1, 5)),
                *(mesh(name, z=z) for z, name in enumerate(("Seat", "Back"))),
            ],
            [0, 1],
            {"Sofa": 2, "Lamp": 1, "Wall": 1, "Wall#5": 1},
        ),
        ([mesh("Floor", mesh=1, children=[1]), mesh("Sofa")], [0], {"Floor": 3}),
        (
            [mesh(" Sofa "), mesh("Sofa"), mesh(""), mesh("world"), mesh("x" * 300)],
            list(range(5)),
            {"Sofa": 1, "Sofa#1": 1, "Node 2": 1, "world": 1, "x" * 200: 1},
        ),
        (
            [{"name": "Eye", "camera": 0, "children": [1]}, mesh("Hud"), mesh("Screen", camera=0)],
            [0, 2],
            {"Eye": 1, "Screen": 1},
        ),
    ],
    ids=["beside a camera", "groups", "two materials", "names", "on cameras"],
)
def test_objects_are_the_nodes_that_a_person_would_name(tmp_path, nodes, roots, parts):
    furniture = opened(tmp_path, nodes, roots, encoding="utf-8-sig")
    assert {each.name: len(each.surfaces) for each in furniture.arranged({}).objects} == parts
    assert furniture.missing == ()


@pytest.mark.parametrize(
    ("moved", "top_left"),
    [
        ({}, (1, 0, 0)),
        ({"offset": [0.5, 0], "scale": [0.5, 0.5]}, (0, 1, 0)),
        ({"offset": [0, 1], "rotation": np.pi / 2}, (0, 0, 1)),
    ],
)
def test_a_painting_shows_the_part_of_its_texture_that_it_is_given(tmp_path, moved, top_left):
    room = opened(tmp_path, [mesh("Painting")], [0], moved).arranged({})
    camera = Camera(pose=(0, 0, 1, 0, 0, 0, 1), fov_deg=90, width=8, height=8)
    assert tuple(builtin.render(room, camera).rgb[1, 2] > 0) == top_left


def test_a_file_that_would_be_drawn_wrongly_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="needs EXT_mesh_gpu_instancing; export it without"):
        opened(tmp_path, [mesh("a")], [0], extensionsRequired=["EXT_mesh_gpu_instancing"])
    with pytest.raises(BadInputError, match="has two parents"):
        opened(tmp_path, [mesh("a", children=[0])], [0])

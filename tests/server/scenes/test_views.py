"""Views of real AI2-THOR rooms, against arithmetic, against Blender and against real frames."""

import json
from itertools import product

import numpy as np
import pytest
import trimesh
from PIL import Image

from deixis import thor
from deixis.errors import BadInputError, UnavailableError
from deixis.scene import ObjectState
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.blender import Blender
from deixis_server.scenes.rendering.camera import Camera
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.scenes.rooms.files import open_room
from deixis_server.scenes.rooms.room import place
from deixis_server.scenes.targets.ray_casting import Caster
from deixis_server.settings import Settings
from tests.support.commands import deixis_in_process
from tests.support.processes import deixis
from tests.support.shared_data import real

ROOMS = [209, 210, 211, 222, 227]
TILTED = (25, -40, 12)


def xyz(values):
    return dict(zip("xyz", values, strict=True))


def thing(name, centre, size, **more):
    bounds = {"center": xyz(centre), "size": xyz(size)}
    return {"name": name, "position": xyz(centre), "axisAlignedBoundingBox": bounds, **more}


def camera(position, rotation=(0, 0, 0), fov_deg=70, width=200, height=130):
    pose = thor.camera_pose(position, rotation).tolist()
    return Camera(pose=pose, fov_deg=fov_deg, width=width, height=height)


def room_of(objects, changes=()):
    return GeometryStore(None).furnish(thor.describe_room(objects, "room")).arranged(dict(changes))


def load_room(path):
    return open_room(path).arranged({})


def metadata(number):
    return json.loads(real(f"thor/rooms/FloorPlan{number}_physics.json").read_bytes())


def standing_place(objects):
    floor = next(each for each in objects.values() if each["objectType"] == "Floor")
    centre = floor["axisAlignedBoundingBox"]["center"]
    return np.array([centre["x"], 1.9, centre["z"]])


def solved_depths(objects, position, rotation, fov_deg, width, height):
    """By name, where each pixel's ray enters the box. All in THOR's own axes, by its formulas."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    turn = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]]) @ [[1, 0, 0], [0, cx, -sx], [0, sx, cx]]
    turn = turn @ [[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]
    focal = height / 2 / np.tan(np.radians(fov_deg / 2))
    u, v = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    rays = np.stack([(u - width / 2) / focal, (height / 2 - v) / focal, 1 + 0 * u], -1) @ turn.T
    depths = {}
    for each in objects.values():
        if oriented := each["objectOrientedBoundingBox"]:
            corners = np.array(oriented["cornerPoints"])
            corner, edges = corners[0], corners[[1, 3, 4]] - corners[0]
        else:
            corners = np.array(each["axisAlignedBoundingBox"]["cornerPoints"])
            corner, edges = corners.min(axis=0), np.diag(np.ptp(corners, axis=0) + 1e-9)
        inverse = np.linalg.inv(edges)
        sides = [(side - (position - corner) @ inverse) / (rays @ inverse) for side in (0, 1)]
        near, far = np.min(sides, axis=0).max(axis=-1), np.max(sides, axis=0).min(axis=-1)
        depths[each["name"]] = np.where((near > 0) & (near <= far), near, np.inf)
    return depths


@pytest.mark.parametrize("number", ROOMS)
def test_depths_are_within_a_millimetre_of_the_boxes_solved_by_formula(number):
    objects = metadata(number)
    position, room = standing_place(objects), room_of(objects)
    view = builtin.render(room, camera(position, TILTED, 100))
    depths = solved_depths(objects, position, TILTED, 100, 200, 130)
    stack = np.stack([np.full((130, 200), np.inf), *(depths[each.name] for each in room.objects)])
    own = np.take_along_axis(stack, view.instances[None].astype(int), axis=0)[0]
    seen = view.instances > 0
    assert len(view.pixels()) > 5
    # A ray that grazes an edge may hit in one arithmetic and miss in the other.
    assert np.sum(np.abs(own - view.depth_m)[seen] > 1e-3) <= 2
    assert (view.depth_m[~seen] == 0).all()
    nearest, ids = stack.argmin(axis=0), room.instance_ids()
    held = [ids[name] for each in room.objects for name in each.holds]
    assert np.mean((nearest == view.instances) | np.isin(view.instances, held)) > 0.9995


def test_tilted_objects_have_their_boxes_square_in_their_own_frames():
    """Which holds only if THOR's rotations are read in the right order."""
    tilted = 0
    for objects in map(metadata, ROOMS):
        oriented = {o["name"] for o in objects.values() if o["objectOrientedBoundingBox"]}
        for each in (each for each in room_of(objects).objects if each.name in oriented):
            corners = each.surfaces[0].vertices
            edges = np.abs(corners[[1, 2, 4]] - corners[0])
            assert np.sort(edges, axis=1)[:, :2].max() < 1e-3, each.name
            tilted += np.abs(each.pose[[3, 5]]).max() > 0.02
    assert tilted >= 5


def explained(picture, instances):
    """The share of a picture's variance that lies between the objects, and not within them."""
    colours, ids = picture.reshape(-1, 3).astype(float), instances.ravel()
    means = np.stack([np.bincount(ids, c) / np.maximum(np.bincount(ids), 1) for c in colours.T], 1)
    return 1 - np.sum((colours - means[ids]) ** 2) / np.sum((colours - colours.mean(axis=0)) ** 2)


def real_event(name):
    event = json.loads(real(f"thor/events/{name}.json").read_bytes())
    with Image.open(real(f"thor/events/{name}.png")) as picture:
        frame = np.array(picture.convert("RGB"))
    rotation = np.array([event["agent"]["cameraHorizon"], event["agent"]["rotation"]["y"], 0])

    def view(turn=(0, 0, 0), fov_deg=event["fov"]):
        seen_by = camera(list(event["cameraPosition"].values()), rotation + turn, fov_deg, 300, 300)
        return builtin.render(room_of(event), seen_by)

    return event, frame, view


@pytest.mark.parametrize("step", ["00", "04", "09"])
def test_boxes_line_up_with_a_real_frame_better_than_from_any_nearby_camera(step):
    _, frame, view = real_event(f"FloorPlan301_walk/{step}")
    others = [view(sign * turn) for sign, turn in product((-1, 1), np.diag([5, 5, 8]))]
    others += [view(fov_deg=75), view(fov_deg=105)]
    assert explained(frame, view().instances) > max(explained(frame, v.instances) for v in others)


@pytest.mark.parametrize("step", ["01", "03", "05", "07"])
def test_what_is_picked_up_changes_the_real_frame_where_its_box_is(step):
    event, frame, view = real_event(f"FloorPlan201_pickups/{step}")
    (name,) = [each["name"] for each in event["objects"] if each["isPickedUp"]]
    changed = np.abs(frame.astype(int) - real_event("FloorPlan201_pickups/00")[1]).max(axis=2) > 30
    drawn = view()
    (held,) = [each for each in drawn.room.objects if each.name == name]
    corners = drawn.camera.project(place(held.pose, held.surfaces[0].vertices))[:, :2]
    places = np.argwhere(changed)[:, ::-1] + 0.5
    inside = ((corners.min(axis=0) < places) & (places < corners.max(axis=0))).all(axis=1)
    assert (len(places) > 100, inside.mean() > 0.9) == (True, True)
    assert np.mean(drawn.instances[changed] == drawn.room.instance_ids()[name]) > 0.85


def test_a_pillow_in_a_sofas_box_is_hit_and_a_key_in_a_shut_drawer_is_not():
    loose, drawer = {"pickupable": True}, {"receptacle": True, "openable": True}
    things = [
        thing("Sofa", (0, 0.5, 3), (2, 1, 1)),
        thing("Pillow", (0, 0.6, 3), (0.4, 0.4, 0.2), **loose),
        thing("Dresser", (3, 0.5, 3), (1, 1, 1)),
        thing("Drawer", (3, 0.6, 3), (0.8, 0.3, 0.8), **drawer),
        thing("Key", (3, 0.6, 3), (0.1, 0.1, 0.1), **loose),
        thing("FloorLamp", (0, 1, 0), (0.6, 2, 0.6)),
    ]

    def hit(room):
        hits = Caster(room).cast(
            np.array([(0, 0.6, 0), (0.6, 0.6, 0), (-3, 0.6, 0)]), np.eye(3)[[2] * 3]
        )
        return [
            (room.objects[n - 1].name, round(float(d), 3)) for n, d in zip(*hits[:2], strict=True)
        ]

    room = room_of(things)
    assert hit(room) == [("Pillow", 2.9), ("Sofa", 2.5), ("Dresser", 2.5)]
    moved = ObjectState(pose=thor.pose((-0.6, 0.6, 1), (0, 90, 0)))
    assert hit(room_of(things, {"Pillow": moved}))[:2] == [("Sofa", 2.5), ("Pillow", 0.8)]
    things[3]["isOpen"] = True
    assert hit(room_of(things))[2] == ("Key", 2.95)


@pytest.fixture
def flat(tmp_path):
    """A painting with a colour in each corner, and a stool of two parts, under one root."""
    corners = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
    picture = Image.fromarray(np.kron(corners, np.ones((8, 8, 1), np.uint8)))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=picture)
    uv = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    visual = trimesh.visual.TextureVisuals(uv, material)
    painting = trimesh.Trimesh(np.c_[uv - 0.5, np.zeros(4)], [(0, 1, 2), (0, 2, 3)], visual=visual)
    scene, shift = trimesh.Scene(), trimesh.transformations.translation_matrix
    scene.graph.update("Flat", matrix=shift((0, 1, 0)))
    scene.add_geometry(
        painting,
        "Tavla å",
        parent_node_name="Flat",
        transform=shift((0, 0, -2)) @ np.diag([2, 2, 2, 1]),
    )
    scene.add_geometry(
        trimesh.creation.box((0.4, 0.1, 0.4)),
        "Stool",
        parent_node_name="Flat",
        transform=shift((1.2, -0.4, -1.5)),
    )
    scene.add_geometry(
        trimesh.creation.box((0.1, 0.5, 0.1)),
        "Leg",
        parent_node_name="Stool",
        transform=shift((0, -0.3, 0)),
    )
    scene.export(tmp_path / "flat.glb")
    return tmp_path / "flat.glb"


@pytest.mark.parametrize(
    "draw", [builtin.render, Blender(Settings().blender, 4)], ids=["builtin", "blender"]
)
def test_a_gltf_room_keeps_its_objects_and_what_a_painting_shows(flat, draw):
    view = draw(load_room(flat), camera((0, 1, 0), (0, 180, 0)))
    assert list(view.pixels()) == ["Stool", "Tavla å"]
    assert np.argwhere(view.instances == 1)[:, 1].min() > 130, "glTF's +x is to the right"
    assert view.depth_m[view.instances == 2] == pytest.approx(2, abs=1e-4)
    corners = view.rgb[np.ix_((40, 90), (75, 125))].reshape(4, 3) > 100
    assert corners.astype(int).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    "name",
    [
        "rooms/FloorPlan211_physics.json",
        "rooms/FloorPlan227_physics.json",
        "furniture_kaykit/couch_pillows.gltf",
    ],
)
def test_blender_sees_the_same_with_roll_in_a_picture_that_is_not_square(name):
    path = real(f"thor/{name}")
    position = standing_place(json.loads(path.read_bytes())) if "rooms" in name else (1.5, 2, -2)
    room, seen_by = load_room(path), camera(position, TILTED, 100)
    ours, theirs = builtin.render(room, seen_by), Blender(Settings().blender, 1)(room, seen_by)
    same = ours.instances == theirs.instances
    assert (np.mean(ours.instances > 0) > 0.05, same.mean() > 0.995) == (True, True)
    assert np.percentile(np.abs(ours.depth_m - theirs.depth_m)[same], 99.9) < 1e-3


@pytest.mark.parametrize(
    ("program", "cause"), [("no-such-blender", "DEIXIS_BLENDER"), ("false", "Blender failed")]
)
def test_a_blender_that_is_missing_or_fails_is_named(flat, program, cause):
    with pytest.raises(UnavailableError, match=cause):
        Blender(program)(load_room(flat), camera((0, 0, 0)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "", "Expecting value"),
        ("a.json", "{}", "0 objects"),
        ("a.json", '{"objects": [{"name": "a"}]}', "axisAlignedBoundingBox"),
        (
            "a.json",
            json.dumps([thing("a", (0, 0, 0), (1, 1, 1))] * 2),
            "2 of its objects are named 'a'",
        ),
        ("a.json", json.dumps([thing("a", (0, 0, float("nan")), (1, 1, 1))]), "position.z"),
        ("a.glb", "glTF", "not readable as glTF"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_room_says_why(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(BadInputError, match=cause):
        load_room(tmp_path / name)


def test_the_command_writes_the_four_files(tmp_path):
    things = {
        f"Box|{n}": thing(f"Box_{n:03}", (n - 299, 0, 3), (0.5, 0.5, 0.5)) for n in range(300)
    }
    (tmp_path / "room.json").write_text(json.dumps(things), encoding="utf-8-sig")
    flags = ["--position=0,0,0", "--rotation=0,0,0", "--fov", 90, "--size", "64x48", "--out", "a/b"]
    assert deixis("scene", "render", "room.json", *flags, cwd=tmp_path).returncode == 0
    folder = tmp_path / "a/b"
    described = json.loads((folder / "view.json").read_text())
    with Image.open(folder / "instances.png") as ids, Image.open(folder / "rgb.png") as rgb:
        assert (ids.mode, rgb.size, described["instances"][str(ids.getpixel((32, 24)))]) == (
            "I;16",
            (64, 48),
            "Box_299",
        )
    assert np.load(folder / "depth.npy")[24, 32] == pytest.approx(2.75)
    assert described["intrinsics"] == pytest.approx({"fx": 24, "fy": 24, "cx": 32, "cy": 24})
    for flag in (
        "--position=1,5,1,6,0",
        "--size=99999x1",
        "--size=640",
        "--fov=180",
        "--out=room.json",
    ):
        result = deixis_in_process("scene", "render", "room.json", *flags, flag, cwd=tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr

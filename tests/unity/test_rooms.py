"""A scene from the components to the hub's views. Expectations come from Unity's axes, by hand."""

import hashlib
import io
import json
import zipfile
from itertools import groupby

import numpy as np
import pytest
import trimesh
from PIL import Image

from deixis_server.scenes.rooms import gltf
from tests.support.processes import stream_of, until
from tests.unity import rooms
from tests.unity.watching import KINDS, problems, run_on


def by_name(graph):
    return {each["name"]: each for each in graph["objects"]}


def now(hub):
    reply = hub.http.get("/scene")
    return by_name(reply.json()) if reply.is_success else {}


def await_geometry(hub, name):
    sha256 = until(lambda: now(hub).get(name, {}).get("geometry"))
    until(lambda: hub.http.head(f"/geometry/{sha256}").is_success)
    return sha256


def order(hub, action, **body):
    return by_name(hub.http.post(f"/scene/{action}", json=body or None).raise_for_status().json())


def refusal(hub, action, **body):
    reply = hub.http.post(f"/scene/{action}", json=body or None)
    assert reply.is_client_error
    return reply.json()["detail"]


def view(hub, session, at):
    """640x480 and 90 degrees high, so the focal length is 240 pixels."""
    asked = {"at": at, "camera": "main", "size": "640x480", "fov": 90}
    reply = hub.http.get(f"/sessions/{session['id']}/view.zip", params=asked)
    with zipfile.ZipFile(io.BytesIO(reply.raise_for_status().content)) as files:
        names = {"0": ""} | json.loads(files.read("view.json"))["instances"]
        rgb, ids = (np.array(Image.open(files.open(f"{n}.png"))) for n in ("rgb", "instances"))
        return rgb, np.vectorize(lambda n: names[str(n)])(ids), np.load(files.open("depth.npy"))


def seconds(hub, session):
    """From Unity's frame numbers."""
    frames = hub.arrays(session, stream_of(session, "scene_frame"))
    return dict(zip(frames["engine_frame"].tolist(), frames["time_ns"] / 1e9, strict=True))


@pytest.fixture
def lab(start_hub, play):
    hub = start_hub()
    app = play(hub.url)
    hub.await_live(*KINDS)
    await_geometry(hub, "Cup")
    return hub, app


def test_the_room_arrives_with_its_meshes_colours_and_textures(lab, tmp_path):
    hub, app = lab
    until(lambda: now(hub)["Cup"]["rests_on"] == ["Table"])
    objects = now(hub)
    assert set(objects) == rooms.IN_LOUNGE
    assert hub.get("/scene")["room"] == "FloorPlan1"
    assert [objects[name]["pose"][0] for name in ("Wall", "Wall#2")] == [5.5, -5.5]
    assert objects["Painting"]["pose"] == pytest.approx(
        [-5, 1.5, -2.5, 0, -(0.5**0.5), 0, 0.5**0.5]
    )
    assert {
        name: (o["kind"], o["traits"], o["states"]) for name, o in objects.items() if o["kind"]
    } == {
        "Table": ("DiningTable", ["moveable", "receptacle"], {}),
        "Cup": ("Cup", ["pickupable"], {}),
        "Cabinet": ("Cabinet", ["openable"], {"open": False, "openness": 0}),
        "Lamp": ("FloorLamp", [], {"on": False}),
        rooms.TEDDY: ("TeddyBear", ["pickupable"], {}),
    }
    assert objects["Statue"]["geometry"] is None
    assert objects["Statue"]["box"]["half_axes"] == np.diag([0.5, 1, 0.25]).tolist()
    assert objects[rooms.TEDDY]["box"]["centre"] == pytest.approx([2, 0, 0])
    until(lambda: "such as Statue" in problems(hub))
    assert len(app.log) == len(app.said("Tick Read/Write")) == 1
    until(lambda: not list(tmp_path.rglob("deixis-spool/**/*.glb")))

    content = hub.http.get(f"/geometry/{objects['Cup']['geometry']}").content
    assert hashlib.sha256(content).hexdigest() == objects["Cup"]["geometry"]
    assert content.count(b"\x89PNG") == 1
    shapes = {each.name: each.surfaces for each in gltf.read_room(content).objects}
    assert set(shapes) == rooms.IN_LOUNGE - {"Statue"}
    for name, (low, high) in {
        "Rug": ((-1, -0.01, -0.5), (1, 0.01, 0.5)),
        "Cabinet": ((-0.5, -0.5, -0.5), (0.5, 0.5, 0.6)),
        "Plant": ((-0.5, -0.5, -0.5), (0.5, 0.5, 0.5)),
        "Cat": ((-0.25, -0.5, -1), (0.25, 0.5, 1)),
        rooms.TEDDY: ((1.75, -0.125, -0.125), (2.25, 0.125, 0.125)),
    }.items():
        vertices = np.concatenate([surface.vertices for surface in shapes[name]])
        assert np.r_[vertices.min(0), vertices.max(0)] == pytest.approx([*low, *high], abs=1e-6)
        # Only triangles that face outwards give a positive volume.
        assert all(trimesh.Trimesh(s.vertices, s.faces).volume > 0 for s in shapes[name])
    assert len(shapes["Rug"][0].vertices) == 24
    for name, srgb in {"Rug": (0.5, 0.25, 1), "Plant": (0, 1, 0.485), "Cat": (1, 1, 1)}.items():
        assert shapes[name][0].colours[0] == pytest.approx(srgb, abs=0.01)

    scene = trimesh.load_scene(io.BytesIO(content), "glb")
    # Unity's quad is seen from -z, where our +x is on the left. The poster shows a quarter.
    for name, top_left, colour in (
        ("Painting", (1, 0.5, 0), rooms.RED),
        ("Poster", (0.5, 0.5, 0), rooms.YELLOW),
    ):
        matrix, key = scene.graph[name]
        mesh = scene.geometry[key]
        assert (matrix == np.eye(4)).all()
        assert mesh.face_normals[0] == pytest.approx([0, 0, -1])
        image = mesh.visual.material.baseColorTexture
        assert (np.array(image) == rooms.PAINTING[::4, ::4]).all()
        uv = mesh.visual.uv[np.linalg.norm(mesh.vertices - top_left, axis=1).argmin()]
        inside = [0.8 * uv + 0.2 * mesh.visual.uv.mean(axis=0)]
        assert tuple(trimesh.visual.uv_to_color(inside, image)[0][:3]) == colour


def test_views_and_gaze_follow_a_turned_tracking_space_and_a_moving_object(lab):
    hub, app = lab
    # The vase is 2 m ahead and 2 m to the left; the decoy is its mirror image.
    app.look(euler=(0, -45, 0))
    session_id = hub.record()
    before = run_on(app)
    app.look(euler=(0, 0, 0))
    run_on(app)
    app.slide(name="Vase", step=(0, 0, -1 / 32), frames=64)
    after = run_on(app, 130)
    app.place(name="TrackingSpace", position=(3, 0, -5), euler=(0, 0, 0))
    app.place(name="Head", position=(0.25, 1.5, 1), euler=(0, 0, 90))
    teleported = run_on(app, 10)
    session = hub.finish(session_id)
    at = seconds(hub, session)

    rgb, names, depth_m = view(hub, session, at[before])
    assert (names[240, 80], names[240, 560], names[240, 320]) == ("Vase", "Decoy", "Painting")
    assert depth_m[240, 320] == pytest.approx(3.75, abs=1e-3)
    # The painting is 128 by 64 pixels here.
    seen = [tuple(255 * (rgb[row, column] > 40)) for row in (224, 256) for column in (288, 352)]
    assert seen == [rooms.RED, rooms.GREEN, rooms.BLUE, rooms.YELLOW]

    def vase_z(frame):
        return by_name(hub.get(f"/sessions/{session_id}/scene?at={at[frame]}"))["Vase"]["pose"][2]

    moves = hub.arrays(session, stream_of(session, "object_moves"))
    assert moves["values"][:64, 2].tolist() == [-0.5 - step / 32 for step in range(1, 65)]
    assert moves["counts"][-1] == 0
    halfway = min(at) + np.flatnonzero(moves["counts"])[31]
    assert [vase_z(f) for f in (before, halfway, after)] == pytest.approx(
        [-0.5, -1.5, -2.5], abs=1e-3
    )
    _, names, _ = view(hub, session, at[halfway])
    assert (names[240, 80], names[240, 200], names[240, 320]) == ("Wall#2", "Vase", "Painting")
    _, names, depth_m = view(hub, session, at[after])
    assert (names[240, 320], depth_m[240, 320]) == ("Vase", pytest.approx(1.75, abs=1e-3))
    # Now it stands 1.5 m before the vase, with its head on its left shoulder: the floor is left.
    _, names, depth_m = view(hub, session, at[teleported])
    assert (names[240, 320], depth_m[240, 320]) == ("Vase", pytest.approx(1.25, abs=1e-3))
    assert (names[240, 10], names[240, 630]) == ("Floor", "")

    (gaze,) = hub.get(f"/sessions/{session_id}/targets")["streams"]
    looked_at = [span["target"] for span in gaze["spans"]]
    assert [target for target, _ in groupby(looked_at)] == ["Vase", "Painting", "Vase"]
    # A busy machine can stall the app. Only such a gap may split a look.
    assert len(looked_at) <= 3 + len(stream_of(session, "gaze")["gaps"])


def test_objects_that_come_go_and_change_are_followed(lab):
    hub, app = lab
    first = now(hub)
    app.hang(name="Vase", under="Controller")
    app.place(name="TrackingSpace", position=(1, 1, -2))
    app.set(name="Cup", component="SimObjPhysics", values={"isInAgentHand": True})
    app.place(name="Cup", position=(0, 2, 0))
    app.set(name="Lamp", component="SimObjPhysics", values={"IsToggled": True})
    app.set(name="Cabinet", component="SimObjPhysics", values={"Opened": 0.5})
    app.place(name="Door", position=(0.5, 0, 1), euler=(0, 90, 0))
    app.show(name="Decoy", active=False)
    app.destroy(name="Poster")
    app.add(objects=[rooms.cube("Poster", (1, 2, 3))])
    await_geometry(hub, "Poster#2")
    until(lambda: now(hub)["Cabinet"]["geometry"] != first["Cabinet"]["geometry"])
    until(lambda: now(hub)["Cup"]["rests_on"] == [])
    objects = now(hub)
    assert list(objects) == [*first, "Poster#2"]
    assert {name for name, each in objects.items() if each["absent"]} == {"Decoy", "Poster"}
    assert {name for name in first if objects[name]["geometry"] != first[name]["geometry"]} == {
        "Cabinet"
    }
    assert objects["Vase"]["pose"][:3] == pytest.approx([-3.25, 2.5, -0.5], abs=1e-5)
    assert objects["Cabinet"]["box"]["half_axes"][2][2] == pytest.approx(1)
    assert [objects[name]["states"] for name in ("Cup", "Lamp", "Cabinet")] == [
        {"held": True},
        {"on": True},
        {"open": True, "openness": 0.5},
    ]
    assert "no object Decoy" in refusal(hub, "move", name="Decoy", pose=[0, 0, 0])
    assert "Untick Static" in refusal(hub, "move", name="Rug", pose=[0, 0, 0])
    app.show(name="Decoy", active=True)
    until(lambda: not now(hub)["Decoy"]["absent"])

    # The same room gives the same names and bytes, and so is not uploaded again.
    again = order(hub, "reset")
    assert {n: (o["pose"], o["geometry"]) for n, o in again.items()} == {
        n: (o["pose"], o["geometry"]) for n, o in first.items()
    }
    assert app.log == app.said("Tick Read/Write")


@pytest.mark.long
def test_after_load_move_and_a_restart_two_sessions_have_the_whole_scene(lab):
    hub, app = lab
    offered = [room["name"] for room in hub.get("/rooms")["rooms"] if "unity" in room["sources"]]
    assert sorted(offered) == ["FloorPlan1", "Kitchen", "Void"]
    assert "has no mesh that the camera draws" in refusal(hub, "load", room="Void")
    origin = [1.5, 0, -2, 0, 1, 0, 0]
    hub.http.patch("/rooms/Kitchen", json={"mocap_origin": origin}).raise_for_status()
    assert set(order(hub, "load", room="Kitchen")) == {"Pan", "world#2"}
    assert hub.get("/scene")["mocap_origin"] == pytest.approx(origin)
    await_geometry(hub, "Pan")
    pose = [-4, 1.5, -2.5, 0, 0.6, 0, 0.8]
    assert order(hub, "move", name="Pan", pose=pose)["Pan"]["pose"] == pytest.approx(pose)
    assert app.where(name="Pan") == pytest.approx([4, 1.5, -2.5, 0, -0.6, 0, 0.8])
    run_on(app, 200)
    hub.kill()
    hub.start()
    hub.await_live(*KINDS)
    for _ in range(2):
        session_id = hub.record()
        frame = run_on(app, 10)
        session = hub.finish(session_id)
        graph = hub.get(f"/sessions/{session_id}/scene?at=0")
        assert (graph["room"], list(by_name(graph))) == ("Kitchen", ["Pan", "world#2"])
        assert by_name(graph)["Pan"]["pose"] == pytest.approx(pose)
        _, names, depth_m = view(hub, session, seconds(hub, session)[frame])
        assert (names[240, 320], depth_m[240, 320]) == ("Pan", pytest.approx(2.62, abs=0.01))
    assert order(hub, "reset")["Pan"]["pose"] == [-3, 1.5, -2.5, 0, 0, 0, 1]


def test_geometry_outlasts_the_app_and_another_database_is_sent_the_room(start_hub, play, tmp_path):
    hub = start_hub()
    hub.kill()
    app = play(hub.url)
    (waiting,) = until(lambda: list(tmp_path.glob("deixis-spool/unity/*/*.glb")))
    app.kill()
    damaged = waiting.with_stem("0" * 64)
    damaged.write_bytes(waiting.read_bytes())
    hub.start()
    play(hub.url, rooms.one_cube)
    sha256 = await_geometry(hub, "Cube")
    until(lambda: hub.http.head(f"/geometry/{waiting.stem}").is_success)
    until(lambda: f"{damaged.name} (" in problems(hub))

    hub.kill()
    hub.store = ["--data", tmp_path / "another"]
    hub.start()
    assert await_geometry(hub, "Cube") == sha256
    until(lambda: "another database" in problems(hub))


def test_what_the_camera_does_not_draw_as_an_object_is_not_recorded_as_one(start_hub, play):
    def scenes(bridge):
        hat = rooms.cube("Hat", (0, 1, 0), **rooms.marked(kind="Hat"))
        avatar = rooms.thing("Avatar", (2, 0, 0), hat, **rooms.marked(ignore=True))
        shelf = rooms.thing("Shelf", (7, 0, 0), rooms.cube("Board"), **rooms.marked())
        plain = [rooms.cube(name, (3, 1, z)) for z, name in enumerate(("Cube", "Shade"))]
        return {"Cell": [bridge, rooms.RIG, avatar, shelf, *plain]}

    hub = start_hub()
    app = play(hub.url, scenes)
    await_geometry(hub, "Cube")
    assert set(now(hub)) == {"Shelf", "Cube", "Shade"}
    app.set(name="Shade", component="MeshRenderer", values={"shadowCastingMode": "ShadowsOnly"})
    app.hang(name="Board", under="Cube")
    until(lambda: {name for name, o in now(hub).items() if not o["absent"]} == {"Cube", "Board"})

"""Rooms from files, through the real hub."""

import hashlib
import io
import json
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import trimesh
from PIL import Image

from tests.support.processes import deixis, until
from tests.support.shared_data import real
from tests.support.staged import CUBE_GLB, CUBE_SHA256
from tests.tiers import postgres_first

LAPTOP = "Laptop_c535f2bc"


def post(hub, path, **body):
    return hub.http.post(path, json=body).raise_for_status().json()


def poses(graph):
    return {each["name"]: each["pose"] for each in graph["objects"]}


def view(hub, session_id, **query):
    reply = hub.http.get(f"/sessions/{session_id}/view.zip", params=query).raise_for_status()
    with zipfile.ZipFile(io.BytesIO(reply.content)) as files:
        pictures = (np.array(Image.open(files.open(f"{n}.png"))) for n in ("rgb", "instances"))
        return *pictures, np.load(files.open("depth.npy")), json.load(files.open("view.json"))


@postgres_first
def test_a_room_and_its_moves_outlast_the_hub(start_hub, database_url):
    hub = start_hub(database_url)
    listed = hub.get("/rooms")
    assert [(each["name"][-3:], each["sources"]) for each in listed["rooms"]] == [
        (number, []) for number in ("209", "210", "211", "222", "227")
    ]
    assert [each["main"] for each in listed["scenarios"]] == ["owner", "landlord", "designer"]
    added = deixis("scene", "add", real("thor/rooms/FloorPlan209_physics.json"), "--hub", hub.url)
    assert added.stdout == "Added FloorPlan209, with 37 objects.\n"
    origin = [4, 0, -2, 0, 1, 0, 0]
    settings = {"aliases": {LAPTOP: ["computer"], "Rug": ["carpet"]}, "mocap_origin": origin}
    hub.http.patch("/rooms/FloorPlan209", json=settings).raise_for_status()
    loaded = post(hub, "/scene/load", room="FloorPlan209")
    assert loaded["mocap_origin"] == origin
    moved = poses(post(hub, "/scene/move", name="Computer", pose=[4, 1.5, -1]))
    assert moved == poses(loaded) | {LAPTOP: [4, 1.5, -1, *poses(loaded)[LAPTOP][3:]]}

    hub.kill()
    hub.start()
    assert poses(hub.get("/scene")) == moved
    first = hub.finish(hub.record())
    second_id = hub.record()
    post(hub, "/scene/reset")
    second = hub.finish(second_id)
    hub.http.delete("/rooms/FloorPlan209").raise_for_status()
    hub.http.delete("/scene").raise_for_status()

    assert second["room"] == "FloorPlan209"
    for session in (first, second):
        graph = hub.get(f"/sessions/{session['id']}/scene")
        assert poses(graph) == moved
        assert [each["aliases"] for each in graph["objects"] if each["aliases"]] == [["computer"]]
    end_s = second["duration_ns"] / 1e9
    assert poses(hub.get(f"/sessions/{second_id}/scene?at={end_s}")) == poses(loaded)
    camera = {"position": "-4,1.6,-2", "size": "101x75", "fov": 50}
    rgb, instances, depth_m, facts = view(hub, second_id, **camera)
    assert (rgb.shape, instances.dtype, depth_m.dtype) == ((75, 101, 3), np.uint16, np.float32)
    assert facts["instances"][str(instances[37, 50])] == LAPTOP
    assert 0.6 < depth_m[37, 50] < 1
    assert facts["pixels"][LAPTOP] == (instances == instances[37, 50]).sum()
    assert LAPTOP not in view(hub, second_id, at=end_s, **camera)[3]["pixels"]
    bare = hub.finish(hub.record())
    assert hub.http.get(f"/sessions/{bare['id']}/scene").status_code == 404


def test_a_gltf_file_is_stored_with_its_textures(start_hub):
    hub, path = start_hub(), real("thor/furniture_kaykit/couch_pillows.gltf")
    refused = hub.http.put("/rooms/Couch", content=path.read_bytes())
    assert "needs the file 'couch_pillows.bin'" in refused.json()["detail"]
    name = "Sal 1/ö <b>?"
    assert deixis("scene", "add", path, "--name", name, "--hub", hub.url).returncode == 0
    (couch,) = post(hub, "/scene/load", room=name)["objects"]
    session = hub.finish(hub.record())
    rgb, instances, *_ = view(hub, session["id"], position="0,1,4", rotation="0,180,0")
    assert rgb.shape == (480, 640, 3)
    assert len(np.unique(rgb[instances > 0] // 64, axis=0)) > 5
    stored = hub.http.get(f"/geometry/{couch['geometry']}").content
    assert trimesh.load_scene(io.BytesIO(stored), "gltf").bounds == pytest.approx(
        trimesh.load_scene(path).bounds
    )


def test_a_request_that_cannot_be_met_says_why(start_hub):
    hub = start_hub()

    def refusal(method, path, status, **options):
        reply = hub.http.request(method, path, **options)
        assert reply.status_code == status, reply.text
        return reply.json()["detail"]

    assert "No room is loaded" in refusal("POST", "/scene/reset", 404)
    assert "deixis agent thor" in refusal("POST", "/scene/load", 404, json={"room": "FloorPlan209"})
    assert "cut short" in refusal("PUT", "/rooms/a", 422, content=CUBE_GLB[:-9])
    assert "cannot be a room" in refusal("PUT", "/rooms/a", 422, content=b"\xff\0")
    assert CUBE_SHA256 in refusal("PUT", f"/geometry/{'0' * 64}", 422, content=CUBE_GLB)
    junk = hashlib.sha256(b"[]").hexdigest()
    assert "0 objects" in refusal("PUT", f"/geometry/{junk}", 422, content=b"[]")
    endless = (bytes(2**20) for _ in range(257))
    assert "256 MiB" in refusal("PUT", "/rooms/a", 422, content=endless)
    assert hub.http.head(f"/geometry/{CUBE_SHA256}").status_code == 404
    hub.http.put("/rooms/a", content=CUBE_GLB).raise_for_status()
    assert hub.http.head(f"/geometry/{CUBE_SHA256}").status_code == 200

    post(hub, "/scene/load", room="a")
    assert "no object 'x'" in refusal(
        "POST", "/scene/move", 404, json={"name": "x", "pose": [0] * 3}
    )
    assert "quaternion" in refusal(
        "POST", "/scene/move", 422, json={"name": "Cube", "pose": [0] * 7}
    )
    session = f"/sessions/{hub.finish(hub.record())['id']}"
    for query, status, cause in (
        ("time=1", 422, "takes no 'time', only at, camera"),
        ("at=99", 422, "outside the session"),
        ("at=soon", 422, "at must be seconds"),
        ("camera=third&size=9999x10", 422, "up to 4096"),
        ("camera=main&position=0,0,0", 422, "either camera, or position"),
        ("position=1,5", 422, "three numbers"),
        ("camera=main", 409, "head of main was not tracked"),
        ("camera=third&renderer=thor", 409, "No connected agent can replay a"),
    ):
        assert cause in refusal("GET", f"{session}/view.png?{query}", status)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(300)
def test_the_demos_speaker_is_seen_looking_and_pointing(start_hub):
    """It waits in real time for the gesture. test_dashboard_scenes.py has the short form."""
    hub = start_hub(None, "--demo")
    until(lambda: [each["state"] for each in hub.get("/rig")["headsets"]] == ["calibrated"])
    session_id = hub.record()

    def aimed():
        report = hub.get(f"/sessions/{session_id}/targets")
        spans = {each["id"]: each["spans"] for each in report["streams"]}
        return [
            (finger["target"], (start_ns + end_ns) / 2e9)
            for side in ("left", "right")
            for finger in spans.get(f"main-{side}-finger", ())
            for gaze in spans["main-gaze"]
            if gaze["target"] == finger["target"]
            and (start_ns := max(gaze["start_ns"], finger["start_ns"])) + 4e8
            < (end_ns := min(gaze["end_ns"], finger["end_ns"]))
        ]

    until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > 5)
    until(aimed, 120)
    hub.finish(session_id)
    target, at_s = aimed()[0]
    *_, facts = view(hub, session_id, at=at_s)
    assert (facts["placed_by"], facts["notes"]) == ("headset", [])
    assert facts["timecode"].startswith("10:0")
    assert facts["pixels"][target] > 100
    assert max(facts["pixels"].get(f"main:{side}_hand", 0) for side in ("left", "right")) > 100
    window = {"start": at_s - 0.1, "end": at_s + 0.1, "timecode": True}
    gaze = hub.arrays({"id": session_id}, {"id": "main-gaze"}, **window)
    assert target in gaze["target"]
    reply = hub.http.get(f"/sessions/{session_id}/streams/main-gaze.parquet", params=window)
    table = pq.read_table(io.BytesIO(reply.content))
    assert table["target"].to_pylist() == gaze["target"].tolist()
    assert table["timecode_label"].to_pylist() == gaze["timecode_label"].tolist()

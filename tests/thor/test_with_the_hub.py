"""The real hub and `deixis agent thor`, each in a process of its own."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from deixis import thor
from tests.support.processes import deixis, until

LAPTOP, SOFA = "Laptop_c535f2bc", "Sofa_dcb895fb"
ON_SOFA = ("Newspaper_30d403dd", "Pillow_f916b120", "RemoteControl_cf82446e")
FIRST, SECOND = (thor.pose((x, 1.1, -1.7), (15, 140, -25)).tolist() for x in (-2.75, -3.2))
CAMERA = {"position": "-2.5,1.6,-1", "rotation": "30,200,15", "size": "320x200", "fov": 70}


def post(hub, action, **body):
    reply = hub.http.post(f"/scene/{action}", json=body)
    assert reply.is_success, reply.text
    return reply.json()


def poses(graph):
    """A quaternion and its negative are one turn."""
    given = {each["name"]: each["pose"] for each in graph["objects"]}
    return {name: [*p[:3], *np.multiply(p[3:], np.copysign(1, p[6]))] for name, p in given.items()}


def view(hub, session_id, **asked):
    reply = hub.http.get(f"/sessions/{session_id}/view.zip", params=CAMERA | asked)
    assert reply.is_success, reply.text
    with zipfile.ZipFile(io.BytesIO(reply.content)) as files:
        facts = json.loads(files.read("view.json"))
        ids = np.array(Image.open(io.BytesIO(files.read("instances.png"))))
        names = np.array([facts["instances"].get(str(n), "") for n in range(ids.max() + 1)])
        return names[ids], np.load(io.BytesIO(files.read("depth.npy"))), facts


def await_simulator(hub):
    until(lambda: any("thor" in room["sources"] for room in hub.get("/rooms")["rooms"]))


def test_a_scene_outlasts_restarts_and_is_replayed_as_it_was(unity, start_hub):
    hub = start_hub()
    agent = hub.agent("thor", **unity.environment)
    await_simulator(hub)
    loaded = post(hub, "load", room="FloorPlan209")
    assert (loaded["source"], len(loaded["objects"])) == ("thor", 37)
    moved = poses(post(hub, "move", name=LAPTOP, pose=FIRST))
    assert moved == poses(loaded) | {LAPTOP: pytest.approx(FIRST)}

    # By now the hub has acknowledged both, and the agent has let go of them.
    count = len(unity.actions(0))
    until(lambda: len(unity.actions(0)) > count + 8)
    hub.kill()
    hub.start()
    await_simulator(hub)
    first = hub.record("one")
    hub.finish(first)
    second = hub.record("two")
    until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > 0.3)
    post(hub, "move", name=LAPTOP, pose=SECOND)
    later_s = hub.get("/rig")["recording"]["elapsed_s"] + 0.3
    until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > later_s + 0.1)
    hub.finish(second)
    for session_id in (first, second):
        graph = hub.get(f"/sessions/{session_id}/scene?at=0")
        assert (poses(graph), graph["build"]) == (moved, "thor stand-in (ai2thor 5.0.0)")

    laptops = []
    for at_s in (0, later_s):
        names, depth_m, facts = view(hub, second, at=at_s, renderer="thor")
        own_names, own_depth_m, _ = view(hub, second, at=at_s)
        # The stand-in adds walls, and its sofa is a solid box that hides what lies on it.
        on_sofa = (names == SOFA) & np.isin(own_names, ON_SOFA)
        shared = (names != "Wall") & ~on_sofa
        same = (names == own_names) & shared
        assert shared.mean() > 0.7
        assert same.sum() / shared.sum() > 0.999
        assert np.abs(depth_m - own_depth_m)[same].max() < 1e-4
        assert len(set(names[same])) > 10
        assert "thor stand-in" in facts["notes"][0]
        laptops.append(names == LAPTOP)
    assert min(map(np.sum, laptops)) > 1000
    assert (laptops[0] & laptops[1]).sum() < laptops[0].sum() / 2

    now = poses(hub.get("/scene"))
    assert now[LAPTOP] == pytest.approx(SECOND)
    assert len(unity.running()) == 2
    agent.kill()
    until(lambda: not unity.running())
    until(lambda: not any("thor" in room["sources"] for room in hub.get("/rooms")["rooms"]))
    agent = hub.agent("thor", **unity.environment)
    await_simulator(hub)
    until(lambda: hub.http.get("/scene").is_success)
    other = next(name for name in now if name.startswith("Pen_"))
    after = poses(post(hub, "move", name=other, pose=FIRST))
    assert after == now | {LAPTOP: pytest.approx(SECOND), other: pytest.approx(FIRST)}
    assert poses(post(hub, "reset")) == poses(loaded)
    agent.terminate()
    assert agent.wait() == 0


def test_a_file_is_rendered_without_a_hub(unity, tmp_path):
    flags = [f"--{name}={value}" for name, value in CAMERA.items()]
    room, out = unity.rooms / "FloorPlan209_physics.json", tmp_path / "out"
    result = deixis(
        "scene", "render", room, *flags, "--renderer=thor", "--out", out, **unity.environment
    )
    assert result.returncode == 0, result.stderr
    facts = json.loads((out / "view.json").read_text())
    assert {LAPTOP, "Wall"} < set(facts["pixels"])
    assert facts["notes"] == ["Drawn by thor stand-in (ai2thor 5.0.0)."]

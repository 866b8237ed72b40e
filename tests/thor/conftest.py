import json

import pytest

from deixis import thor
from deixis.simulator_commands import Replay
from deixis_thor.simulator import Simulator
from tests.support.stand_in import StandIn


@pytest.fixture
def unity(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    stand_in = StandIn(tmp_path)
    yield stand_in
    assert stand_in.running() == []


@pytest.fixture
def simulator(unity):
    with Simulator(unity.settings()) as entered:
        yield entered


@pytest.fixture
def order(unity):
    """Makes a replay of a whole real room, from a camera on THOR's axes."""

    def make(position=(-2.5, 1.6, -1), rotation=(30, 200, 0), room="FloorPlan209", **others):
        listed = json.loads((unity.rooms / f"{room}_physics.json").read_text())
        objects = {each.name: each.state() for each in thor.describe_room(listed, room).objects}
        for name, change in others.pop("changes", {}).items():
            objects[name] = objects[name].model_copy(update=change)
        camera = thor.camera_pose(position, rotation).tolist()
        usual = {"objects": objects, "fov_deg": 70, "width": 160, "height": 120}
        return Replay(room=room, camera=camera, **usual | others)

    return make

"""The demo's room: its files, and how its simulator tells of it."""

import hashlib
import json
import shutil
import time
import tomllib

import numpy as np
import pytest
from demo import room as authored

from deixis import codec, geometry
from deixis.clocks import SECOND_NS, HostClock
from deixis.errors import NotFoundError
from deixis.simulator_commands import Load, Move, Reset
from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_agents.runtime.collector import Collector
from deixis_agents.simulators import demo_room, script, wearables
from deixis_agents.simulators.scene import Engine, SimulatedScene
from deixis_server.scenes.rooms import gltf
from tests.support.processes import TOKEN, running, until
from tests.support.shared_data import ROOT

SCRIPT, GLB = script.load_script(), script.load_room_file()
DESCRIBED = demo_room.describe(GLB)
POSES = {each.name: each.pose for each in DESCRIBED.objects}


@pytest.fixture(scope="module")
def room():
    return gltf.read_room(GLB)


def test_the_committed_files_are_what_their_sources_make(room):
    assert len(GLB) < 500_000
    # Not byte for byte: another zlib packs the pictures otherwise.
    fresh = authored.build()
    unhashed = {"objects": {"__all__": {"geometry"}}}
    assert demo_room.describe(fresh).model_dump(exclude=unhashed) == DESCRIBED.model_dump(
        exclude=unhashed
    )
    for ours, theirs in zip(room.objects, gltf.read_room(fresh).objects, strict=True):
        for one, other in zip(ours.surfaces, theirs.surfaces, strict=True):
            np.testing.assert_equal(vars(one), vars(other))
    source = tomllib.loads((ROOT / "ops/demo/script.toml").read_text(encoding="utf-8"))
    cues = json.loads((script._FOLDER / "cues.json").read_text(encoding="utf-8"))
    for line in cues["lines"]:
        del line["start_s"], line["end_s"]
    assert all(cues[key] == source[key] for key in ("stands_at", "objects", "lines"))


def test_the_description_has_the_objects_of_the_file_where_the_file_has_them(room):
    assert POSES.keys() == {each.name for each in room.objects} >= SCRIPT.objects.keys()
    for each in room.objects:
        assert max(geometry.apart(each.pose, POSES[each.name])) < 1e-3
    assert {each.geometry for each in DESCRIBED.objects} == {hashlib.sha256(GLB).hexdigest()}
    assert {name for each in DESCRIBED.objects for name in each.rests_on} < POSES.keys()


class Listener:
    """Runs an engine, and reads what it has sent."""

    def __init__(self):
        self._collector = Collector("scene", HostClock())
        self.engine = Engine(self._collector, DESCRIBED, zero_ns=0)

    def take(self):
        tick, sent = self._collector.tick(declare_all=True), {}
        for batch, payload in zip(tick.header.batches, tick.payloads, strict=True):
            description = tick.header.streams[batch.stream]
            if not batch.count:
                continue
            samples = codec.decode(description, payload, batch.encoding, batch.count, batch.rows)
            rows = samples.arrays["values"]
            if description.ragged:
                rows = np.split(rows, np.cumsum(samples.counts)[:-1])
            if description.units == "json":
                rows = [json.loads(row.tobytes()) for row in rows]
            sent.setdefault(description.name.removeprefix("scene/"), []).extend(rows)
        return sent


def test_the_vacuum_moves_smoothly_is_arranged_where_it_rests_and_ends_at_home():
    assert SCRIPT.length_s % demo_room.ROUND_S == 0
    listener, home, track = Listener(), POSES[demo_room.VACUUM], []
    assert [room["name"] for room in listener.take()["room"]] == ["Demo room"]
    arranged, arrangements = home, []
    for frame in range((demo_room.ROUND_S + 1) * 20):
        listener.engine.draw(frame * SECOND_NS // 20)
        sent = listener.take()
        for arrangement in sent.get("arrangement", []):
            arrangements.append(changes := arrangement.get("changes", {}))
            arranged = changes[demo_room.VACUUM]["pose"] if changes else home
        (moved,) = sent["moves"]
        track.append(moved[0] if len(moved) else arranged)
    assert [list(changes) for changes in arrangements] == [[demo_room.VACUUM], []]
    step_m, step_deg = geometry.apart(track[:-1], track[1:])
    assert (step_m.max() < 0.03, step_deg.max() < 3, track[-1]) == (True, True, home)
    assert step_m.sum() == pytest.approx(3.6, abs=0.01)


def test_it_obeys_move_reset_and_load_and_refuses_what_it_lacks():
    listener, there = Listener(), (1.0, 0.0, 2.0, 0.0, 0.0, 0.0, 1.0)
    listener.take()
    for name in ("red cup", demo_room.VACUUM):
        listener.engine.obey(Move(name=name, pose=there))
    listener.engine.draw(6 * SECOND_NS)
    sent = listener.take()
    moved = {name: {"pose": list(there)} for name in ("red cup", demo_room.VACUUM)}
    assert (sent["arrangement"][-1]["changes"], len(sent["moves"][0])) == (moved, 0)
    listener.engine.obey(Reset())
    assert listener.take() == {"arrangement": [{}]}

    listener.engine.obey(Load(room="Demo room", mocap_origin=there))
    listener.engine.draw(7 * SECOND_NS)
    sent = listener.take()
    assert (sent["room"][0]["mocap_origin"], sent["arrangement"]) == (list(there), [{}])
    assert sent["frame"][0] == pytest.approx(geometry.compose(there, wearables.ROOM))
    for order in (Load(room="Attic"), Move(name="piano", pose=there)):
        with pytest.raises(NotFoundError, match=r"Attic|piano"):
            listener.engine.obey(order)


@pytest.mark.long
def test_a_hub_on_a_new_database_gets_the_room_and_its_geometry_again(start_hub, tmp_path):
    hub = start_hub()
    device = SimulatedScene(hub.url, TOKEN, time.perf_counter_ns())
    agent = Agent(device, AgentSettings("scene", hub.url, TOKEN, tmp_path / "spool"))
    agent.stopping = agent.collector.stopping

    def cup():
        objects = hub.http.get("/scene").json().get("objects", [])
        return next((each["pose"][:3] for each in objects if each["name"] == "red cup"), None)

    def has_geometry():
        return hub.http.get(f"/geometry/{DESCRIBED.objects[0].geometry}").content == GLB

    with running(agent):
        until(lambda: has_geometry() and cup())
        hub.http.post("/scene/move", json={"name": "red cup", "pose": [1, 0, 2]}).raise_for_status()
        hub.kill()
        shutil.rmtree(hub.folder / "data")
        hub.start()
        until(lambda: has_geometry() and cup() == [1, 0, 2])
        hub.http.post("/scene/reset").raise_for_status()
        assert cup() == list(POSES["red cup"][:3])

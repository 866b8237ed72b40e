"""Loading, moving and resetting, in a build and in the Editor."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from deixis import geometry, thor
from deixis.errors import BadInputError, ConflictError, NotFoundError, UnavailableError
from deixis.scene import ObjectState
from deixis_thor.live import LiveRoom
from deixis_thor.settings import ThorSettings
from deixis_thor.simulator import Simulator
from tests.support.processes import Processes, free_port
from tests.support.shared_data import real

LAPTOP, TABLE, STATUE = "Laptop_c535f2bc", "SideTable_08f3eda2", "Statue_7e71d98f"
TILTED = thor.pose((-3, 1.25, -2), (20, 300, -40)).tolist()


def is_at(state, pose):
    distance_m, angle_deg = geometry.apart(state.pose, pose)
    return distance_m < 1e-6 and angle_deg < 1e-4


def test_every_room_is_listed_and_loads_as_its_metadata_has_it(unity, simulator):
    assert simulator.rooms() == [f"FloorPlan{n}" for n in (201, 209, 210, 211, 222, 227)]
    for name in simulator.rooms():
        listed = json.loads((unity.rooms / f"{name}_physics.json").read_text())
        expected = thor.describe_room(listed, name, "thor stand-in (ai2thor 5.0.0)")
        assert (simulator.load(name), simulator.changes) == (expected, {})
    assert simulator.load("FloorPlan209_physics").name == "FloorPlan209"


def test_a_move_stays_what_lay_on_it_falls_and_a_reset_undoes_both(simulator):
    room = simulator.load("FloorPlan209", (1, 0, 2, 0, 0, 0, 1))
    simulator.move(TABLE, TILTED)
    for _ in range(8):
        simulator.poll()
    assert set(simulator.changes) == {TABLE, STATUE}
    assert is_at(simulator.changes[TABLE], TILTED)
    assert abs(simulator.changes[STATUE].pose[1]) < 0.01
    assert (simulator.reset(), simulator.changes) == (room, {})
    assert room.mocap_origin == (1, 0, 2, 0, 0, 0, 1)


def test_what_has_left_the_world_is_absent(simulator):
    simulator.load("FloorPlan209")
    simulator.move(LAPTOP, (0, -2e5, 0, 0, 0, 0, 1))
    assert simulator.changes[LAPTOP].absent


def test_real_events_give_only_what_was_carried_and_not_the_creep_of_the_rest():
    class Played:
        build, scene = "", None

        def __init__(self):
            self.paths = sorted(real("thor/events/FloorPlan201_pickups").glob("*.json"))
            self.event = self

        def step(self, _):
            self.metadata = json.loads(self.paths.pop(0).read_text())

        load = step

        def objects(self):
            return {each["name"]: each for each in self.metadata["objects"]}

    live = LiveRoom(Played())
    live.load("FloorPlan201", None, {})
    live.poll()
    assert live.changes["Watch_59828bb6"].states == {"held": True}
    for _ in range(7):
        live.poll()
    kinds = {name.partition("_")[0] for name in live.changes}
    assert kinds == {"Watch", "CreditCard", "KeyChain", "RemoteControl"}


def test_bad_orders_say_what_to_do_and_change_nothing(unity, simulator):
    with pytest.raises(ConflictError, match="Load one first"):
        simulator.move(LAPTOP, TILTED)
    with pytest.raises(ConflictError, match="Load one first"):
        simulator.reset()
    room = simulator.load("FloorPlan209")
    with pytest.raises(NotFoundError, match=r"no room 'floorplan9'.* such as FloorPlan201"):
        simulator.load("floorplan9")
    with pytest.raises(NotFoundError, match=f"no object 'laptop'. Try {LAPTOP}"):
        simulator.move("laptop", TILTED)
    with pytest.raises(BadInputError, match="is fixed"):
        simulator.move("Television_002818f8", TILTED)
    unity.imitate(lacks="TeleportObject")
    with pytest.raises(ConflictError, match=r"refused TeleportObject \(Invalid action\)"):
        simulator.move(LAPTOP, TILTED)
    simulator.poll()
    assert (simulator.room, simulator.changes, len(unity.starts())) == (room, {}, 1)


def test_only_its_own_thread_may_use_it(unity, simulator):
    with ThreadPoolExecutor() as pool, pytest.raises(ConflictError, match="thread"):
        pool.submit(simulator.rooms).result()
    with pytest.raises(ConflictError, match="with"):
        Simulator(unity.settings()).rooms()


def test_a_new_unity_gets_the_room_and_its_arrangement(unity, simulator):
    given = {
        LAPTOP: ObjectState(pose=TILTED, states={"on": True, "open": True, "openness": 0.5}),
        STATUE: ObjectState(pose=TILTED, absent=True),
    }
    room = simulator.load("FloorPlan209", changes=given)
    changes = simulator.changes
    assert (changes[LAPTOP].states, changes[STATUE].absent) == (given[LAPTOP].states, True)
    assert is_at(changes[LAPTOP], TILTED)
    os.kill(unity.starts()[0]["pid"], signal.SIGKILL)
    with pytest.raises(UnavailableError, match=r"Unity ended while doing Pass \(Killed"):
        simulator.poll()
    simulator.poll()
    assert (simulator.room, simulator.changes, len(unity.starts())) == (room, changes, 2)

    unity.imitate(die="Initialize")
    with pytest.raises(UnavailableError, match="loading FloorPlan227"):
        simulator.load("FloorPlan227")
    unity.imitate()
    simulator.poll()
    assert (simulator.room, simulator.changes) == (room, changes)


@pytest.fixture
def editor(unity):
    """A Simulator, and what presses Play."""
    port = free_port()
    with closing(Processes()) as own, Simulator(ThorSettings(editor_port=port)) as simulator:
        yield simulator, lambda: own.start(unity.path, "--editor", port)


def test_the_editor_keeps_its_socket_and_its_room_through_a_replay(unity, editor, order):
    simulator, play = editor
    play()
    room = simulator.load("FloorPlan209")
    simulator.move(LAPTOP, TILTED)
    changes = simulator.changes
    # The Editor's window is 320x200, whatever is asked.
    asked = [order((-2, 1.6, 1), (25, 70, 10), "FloorPlan227", width=w) for w in (90, 300)]
    pictures = [simulator.replay(each) for each in asked]
    simulator.poll()
    assert (simulator.room, simulator.changes) == (room, changes)
    assert room.build.startswith("Unity Editor")
    with Simulator(unity.settings()) as built:
        for each, picture in zip(asked, pictures, strict=True):
            got, expected = (
                np.array(["", *p.names])[p.arrays(each.width, 120)[2]]
                for p in (picture, built.replay(each))
            )
            assert len(set(expected.flat)) > 3
            assert (got == expected).mean() > 0.98
            assert "from a window of 320x200" in picture.notes[-2]
            assert "coarse" in picture.notes[-1]


def test_the_editor_may_stop_and_play_again(unity, editor, order):
    simulator, play = editor
    process = play()
    simulator.load("FloorPlan209")
    simulator.move(LAPTOP, TILTED)
    process.kill()
    process.wait()
    with pytest.raises(UnavailableError, match=r"hung up while doing Pass. Press Play again"):
        simulator.poll()
    play()
    simulator.poll()
    assert is_at(simulator.changes[LAPTOP], TILTED)
    unity.imitate(blind=True)
    with pytest.raises(UnavailableError, match="AI2THOR_SERVER_SIDE_SCREENSHOT"):
        simulator.replay(order())


def test_an_editor_that_never_plays_and_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as other:
        settings = ThorSettings(editor_port=other.getsockname()[1], load_timeout_s=0.2)
        with Simulator(settings) as simulator, pytest.raises(UnavailableError, match="listen"):
            simulator.rooms()
    with Simulator(settings) as simulator, pytest.raises(UnavailableError, match="Press Play"):
        simulator.rooms()

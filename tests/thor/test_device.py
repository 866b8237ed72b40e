"""The agent's device on a collector of its own, with no hub."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest

from deixis import thor
from deixis.clocks import HostClock
from deixis.simulator_commands import Load, Move, Reset
from deixis.wire import Command
from deixis_agents.runtime.collector import Collector
from deixis_agents.scene import SceneSender
from deixis_thor import device
from tests.support.processes import until

LAPTOP, TABLE, STATUE = "Laptop_c535f2bc", "SideTable_08f3eda2", "Statue_7e71d98f"
POSE = thor.pose((-3, 1.25, -2), (0, 30, 0)).tolist()


class Running:
    def __init__(self):
        self.collector = Collector("thor", HostClock())
        self.sent = []

    def ask(self, order):
        self.collector.commands.hear(Command(id="0" * 8, order=order))
        return self.collector.commands.replies.get(timeout=60)

    def rooms(self):
        return [each for each in self.sent if hasattr(each, "objects")]

    def problem(self):
        return " ".join(self.collector.problems())


@pytest.fixture
def agent(unity, tmp_path, monkeypatch):
    @contextmanager
    def start(first_room=None, saved_file=tmp_path / "room.json"):
        running = Running()
        monkeypatch.setattr(SceneSender, "_add", lambda _, __, each, ___: running.sent.append(each))
        run = device.Thor(unity.settings(), saved_file, first_room)
        thread = threading.Thread(target=run, args=(running.collector,))
        thread.start()
        try:
            yield running
        finally:
            running.collector.stopping.set()
            thread.join()

    return start


def test_it_sends_a_room_once_loaded_then_arrangements_and_nothing_for_a_replay(agent, order):
    with agent() as running:
        offer = until(lambda: running.collector.commands.offered)
        assert (offer.actions, len(offer.rooms)) == (("load", "reset", "move", "replay"), 6)
        assert running.ask(order()).picture.names
        assert "Load one first" in running.ask(Reset()).error
        assert running.sent == []

        origin = (1, 0, 2, 0, 1, 0, 0)
        assert running.ask(Load(room="FloorPlan209", mocap_origin=origin)).error is None
        room, arrangement = running.sent
        assert (room.name, room.mocap_origin, arrangement.changes) == ("FloorPlan209", origin, {})
        running.ask(Move(name=TABLE, pose=POSE))
        assert running.sent[2].changes[TABLE].pose == pytest.approx(POSE)
        assert running.sent[2].changes[STATUE].pose[1] > 0.4
        until(lambda: running.sent[-1].changes[STATUE].pose[1] < 0.01)

        count = len(running.sent)
        assert running.ask(order(room="FloorPlan227")).picture
        assert (len(running.sent), len(running.rooms())) == (count, 1)
        running.ask(Reset())
        assert running.sent[count:] == [room, arrangement]
        assert running.problem() == ""


def test_a_dead_unity_is_shown_and_restarted_with_nothing_lost(unity, agent, monkeypatch):
    with agent("FloorPlan209") as running:
        until(running.rooms)
        running.ask(Move(name=LAPTOP, pose=POSE))
        sent = list(running.sent)
        unity.imitate(exit="start")
        os.kill(unity.starts()[0]["pid"], signal.SIGKILL)
        until(lambda: "OpenGL context" in running.problem())
        assert "OpenGL context" in running.ask(Reset()).error
        unity.imitate()
        until(lambda: "It is running again" in running.problem())
        assert "TeleportObject" in unity.actions(-1)
        monkeypatch.setattr(device, "_SHOWN_S", 0)
        until(lambda: running.problem() == "")
        assert running.sent == sent


def test_a_restart_restores_the_last_room_unless_another_is_named(agent):
    with agent("FloorPlan227") as running:
        until(running.rooms)
        running.ask(Load(room="FloorPlan209", mocap_origin=POSE))
        running.ask(Move(name=LAPTOP, pose=POSE))
        room = running.rooms()[-1]
    with agent("FloorPlan227") as running:
        until(lambda: len(running.sent) == 3)
        assert (running.rooms(), list(running.sent[-1].changes)) == ([room], [LAPTOP])
        assert running.sent[-1].changes[LAPTOP].pose == pytest.approx(POSE)
    with agent("FloorPlan210") as running:
        assert until(running.rooms)[0].name == "FloorPlan210"


@pytest.mark.parametrize(
    ("first_room", "saved", "problem"),
    [("Attic", None, "has no room 'Attic'"), (None, '{"room": ', "cannot be read")],
)
def test_a_first_room_that_fails_is_shown_until_one_is_loaded(
    agent, tmp_path, first_room, saved, problem
):
    if saved:
        (tmp_path / "room.json").write_text(saved)
    with agent(first_room) as running:
        until(lambda: problem in running.problem())
        assert running.sent == []
        assert (running.ask(Load(room="FloorPlan210")).error, running.problem()) == (None, "")


def test_a_room_that_cannot_be_saved_is_still_sent(agent, tmp_path):
    with agent("FloorPlan209", tmp_path / "gone/room.json") as running:
        until(lambda: "a restart would lose" in running.problem())
        assert len(running.rooms()) == 1

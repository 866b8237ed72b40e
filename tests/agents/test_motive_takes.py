"""Motive's own recording follows the sessions, and never another's."""

import pytest

from deixis.wire import Take, TakeNews
from deixis_agents.natnet.device import NatNet
from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.devices import gathering
from tests.support.motives import NoiseStage
from tests.support.processes import running, until

IDLE = TakeNews(recording=None)


def take(number, name="tour"):
    return TakeNews(recording=Take(session=f"{number:08}", name=name, take=number))


@pytest.fixture
def motive():
    with running(SimulatedMotive(NoiseStage())) as started:
        yield started


def agent(motive):
    return gathering(NatNet("127.0.0.1", motive.command_port, False, record_takes=True))


def tell(got, news):
    """And let the agent see a few frames."""
    got.collector.news.take = news
    seen = len(got.frames("frame_info"))
    until(lambda: len(got.frames("frame_info")) > seen + 20)


def test_each_session_is_a_take_of_its_name_even_back_to_back(motive):
    with agent(motive) as got:
        for news in (IDLE, take(1, "Kök, StopRecording\\a:b"), take(2)):
            tell(got, news)
        until(lambda: len(motive.takes) == 2)
        tell(got, IDLE)
        until(lambda: not motive.recording)
        assert not got.problem("take")
    assert motive.takes == ["Kok-StopRecording-a-b-take1", "tour-take2"]


def test_an_agent_that_restarts_in_mid_session_still_stops_the_take(motive):
    with agent(motive) as got:
        tell(got, take(1))
        until(lambda: motive.recording)
    with agent(motive) as got:
        tell(got, take(1))
        tell(got, IDLE)
        until(lambda: not motive.recording)
    assert motive.takes == ["tour-take1"]


def test_a_take_started_in_motive_is_left_running(motive):
    motive.recording = True
    with agent(motive) as got:
        for news in (IDLE, take(1)):
            tell(got, news)
        assert got.problem("already recording")
        tell(got, IDLE)
        assert (motive.recording, got.problem("already recording")) == (True, None)


def test_a_take_that_does_not_start_or_stops_early_is_an_alarm(motive, monkeypatch):
    with agent(motive) as got:
        with monkeypatch.context() as patch:
            patch.setattr(motive, "_obey", lambda *_: True)
            tell(got, take(1))
            until(lambda: got.problem("Live mode"))
        tell(got, take(2))
        until(lambda: motive.recording)
        tell(got, take(2))
        motive.recording = False
        until(lambda: got.problem("stopped early"))

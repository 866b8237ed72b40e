"""Real processes and sockets, checked sample by sample against what the simulator sent."""

import shutil
import sys
import time

import numpy as np
import pytest

from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.motives import NoiseStage
from tests.support.processes import deixis, free_port, running, stream_of, until
from tests.support.shared_data import ROOT
from tests.tiers import long, postgres_first

STAGE = NoiseStage()


def assert_whole(hub, session, first_sent, last_sent):
    """`first_sent` was exposed after Start, and `last_sent` before Stop."""
    assert [stream["gaps"] for stream in session["streams"]] == [[]] * len(session["streams"])
    skeleton = stream_of(session, "skeleton")
    got = hub.arrays(session, skeleton)
    frames = got["frame"].tolist()
    assert frames == list(range(frames[0], frames[0] + skeleton["samples"]))
    assert frames[0] <= first_sent < last_sent <= frames[-1]
    assert got["values"].tobytes() == STAGE.poses(frames).tobytes()
    # One straight line: the outage has left no kink.
    error_ns = skeleton["placement"]["error_ns"]
    misfit_ns = got["time_ns"] - got["frame"] * 10**9 // 120
    assert (skeleton["placement"]["method"], np.ptp(misfit_ns) <= 2 * error_ns) == (
        "device_clock",
        True,
    )


def exposed_by_now(motive):
    return (time.perf_counter_ns() - motive.zero_ns) * 120 // 10**9


@postgres_first
def test_with_the_hub_killed_for_5_s_every_frame_is_read_back_once(start_hub, database_url):
    hub = start_hub(database_url)
    with running(SimulatedMotive(STAGE)) as motive:
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        session_id, first = hub.record(), exposed_by_now(motive) + 2
        time.sleep(2)
        hub.kill()
        time.sleep(5)
        hub.start()
        assert hub.get("/rig")["recording"]["id"] == session_id
        hub.await_live("skeleton")
        time.sleep(2)
        last = exposed_by_now(motive) - 2
        session = hub.finish(session_id)
    assert not session["joined_by_wall_time"]
    assert_whole(hub, session, first, last)


def test_while_postgres_is_down_the_operator_is_told_and_nothing_is_lost(start_hub, postgres):
    hub = start_hub(postgres.new_database())
    with running(SimulatedMotive(STAGE)) as motive:
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        session_id, first = hub.record(), exposed_by_now(motive) + 2
        postgres.stop()
        try:
            until(lambda: not any(stream["live"] for stream in hub.get("/rig")["streams"]))
            assert "Nothing is being stored" in hub.get("/rig")["alarms"][0]
            assert hub.http.get("/sessions").status_code == 503
        finally:
            postgres.start()
        hub.await_live("skeleton")
        last = exposed_by_now(motive) - 2
        assert_whole(hub, hub.finish(session_id), first, last)


def test_a_killed_agent_delivers_its_spool_and_its_downtime_is_a_gap(start_hub):
    hub = start_hub()
    with running(SimulatedMotive(STAGE)) as motive:
        agent = hub.natnet_agent(motive)
        hub.await_live("skeleton")
        session_id = hub.record()
        hub.kill()
        spooled = exposed_by_now(motive) + 60
        time.sleep(3)
        agent.kill()
        agent.wait()
        hub.start()
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        time.sleep(2)
        hub.kill()
        hub.start()
        until(lambda: stream_of(hub.get("/rig"), "skeleton")["gaps"])  # The tile still counts it.
        session = hub.finish(session_id)
    skeleton = stream_of(session, "skeleton")
    got = hub.arrays(session, skeleton)
    (jump,) = np.flatnonzero(np.diff(got["frame"]) != 1)
    assert got["frame"][jump] > spooled
    assert got["values"].tobytes() == STAGE.poses(got["frame"]).tobytes()
    (gap,) = skeleton["gaps"]
    assert (gap["cause"], gap["end_ns"]) == ("agent_restart", got["time_ns"][jump + 1])


def alarms(hub):
    return " ".join(hub.get("/rig")["alarms"])


@pytest.mark.parametrize("wrong", ["copied during the take", long("copied before"), long("new")])
def test_a_hub_on_the_wrong_database_costs_a_take_nothing(start_hub, tmp_path, wrong):
    hub = start_hub()
    right = hub.store
    if wrong == "copied before":
        shutil.copytree(right[1], tmp_path / "wrong")
    with running(SimulatedMotive(STAGE)) as motive:
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        session_id, first = hub.record(), exposed_by_now(motive) + 2
        until(lambda: list(hub.folder.glob("spool-natnet/*/take")))
        hub.kill()
        if wrong == "copied during the take":
            shutil.copytree(right[1], tmp_path / "wrong")
        hub.store = ["--data", tmp_path / "wrong"]
        hub.start()
        until(lambda: '"take, take 1" is not finished' in alarms(hub))
        time.sleep(3)  # It has acknowledged and discarded some by now.
        hub.kill()
        hub.store = right
        hub.start()
        hub.await_live("skeleton")
        until(lambda: "another database" not in alarms(hub))
        last = exposed_by_now(motive) - 2
        session = hub.finish(session_id)
    assert_whole(hub, session, first, last)


@pytest.mark.long
def test_a_trial_restore_on_the_hubs_port_costs_a_take_nothing(start_hub, tmp_path):
    """The backup is made during the take, and the agent is restarted with the copy running."""
    hub = start_hub()
    right, copy = hub.store, ["--data", tmp_path / "trial"]
    with running(SimulatedMotive(STAGE)) as motive:
        agent = hub.natnet_agent(motive)
        hub.await_live("skeleton")
        session_id, first = hub.record(), exposed_by_now(motive) + 2
        assert deixis("backup", tmp_path / "backup", *right).returncode == 0
        assert deixis("restore", tmp_path / "backup", *copy).returncode == 0
        hub.kill()
        hub.store = copy
        hub.start()
        until(lambda: '"take, take 1" is not finished' in alarms(hub))
        time.sleep(3)
        stopped = exposed_by_now(motive) - 2
        agent.terminate()
        agent.wait()
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        resumed = exposed_by_now(motive) + 2
        until(lambda: '"take, take 1" is not finished' in alarms(hub))
        time.sleep(3)
        hub.kill()
        hub.store = right
        hub.start()
        hub.await_live("skeleton")
        until(lambda: "another database" not in alarms(hub))
        last = exposed_by_now(motive) - 2
        session = hub.finish(session_id)
    skeleton = stream_of(session, "skeleton")
    got = hub.arrays(session, skeleton)
    assert {*range(first, stopped), *range(resumed, last)} <= set(got["frame"].tolist())
    assert (np.diff(got["frame"]) > 0).all()
    assert got["values"].tobytes() == STAGE.poses(got["frame"]).tobytes()
    assert [gap["cause"] for gap in skeleton["gaps"]] == ["agent_restart"]


def test_an_agent_with_an_unfinished_take_captures_though_a_hub_refuses_it(start_hub):
    hub = start_hub()
    folder = hub.folder / "spool-natnet"
    (folder / "aaaaaaaa").mkdir(parents=True)
    (folder / "database").write_text("aaaaaaaa")
    (folder / "aaaaaaaa" / "take").write_text("pilot, take 1")
    agent = hub.agent(
        "natnet",
        "--server",
        "127.0.0.1",
        "--command-port",
        free_port(),
        "--unicast",
        DEIXIS_TOKEN="of-another-hub",
    )

    def spooled_ticks():
        return sum(path.read_bytes().count(b'{"run":') for path in folder.glob("*/*.ticks"))

    until(lambda: agent.poll() is not None or spooled_ticks() > 15)
    assert agent.poll() is None


def test_a_whole_device_fits_one_small_file_and_leaves_cleanly(start_hub, processes, tmp_path):
    hub = start_hub()
    example = ROOT / "docs/examples/disk_agent.py"
    agent = processes.start(sys.executable, example, cwd=tmp_path, DEIXIS_HUB=hub.url)
    hub.await_live("disk")
    session_id = hub.record()
    until(lambda: hub.get(f"/sessions/{session_id}")["streams"][0]["samples"] >= 5)
    agent.terminate()
    assert agent.wait() == 0
    assert list(tmp_path.glob("deixis-spool/disk/*/*.ticks")) == []
    time.sleep(0.2)
    session = hub.finish(session_id)
    (stream,) = session["streams"]
    assert hub.arrays(session, stream)["values"].min() > 0
    assert [gap["cause"] for gap in stream["gaps"]] == ["ended"]

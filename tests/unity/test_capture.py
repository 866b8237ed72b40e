"""The components on the stubs, against the real hub: nothing is lost, and faults are named."""

import signal
import statistics

import numpy as np
import pytest

from deixis.timecode import NTSC, RATES, Label
from deixis.wire import Tick
from deixis_agents.runtime.segments import SpoolSegment
from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.motives import NoiseStage
from tests.support.processes import free_port, running, stream_of, until
from tests.unity import rooms
from tests.unity.ticks import batches
from tests.unity.watching import KINDS, problems, run_on


def arrays(hub, session):
    return {kind: hub.arrays(session, stream_of(session, kind)) for kind in KINDS}


def spooled(tmp_path):
    paths = sorted(tmp_path.glob("deixis-spool/unity/*/*.ticks"))
    return [Tick.from_bytes(m) for path in paths for m in SpoolSegment(path, new=False).messages()]


@pytest.mark.long
def test_a_killed_hub_and_a_killed_app_lose_nothing(start_hub, play, tmp_path):
    hub = start_hub()
    app = play(hub.url, rooms.one_cube)
    hub.await_live(*KINDS)
    session_id = hub.record()
    first = run_on(app)
    # As when a cable is pulled: nothing closes, and nothing answers.
    hub.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: app.said("No connection to the hub"))
    finally:
        hub.process.send_signal(signal.SIGCONT)
    hub.kill()
    run_on(app)
    hub.start()
    hub.await_live(*KINDS)
    hub.kill()
    run_on(app, 60)
    app.kill()
    last = max(b.arrays["engine_frame"].max() for b in batches(spooled(tmp_path), "frame"))

    hub.start()
    app = play(hub.url, rooms.one_cube)
    hub.await_live(*KINDS)
    closed_after = run_on(app)
    app.quit()
    session = hub.finish(session_id)
    assert spooled(tmp_path) == []
    found = arrays(hub, session)
    counted = found["scene_frame"]["engine_frame"]
    before, after = np.split(counted, np.flatnonzero(np.diff(counted) != 1) + 1)
    assert before[0] <= first
    assert (before[-1], after[0]) == (last, 1)
    assert after[-1] >= closed_after
    weights = (1 / (counted[:, None] + np.arange(70))).astype(np.float32)
    assert found["face"]["values"].tobytes() == weights.tobytes()
    for kind in ("head_pose", "gaze", "face"):
        assert (found[kind]["time_ns"] == found["scene_frame"]["time_ns"]).all()


def test_head_eyes_and_face_are_in_the_headsets_axes_with_their_validity(start_hub, play):
    hub = start_hub()
    app = play(hub.url, rooms.one_cube, refuses=True)
    until(
        lambda: "Eye tracking is off" in problems(hub) and "Face tracking is off" in problems(hub)
    )
    assert "gaze" not in [stream["kind"] for stream in hub.get("/rig")["streams"]]
    app.allow()
    app.place(name="Head", euler=(30, 0, 0))
    app.look(euler=(0, 90, 0))
    hub.await_live(*KINDS)
    until(lambda: "tracking is off" not in problems(hub))
    session_id = hub.record()
    run_on(app)
    app.pause(paused=True)
    paused_at = app.frame_count()
    until(lambda: not any(s["live"] for s in hub.get("/rig")["streams"] if s["kind"] == "face"))
    app.lose_tracking()
    app.pause(paused=False)
    run_on(app, 120)
    # The survey allocates by the clock, so in most frames while a busy machine slows the app.
    until(lambda: statistics.median(app.allocations()) == 0)
    session = hub.finish(session_id)
    found = arrays(hub, session)
    head, gaze, face, frame = (found[kind] for kind in KINDS[:4])

    # Looking 30 degrees down is a negative turn about OpenXR's x.
    down = np.radians(-30) / 2
    assert head["values"][0] == pytest.approx(
        [0.5, 1.5, -0.25, np.sin(down), 0, 0, np.cos(down)], abs=1e-6
    )
    rays = [[-0.03, 0, -0.01, 1, 0, 0], [0.03, 0, -0.01, 1, 0, 0]]
    assert gaze["values"][0] == pytest.approx(np.array(rays), abs=1e-6)
    assert (gaze["confidence"][0].tolist(), face["confidence"][0].tolist()) == (
        [0.5, 1],
        [0.25, 0.75],
    )
    assert (frame["fov_deg"][0], frame["size_px"][0].tolist()) == (96.5, [640, 480])
    assert (frame["timecode"] == -1).all()

    tracked = frame["engine_frame"] <= paused_at
    assert (np.diff(frame["engine_frame"]) == 1).all()
    assert (head["valid"] == tracked).all()
    assert (gaze["valid"] == np.c_[np.ones(len(tracked)), tracked]).all()
    assert (np.isnan(gaze["values"][:, 1]).all(axis=1) == ~tracked).all()
    assert (np.isnan(face["values"]).all(axis=1) == ~tracked).all()
    assert "app_paused" in [gap["cause"] for gap in stream_of(session, "head_pose")["gaps"]]


@pytest.mark.long
def test_frames_carry_the_hubs_drop_frame_timecode(start_hub, play):
    hub, rate = start_hub(), RATES["29.97df"]
    app = play(hub.url, rooms.one_cube, "en-US")
    timecode = (rate, Label(10, 7, 0, 2))
    with running(SimulatedMotive(NoiseStage(), rate_hz=120 * NTSC, timecode=timecode)) as motive:
        hub.natnet_agent(motive)
        hub.await_live("timecode", *KINDS)
        session_id = hub.record()
        run_on(app, 250)
        session = hub.finish(session_id)
    frames, source = (
        hub.arrays(session, stream_of(session, k)) for k in ("scene_frame", "timecode")
    )
    labels, time_ns = frames["timecode"][-100:], frames["time_ns"][-100:]
    # Without drop frame they would be 1,094 frames off.
    true = source["frame"][np.searchsorted(source["time_ns"], time_ns) - 1]
    assert np.median(np.abs(rate.counts(labels) - true)) == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hub": "ftp://127.0.0.1"}, "is not a hub's address"),
        ({"hub": "127.0.0.1:port"}, "is not a hub's address"),
        ({"token": "nyckel-å"}, "token is missing or garbled"),
        ({"agentName": "../up"}, "cannot name an agent"),
        ({"spoolGb": 0}, "Raise Spool Gb"),
        ({"spoolFolder": "/dev/null/spool"}, "set another Spool Folder"),
        ({}, "Start it, or correct Hub"),
    ],
)
def test_a_bad_setting_is_named_in_the_console(play, settings, words):
    app = play(f"127.0.0.1:{free_port()}", rooms.one_cube, **settings)
    until(lambda: app.said(words))
    run_on(app, 5)
    app.quit()
    assert len(app.said(words)) == 1


def test_a_refused_agent_is_told_why_and_keeps_its_spool(start_hub, play, tmp_path):
    hub = start_hub()
    app = play(hub.url, rooms.one_cube, token="wrong")
    until(lambda: app.said("refused the token"))
    app.quit()
    assert spooled(tmp_path)[-1].header.closing
    first = play(hub.url, rooms.one_cube, spoolFolder=str(tmp_path / "other"))
    hub.await_live(*KINDS)
    app = play(hub.url, rooms.one_cube)
    until(lambda: app.said("An agent named unity is already connected"))
    assert first.log == []

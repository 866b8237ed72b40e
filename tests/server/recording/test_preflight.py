"""The preflight reports each fault before Record, and within 2 s during a recording."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from deixis.calibration import PoorCalibrationError
from deixis.rig import Rig
from deixis_server.recording.preflight import signals
from tests.support import heads
from tests.support.bench import Bench
from tests.support.lab import Card, Generator, Glove, Headset, Mocap, begin
from tests.tiers import postgres_first


def whole_rig(database, rig=None):
    bench = Bench(database, rig)
    tentacle = Generator()
    devices = {
        "mocap": Mocap(tentacle),
        "card": Card(tentacle, latency_ms=20),
        "headset": Headset(late_ms=30),
        "glove": Glove(),
    }
    for name, device in devices.items():
        bench.add_agent(name, device)
    return bench, SimpleNamespace(tentacle=tentacle, **devices)


def short_of_disk(_lab, patch):
    patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20e6))


def setting(device, name, value):
    return lambda lab, patch: patch.setattr(getattr(lab, device), name, value)


FAULTS = {
    "silent": (setting("glove", "silent", True), "no_samples", "No samples from fingers/left"),
    "frozen gaze": (
        setting("headset", "gaze", lambda _: (0, 0, -1)),
        "frozen",
        "headset/gaze is frozen",
    ),
    "no eyes": (setting("headset", "eyes_open", False), "frozen", "no valid eye"),
    "frozen body": (setting("mocap", "frozen", True), "frozen", "mocap/skeleton/Main is frozen"),
    "frozen fingers": (setting("mocap", "fingers_frozen", True), "frozen_fingers", "left fingers"),
    "clipping": (
        setting("card", "sound", lambda t: 2 * np.sin(900 * t)),
        "clipping",
        "Turn its gain down",
    ),
    "dead": (
        setting("card", "sound", lambda t: 0.01 + 2e-5 * np.sin(900 * t)),
        "dead_microphone",
        "main (channel 1)",
    ),
    "no timecode": (setting("tentacle", "on", False), "no_timecode", "battery and cable"),
    "disagreeing": (
        setting("card", "generator", Generator(start=(11, 0, 0, 0))),
        "timecode_disagrees",
        "3600.0 s ahead",
    ),
    "recentred": (
        setting("headset", "room", heads.ROOM @ heads.transform((0.04, 0, 0), (0, 0, 0))),
        "calibration_off",
        "recentred",
    ),
    "lossy": (setting("mocap", "lost", range(0, 10**6, 3)), "losing", "is losing 3"),
    "slowed": (setting("glove", "keeps", 20), "losing", "has slowed from 50 to"),
    "disk": (short_of_disk, "disk", "more minutes"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_mid_session_is_an_alarm_within_2_s_and_is_stored(sqlite, monkeypatch, fault):
    spoil, code, words = FAULTS[fault]
    bench, lab = whole_rig(sqlite)
    bench.calibrate(4)
    bench.watching = True
    session, _ = begin(bench, after_s=0.5)
    bench.run(1)
    assert bench.findings() == {}
    with monkeypatch.context() as patch:
        spoil(lab, patch)
        bench.run(1.9)
        assert any(words in alarm for alarm in bench.preflight.report().alarms)
    bench.run(3.5)
    assert code not in {found for found, _ in bench.findings()}
    bench.watching = False
    stored = next(each for each in bench.finish(session).timeline.findings if each.code == code)
    assert 1e9 < stored.start_ns < 3e9 < stored.end_ns < 6.5e9
    assert not stored.preflight


@postgres_first
def test_what_stood_at_record_is_stored_and_outlasts_a_hub_restart(database):
    expected = {
        "mocap": {},
        "card": {},
        "headset": {},
        "glove": {"streams": [{"name": "fingers/right"}]},
    }
    bench, _ = whole_rig(database, Rig(agents=expected))
    bench.watching = True
    session, _ = begin(bench)
    bench.run(1)
    bench.kill_hub()
    bench.start_hub()
    bench.calibrate(4)
    bench.run(1)
    findings = bench.finish(session).timeline.findings
    assert {(f.code, f.subject, f.preflight, f.end_ns is None) for f in findings} == {
        ("no_samples", "glove", True, True),
        ("no_calibration", "main", True, False),
        ("hub_outage", "", False, False),
    }
    bench.kill_hub()
    bench.start_hub()
    bench.run(2)
    assert [each.state for each in bench.preflight.report().headsets] == ["calibrated"]


def test_a_lab_without_timecode_is_warned_once_unless_it_says_so(sqlite):
    for checks, expected in (({}, [("no_timecode", "warning")]), ({"timecode": False}, [])):
        bench = Bench(sqlite, Rig(checks=checks))
        bench.add_agent()
        bench.run(2)
        report = bench.preflight.report()
        assert ([(f.code, f.severity) for f in report.findings], report.alarms) == (expected, [])


def test_a_stream_may_rest_and_gloves_may_be_required(sqlite):
    agents = {name: {} for name in ("card", "glove")}
    agents["mocap"] = {"streams": [{"name": "skeleton/Main", "gloves": True}]}
    agents["headset"] = {"streams": [{"name": "gaze", "may_rest": True}]}
    bench, lab = whole_rig(sqlite, Rig(agents=agents, checks={"calibration": False}))
    lab.headset.gaze, lab.mocap.fingers_frozen = lambda _: (0, 0, -1), True
    bench.run(3)
    left, right = bench.findings().values()
    assert ("do not move" in left, "are not streamed" in right) == (True, True)


def test_a_stream_that_is_announced_and_sends_nothing_is_an_alarm_and_never_green(sqlite):
    bench = Bench(sqlite)
    bench.add_agent("glove", Glove()).device.silent = True
    bench.start()
    bench.run(0.2)
    report = bench.preflight.report()
    assert report.alarms == ["glove: No samples from fingers/left. Check the device."]
    assert not report.streams[0].live


def test_a_silent_glove_is_flagged_and_an_idle_event_stream_is_not(sqlite):
    bench = Bench(sqlite)
    agent = bench.add_agent("glove", Glove())
    agent.collector.open_json("keys", "keys")
    session, _ = begin(bench)
    bench.run(2)
    agent.device.silent = True
    bench.run(3)
    assert {s.name: s.live for s in bench.preflight.report().streams} == {
        "glove/fingers/left": False,
        "glove/keys": True,
    }
    bench.finish(session)
    assert bench.gaps(session, "glove/fingers/left") == [(2, 5, "device_silent")]
    assert bench.gaps(session, "glove/keys") == []


def test_a_check_that_fails_is_shown_and_stops_nothing(sqlite, monkeypatch):
    bench, _ = whole_rig(sqlite)
    monkeypatch.setattr(signals, "_frozen", lambda *_: 1 / 0)
    bench.watching = True
    session, _ = begin(bench)
    assert "division by zero" in bench.findings()["preflight_failed", ""]
    bench.run(1)
    assert bench.finish(session).session.state == "complete"


@pytest.mark.parametrize(("round_trip_ms", "refused"), [(10, False), (40, True)])
def test_slow_clock_probes_do_not_pass_for_a_headsets_latency(sqlite, round_trip_ms, refused):
    bench = Bench(sqlite)
    bench.add_agent("mocap", Mocap(Generator()))
    bench.add_agent("headset", Headset(late_ms=30)).probe_delay_ns = round_trip_ms * 10**6
    if refused:
        with pytest.raises(PoorCalibrationError, match=r"known only to 2\d ms.* for headset/"):
            bench.calibrate(4)
    else:
        found = bench.calibrate(4).alignment
        assert 4e6 < abs(found.latency_ns - 30e6) < found.latency_error_ns


def test_a_clock_step_before_the_movement_does_not_widen_a_calibration(sqlite):
    bench, lab = whole_rig(sqlite)
    bench.run(3)
    lab.headset.clock_ns += 50 * 10**6
    bench.run(2.5)
    found = bench.calibrate(4).alignment
    assert abs(found.latency_ns - 30e6) < found.latency_error_ns < 1e6

"""The precision of times over real sockets."""

import io
import json
import re
import time
import zipfile
from xml.etree import ElementTree

import libltc
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from deixis import geometry
from deixis.timecode import RATES, Label
from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, deixis, running, until

pytestmark = pytest.mark.alone
LATER_PART = {"start": 1, "end": 4}


@pytest.mark.timeout(300)
def test_the_simulated_rig_lands_on_one_timeline(start_hub):
    hub = start_hub(None, "--demo")
    until(lambda: [each["state"] for each in hub.get("/rig")["headsets"]] == ["calibrated"])
    checked = until(lambda: (r := deixis("rig", "check", "--hub", hub.url)).returncode == 0 and r)
    assert re.search(r"Timecode: locked.*Headset of main: calibrated.*Ready", checked.stdout, re.S)
    session_id = hub.record("Tour")
    until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > 5)
    session = hub.finish(session_id)
    streams = {stream["name"].partition("-")[2]: stream for stream in session["streams"]}

    def read(name, **options):
        return hub.arrays(session, streams[name], **options)

    # Every device's frame n happens n periods after one instant, which mocap's frames give.
    mocap = read("motive/frame_info")
    zero_ns = np.median(mocap["time_ns"] - mocap["frame"] * 1e9 / 120)
    assert mocap["flags"][-1] & 1, "Motive records too"
    first = RATES["30"].count(Label(10, 0, 0, 0))
    rates = {"motive/skeleton/main": 120, "headset/gaze": 72, "gloves/hand/left": 60}
    timecodes = {f"{agent}/timecode": 30 for agent in ("motive", "voices", "mtc")}
    for name, rate_hz in (rates | timecodes).items():
        got, bound_ns = read(name), streams[name]["placement"]["error_without_latency_ns"]
        worst_ns = np.abs(got["time_ns"] - zero_ns - got["frame"] % first * 1e9 / rate_hz).max()
        print(f"{name}: off by {worst_ns / 1e6:.2f} of {bound_ns / 1e6:.2f} ms")
        assert worst_ns < bound_ns + streams["motive/frame_info"]["placement"]["error_ns"]
        assert worst_ns < 1e6 or name == "mtc/timecode"
    # libltc finds each frame in the resampled audio where mocap says that it began.
    audio = streams["voices/microphones"]
    assert audio["description"]["speakers"] == ["main", "interlocutor", None]
    base = f"/sessions/{session_id}"
    wav = hub.http.get(f"{base}/streams/{audio['id']}.wav", params={"rate": 48_000, **LATER_PART})
    heard = libltc.decode(soundfile.read(io.BytesIO(wav.content))[0][:, 2], 1600)[1:]
    assert len(heard) > 85
    for label, sample, *_ in heard:
        due_ns = zero_ns + (RATES["30"].count(label) - first) * 1e9 / 30
        assert 1e9 + sample * 1e9 / 48_000 == pytest.approx(due_ns, abs=1e5)

    # The gloves' fingers come two ways, and meet in the room.
    common = {"rate": 60, "space": "mocap", "bones": "global", **LATER_PART}
    body, hand = read("motive/skeleton/main", **common), read("gloves/hand/left", **common)
    assert (str(hand["coordinate_frame"]), str(body["bone_space"])) == (
        "motive, right-handed, y up",
        "global",
    )
    bones, nodes = (
        streams[n]["description"]["items"] for n in ("motive/skeleton/main", "gloves/hand/left")
    )
    fingertips = (
        body["values"][:, bones.index("LIndex3")],
        hand["values"][:, nodes.index("IndexDistal")],
    )
    assert (len(bones), geometry.apart(*fingertips)[0].max() < 0.002) == (51, True)

    label = session["timecode"][0]["last"][:-2] + "00"
    url = f"{base}/streams/{streams['headset/face']['id']}.parquet"
    table = pq.read_table(
        io.BytesIO(hub.http.get(url, params={"end": label, "timecode": True}).content)
    )
    assert label[:8] > table["timecode_label"][-1].as_py()[:8] > "10:00"
    assert "JawDrop" in table.column_names
    with zipfile.ZipFile(io.BytesIO(hub.http.get(f"{base}/export.zip").content)) as archive:
        assert json.loads(archive.read("sync.json")) == hub.get(f"{base}/sync")
        texts = {each.text for each in ElementTree.fromstring(archive.read("sync.svg")).iter()}
    assert {"simulated-headset/gaze", "Error bound, ms"} < texts


def test_an_agent_that_asks_gets_the_running_timecode_and_its_copy_is_only_a_label(
    start_hub, tmp_path
):
    hub, readings = start_hub(), []

    def unity(collector):
        frames = collector.open_json("frames", "scene")
        while not collector.stopping.wait(0.02):
            now_ns = time.perf_counter_ns()
            if (reading := collector.news.timecode(now_ns)) and reading.locked:
                frames.add_json(str(reading))
                readings.append((now_ns, reading))

    rate, start = RATES["25"], Label(23, 59, 55, 0)
    agent = Agent(unity, AgentSettings("unity", hub.url, TOKEN, tmp_path / "spool"))
    agent.stopping = agent.collector.stopping
    with (
        running(SimulatedMotive(NoiseStage(), rate_hz=100, timecode=(rate, start))) as motive,
        running(agent),
    ):
        hub.natnet_agent(motive)
        until(lambda: len(readings) > 100 and readings[-1][1].label.hours == 0)
        report = hub.get("/rig")["timecode"]
    assert (report["source"], report["comparisons"]) == ("natnet/timecode", [])
    errors_ns = [
        ((rate.count(r.label) - rate.count(start)) % rate.frames_per_day + r.fraction)
        * rate.period_ns
        - (ns - motive.zero_ns)
        for ns, r in readings
    ]
    assert np.median(np.abs(errors_ns)) < 1e6

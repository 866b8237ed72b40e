"""The whole rig over real sockets, and the commands that describe, start and check it."""

import io
import json
import os
import re
import signal
import sys
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import libltc
import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from deixis import geometry
from deixis.rig import load_rig
from deixis.timecode import RATES, Label
from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.commands import deixis_in_process
from tests.support.motives import NoiseStage
from tests.support.processes import DEIXIS, TOKEN, deixis, free_port, running, until
from tests.support.shared_data import ROOT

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
        got, placement = read(name), streams[name]["placement"]
        worst_ns = np.abs(got["time_ns"] - zero_ns - got["frame"] % first * 1e9 / rate_hz).max()
        print(f"{name}: off by {worst_ns / 1e6:.2f} of {placement['error_ns'] / 1e6:.2f} ms")
        assert (
            worst_ns < placement["error_ns"] + streams["motive/frame_info"]["placement"]["error_ns"]
        )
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


def test_the_written_rig_file_is_valid_with_every_device_switched_on(tmp_path):
    path = tmp_path / "rig.toml"
    assert deixis("rig", "init", cwd=tmp_path).returncode == 0
    assert "File exists" in deixis("rig", "init", cwd=tmp_path).stderr
    path.write_text(re.sub(r'^( *)# (\[|\{|\w+ = ["\[{])', r"\1\2", path.read_text(), flags=re.M))
    commands = deixis("rig", "start", "--dry-run", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[2] for line in commands] == [
        agent.type for agent in load_rig(path).agents.values()
    ]
    assert len(commands) == 7
    assert (
        "--host-api=WASAPI --speaker=1=main --speaker=2=interlocutor --timecode-channel=3"
        in commands[1]
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('type = "natnet"\noptions = {sever = "x"}', "has 'sever', but natnet takes .*server"),
        ('type = "headset"\noptions = {port = "COM3"}', "agents.a.options.*--port"),
        ('type = "headset"\noptions = {port = false}', "agents.a.options.*port"),
        ('type = "headset"\npc = "Other"', "Give --pc one of these: Other"),
        ("latency_ms = 3", "No agent .* has a type"),
        ('latency_ms = "3 ms"', "latency_ms"),
    ],
)
def test_a_rig_that_cannot_start_says_why_in_one_line(tmp_path, table, cause):
    (tmp_path / "rig.toml").write_text(f"[agents.a]\n{table}")
    result = deixis_in_process("rig", "start", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert re.search(cause, result.stderr)


def test_one_command_runs_a_pcs_agents_restarts_them_and_stops_them(start_hub, processes, tmp_path):
    rig = tmp_path / "rig.toml"
    with running(SimulatedMotive(NoiseStage())) as motive:
        rig.write_text(f"""
            checks = {{ timecode = false }}
            agents.elsewhere = {{ type = "gloves", pc = "other" }}
            [agents.quest]
            type = "headset"
            pc = "LAB-1"
            options.port = {free_port()}
            [agents.mocap]
            type = "natnet"
            options = {{ command_port = {motive.command_port}, record_takes = true }}
            streams = [{{ name = "skeleton/Ada" }}]
        """)
        hub = start_hub(None, "--rig", rig)
        launcher = processes.start(
            DEIXIS, "rig", "start", "--pc", "lab-1", cwd=tmp_path, DEIXIS_HUB=hub.url
        )

        def children():
            return Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()

        def connected():
            return [agent["name"] for agent in hub.get("/rig")["agents"] if agent["connected"]]

        until(lambda: connected() == ["mocap", "quest"])
        until(lambda: any("Nothing arrives" in alarm for alarm in hub.get("/rig")["alarms"]))
        result = deixis("rig", "check", rig, "--json", "--hub", hub.url)
        subjects = {finding["subject"] for finding in json.loads(result.stdout)["findings"]}
        assert (result.returncode, subjects) == (1, {"quest", "elsewhere"})
        assert "sending its pose" in deixis("rig", "calibrate", "--hub", hub.url).stderr

        session_id = hub.record("Hall tour")
        until(lambda: motive.takes == ["Hall-tour-take1"])
        killed = children()
        for pid in killed:
            os.kill(int(pid), signal.SIGKILL)
        until(lambda: not connected())
        until(lambda: connected() == ["mocap", "quest"])
        hub.await_live("skeleton")
        hub.finish(session_id)
        until(lambda: not motive.recording)
        restarted = children()
        launcher.terminate()
        assert launcher.wait() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in restarted)


def test_timecode_is_written_and_read_from_the_command_line(tmp_path):
    path = tmp_path / "ltc.wav"
    flags = [
        "--start",
        "10:00:59;29",
        "--rate",
        "29.97df",
        "--seconds",
        1,
        "--user-bits",
        "20261225",
    ]
    assert deixis("timecode", "write", path, *flags).returncode == 0
    mono = soundfile.read(path)[0]
    soundfile.write(path, np.column_stack([0 * mono, mono]), 48_000, "PCM_24")
    found = json.loads(deixis_in_process("timecode", "read", path, "--channel", 2, "--json").stdout)
    assert (found["rate"], found["drop_frame"], len(found["frames"])) == ("30000/1001", True, 29)
    assert found["frames"][1] == {
        "timecode": "10:01:00;02",
        "sample": 1602,
        "user_bits": "20261225",
    }
    assert "10:00:59;29 to 10:01:00;29" in deixis_in_process("timecode", "read", path).stdout
    for arguments, cause in (
        ([path, "--channel", 1], "no LTC on channel 1"),
        ([path, "--channel", 0], "channels 1 to 2, not 0"),
        ([tmp_path], "Cannot read"),
        ([__file__], "not readable as audio"),
    ):
        result = deixis_in_process("timecode", "read", *arguments)
        assert (result.returncode, cause in result.stderr, result.stderr.count("\n")) == (
            1,
            True,
            1,
        )


def test_the_example_sender_is_timed_by_its_own_clock(start_hub, processes):
    hub, port = start_hub(), free_port()
    hub.agent("headset", "--port", port)
    processes.start(sys.executable, ROOT / "docs/examples/osc_sender.py", port)
    hub.await_live("head_pose")
    session_id = hub.record()
    until(lambda: hub.get("/rig")["recording"]["elapsed_s"] > 1)
    (stream,) = hub.finish(session_id)["streams"]
    assert (stream["placement"]["method"], stream["wearer"]) == ("device_clock", "main")

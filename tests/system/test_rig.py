"""The commands that describe, start and check a rig."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from deixis.rig import load_rig
from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.commands import deixis_in_process
from tests.support.motives import NoiseStage
from tests.support.processes import DEIXIS, deixis, free_port, running, until
from tests.support.shared_data import ROOT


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
            lists = Path(f"/proc/{launcher.pid}/task").glob("*/children")
            return [pid for path in lists for pid in path.read_text().split()]

        def connected():
            return [agent["name"] for agent in hub.get("/rig")["agents"] if agent["connected"]]

        until(lambda: connected() == ["mocap", "quest"])
        until(lambda: any("Nothing arrives" in alarm for alarm in hub.get("/rig")["alarms"]))
        result = deixis("rig", "check", rig, "--json", "--hub", hub.url)
        subjects = {finding["subject"] for finding in json.loads(result.stdout)["findings"]}
        assert (result.returncode, subjects) == (1, {"quest", "elsewhere"})
        rig.write_text(f'hub = "{hub.url}"\n{rig.read_text()}')
        assert "mocap/skeleton/Ada" in deixis("rig", "check", cwd=tmp_path).stdout
        assert "sending its pose" in deixis("rig", "calibrate", cwd=tmp_path).stderr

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
        assert len(restarted := children()) == 2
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

"""A Unity that is missing, dies or hangs, and a machine that cannot run one."""

import hashlib
import http.server
import io
import plistlib
import select
import socket
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from functools import partial

import pytest

from deixis.errors import BadInputError, UnavailableError
from deixis_thor import ai2thor_imports
from deixis_thor.settings import ThorSettings, read_settings
from deixis_thor.simulator import Simulator
from tests.support.processes import environment, until
from tests.support.stand_in import is_running

FOR_EVER = {"step_timeout_s": 1e6, "load_timeout_s": 1e6}


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"exit": "start"}, r"ended while starting \(code 1: Failed to create an OpenGL context\)"),
        ({"die": "GetScenesInBuild"}, r"ended while starting \(Killed"),
        ({"die": "Pass"}, r"ended while doing Pass \(Killed.*Player.log"),
        ({"garble": "Pass"}, "failed while doing Pass .* a build of AI2-THOR 5.0.0"),
        ({"lacks": "Initialize"}, r"failed while starting \(Invalid action\)"),
    ],
)
def test_a_failure_is_told_without_waiting_for_a_timeout(unity, faults, message):
    unity.imitate(**faults)
    with Simulator(unity.settings(**FOR_EVER)) as simulator:
        with pytest.raises(UnavailableError, match=message) as raised:
            simulator.poll()
        assert (unity.running(), "\n" in str(raised.value)) == ([], False)


@pytest.mark.parametrize(
    ("moment", "limit", "message"),
    [
        ("start", "load_timeout_s", "0.5 s while starting.*--load-timeout"),
        ("Pass", "step_timeout_s", "0.5 s while doing Pass.*--timeout"),
    ],
)
def test_a_hung_unity_is_ended(unity, moment, limit, message):
    unity.imitate(hang=moment)
    with Simulator(unity.settings(**FOR_EVER | {limit: 0.5})) as simulator:
        with pytest.raises(UnavailableError, match=message):
            simulator.poll()
        assert unity.running() == []


def test_waiting_for_a_dead_unity_does_not_spin(unity, simulator, monkeypatch):
    simulator.poll()
    unity.imitate(die="Pass")
    waits, real_select = [], select.select

    def counted(readers, *others):
        ready = real_select(readers, *others)
        waits.append(bool(ready[0]))
        return ready

    monkeypatch.setattr(select, "select", counted)
    with pytest.raises(UnavailableError, match="ended"):
        simulator.poll()
    # A pipe at its end would be ready at once, over and over.
    assert set(waits) == {False}


def test_stopping_cuts_a_wait_short(unity):
    unity.imitate(hang="Reset")
    stopping = threading.Event()
    stopper = threading.Thread(
        target=lambda: until(lambda: len(unity.log()) > 2) and stopping.set()
    )
    stopper.start()
    simulator = Simulator(unity.settings(**FOR_EVER), stopping)
    with simulator, pytest.raises(UnavailableError, match="Stopped while starting"):
        simulator.rooms()
    stopper.join()


def test_what_a_launching_script_started_is_ended_too(unity, tmp_path):
    script = tmp_path / "launch"
    script.write_text(f'#!/bin/sh\n"{unity.path}" "$@" &\nwait\n')
    script.chmod(0o755)
    with Simulator(replace(unity.settings(), executable=script)) as simulator:
        simulator.rooms()
        (pid,) = unity.running()
    until(lambda: not is_running(pid))


def test_it_opens_no_socket_prunes_no_build_and_gives_unity_no_token(unity, order, monkeypatch):
    releases = [unity.folder.parent / f"home/.ai2thor/releases/thor-{n}" for n in range(6)]
    for folder in releases:
        folder.mkdir(parents=True)
    monkeypatch.setenv("DEIXIS_TOKEN", "secret")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("It went to the network."))
    with Simulator(replace(unity.settings(), display="7")) as simulator:
        simulator.load("FloorPlan209")
        simulator.replay(order())
    with pytest.raises(UnavailableError, match=r"no AI2-THOR build.*--download"):
        Simulator(ThorSettings(display=":99"))
    assert sorted(releases[0].parents[1].rglob("*")) == [releases[0].parent, *releases]
    assert "DEIXIS_TOKEN" not in unity.starts()[0]["variables"]
    assert unity.starts()[0]["display"] == ":7"


def test_the_release_is_fetched_when_asked_and_then_found(unity, tmp_path, monkeypatch, capfd):
    name, archive = f"thor-Linux64-{ai2thor_imports.COMMIT_ID}", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.write(unity.path, name)
    served = tmp_path / "served/builds"
    served.mkdir(parents=True)
    (served / f"{name}.zip").write_bytes(archive.getvalue())
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr("ai2thor.build.base_url", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            (served / f"{name}.sha256").write_text("0" * 64)
            with pytest.raises(UnavailableError, match=r"Could not fetch .*Digest mismatch"):
                Simulator(ThorSettings(download=True, display=":99"))
            (served / f"{name}.sha256").write_text(hashlib.sha256(archive.getvalue()).hexdigest())
            Simulator(ThorSettings(download=True, display=":99"))
        finally:
            server.shutdown()
    with Simulator(ThorSettings(display=":99")) as simulator:
        assert simulator.load("FloorPlan209").build == f"{name} (ai2thor 5.0.0)"
    assert capfd.readouterr().out == ""


def test_a_mac_application_is_looked_into(unity, tmp_path):
    contents = tmp_path / f"thor-OSXIntel64-{ai2thor_imports.COMMIT_ID}.app/Contents"
    (contents / "MacOS").mkdir(parents=True)
    (contents / "MacOS/AI2-THOR").symlink_to(unity.path)
    (contents / "Info.plist").write_bytes(plistlib.dumps({"CFBundleExecutable": "AI2-THOR"}))
    with Simulator(replace(unity.settings(), executable=contents.parent)) as simulator:
        assert simulator.load("FloorPlan209").build.startswith(contents.parent.name)


def test_bad_settings_name_the_next_step(unity, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(UnavailableError, match=r"DISPLAY is not set.*--cloud-rendering"):
        Simulator(ThorSettings(unity.path))
    other = replace(unity.settings(), executable=tmp_path / "other")
    with pytest.raises(BadInputError, match="is not a file"):
        Simulator(other)
    other.executable.write_bytes(b"MZ\x90\x00")
    with pytest.raises(BadInputError, match=r"chmod \+x"):
        Simulator(other)
    other.executable.chmod(0o755)
    with Simulator(other) as simulator, pytest.raises(UnavailableError, match="for this system"):
        simulator.rooms()
    for limit_s in (0, float("nan")):
        with pytest.raises(BadInputError, match="above 0"):
            read_settings(step_timeout_s=limit_s)
    with pytest.raises(BadInputError, match="Leave out --executable"):
        read_settings(executable=unity.path, editor_port=8200)


def test_flags_come_before_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("DEIXIS_THOR_EXECUTABLE", str(tmp_path))
    monkeypatch.setenv("DEIXIS_THOR_STEP_TIMEOUT_S", "3")
    assert read_settings(executable=None) == ThorSettings(tmp_path, step_timeout_s=3)
    assert read_settings(editor_port=1, step_timeout_s=4) == ThorSettings(
        editor_port=1, step_timeout_s=4
    )
    monkeypatch.setenv("DEIXIS_THOR_STEP_TIMEOUT_S", "soon")
    with pytest.raises(BadInputError, match="DEIXIS_THOR_: step_timeout_s"):
        read_settings()


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("sys.modules['ai2thor'] = None", 'pip install -c constraints.txt ".[thor]"'),
        ("platform.system = lambda: 'Windows'", "no build for Windows. Run this on Linux or macOS"),
    ],
)
def test_without_ai2thor_the_hub_loads_and_the_agent_says_why_not(tmp_path, machine, message):
    script = f"""
import platform, sys
import deixis_server.api.app
from deixis_server.cli.main import main
assert not any(name.startswith(("ai2thor", "deixis_thor")) for name in sys.modules)
{machine}
main()
"""
    command = [sys.executable, "-c", script, "agent", "thor"]
    result = subprocess.run(
        command, env=environment(), cwd=tmp_path, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert (result.returncode, message in line) == (1, True)

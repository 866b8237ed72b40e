"""The ways in: a wheel, a git URL, the light installs, ops/run and Compose."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import yaml
from local_label_studio import answers

from tests.support.processes import TOKEN, environment, free_port, stream_of, until
from tests.support.shared_data import ROOT
from tests.tiers import long

UV = Path(sys.executable).with_name("uv")
IMPORT_EVERY_AGENT = """
import pkgutil, deixis_agents, deixis_thor.settings, deixis.thor, deixis.ltc.files
for module in pkgutil.walk_packages(deixis_agents.__path__, "deixis_agents."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
"""
READ_A_SESSION = """
import deixis
session = deixis.Client().sessions(state="complete")[0]
body = session.read("skeleton/main", rate=60, bones="global").to_frame()
print(body["Head.y"].median() > 1)
"""


def install(folder, project, name, source):
    """Into an empty environment. Returns the folder of its programs."""
    if source == "git":
        package = f"{name} @ git+{ROOT.as_uri()}#subdirectory={project}"
    else:
        # Without --wheel, uv makes an sdist and then builds the wheel from that.
        build = [UV, "build", "--quiet", "--out-dir", folder, ROOT / project]
        subprocess.run(build + ["--wheel"] * (source == "wheel"), check=True)
        (package,) = folder.glob("*.whl")
    scripts = folder / "environment/bin"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, scripts.parent], check=True)
    command = [UV, "pip", "install", "--quiet", "--python", scripts / "python", package]
    subprocess.run([*command, "-c", ROOT / "constraints.txt"], cwd=folder, check=True)
    return scripts


def check_light(scripts, name, most_mb):
    """Call it before anything has run, and so before there is bytecode."""
    (packages,) = scripts.parent.glob("lib/*/site-packages")
    assert sum(path.stat().st_size for path in packages.rglob("*")) < most_mb * 10**6
    installed = {path.name.partition("-")[0] for path in packages.glob("*.dist-info")}
    assert {each for each in installed if each.startswith("deixis")} == {name}
    assert not installed & {"fastapi", "sqlalchemy", "dbos", "scipy", "pyarrow", "matplotlib"}


@pytest.mark.parametrize("project", ["core", "capture_agents"])
def test_the_full_install_has_all_that_a_light_one_asks_for(project):
    light, full = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT / project, ROOT)
    )
    assert light <= full


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["sdist", long("git")])
def test_the_light_installs_record_a_session_and_read_it(start_hub, processes, tmp_path, source):
    agents = install(tmp_path / "agents", "capture_agents", "deixis-agents", source)
    client = install(tmp_path / "client", "core", "deixis-client", source)
    check_light(agents, "deixis_agents", 250)
    check_light(client, "deixis_client", 200)
    hub = start_hub()

    def run(*command):
        settings = environment(DEIXIS_HUB=hub.url, PYTHONPATH="")
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True)

    rig = processes.start(
        agents / "deixis", "simulate", "--hub", hub.url, cwd=tmp_path, PYTHONPATH=""
    )
    run(agents / "python", "-c", IMPORT_EVERY_AGENT)
    hub.await_live("skeleton", "audio")
    session_id = hub.record()
    assert f"{hub.url} answers" in run(agents / "deixis", "doctor")
    until(lambda: stream_of(hub.get(f"/sessions/{session_id}"), "skeleton")["samples"] > 120)
    hub.finish(session_id)
    rig.terminate()
    assert run(client / "python", "-c", READ_A_SESSION).split() == ["True"]


@pytest.mark.alone
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", long("git")])
def test_the_base_install_runs_the_demo_and_says_what_is_missing(start_hub, tmp_path, source):
    scripts = install(tmp_path, ".", "deixis", source)
    hub = start_hub(None, "--demo", program=scripts / "deixis")
    hub.await_live("skeleton", "audio")
    session_id = hub.record()
    until(lambda: stream_of(hub.get(f"/sessions/{session_id}"), "skeleton")["samples"] > 120)
    session = hub.finish(session_id)
    assert hub.arrays(session, stream_of(session, "skeleton"))["values"].shape[1:] == (21, 7)
    for path in (
        f"/sessions/{session_id}/export.zip",
        hub.url,
        f"{hub.url}/assets/skeleton_view.js",
    ):
        assert hub.http.get(path).is_success
    assert ".[speech,annotation]" in hub.get("/services")["services"][0]["message"]

    (tmp_path / "a.wav").write_bytes(
        hub.http.get(
            f"/sessions/{session_id}/streams/{stream_of(session, 'audio')['id']}.wav"
        ).content
    )
    result = subprocess.run(
        [scripts / "deixis", "transcribe", tmp_path / "a.wav"], capture_output=True, text=True
    )
    assert (result.returncode, "not installed" in result.stderr) == (1, True)


@pytest.mark.alone
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first_start", [False, long(True)])
def test_ops_run_records_at_once_brings_the_rest_and_stops_on_ctrl_c(
    processes, label_studio_data, tmp_path, first_start, tiny_whisper
):
    settings = {}
    if not first_start:
        shutil.copytree(label_studio_data, tmp_path / "data/label-studio")
        settings = tiny_whisper
    port, other_port = free_port(), free_port()
    flags = ["--port", port, "--label-studio-port", other_port, "--data", "data"]
    lab = processes.start(ROOT / "ops/run", *flags, cwd=tmp_path, **settings)
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {TOKEN}"}
    until(lambda: answers(f"{url}/health"), 120)
    with closing(httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=60)) as hub:
        until(lambda: sum(stream["live"] for stream in hub.get("/rig").json()["streams"]) == 25)
        session_id = hub.post("/sessions", json={"name": "first"}).json()["id"]
        until(lambda: hub.get("/services").json()["services"][1]["state"] == "busy")
        until(lambda: hub.get("/rig").json()["recording"]["elapsed_s"] > 8)
        hub.post(f"/sessions/{session_id}/stop")
        until(lambda: hub.get("/sessions").json()["sessions"][0]["tasks"]["open"], 600)
    children = Path(f"/proc/{lab.pid}/task").glob("*/children")
    groups = [int(pid) for path in children for pid in path.read_text().split()]
    assert len(groups) == 4  # Hub, simulated rig, worker and Label Studio.
    lab.send_signal(signal.SIGINT)
    assert lab.wait() == 0
    for group in groups:
        with pytest.raises(ProcessLookupError):
            os.killpg(group, 0)


def test_the_compose_file_is_valid_and_asks_for_its_secrets():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on the PATH; ops/test puts it there")
    command = ["docker-compose", "--env-file", os.devnull, "config"]
    secrets = dict.fromkeys(
        ("POSTGRES_PASSWORD", "LABEL_STUDIO_PASSWORD", "LABEL_STUDIO_TOKEN"), "x"
    )
    assert subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True).returncode
    config = subprocess.check_output(command, cwd=ROOT, env=environment(**secrets))
    services = yaml.safe_load(config)["services"]
    assert set(services) == {"postgres", "hub", "worker", "label-studio"}
    assert all(
        "127.0.0.1" in json.dumps(services[name]["ports"]) for name in ("hub", "label-studio")
    )
    for name in ("hub", "worker"):
        build = services[name]["build"]
        assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
    hook_host = httpx.URL(services["worker"]["environment"]["DEIXIS_WEBHOOK_HUB_URL"]).host
    assert "." in hook_host
    assert hook_host in services["hub"]["networks"]["default"]["aliases"]

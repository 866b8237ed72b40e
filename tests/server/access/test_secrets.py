"""TLS, and that no secret is printed."""

import re
import shlex
import ssl
import subprocess
from contextlib import closing

import httpx
import pytest

from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.access import bearing, issue
from tests.support.motives import NoiseStage
from tests.support.processes import DEIXIS, TOKEN, deixis, free_port, running, until
from tests.support.shared_data import ROOT


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """By the manual's own command."""
    manual, folder = (ROOT / "docs/access.md").read_text(), tmp_path_factory.mktemp("tls")
    command = re.search(r"openssl req[^`]+", manual)[0].replace("\\\n", "")
    words = shlex.split(command.replace("192.168.1.10", "127.0.0.1"))
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return {"DEIXIS_TLS_CERT": str(folder / "hub.crt"), "DEIXIS_TLS_KEY": str(folder / "hub.key")}


def test_over_tls_an_agent_records_and_a_client_reads_once_they_trust_the_hub(
    certificate, processes, tmp_path
):
    port, own = free_port(), certificate["DEIXIS_TLS_CERT"]
    url, trusting = f"https://127.0.0.1:{port}", {"DEIXIS_TLS_CA": own}
    processes.start(DEIXIS, "serve", "--port", port, "--data", tmp_path, **certificate)
    until(lambda: deixis("sessions", "--hub", url, **trusting).returncode == 0)
    assert "set DEIXIS_TLS_CA" in deixis("sessions", "--hub", url).stderr
    assert "No hub answers" in deixis("sessions", "--hub", f"http://127.0.0.1:{port}").stderr

    verify = ssl.create_default_context(cafile=own)
    http = httpx.Client(base_url=f"{url}/api/v1", headers=bearing(TOKEN), verify=verify, timeout=60)
    with closing(http), running(SimulatedMotive(NoiseStage())) as motive:
        flags = ["--server", "127.0.0.1", "--command-port", motive.command_port, "--unicast"]
        flags += ["--hub", url, "--spool", tmp_path / "spool"]
        processes.start(DEIXIS, "agent", "natnet", *flags, **trusting)
        until(lambda: any(each["live"] for each in http.get("/rig").json()["streams"]))
        session = "/sessions/" + http.post("/sessions", json={"name": "a"}).json()["id"]
        until(lambda: any(s["samples"] > 60 for s in http.get(session).json()["streams"]))
        http.post(f"{session}/stop")
        until(lambda: http.get(session).json()["state"] == "complete")
        assert "; Secure" in http.post(f"{url}/", data={"token": TOKEN}).headers["set-cookie"]
    done = deixis("export", "a", "--out", tmp_path / "a.zip", "--hub", url, **trusting)
    assert (done.returncode, (tmp_path / "a.zip").read_bytes()[:2]) == (0, b"PK")


@pytest.mark.parametrize("missing", ["DEIXIS_TLS_CERT", "DEIXIS_TLS_KEY"])
def test_half_a_certificate_never_falls_back_to_plain_http(certificate, tmp_path, missing):
    done = deixis("serve", "--port", free_port(), "--data", tmp_path, **certificate | {missing: ""})
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "must name a certificate and its key" in line) == (1, True)


def test_no_secret_is_printed_when_all_goes_wrong(
    start_hub, postgres, tmp_path, capfd, tiny_whisper
):
    url = postgres.new_database()
    away = f"127.0.0.1:{free_port()}"
    secrets = {
        "DEIXIS_LABEL_STUDIO_URL": f"http://{away}",
        "DEIXIS_LABEL_STUDIO_TOKEN": "hush-label-studio",
        "DEIXIS_LLM_URL": f"http://{away}/v1",
        "DEIXIS_LLM_MODEL": "m",
        "DEIXIS_LLM_KEY": "hush-key",
    }
    hub = start_hub(url.replace("deixis@", "deixis:hush-password@") + "?password=hush-query")
    token = issue(hub, "pc", "agent")
    hub.worker(**secrets, **tiny_whisper)
    until(lambda: away in str(hub.get("/services")))
    shown = [str(hub.get("/services")), httpx.get(f"{hub.url}/?token=hush-wrong").text]
    hub.http.get(f"{hub.url}/?token={TOKEN}")
    postgres.stop()
    try:
        shown.append(hub.http.get("/sessions").text)
        assert "cannot be used" in shown[-1]
        failed = [
            deixis("serve", "--port", free_port(), *hub.store[2:], "--data", tmp_path),
            deixis("serve", "--database-url", "postgres:/deixis:hush@x", "--data", tmp_path),
            deixis("serve", "--data", tmp_path, DEIXIS_TOKEN="hush-é"),
            deixis("sessions", "--hub", hub.url, DEIXIS_TOKEN="hush-wrong"),
            deixis("sessions", "--hub", f"http://{away}/?token=hush-link"),
            deixis("rig", "check", "--hub", f"http://{away}/?token=hush-link"),
            deixis("tokens", "list", "--hub", hub.url, DEIXIS_TOKEN=token),
            deixis("agent", "natnet", "--hub", f"{hub.url}/?token=hush-link", "--unicast",
                   "--server", "127.0.0.1", "--command-port", free_port(),
                   "--spool", tmp_path / "spool", DEIXIS_TOKEN="hush-wrong"),
        ]  # fmt: skip
    finally:
        postgres.start()
    assert all(each.returncode and each.stderr for each in failed)
    printed = "\n".join([*shown, *capfd.readouterr(), *(e.stdout + e.stderr for e in failed)])
    assert re.findall(f".*(?:hush|{TOKEN}|{token}).*", printed) == []

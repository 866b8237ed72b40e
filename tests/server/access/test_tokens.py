"""Issuing, using and revoking tokens, with the command line, an agent and a browser."""

import json
import re
import time

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.access import as_header, bearing, issue, socket
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, deixis, running, stream_of, until


def test_a_token_is_stored_as_a_hash_and_it_and_its_revocation_outlast_a_restart(start_hub):
    hub = start_hub()

    def run(*words, token=TOKEN):
        return deixis("tokens", *words, "--hub", hub.url, DEIXIS_TOKEN=token)

    kept = run("add", "lab-1", "--role", "researcher").stdout.strip()
    gone = issue(hub, "lab-2", "operator")
    assert "needs admin" in run("revoke", "lab-2", token=kept).stderr
    assert run("revoke", "lab-2").stdout == "lab-2 is revoked.\n"
    hub.kill()
    files = [each for each in (hub.folder / "data").rglob("*") if each.is_file()]
    assert [f for f in files if kept[7:].encode() in f.read_bytes()] == []
    hub.start()
    assert hub.http.get("/access", headers=bearing(kept)).json()["role"] == "researcher"
    assert hub.http.get("/access", headers=bearing(gone)).status_code == 401
    assert re.fullmatch(r"lab-1 +researcher made \S+\nlab-2 .* revoked \S+\n", run("list").stdout)
    assert issue(hub, "lab-2", "operator") != gone
    hub.kill()
    for token, name in ((kept, "lab-1"), (gone, "lab-2")):
        refused = deixis("serve", "--port", hub.port, *hub.store, DEIXIS_TOKEN=token)
        assert f"DEIXIS_TOKEN is the token of {name}" in refused.stderr


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "/tokens", {"name": "Hub", "role": "agent"}, "is called Hub already"),
        ("POST", "/tokens", {"name": "a", "role": "root"}, "'admin', 'operator'"),
        ("DELETE", "/tokens/hub", None, "Change DEIXIS_TOKEN"),
        ("DELETE", "/tokens/nobody", None, "deixis tokens list"),
    ],
)
def test_a_slip_gets_its_cause(hub, method, path, body, cause):
    assert cause in hub.http.request(method, path, json=body).json()["detail"]


def test_an_agent_that_is_revoked_in_a_take_raises_an_alarm_and_keeps_its_samples(start_hub):
    hub, stage = start_hub(), NoiseStage()
    with running(SimulatedMotive(stage)) as motive:
        flags = ["--server", "127.0.0.1", "--command-port", motive.command_port, "--unicast"]
        agent = hub.agent("natnet", *flags, DEIXIS_TOKEN=issue(hub, "pc", "agent"))
        hub.await_live("skeleton")
        session_id = hub.record()
        hub.http.delete("/tokens/pc").raise_for_status()
        until(lambda: any("pc was revoked" in each for each in hub.get("/rig")["alarms"]))
        time.sleep(1)
        hub.http.post(f"/sessions/{session_id}/stop").raise_for_status()
        time.sleep(1)
        agent.terminate()
        agent.wait()
        hub.agent("natnet", *flags, DEIXIS_TOKEN=issue(hub, "pc", "agent"))
        session = hub.await_complete(session_id)
    skeleton = stream_of(session, "skeleton")
    got = hub.arrays(session, skeleton)
    assert (skeleton["gaps"], len(got["frame"]) >= 120) == ([], True)
    assert got["values"].tobytes() == stage.poses(got["frame"]).tobytes()


def test_an_agent_is_admitted_while_the_database_is_down(start_hub, postgres):
    hub = start_hub(postgres.new_database())
    token = issue(hub, "pc", "agent")
    postgres.stop()
    try:
        with socket(hub, "agent", bearing(token)) as agent:
            agent.send(json.dumps({"type": "hello", "protocol": 1, "agent": "a", "run": "0" * 8}))
            assert json.loads(agent.recv(30))["type"] == "welcome"
    finally:
        postgres.start()


def test_a_cookie_serves_no_other_origin_no_other_role_and_ends_with_its_token(hub):
    token, other = issue(hub, "visitor", "researcher"), {"Origin": "http://127.0.0.1:1"}
    with httpx.Client(base_url=hub.url) as browser:
        for form, headers in (({"token": token}, other), ({"token": issue(hub, "a", "agent")}, {})):
            assert browser.post("/", data=form, headers=headers).status_code == 401
        assert browser.post("/study?q=a", data={"token": token}).headers["location"] == "/study?q=a"
        cookies = dict(browser.cookies)
    assert token not in str(cookies)
    admin = hub.http.post("/tokens", json={"name": "boss", "role": "admin"}).json()["id"]
    for owner in ("", admin):
        forged = as_header({name: owner + value[16:] for name, value in cookies.items()})
        assert httpx.get(f"{hub.url}/api/v1/access", headers=forged).status_code == 401

    cookie = as_header(cookies)
    for origin in (other["Origin"], "null"):
        with pytest.raises(InvalidStatus, match="403"):
            socket(hub, "live", cookie | {"Origin": origin})
    with socket(hub, "live", cookie | {"Origin": hub.url}) as live:
        live.recv(30)
        hub.http.delete("/tokens/visitor").raise_for_status()
        live.send("next")
        with pytest.raises(ConnectionClosed):
            live.recv(30)
    assert httpx.get(f"{hub.url}/study", headers=cookie).status_code == 401


def test_an_admin_makes_a_token_in_the_browser_and_its_bearer_signs_in_and_out(hub, page):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{hub.url}/?token={TOKEN}")
    page.get_by_role("link", name="Access").click()
    for name in ("left", "student"):
        page.get_by_label("Name").fill(name)
        page.get_by_role("button", name="Make token").click()
        expect(page.locator("#news")).to_contain_text(f"token of {name} now")
    token = page.locator("#news code").text_content()
    page.locator("#tokens tr", has_text="left").get_by_role("button").click()
    expect(page.locator("#audit tr").first).to_contain_text("DELETE /api/v1/tokens/left")

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#bearer")).to_contain_text("student, researcher")
    assert (page.url, page.get_by_role("link", name="Access").count()) == (f"{hub.url}/", 0)
    hub.http.delete("/tokens/student").raise_for_status()
    expect(page.get_by_label("Token")).to_be_visible()

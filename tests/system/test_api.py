"""The hub's routes and commands, as a client meets them."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from deixis_server.settings import Settings
from tests.support.processes import DEIXIS, TOKEN, deixis, free_port
from tests.support.shared_data import ROOT

BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def hub(tmp_path_factory, postgres, start_shared_hub):
    return start_shared_hub(tmp_path_factory.mktemp("hub"), postgres.new_database())


def socket(hub, path, **options):
    return connect(f"ws://127.0.0.1:{hub.port}/api/v1/{path}", proxy=None, **options)


def test_every_route_but_health_needs_the_token(hub):
    paths = hub.get(f"{hub.url}/openapi.json")["paths"]
    routes = [(method, re.sub(r"{\w+}", "x", path)) for path in paths for method in paths[path]]
    routes += [
        ("get", path) for path in ("/", "/?token=x", "/docs", "/openapi.json", "/assets/main.js")
    ]
    assert len(routes) > 20
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with httpx.Client(base_url=hub.url, headers=headers, timeout=60) as http:
            open_routes = [
                path for method, path in routes if http.request(method, path).status_code != 401
            ]
        assert open_routes == ["/health"]
        for path in ("agent", "live"):
            with pytest.raises(InvalidStatus, match="403"):
                socket(hub, path, additional_headers=headers)


def test_the_sign_in_cookie_serves_the_dashboard_and_no_other_origin(hub):
    with httpx.Client(base_url=hub.url, follow_redirects=True) as browser:
        assert str(browser.get("/", params={"token": TOKEN}).url) == f"{hub.url}/"
        assert TOKEN not in str(dict(browser.cookies))
        assert browser.get("/api/v1/rig", headers={"Origin": hub.url}).status_code == 200
        other = {"Origin": "http://127.0.0.1:1"}
        assert (
            browser.post("/api/v1/sessions", json={"name": "x"}, headers=other).status_code == 401
        )


def test_an_idle_connection_stays_open_longer_than_the_client_keeps_it(hub):
    with closing(HTTPConnection("127.0.0.1", hub.port)) as connection:
        for idle_s in (0, httpx.Limits().keepalive_expiry + 1):
            time.sleep(idle_s)
            connection.request("GET", "/health")
            assert json.load(connection.getresponse()) == {"status": "ok"}


def test_of_two_starts_at_once_one_gets_409(hub):
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda name: hub.http.post("/sessions", json={"name": name}), "ab"))
    won, lost = sorted(replies, key=lambda reply: reply.status_code)
    assert (won.status_code, lost.status_code) == (200, 409)
    assert won.json()["id"] in lost.json()["detail"]
    stopped = hub.finish(won.json()["id"])
    assert hub.finish(won.json()["id"]) == stopped


def test_a_renamed_session_takes_that_names_next_take(hub):
    hub.finish(hub.record("right"))
    session_id = hub.finish(hub.record("wrong", room="Hall"))["id"]
    hub.http.patch(f"/sessions/{session_id}", json={"name": "right"}).raise_for_status()
    session = hub.get(f"/sessions/{session_id}")
    assert (session["name"], session["take"], session["room"]) == ("right", 2, "Hall")


def test_names_and_notes_stay_text(hub):
    name = '"; DROP TABLE sessions --\r\nX: ../å 🎬'
    session_id = hub.record(name, participants=[{"pseudonym": "=P1", "role": "main"}])
    hub.http.post(f"/sessions/{session_id}/markers", json={"label": "<b>"}).raise_for_status()
    hub.http.patch(f"/sessions/{session_id}", json={"notes": "%s {0}"}).raise_for_status()
    session = hub.finish(session_id)
    assert (session["name"], session["notes"], session["markers"][0]["label"]) == (
        name,
        "%s {0}",
        "<b>",
    )
    headers = hub.http.get(f"/sessions/{session_id}/export.zip").headers
    assert (
        headers["content-disposition"] == 'attachment; filename="DROP-TABLE-sessions-X-a-take1.zip"'
    )


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "cause"),
    [
        ("post", "/sessions", {}, 422, "name: Field required"),
        ("post", "/sessions", {"name": " "}, 422, "at least 1 character"),
        ("post", "/sessions", {"name": "a\0"}, 422, "NUL"),
        ("post", "/sessions", {"name": "\ud800"}, 422, "name"),
        ("post", "/sessions", {"name": "a" * 201}, 422, "at most 200"),
        (
            "post",
            "/sessions",
            {"name": "a", "participants": [{"pseudonym": "p", "role": "main"}] * 2},
            422,
            "one participant",
        ),
        ("post", "/sessions/nope/stop", None, 404, "no session 'nope'"),
        ("get", "/sessions/a%00b", None, 404, "no session"),
        ("get", "/sessions/{}/streams/nope.npz", None, 404, "no stream 'nope'"),
        ("get", "/sessions/{}/streams/x.npz?start=nan", None, 422, "start"),
        ("get", "/sessions/{}/streams/x.npz?start=2&end=1", None, 422, "before start"),
        ("get", "/sessions/{}/streams/x.parquet?from=1", None, 422, "no 'from', only start"),
        ("get", "/sessions/{}/export.zip?start=1", None, 422, "takes no 'start'"),
        ("get", "/sessions/{}/streams/x.npz?rate=1e9", None, 422, "rate must be in Hz"),
        ("post", "/calibrations", {"seconds": 600}, 422, "seconds"),
        ("patch", "/sessions/{}", {"nmae": "x"}, 422, "nmae"),
        ("post", "/sessions/{}/markers", {}, 409, "has stopped"),
    ],
)
def test_a_bad_request_gets_its_cause(hub, method, path, body, code, cause):
    session_id = hub.finish(hub.record())["id"]
    headers = {"Content-Type": "application/json"}
    reply = hub.http.request(
        method, path.format(session_id), content=json.dumps(body), headers=headers
    )
    assert reply.status_code == code
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (["hello"], "Unreadable message"),
        (['{"type": "ping"}'], "must be a hello"),
        (['{"type": "hello", "protocol": 2, "agent": "a", "run": "00000000"}'], "protocol 2"),
        (
            ['{"type": "hello", "protocol": 1, "agent": "a", "run": "00000000"}', b"junk"],
            "Unreadable tick",
        ),
    ],
)
def test_an_agent_that_breaks_the_protocol_is_told_why(hub, messages, reason):
    with socket(hub, "agent", additional_headers=BEARER) as agent:
        for message in messages:
            agent.send(message)
            reply = json.loads(agent.recv(30))
    assert (reply["type"], reason in reply["reason"]) == ("refusal", True)


def test_a_foreign_agent_can_send_the_golden_raw_tick(hub):
    with socket(hub, "agent", additional_headers=BEARER) as agent:
        agent.send(json.dumps({"type": "hello", "protocol": 1, "agent": "natnet", "run": "a2" * 8}))
        assert json.loads(agent.recv(30))["type"] == "welcome"
        agent.send((ROOT / "tests/golden/tick-raw.bin").read_bytes())
        assert json.loads(agent.recv(30)) == {"type": "ack", "run": "a2" * 8, "sequence": 4}
        assert not any("refused" in alarm for alarm in hub.get("/rig")["alarms"])
        agent.send(wire_farewell())
        agent.recv(30)


def wire_farewell():
    header = {"run": "a2" * 8, "sequence": 5, "epoch": "e1" * 8, "host_ns": 0, "wall_offset_ns": 0}
    text = json.dumps(header | {"closing": True}).encode()
    return len(text).to_bytes(4, "little") + text


def test_a_frozen_viewer_is_sent_nothing_more_and_then_the_latest_state(hub):
    with socket(hub, "live", additional_headers=BEARER) as viewer:
        assert json.loads(viewer.recv(30))["rig"]["recording"] is None
        session_id = hub.record()
        with pytest.raises(TimeoutError):
            viewer.recv(0.5)
        viewer.send("next")
        assert json.loads(viewer.recv(30))["rig"]["recording"]["id"] == session_id
    hub.finish(session_id)


def test_commands_fail_with_one_line(hub, tmp_path):
    agent = ["agent", "natnet", "--command-port", free_port(), "--unicast", "--hub"]
    for arguments, settings, cause in [
        ([*agent, hub.url], {"DEIXIS_TOKEN": "wrong"}, "refused the token"),
        ([*agent, hub.url], {"DEIXIS_TOKEN": ""}, "Set DEIXIS_TOKEN"),
        ([*agent, "ftp://x/?token=secret"], {}, "'ftp://x/' is not a hub's address"),
        ([*agent, hub.url, "--name", "a/b"], {}, "cannot name an agent"),
        (["serve", "--port", hub.port], {}, "choose another with --port"),
        (["serve", "--port", free_port(), *hub.store], {}, "Another hub"),
        (["serve", "--rig", "absent.toml"], {}, "No such file"),
        (["serve", "--address", "http://lab:80"], {}, "such as 192.168.1.10"),
        (["serve", "--port", "many"], {}, "--port"),
        (["worker"], {"DEIXIS_LABEL_STUDIO_URL": "lab:8080"}, "must start with http"),
    ]:
        result = deixis(*arguments, cwd=tmp_path, **settings)
        (line,) = result.stderr.splitlines()
        assert result.returncode
        assert cause in line


@pytest.mark.long
def test_without_a_token_the_hub_makes_one_keeps_it_and_prints_a_link(processes, tmp_path):
    links = []
    for _ in range(2):
        command = [DEIXIS, "serve", "--port", free_port(), "--data", tmp_path]
        process = processes.start(*command, stdout=subprocess.PIPE, DEIXIS_TOKEN="")
        with process.stdout:
            link = next(line for line in process.stdout if b"?token=" in line).split()[-1].decode()
            assert httpx.get(link, timeout=60).status_code == 303
            process.terminate()
            assert process.wait() == 0
        links.append(link.partition("?")[2])
    assert links[0] == links[1]


@pytest.mark.parametrize(
    ("address", "bound", "scheme"),
    [
        ("127.0.0.1", "127.0.0.1", "http"),
        ("127.0.0.2", "127.0.0.2", "http"),
        ("localhost", "127.0.0.1", "http"),
        ("192.168.1.10", "0.0.0.0", "https"),
        ("hub.lab", "0.0.0.0", "https"),
    ],
)
def test_the_hub_leaves_loopback_and_encrypts_only_for_a_lab_address(address, bound, scheme):
    settings = Settings(address=address, port=1)
    assert (settings.bind_host, settings.public_url) == (bound, f"{scheme}://{address}:1")
    assert Settings(address=address, port=1, plain_http=True).public_url == f"http://{address}:1"

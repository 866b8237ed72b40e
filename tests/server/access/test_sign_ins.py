"""How a browser's sign-in ends, and what other servers on the hub's PC can do with its cookies."""

from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from deixis_server.access.sign_ins import LASTS_S, SignIns
from tests.support.access import as_header, issue, socket
from tests.support.processes import TOKEN, free_port

HOUR_S = 3600


def signed_in(hub, token=TOKEN):
    return httpx.get(hub.url, params={"token": token}).cookies


def status(hub, path, cookies):
    return httpx.get(hub.url + path, headers=as_header(cookies)).status_code


def test_signing_out_ends_that_sign_in_on_the_hub_also_across_a_restart(start_hub):
    hub = start_hub()
    leaving, staying = signed_in(hub), signed_in(hub)
    with socket(hub, "live", as_header(leaving)) as live:
        live.recv(30)
        httpx.post(f"{hub.url}/sign-out", headers=as_header(leaving))
        live.send("next")
        with pytest.raises(ConnectionClosed):
            live.recv(30)
    assert status(hub, "/api/v1/sessions", leaving) == 401
    hub.kill()
    hub.start()
    for path in ("/", "/api/v1/sessions"):
        assert (status(hub, path, leaving), status(hub, path, staying)) == (401, 200)


def test_a_revoked_link_does_not_open_as_whoever_signed_in_before(hub):
    token = issue(hub, "former", "researcher")
    hub.http.delete("/tokens/former").raise_for_status()
    reply = httpx.get(hub.url, params={"token": token}, headers=as_header(signed_in(hub)))
    assert (reply.status_code, '<p role="alert">' in reply.text) == (401, True)


def test_what_label_studio_is_sent_opens_no_data(hub):
    cookies = signed_in(hub)
    for path in ("/", "/projects/1/data", "/api/projects/1/next"):
        other = httpx.Request("GET", f"http://127.0.0.1:{free_port()}{path}", cookies=cookies)
        ((_, value),) = [each.split("=") for each in other.headers["cookie"].split("; ")]
        for route in ("/api/v1/sessions", "/api/v1/tokens", "/metrics"):
            assert status(hub, route, dict.fromkeys(cookies, value)) == 401
    assert status(hub, "/api/v1/tokens", cookies) == 200


def test_a_sign_in_lapses_but_not_during_a_take_or_soon_after(tmp_path):
    now = SimpleNamespace(wall_s=1e9, take=None)

    def opened():
        return SignIns(tmp_path / "sign-ins", lambda: now.take, lambda: now.wall_s)

    sign_ins = opened()
    sign_ins.begin("old")
    now.wall_s += HOUR_S
    for name in ("operator", "idle"):
        sign_ins.begin(name)
    now.wall_s += LASTS_S - 60
    now.take = SimpleNamespace(start_wall_ns=int(now.wall_s) * 10**9)
    now.wall_s += 2 * HOUR_S
    assert [sign_ins.use(name) for name in ("old", "operator")] == [False, True]
    now.take = None
    now.wall_s += 11 * HOUR_S
    assert [opened().use(name) for name in ("idle", "operator")] == [False, True]
    now.wall_s += 3 * HOUR_S
    assert not sign_ins.use("operator")
    sign_ins.begin("next")
    assert [path.name for path in (tmp_path / "sign-ins").iterdir()] == ["next"]


def test_a_folder_that_takes_no_writes_locks_nobody_out(tmp_path):
    sign_ins = SignIns(tmp_path / "gone/sign-ins", lambda: None)
    sign_ins.begin("operator")
    assert sign_ins.use("operator")

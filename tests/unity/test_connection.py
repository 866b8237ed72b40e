"""The C# agent and a hub that encrypts, or that is on another database."""

import httpx
import pytest

from deixis import tls
from deixis_server.access.certificate import own_certificate
from deixis_server.settings import Settings
from tests.support.access import bearing
from tests.support.processes import DEIXIS, TOKEN, free_port, stream_of, until
from tests.unity import rooms
from tests.unity.watching import KINDS, problems, run_on


def test_only_the_certificate_that_the_token_names_is_trusted(processes, play, tmp_path):
    made = own_certificate(Settings(data=tmp_path / "data", address="hub.localhost"))
    token, port = tls.with_fingerprint(TOKEN, made.fingerprint), free_port()
    flags = ["--port", port, "--data", tmp_path / "data", "--address", "hub.localhost"]
    processes.fork(DEIXIS, "serve", *flags, DEIXIS_BIND="127.0.0.1")
    url = f"https://127.0.0.1:{port}"
    app = play(url, rooms.one_cube, token=tls.with_fingerprint(TOKEN, "0" * 32))
    until(lambda: app.said("its certificate is not the one that the token names"))
    (waiting,) = until(lambda: list(tmp_path.glob("deixis-spool/unity/*/*.glb")))
    app.quit()
    play(url, rooms.one_cube, token=token)
    with httpx.Client(base_url=url, headers=bearing(token), verify=tls.trust(token)) as http:
        until(lambda: any(each["live"] for each in http.get("/api/v1/rig").json()["streams"]))
        until(lambda: http.head(f"/api/v1/geometry/{waiting.stem}").is_success)


@pytest.mark.long
def test_a_hub_on_the_wrong_database_costs_a_take_nothing(start_hub, play, tmp_path):
    hub = start_hub()
    app, right = play(hub.url, rooms.one_cube), hub.store
    hub.await_live(*KINDS)
    session_id = hub.record()
    until(lambda: list(tmp_path.glob("deixis-spool/unity/*/take")))
    hub.kill()
    hub.store = ["--data", tmp_path / "wrong"]
    hub.start()
    until(lambda: '"take, take 1" is not finished' in problems(hub))
    run_on(app, 300)
    hub.kill()
    hub.store = right
    hub.start()
    hub.await_live(*KINDS)
    session = hub.finish(session_id)
    frames = hub.arrays(session, stream_of(session, "scene_frame"))["frame"].tolist()
    assert frames == list(range(frames[0], frames[0] + len(frames)))
    assert len(frames) > 300

"""The first release's database, spool and rig file. `expected/` is what its own hub read of them.

The session "Transcribed" is complete. "Spooled" is draining: its end is in the spool alone.
"""

import json
import threading

import numpy as np
import pytest

from deixis_agents.runtime.agent import Agent, AgentSettings
from deixis_server.admin import backups
from deixis_server.settings import Settings
from tests.support.processes import TOKEN


def assert_holds(now, was):
    """Later versions may add fields, and fit clocks a little differently."""
    if isinstance(was, dict):
        for key, value in was.items():
            assert_holds(now[key], value / 1.0 if key == "time_ns" else value)
    elif isinstance(was, list):
        for pair in zip(now, was, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(was, rel=1e-3, abs=1e-3) if isinstance(was, float) else was)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("way", ["in place", "through a backup, into Postgres"])
def test_it_opens_whole_and_its_spool_is_delivered(
    first_format, start_hub, postgres, tmp_path, way
):
    url = f"sqlite:///{first_format}/deixis.sqlite"
    if way != "in place":
        before, folder = (first_format / "deixis.sqlite").read_bytes(), tmp_path / "backup"
        assert (
            backups.back_up(Settings(data=first_format), folder, lambda *_: None).revision == "0004"
        )
        assert (first_format / "deixis.sqlite").read_bytes() == before
        assert backups.verify(folder, lambda *_: None).damage == ()
        url = postgres.new_database()
        new = Settings(data=tmp_path, database_url=url)
        backups.restore(folder, new, lambda *_: None, move=True)
    expected = json.loads((first_format / "expected/sessions.json").read_text())
    hub = start_hub(url, "--rig", first_format / "rig.toml")
    assert hub.get("/rig")["name"] == "First lab"
    assert hub.get(f"/sessions/{expected['Spooled']['id']}")["state"] == "draining"

    settings = AgentSettings("lab", hub.url, TOKEN, first_format / "spool")
    agent = Agent(lambda collector: collector.stopping.wait(), settings)
    (thread := threading.Thread(target=agent.run)).start()
    try:
        hub.await_complete(expected["Spooled"]["id"])
    finally:
        agent.stop()
        thread.join()

    for was in expected.values():
        session = hub.get(route := f"/sessions/{was['id']}")
        assert_holds({stream["name"]: stream for stream in session["streams"]}, was["streams"])
        assert_holds(hub.get(f"{route}/markers"), was["markers"])
        assert_holds(hub.get(f"{route}/transcript")["segments"], was["segments"])
        assert_holds(hub.get(f"{route}/references")["utterances"], was["references"]["utterances"])
        for stream in session["streams"]:
            now, step = hub.arrays(session, stream), 100 if stream["kind"] == "audio" else 1
            with np.load(first_format / f"expected/{was['id']}-{stream['id']}.npz") as then:
                assert np.array_equal(now["values"], then["values"])
                assert np.array_equal(now["frame"][::step], then["frame"])
                assert np.abs(now["time_ns"][::step] - then["time_ns"]).max() < 10**6

"""Dashboards that freeze or come late, and a reader who wants a moment of a long take."""

import re
import signal
import time
from contextlib import closing, contextmanager, suppress

import psutil
import pytest
from playwright.sync_api import expect

from deixis.clocks import SECOND_NS
from deixis_agents.simulators.motive import SimulatedMotive
from deixis_server.storage import schema
from deixis_server.storage.database import Database
from tests.faults import faults
from tests.faults.audit import audit
from tests.support.bench import UNIX_NS, Bench
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, running, stream_of

pytestmark = pytest.mark.timeout(400)


@contextmanager
def frozen(page):
    """Every process of its browser, so that not even its sockets are read."""
    told = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    (root,) = [psutil.Process(p["id"]) for p in told["processInfo"] if p["type"] == "browser"]
    processes = [root, *root.children(recursive=True)]

    def signal_all(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(signal.SIGCONT)


@pytest.mark.long
def test_a_frozen_browser_holds_up_nothing_and_wakes_to_the_present(open_lab, page):
    lab = open_lab("postgres")
    page.goto(f"{lab.url}/?token={TOKEN}")
    expect(page.locator("#state")).to_have_text("Ready")
    with frozen(page), faults.freeze_viewer(lab):
        lab.record()
        with faults.kill_agent_in_mid_message(lab):
            pass
    expect(page.locator("#state")).to_have_text("Recording")
    expect(page.locator(".tile[title$='skeleton/Ada'] .gaps")).to_have_text("1 gap")
    expect(page.locator("#stage")).to_have_attribute("data-skeletons", "1")
    with faults.stall_commits(lab):
        expect(page.locator("#alarms")).to_contain_text("Nothing is being stored")
    lab.stop()
    assert +audit(lab).gaps == {"agent_restart": 1}


@pytest.mark.long
def test_after_an_hour_a_new_dashboard_shows_all_and_2_s_are_read_without_the_rest(
    start_hub, page, tmp_path
):
    with closing(Database(url := f"sqlite:///{tmp_path}/deixis.sqlite")) as database:
        bench = Bench(database, step_ns=SECOND_NS)
        bench.hub_machine.wall_error_ns = time.time_ns() - UNIX_NS - 3620 * SECOND_NS
        bench.start_hub()
        bench.add_agent()
        bench.run(4)
        session_id = bench.start()
        bench.run(3600, steps_per_commit=100)

        hub = start_hub(url)
        with running(SimulatedMotive(NoiseStage())) as motive:
            hub.natnet_agent(motive)
            hub.await_live("skeleton")
            page.goto(f"{hub.url}/?token={TOKEN}")
            expect(page.locator("#state")).to_have_text("Recording")
            expect(page.locator("#clock")).to_have_text(re.compile(r"^(0?1:0|6)\d:\d\d"))
            expect(page.locator("#stage")).to_have_attribute("data-skeletons", "1")
            expect(page.locator("#alarms")).to_contain_text("a: The agent is not connected")
            page.close()
            for action in ("stop", "close"):
                hub.http.post(f"/sessions/{session_id}/{action}").raise_for_status()

        # Whatever read one of these would find it damaged.
        batches = schema.batches
        with database.write() as tx:
            far = ~batches.c.last_frame.between(180_000, 181_000)
            tx.execute(
                batches.update()
                .where(far, batches.c.run == bench.agents[0].collector.run)
                .values(payload=b"spoilt")
            )
    session = hub.await_complete(session_id)
    counter = stream_of(session, "counter")
    assert counter["samples"] == 360_000
    got = hub.arrays(session, counter, start=1800, end=1802)
    assert got["values"].tolist() == list(range(180_400, 180_600))
    assert stream_of(hub.get(f"/sessions/{session_id}"), "counter")["samples"] == 360_000

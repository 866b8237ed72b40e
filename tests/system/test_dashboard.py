"""The dashboard in Chromium, on the simulated rig."""

import json
import re
import time
import zipfile

import pytest
from playwright.sync_api import expect

from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.motives import NoiseStage
from tests.support.processes import TOKEN, free_port, running, until

DETAILS = {
    "name": "<img src=x> tour",
    "main": "P01",
    "interlocutor": "P02",
    "room": "Hall",
    "scenario": "Inspection",
}


@pytest.fixture
def dashboard(page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert errors == []


def expect_details(page):
    for field, value in DETAILS.items():
        expect(page.locator(f"#{field}")).to_have_value(value)


@pytest.mark.alone
@pytest.mark.timeout(300)
def test_a_take_survives_a_reload_and_a_hub_restart(start_hub, dashboard):
    page, hub = dashboard, start_hub(None, "--demo")
    state = page.locator("#state")
    page.goto(hub.url)
    for token in ("wrong", TOKEN):
        expect(page.get_by_text("not this hub")).to_be_visible(visible=token == TOKEN)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
    expect(state).to_have_text("Ready")
    expect(page.locator("#stage")).to_have_attribute("data-skeletons", "2")
    expect(page.locator(".meter")).to_have_text(
        [re.compile(f"^{n}-\\d+ dB") for n in ("main", "interlocutor")]
    )
    expect(page.locator(".tile[title$='skeleton/main'] .rate")).to_have_text("120 Hz")
    for field, value in DETAILS.items():
        page.fill(f"#{field}", value)
    page.reload()
    expect_details(page)

    # A busy machine can make the simulated rig stumble just now, and the operator is then asked.
    page.add_locator_handler(page.locator("#record-anyway"), lambda button: button.click())
    page.dblclick("#record")
    expect(state).to_have_text("Recording")
    page.keyboard.press("Space")
    page.keyboard.press("m")
    page.locator("#notes").press_sequentially("mic moved")
    page.fill("#marker-label", "cough")
    page.keyboard.press("F2")
    expect(page.locator("#markers li")).to_have_count(2)
    expect(page.locator(".tile .commit").first).to_have_text("Stored just now")
    page.reload()
    expect(state).to_have_text("Recording")
    expect(page.locator("#notes")).to_have_value("mic moved")
    expect(page.locator("#markers li").first).to_contain_text("cough")

    hub.kill()
    expect(state).to_have_text("No hub")
    page.fill("#notes", "mic moved; typed while the hub was away")
    page.fill("#marker-label", "no hub")
    page.keyboard.press("Enter")
    page.keyboard.press("m")
    expect(page.locator("#markers li").first).to_have_text("2 to send…")
    minutes, seconds = map(int, page.inner_text("#clock").split(":"))
    time.sleep(3)
    hub.start()
    expect(state).to_have_text("Recording")
    expect(page.locator("#markers li")).to_have_count(4)
    expect(page.locator("#notes-state")).to_have_text("· saved")
    hub.await_live("skeleton", "audio")
    page.click("#record")
    row = page.locator("#sessions tr")
    expect(row).to_contain_text("Complete")
    expect(row).to_contain_text("<img src=x> tour · take 1")
    with page.expect_download() as download:
        row.get_by_text("Zip").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        session = json.loads(archive.read("manifest.json"))["session"]
    assert session["notes"] == "mic moved; typed while the hub was away"
    assert [marker["label"] for marker in session["markers"]][:2] == ["", "cough"]
    assert session["markers"][3]["time_ns"] < (60 * minutes + seconds + 3) * 10**9
    row.get_by_text("Streams").click()
    expect(page.locator("#session-details")).to_contain_text("cough")

    # Another browser, with nothing stored, starts from the last session too.
    page.evaluate("localStorage.clear()")
    page.reload()
    expect_details(page)
    expect(page.locator("#notes")).to_have_value("")

    row.get_by_text("take 1").click()
    page.locator("#session-details").get_by_label("Interlocutor").fill("P09")
    page.get_by_role("button", name="Save").click()
    expect(row).to_contain_text("P01 & P09")
    expect(page.locator("#interlocutor")).to_have_value("P09")


def test_notes_survive_a_reload_straight_after_typing(start_hub, dashboard):
    page, hub = dashboard, start_hub()
    session_id, notes = hub.record(), ""
    page.goto(f"{hub.url}/?token={TOKEN}")
    for number in range(8):
        expect(page.locator("#name")).to_be_disabled()
        assert page.input_value("#notes") == notes
        page.fill("#notes", notes := f"{notes} note{number}")
        page.reload()
    until(lambda: hub.get(f"/sessions/{session_id}")["notes"] == notes)


@pytest.mark.parametrize("answered", [True, False])
def test_notes_typed_just_after_record_belong_to_the_take(start_hub, dashboard, answered):
    page, hub, held = dashboard, start_hub(), []
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#state")).to_have_text("No input")
    page.route("**/api/v1/sessions", lambda route: held.append(route), times=1)
    page.fill("#notes", "before")
    page.click("#record")
    page.click("#record-anyway")
    until(lambda: page.wait_for_timeout(10) or held)
    page.fill("#notes", "before and after")
    if answered:
        held[0].continue_()
    else:  # As with a stalled database: the page gets an error, and the take begins later.
        held[0].abort()
        expect(page.locator("#alarms")).to_contain_text("Record: ")
        hub.record(notes="before")
    expect(page.locator("#notes-state")).to_have_text("· saved")
    assert page.input_value("#notes") == "before and after"
    assert [each["notes"] for each in hub.get("/sessions")["sessions"]] == ["before and after"]


def test_a_lost_agent_is_shown_and_the_session_can_be_closed_without_it(start_hub, dashboard):
    page, hub = dashboard, start_hub()
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#state")).to_have_text("No input")
    with running(SimulatedMotive(NoiseStage())) as motive:
        agent = hub.natnet_agent(motive)
        expect(page.locator("#state")).to_have_text("Ready")
        page.click("#record")
        expect(page.locator("#preflight")).to_contain_text("There is no timecode")
        page.click("#record-anyway")
        until(lambda: hub.get("/rig")["recording"])
    expect(page.locator("#alarms")).to_contain_text("does not answer")
    expect(page.locator(".tile[title$='skeleton/Ada']")).to_contain_text("Silent")
    expect(page.locator(".tile[title$='skeleton/Ada'] .gaps")).to_have_text("1 gap")
    agent.kill()
    expect(page.locator("#alarms")).to_contain_text("natnet: The agent is not connected")
    page.click("#record")
    expect(page.locator("#sessions")).to_contain_text("Waiting for natnet")
    page.get_by_text("Close without").click()
    expect(page.locator("#sessions")).to_contain_text("Complete, 1 gap")


# Counts the tones that the page really starts.
TONES = """
window.tones = 0;
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (at) { window.tones += 1; start.call(this, at); };
"""


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(300)
def test_the_operator_sees_every_device_is_asked_over_a_finding_and_hears_an_alarm(
    start_hub, dashboard
):
    page, hub = dashboard, start_hub(None, "--demo")
    page.add_init_script(TONES)
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#headsets")).to_contain_text(re.compile(r"Within .* 2\d ms late"))
    expect(page.locator("#timecode")).to_have_text(re.compile(r"10:0\d:\d\d:\d\dLocked · 30 fps"))
    expect(page.locator("#stage")).to_have_attribute("data-rays", "1")
    expect(page.locator("#wearables figure")).to_have_count(4)
    face = page.locator("#wearables .face canvas")
    drawn = face.evaluate("canvas => canvas.toDataURL()")
    until(lambda: face.evaluate("canvas => canvas.toDataURL()") != drawn)

    first = hub.agent("gloves", "--port", free_port())
    expect(page.locator("#state")).to_have_text("Check rig")
    page.click("#record")
    expect(page.locator("#preflight")).to_contain_text("gloves: Nothing arrives on port")
    page.keyboard.press("Enter")
    expect(page.locator("#preflight")).to_be_hidden()
    assert hub.get("/rig")["recording"] is None
    page.click("#record")
    page.click("#record-anyway")
    expect(page.locator("#state")).to_have_text("Recording")
    # The operator has just accepted that one.
    assert page.evaluate("tones") == 0

    second = hub.agent("headset", "--port", free_port())
    expect(page.locator("#alarms")).to_contain_text("headset: Nothing arrives")
    until(lambda: page.evaluate("tones") >= 4)
    page.click("#silence")
    expect(page.locator("#silence")).to_be_hidden()
    expect(page.locator("#alarms")).to_contain_text("headset: Nothing arrives")
    for agent in (first, second):
        agent.terminate()
    page.click("#record")
    page.get_by_text("Streams…").click()
    sync = page.locator("#sync")
    expect(sync).to_contain_text(re.compile("At Record to .*: gloves: Nothing arrives"))
    until(lambda: sync.locator("img").evaluate("image => image.naturalWidth"))
    page.get_by_text("Refit the headset").click()
    expect(sync).to_contain_text("refitted within")


def test_the_api_documentation_needs_no_internet(start_hub, dashboard):
    hub = start_hub()
    dashboard.goto(f"{hub.url}/?token={TOKEN}")
    dashboard.goto(f"{hub.url}/docs")
    expect(dashboard.locator("[data-path$='{stream_id}.npz']")).to_be_visible()

"""Stale pages in two browsers, markers while the hub is away, and rooms that are not loaded."""

import json
import signal
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from deixis_agents.simulators.script import load_room_file
from tests.support.processes import TOKEN, until

PAIR = [{"pseudonym": "P1", "role": "main"}, {"pseudonym": "P2", "role": "interlocutor"}]


@pytest.fixture(scope="module")
def shared_hub(start_shared_hub, tmp_path_factory):
    return start_shared_hub(tmp_path_factory.mktemp("hub"))


@pytest.fixture
def hub(shared_hub):
    yield shared_hub
    if recording := shared_hub.get("/rig")["recording"]:
        shared_hub.finish(recording["id"])


@pytest.fixture
def visit(browser, hub):
    """Each page is in a browser of its own, unless it is to be a tab `beside` another."""
    errors = []

    def opened(path="/", token=TOKEN, beside=None):
        context = beside.context if beside else browser.new_context()
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{hub.url}{path}{'&' if '?' in path else '?'}token={token}")
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert errors == []


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def refusal_of(field):
    return field.locator("xpath=following-sibling::*[@class='refusal']")


def details(page, name):
    press(page, f"{name} · take 1")
    return page.locator("#session-details")


def test_two_pages_lose_none_of_each_others_notes_details_or_marks(hub, visit):
    path = f"/sessions/{(session_id := hub.record('Both', participants=PAIR))}"
    first, second = visit(), visit()
    first.fill("#notes", "door")
    expect(second.locator("#notes")).to_have_value("door")

    second.route("**/sessions?*", lambda route: route.abort())
    first.fill("#notes", "door, cough")
    until(lambda: hub.get(path)["notes"] == "door, cough")
    second.fill("#notes", "door lamp")
    expect(refusal_of(second.locator("#notes"))).to_contain_text("changed this to “door, cough”")
    expect(second.locator("#notes-state")).to_have_text("· not saved")
    second.unroute_all()
    hub.finish(session_id)
    second.reload()
    expect(second.locator("#alarms")).to_contain_text("Your notes on Both · take 1 are not saved")
    mine, theirs = details(second, "Both"), details(first, "Both")
    expect(mine.get_by_label("Notes")).to_have_value("door lamp")
    expect(mine.get_by_role("button", name="Keep both")).to_be_in_viewport()
    press(mine, "Keep both")
    until(lambda: hub.get(path)["notes"] == "door, cough\nlamp")

    theirs.get_by_label("Main speaker").fill("P9")
    theirs.get_by_label("Scenario").fill("Tour")
    press(theirs, "Save")
    expect(theirs).to_be_hidden()
    mine.get_by_label("Interlocutor").fill("P8")
    mine.get_by_label("Scenario").fill("Visit")
    press(mine, "Save")
    expect(refusal_of(mine.get_by_label("Scenario"))).to_contain_text("changed this to “Tour”")
    expect(mine.get_by_label("Scenario")).to_have_value("Visit")
    press(mine, "Keep mine")
    expect(mine).to_be_hidden()
    session = hub.get(path)
    assert [each["pseudonym"] for each in session["participants"]] == ["P9", "P8"]
    assert session["scenario"] == "Visit"

    second.goto(f"{hub.url}/review?session={session_id}")
    press(second, "Correct…")
    second.get_by_label("Room", exact=True).fill("Attic")
    hub.http.patch(path, json={"room": "Cellar", "mark": "bad_take"}).raise_for_status()
    press(second, "Save and rerun")
    expect(second.locator("#correction .refusal")).to_contain_text("changed this to “Cellar”")
    press(second, "Close")
    press(second, "Sound check")
    expect(second.locator("#actions .refusal")).to_contain_text("changed this to “Bad take”")
    assert (hub.get(path)["room"], hub.get(path)["mark"]) == ("Cellar", "bad_take")


def test_a_note_is_never_written_under_another_sign_in(hub, visit):
    hub.finish(session_id := hub.record("Refused", notes="kept"))
    researcher, operator = (
        hub.http.post("/tokens", json={"name": role, "role": role}).json()["token"]
        for role in ("researcher", "operator")
    )
    page = visit(token=researcher)
    notes = details(page, "Refused").get_by_label("Notes")
    notes.fill("mine")
    expect(refusal_of(notes)).to_contain_text("has the role researcher")

    later = visit(token=operator, beside=page)
    expect(details(later, "Refused").get_by_label("Notes")).to_have_value("kept")
    press(page, "Try again")
    expect(refusal_of(notes)).to_contain_text("now signed in as operator")
    expect(notes).to_have_value("mine")
    assert hub.get(f"/sessions/{session_id}")["notes"] == "kept"


def test_a_stale_people_page_cannot_undo_a_refusal(hub, visit):
    def consent():
        (person,) = [p for p in hub.get("/participants") if p["pseudonym"] == "P5"]
        return tuple(person["consent"][key] for key in ("release", "audio", "note"))

    allowed = {"release": True, "audio": True}
    hub.http.put("/participants/P5/consent", json=allowed).raise_for_status()
    first, second, third = (visit("/people") for _ in range(3))
    choices = [page.get_by_label("Consent of P5") for page in (first, second, third)]
    for choice in choices:
        expect(choice).to_have_value("audio")
    choices[0].select_option("no")
    expect(first.locator("#news")).to_contain_text("Saved for P5")

    second.get_by_label("Note on P5").fill("form 2")
    second.keyboard.press("Enter")
    expect(choices[1]).to_have_value("no")
    choices[2].select_option("silent")
    expect(refusal_of(choices[2])).to_contain_text("changed this to “Do not release”")
    press(third, "Keep theirs")
    expect(choices[2]).to_have_value("no")
    assert consent() == (False, False, "form 2")


def test_no_open_page_brings_back_somebody_who_has_withdrawn(hub, visit):
    hub.finish(hub.record("Before", participants=PAIR))
    page = visit()
    expect(page.locator("#main")).to_have_value("P1")
    for field, text in {"name": "Left", "main": "Pgone", "notes": "was ill"}.items():
        page.fill(f"#{field}", text)
    page.click("#record")
    page.click("#record-anyway")
    expect(page.locator("#name")).to_be_disabled()
    theirs = hub.finish(hub.get("/rig")["recording"]["id"])["id"]
    expect(page.locator("#name")).to_be_enabled()
    page.fill("#interlocutor", "Pnext")
    choice = (people := visit("/people", beside=page)).get_by_label("Consent of Pgone")
    choice.wait_for()

    hub.http.post("/participants/Pgone/withdraw", json={"sessions": [theirs]}).raise_for_status()
    choice.select_option("audio")
    expect(people.locator("#news")).to_contain_text("Not saved: Pgone has withdrawn")
    page.reload()
    for field, text in {"main": "P1", "interlocutor": "Pnext", "notes": ""}.items():
        expect(page.locator(f"#{field}")).to_have_value(text)
    kept = [
        page.evaluate("JSON.stringify(localStorage)"),
        *map(hub.get, ("/participants", "/audit")),
    ]
    assert "Pgone" not in str(kept)


def test_a_stale_plan_is_refused(hub, visit):
    plan = {"participants": ["P1"], "rooms": ["Hall"], "scenarios": ["Tour"], "role": "main"}
    hub.http.put("/checklist/plan", json=plan).raise_for_status()
    page = visit("/study")
    press(page, "Edit the plan…")
    hub.http.put("/checklist/plan", json={"participants": ["P1", "P2"]}).raise_for_status()
    page.get_by_label("Participants").fill("P3")
    page.get_by_label("Rooms").fill("Attic")
    press(page, "Save")
    press(page, "Keep theirs")
    press(page, "Save")
    expect(page.locator("#plan")).to_be_hidden()
    assert hub.get("/checklist")["plan"] == plan | {
        "participants": ["P1", "P2"],
        "rooms": ["Attic"],
    }


@pytest.mark.long
def test_a_room_is_asked_about_corrected_and_not_shown_as_loaded_when_replaced(hub, visit):
    hub.http.put("/rooms/Loft", content=load_room_file()).raise_for_status()
    page = visit()
    page.select_option("#room-choices", "Loft")
    page.fill("#name", "Bare")
    page.click("#record")
    question = page.locator("#preflight")
    expect(question).to_contain_text("Loft is not loaded. Press Load, or the take has no scene.")
    page.click("#record-anyway")
    session = hub.finish(until(lambda: hub.get("/rig")["recording"])["id"])
    assert "room_not_loaded" in [each["code"] for each in session["findings"]]
    press(page.locator("#sessions tr", has_text="Bare"), "Correct…")
    press(page, "Save and rerun")
    expect(page.locator("#correction")).to_be_hidden()
    assert hub.get(f"/sessions/{session['id']}/scene?at=0")["room"] == "Loft"

    state = page.locator("#room-state")
    page.click("#load")
    expect(state).to_have_text("Loft is loaded, from hub file.")
    page.click("#objects")
    page.get_by_label("Aliases of sofa").fill("settee")
    moved = {"aliases": {"sofa": ["couch"]}, "mocap_origin": [1, 0, 0, 0, 0, 0, 1]}
    hub.http.patch("/rooms/Loft", json=moved).raise_for_status()
    press(page, "Save")
    expect(refusal_of(page.get_by_label("Aliases of sofa"))).to_contain_text("“couch”")
    press(page, "Keep mine")
    expect(state).to_contain_text("An old version of Loft is in use")
    page.click("#load")
    expect(state).to_have_text("Loft is loaded, from hub file.")
    assert hub.get("/scene")["mocap_origin"] == moved["mocap_origin"]

    other = load_room_file().replace(b'"sofa"', b'"seat"')
    hub.http.put("/rooms/Loft", content=other).raise_for_status()
    expect(state).to_contain_text("An old version of Loft is in use")
    page.click("#record")
    expect(question).to_contain_text("sessions still get the old room")
    hub.http.delete("/scene").raise_for_status()


def test_markers_keep_their_moment_through_a_hang_a_wrong_hub_a_reload_and_stop(hub, visit):
    session_id = hub.record("Marked")
    page, sent, pressed_s = visit(), [], []
    page.add_init_script("Date.now = () => 0")
    page.reload()
    page.on("request", lambda r: r.url.endswith("/markers") and r.post_data and sent.append(r))
    expect(page.locator("#mark")).to_be_enabled()
    began_s = hub.get(f"/sessions/{session_id}")["started_at"]
    began_s = datetime.fromisoformat(began_s).timestamp()

    def mark():
        before_s = time.time() - began_s
        page.keyboard.press("m")
        pressed_s.append((before_s, time.time() - began_s))

    def elapsed_s():
        return page.evaluate("import('/assets/markers.js').then(m => m.elapsedS())")

    until(lambda: time.time() - began_s - elapsed_s() < 0.5)
    hub.process.send_signal(signal.SIGSTOP)
    mark()
    time.sleep(2)
    hub.process.send_signal(signal.SIGCONT)
    until(lambda: hub.get(f"/sessions/{session_id}/markers"))

    hub.kill()
    mark()
    expect(page.locator("#markers li").first).to_contain_text("to send…")
    page.goto("about:blank")
    right, hub.store = hub.store, ["--data", hub.folder / "wrong"]
    hub.start()
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#record")).to_be_enabled()
    page.goto("about:blank")
    hub.kill()
    hub.store = right
    hub.start()
    hub.finish(session_id)
    page.goto(hub.url)
    until(
        lambda: page.wait_for_timeout(20) or len(hub.get(f"/sessions/{session_id}")["markers"]) > 1
    )
    for request in sent:
        hub.http.post(request.url, json=json.loads(request.post_data)).raise_for_status()
    markers = hub.get(f"/sessions/{session_id}")["markers"]
    for marker, (before_s, after_s) in zip(markers, pressed_s, strict=True):
        assert before_s - 0.6 < marker["time_ns"] / 1e9 < after_s + 0.1

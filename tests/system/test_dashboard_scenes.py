"""Rooms and views in the dashboard, in Chromium."""

import base64
import io
import json
import re
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from deixis_agents.simulators.script import load_room_file, load_script
from tests.support.processes import TOKEN, until

MARKUP = "<img src=x> seat"
NAMED = "labels => labels.find(each => each === document.querySelector('#stage').dataset.lookedAt)"


@pytest.fixture
def dashboard(page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert errors == []


def pixels(canvas):
    address = canvas.evaluate("canvas => canvas.toDataURL()")
    with Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))) as image:
        return np.asarray(image.convert("RGB"), int)


def sofa_px(page):
    """Nothing else on the stage is as green, but for the plant."""
    red, green, blue = pixels(page.locator("#stage")).transpose(2, 0, 1)
    return ((green > 1.6 * red) & (green > 1.3 * blue)).sum()


def add_room(page, name, content):
    with page.expect_file_chooser() as chooser:
        page.click("#add-room")
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def test_the_operator_adds_loads_names_and_resets_a_room(start_hub, dashboard):
    page, hub = dashboard, start_hub()
    page.goto(f"{hub.url}/?token={TOKEN}")
    state, stage = page.locator("#room-state"), page.locator("#stage")
    expect(state).to_have_text("No room is loaded.")
    page.select_option("#scenario-choices", "Inspection")
    page.select_option("#room-choices", "FloorPlan209")
    page.click("#load")
    expect(state).to_contain_text("No simulator or file has the room 'FloorPlan209'")
    add_room(page, "shopping.json", b"milk")
    expect(state).to_contain_text("That file")
    expect(state).to_have_class("bad")

    name, held = "Flat #2 <b>", []
    add_room(page, f"{name}_physics.glb", load_room_file())
    expect(page.locator("#room")).to_have_value(name)
    page.route("**/scene/load", lambda route: held.append(route), times=1)
    page.click("#load")
    expect(state).to_have_text(f"Loading {name}…")
    page.click("#record")
    expect(page.locator("#preflight")).to_contain_text("The room may change during the take")
    page.click("text=Go back")
    held[0].continue_()
    expect(state).to_have_text(f"{name} is loaded, from hub file.")
    expect(stage).to_have_attribute("data-objects", str(len(hub.get("/scene")["objects"])))
    # The ceiling and the near walls are cut away, from whichever side.
    until(lambda: sofa_px(page) > 1500)
    stage.hover()
    page.mouse.down()
    page.mouse.move(stage.bounding_box()["x"] - 330, stage.bounding_box()["y"] + 200, steps=4)
    page.mouse.up()
    with_sofa = until(lambda: (count := sofa_px(page)) > 1500 and count)

    hub.http.post("/scene/move", json={"name": "sofa", "pose": [0, -50, 0]}).raise_for_status()
    until(lambda: sofa_px(page) < with_sofa - 1000)
    page.click("#reset")
    expect(state).to_have_text("Every object is back in its place.")
    until(lambda: sofa_px(page) > with_sofa - 200)

    page.click("#objects")
    page.get_by_label("Aliases of sofa").fill(f"couch, {MARKUP},")
    page.get_by_label("Find an object").fill("CUP")
    expect(page.locator("#aliases tbody tr")).to_have_count(2)
    page.get_by_label("Aliases of red cup").fill("x" * 300)
    page.locator("#aliases").get_by_role("button", name="Save").click()
    expect(page.locator("#aliases")).to_contain_text("Not saved")
    page.get_by_label("origin, from the next Load").fill("1, 0, -2.5")
    page.get_by_label("Aliases of red cup").fill("mug")
    page.keyboard.press("Enter")
    expect(page.locator("#aliases")).to_be_hidden()
    aliases = {o["name"]: o["aliases"] for o in hub.get("/scene")["objects"] if o["aliases"]}
    assert aliases == {"sofa": ["couch", MARKUP], "red cup": ["mug"]}
    page.on("dialog", lambda question: question.accept())
    add_room(page, f"{name}.glb", load_room_file())
    expect(state).to_contain_text(f"Replaced {name}")
    page.fill("#room", " flat #2  <B>")
    page.keyboard.press("Enter")
    until(lambda: hub.get("/scene")["mocap_origin"] == [1, 0, -2.5, 0, 0, 0, 1])
    expect(state).to_have_text(f"{name} is loaded, from hub file.")
    expect(page.locator("#room")).to_have_value(name)

    # A room that was picked but never loaded is not the take's.
    page.fill("#room", "floor plan 210")
    expect(state).to_have_text(f"FloorPlan210 is not loaded. Press Load, or the take is in {name}.")
    page.click("#record")
    page.click("#record-anyway")
    expect(page.locator("#state")).to_have_text("Recording")
    for control in ("load", "reset", "unload", "add-room", "room-choices"):
        expect(page.locator(f"#{control}")).to_be_disabled()
    session = hub.finish(hub.get("/rig")["recording"]["id"])
    assert (session["room"], session["scenario"]) == (name, "Inspection")

    # The form follows a room that is loaded from elsewhere.
    expect(page.locator("#room")).to_be_enabled()
    hub.http.put("/rooms/Attic", content=load_room_file()).raise_for_status()
    hub.http.post("/scene/load", json={"room": "Attic"}).raise_for_status()
    expect(page.locator("#room")).to_have_value("Attic")
    page.click("#unload")
    expect(page.locator("#room")).to_have_value("")
    expect(stage).to_have_attribute("data-objects", "0")
    assert hub.finish(hub.record("Bare"))["room"] == ""
    page.locator("#sessions").get_by_role("button", name="Bare · take 1").click()
    expect(page.locator("#moment")).to_contain_text("Bare has no room")
    expect(page.locator("#moment canvas")).to_have_count(0)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(300)
def test_the_gaze_is_named_live_and_a_take_shows_what_was_seen_and_pointed_at(start_hub, dashboard):
    page, hub = dashboard, start_hub(None, "--demo")
    until(lambda: [each["state"] for each in hub.get("/rig")["headsets"]] == ["calibrated"])
    session_id = hub.record("Tour")
    # Whatever the loop has come to will do.
    labels = {name: f"{MARKUP} {name}" for name in load_script().objects}
    aliases = {name: [label] for name, label in labels.items()}
    hub.http.patch("/rooms/Demo room", json={"aliases": aliases}).raise_for_status()
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#room-state")).to_have_text("Demo room is loaded, from simulated-scene.")
    base, named = f"/sessions/{session_id}", set()

    def pointed_at_what_was_named():
        named.add(page.wait_for_function(NAMED, arg=list(labels.values())).json_value())
        expect(page.locator("#stage")).not_to_have_attribute("data-looked-at", re.compile("<img"))
        return [
            (stream, span)
            for stream in hub.get(f"{base}/targets")["streams"]
            for span in stream["spans"]
            if stream["by"] == "finger" and span["label"] in named
            if span["end_ns"] - span["start_ns"] > 1e9
        ]

    finger, span = until(pointed_at_what_was_named, 140)[0]
    hub.finish(session_id)

    at_s = round((span["start_ns"] + span["end_ns"]) / 2e9, 2)
    page.click("text=Streams…")
    moment = page.locator("#moment")
    moment.get_by_label("Seconds").fill(str(at_s))
    assert float(moment.get_by_label("Time").input_value()) == at_s
    for stream in ("main gaze", f"main {finger['side']} arm", f"main {finger['side']} finger"):
        aimed_at = moment.locator("tr", has_text=stream).locator("td").nth(1)
        expect(aimed_at).to_have_text(labels[span["target"]])
    expect(moment.locator("h2")).to_have_text("View · Demo room")
    for camera in ("interlocutor", "third", "main"):
        moment.get_by_label("Camera").select_option(camera)
        expect(moment.locator("figure canvas")).to_have_attribute("aria-busy", "false")
        png = hub.http.get(f"{base}/view.png", params={"at": at_s, "camera": camera}).content
        assert np.array_equal(pixels(moment.locator("figure canvas")), Image.open(io.BytesIO(png)))

    with page.expect_download() as download:
        moment.get_by_text("With depth and ids").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        view = json.loads(archive.read("view.json"))
    assert (view["time_s"], view["pixels"][span["target"]] > 50) == (at_s, True)
    with page.expect_download() as download:
        moment.locator("tr", has_text="main gaze").get_by_text("npz").click()
    with np.load(download.value.path()) as derived:
        assert span["target"] in derived["target"]

"""The review and study pages in Chromium, on sessions that the bench recorded or imported."""

import base64
import io
import re
import zipfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from deixis_server.storage import timelines, transcripts
from deixis_server.storage.database import Database
from tests.support import demo_take, lab_files
from tests.support.lab import Generator
from tests.support.processes import TOKEN, until
from tests.support.transcript_files import whisperx_file

pytestmark = pytest.mark.timeout(300)
MARKUP = "<img src=x onerror=alert(1)>"
PEOPLE = [{"pseudonym": "P01", "role": "main"}, {"pseudonym": "<b>P02", "role": "interlocutor"}]
# Notes where each window of sound is put, and listens to what reaches the loudspeakers.
EAR = """
window.windows = [];
const { start } = AudioBufferSourceNode.prototype, { connect } = AudioNode.prototype;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  windows.push([when, offset, this.buffer.duration]);
  start.call(this, when, offset);
};
GainNode.prototype.connect = function (to) {
  connect.call(this, (window.ear ??= new AnalyserNode(this.context, { fftSize: 32768 })));
  return connect.call(this, to);
};
window.loudest = 0;
setInterval(() => {
  const heard = new Float32Array(32768);
  window.ear?.getFloatTimeDomainData(heard);
  loudest = Math.max(loudest, ...heard);
}, 100);
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory, start_shared_hub):
    """A tour of 18 s with a marker at 3 s and no mocap from 6 to 6.5 s, and lesser sessions."""
    folder = tmp_path_factory.mktemp("review")
    url, ids = f"sqlite:///{folder}/deixis.sqlite", {}
    with closing(Database(url)) as database:
        bench = demo_take.demo_bench(database, 30)
        details = {"participants": PEOPLE, "room": "Demo room", "scenario": "Tour"}
        tour = bench.start(f"Tour {MARKUP}", notes=f"Late {MARKUP}", **details)
        bench.run(3, steps_per_commit=10)
        bench.submit(lambda ingest, at: ingest.mark(tour, at, f"Cough {MARKUP}"))
        for seconds, bench.agents[0].device.silent in ((3, False), (0.5, True), (11.5, False)):
            bench.run(seconds, steps_per_commit=5)
        demo_take.transcribe(bench.finish(tour))
        with database.write() as tx:
            source = transcripts.of_session(tx, tour)[0].source
            edges = [round((20 + n / 10) * demo_take.RATE_HZ) for n in range(5)]
            demo_take.say(tx, source, "main", f"Read {MARKUP}", edges)
        ids["spare"] = bench.start("Spare", **details | {"scenario": "Inspection"})
        bench.run(1)
        bench.finish(ids["spare"])

        wav = lab_files.backup(folder / "old.wav", Generator("29.97df", (0, 0, 58, 0)), 0, 5)
        text = whisperx_file(folder, (1, 2, "main", [("Only", 1, 1.5), ("words", 1.5, 2)]))
        hip, head = (np.tile([0.5, y, 0, 0, 0, 0, 1], (240, 1)) for y in (1, 1.6))
        bones = [("Bone", "Ada:Hip", "Root", hip), ("Bone", "Ada:Head", "Ada:Hip", head)]
        csv = lab_files.motive_csv(folder / "old.csv", bones)
        for name, path in {"wav": wav, "text": text, "csv": csv}.items():
            ids[name] = lab_files.run_import(database, path).session_id
        hub = start_shared_hub(folder, url)
        yield SimpleNamespace(hub=hub, database=database, tour=tour, **ids)


@pytest.fixture
def visit(lab, page):
    """Opens an address as somebody who is signed in. No script may fail, or come from a name."""
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda reply: reply.status >= 500 and faults.append(reply.url))
    page.request.get(f"{lab.hub.url}/?token={TOKEN}")
    yield lambda address: page.goto(lab.hub.url + address)
    assert faults == []
    assert page.locator("img[src=x]").count() == 0


def seconds(page):
    minutes, rest = page.inner_text("#position").split(":")
    return 60 * int(minutes) + float(rest)


def expect_at(page, at_s, within_s=0.011):
    until(lambda: page.inner_text("#position") and abs(seconds(page) - at_s) < within_s)


def x_of(page, at_s):
    lanes = page.locator("#lanes")
    start_s, span_s = (float(lanes.get_attribute(f"data-{name}")) for name in ("start", "span"))
    return lanes.bounding_box()["width"] * (at_s - start_s) / span_s


def drag(page, lane, from_s, to_s):
    box = page.locator(f"[data-lane='{lane}']").bounding_box()
    page.mouse.move(box["x"] + x_of(page, from_s), box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + x_of(page, to_s), box["y"] + 5, steps=3)
    page.mouse.up()


def pixels(page, canvas):
    address = page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))), int)


def height_at(page, lane, from_s, to_s):
    """The share of a lane that its waveform fills there."""
    drawn = pixels(page, f"[data-lane='{lane}']")[..., 3] > 128
    return drawn[:, round(x_of(page, from_s)) : round(x_of(page, to_s))].mean(axis=0).max()


def turn_with(lab, word):
    turns = lab.hub.get(f"/sessions/{lab.tour}/review/talk")["turns"]
    return next((turn, each) for turn in turns for each in turn["words"] if each[0] == word)


def test_one_timeline_holds_everything_and_a_click_goes_there(lab, page, visit):
    visit(f"/review?session={lab.tour}")
    stage, about = page.locator("#stage"), page.locator("#view-about")
    expect(page.locator("#title")).to_have_text(f"Tour {MARKUP} · take 1")
    expect(page.locator("#transcript li").last).to_contain_text(f"Read {MARKUP}")
    expect(page.locator("#events li")).to_contain_text(
        [f"Late {MARKUP}", f"00:03.00Cough {MARKUP}", "Gap of 0.50 s in 8 streams of mocap"]
    )
    expect(stage).to_have_attribute("data-skeletons", "2")
    expect(stage).to_have_attribute("data-objects", re.compile(r"\d\d"))
    # Main speaks first, and is answered at 7 s.
    until(lambda: height_at(page, "main", 1, 5) > 0.7)
    assert height_at(page, "interlocutor", 7, 9) > 0.7
    assert max(height_at(page, "interlocutor", 1, 5), height_at(page, "main", 7.5, 9)) < 0.3

    _, (_, sofa_s, _) = turn_with(lab, "sofa")
    page.locator("#transcript span", has_text="sofa").click()
    expect_at(page, sofa_s)
    expect(page.locator(".lit")).to_have_text("sofa")
    expect(about).to_contain_text("Main speaker\u2019s eyes at 00:11")
    expect(stage).to_have_attribute("data-looked-at", "sofa")
    served = lab.hub.http.get(f"/sessions/{lab.tour}/view.png?at={sofa_s}&size=640x480").content
    view = np.asarray(Image.open(io.BytesIO(served)).convert("RGBA"))
    until(lambda: np.array_equal(pixels(page, "#view"), view))
    page.locator("#transcript span", has_text="bigger").click()
    expect(about).to_contain_text("Interlocutor\u2019s eyes at 00:08")

    page.locator("[data-lane=Words]").click(position={"x": x_of(page, sofa_s + 0.1), "y": 5})
    expect_at(page, sofa_s)
    page.get_by_role("button", name="The green sofa → sofa").click()
    expect(page.locator(".lit")).to_have_text("The")
    drag(page, "main", 2, 6.25)
    expect_at(page, 6.25, 0.03)
    expect(stage).to_have_attribute("data-skeletons", "0")
    for key, at_s in (("Home", 0), ("e", 3), ("ArrowRight", 4), (".", 4.033), ("e", 6)):
        page.keyboard.press(key)
        expect_at(page, at_s, 0.02)

    page.fill("#go-to", "10:00:12:15")
    page.keyboard.press("Enter")
    expect(page.locator("#label")).to_have_text("10:00:12:15")
    expect_at(page, 9.505)
    page.wait_for_url(re.compile(r"t=9\.5"))
    held = []
    page.route("**/review/talk", lambda route: held.append(route), times=1)
    page.reload()
    expect(page.locator("#label")).to_have_text("10:00:12:15")
    page.fill("#go-to", "soon")
    page.keyboard.press("Enter")
    expect(page.locator("#alarms")).to_contain_text("Go to: ")
    # The message outlasts another request that succeeds, and goes once the input is right.
    held[0].continue_()
    expect(page.locator("#transcript li").last).to_contain_text(f"Read {MARKUP}")
    page.wait_for_load_state("networkidle")
    assert "Go to: " in page.inner_text("#alarms")
    page.fill("#go-to", "3")
    page.keyboard.press("Enter")
    expect(page.locator("#alarms")).to_be_empty()


def test_the_details_tell_a_gap_from_pointing_at_nothing(lab, page, visit):
    visit("/")
    page.get_by_role("button", name=f"Tour {MARKUP} · take 1").click()
    aimed_at = page.locator("#moment tr", has_text="interlocutor left arm").locator("td").nth(1)
    for at_s, label in (("6.25", "[unknown]"), ("5", "")):
        page.fill("#seconds", at_s)
        expect(aimed_at).to_have_text(label)


@pytest.mark.long
def test_playing_sounds_without_a_seam_and_stops_at_the_end(lab, page, visit):
    page.add_init_script(EAR)
    visit(f"/review?session={lab.tour}&t=11")
    for speaker in ("main", "interlocutor"):
        page.get_by_label(speaker, exact=True).uncheck()
    page.keyboard.press("Space")
    until(lambda: seconds(page) > 11.7)
    assert page.evaluate("loudest") == 0
    page.get_by_label("main", exact=True).check()
    page.locator("#transcript span", has_text="green").click()
    until(lambda: page.evaluate("loudest") > 0.05)
    expect(page.locator("#play")).to_have_text("Play")
    expect_at(page, 18)

    # All of it has come by now, so nothing can make the second playing wait.
    page.locator("#transcript span", has_text="green").click()
    page.evaluate("windows.length = 0")
    page.click("#play")
    # The player puts its windows at its next tick, not at the click.
    until(lambda: page.evaluate("windows.length"))
    when, offset, length = np.array(page.evaluate("windows")[:6:2]).T
    assert offset == pytest.approx([turn_with(lab, "green")[1][1] - 8, 0, 0], abs=1e-4)
    assert when[1:] == pytest.approx((when + length - offset)[:-1], abs=1e-9)


@pytest.mark.long
def test_a_range_is_tagged_as_personal_and_a_format_is_exported(lab, page, visit):
    visit(f"/review?session={lab.tour}")
    _, (_, start_s, end_s) = turn_with(lab, "sofa")
    expect(page.locator("#lanes")).to_have_attribute("data-span", "15")
    drag(page, "Personal", end_s - 0.05, start_s + 0.05)
    page.click("#tag")
    expect(page.locator("#transcript .personal")).to_have_text(["sofa"])
    (tag,) = lab.hub.get(f"/sessions/{lab.tour}/personal")
    assert (tag["start"], tag["end"]) == pytest.approx((start_s + 0.05, end_s - 0.05), abs=0.02)
    page.get_by_text("Untag").click()
    expect(page.locator("#transcript .personal")).to_have_count(0)
    assert lab.hub.get(f"/sessions/{lab.tour}/personal") == []

    page.get_by_text("Export…").click()
    page.get_by_label("Export textgrid").click()
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        (grid,) = [name for name in archive.namelist() if name.endswith(".TextGrid")]
        assert b"The green sofa" in archive.read(grid)


def test_wearers_and_the_room_are_corrected(lab, page, visit):
    visit(f"/review?session={lab.spare}")
    expect(page.locator("#talk-state")).to_have_text("not transcribed yet")
    page.get_by_text("Correct…").click()
    save = page.get_by_text("Save and rerun")
    expect(save).to_be_disabled()
    page.get_by_label("mocap/skeleton/main").select_option("interlocutor")
    save.click()
    expect(page.locator("#correction [role=alert]")).to_contain_text("would both be")
    page.get_by_label("mocap/skeleton/interlocutor").select_option("main")
    page.get_by_label("Swap microphones").click()
    page.get_by_label("Known rooms").select_option("FloorPlan209")
    expect(page.locator("#correction [role=status] li")).to_have_count(3)
    save.click()

    expect(page.locator("#about")).to_contain_text("FloorPlan209")
    expect(page.locator("#events")).to_contain_text("FloorPlan209, but views show Demo room")
    expect(page.locator("#lane-names label")).to_have_text(["interlocutor", "main"])
    worn = {s["name"]: s["wearer"] for s in lab.hub.get(f"/sessions/{lab.spare}")["streams"]}
    assert worn["mocap/skeleton/main"] == "interlocutor"
    assert worn["mocap/skeleton/interlocutor"] == "main"

    def is_laid_out():
        with lab.database.read() as tx:
            return not timelines.missing(tx)

    # Nobody has listed or opened the imported ones.
    until(is_laid_out)


def test_a_search_leads_to_its_word_and_a_bad_take_is_to_record_again(lab, page, visit):
    visit("/")
    page.get_by_role("link", name="People").click()
    page.get_by_role("link", name="Study").click()
    page.get_by_text("Edit the plan…").click()
    for field, text in {"Participants": "P01\n\n<b>P02\n", "Rooms": "demo room\nHall"}.items():
        page.get_by_label(field).fill(text)
    page.get_by_label("Scenarios").fill("Tour")
    page.get_by_role("button", name="Save").click()
    tally, cells = page.locator("#tally b"), page.locator("#checklist td")
    expect(tally).to_have_text("2 of 4 recorded, 2 to go")
    expect(cells).to_have_text(["✓ take 1", "to record"] * 2)
    expect(page.locator("#checklist [scope=row]")).to_have_text(["P01", "<b>P02"])

    for among, query, hits in (
        ("words", MARKUP, [MARKUP]),
        ("words", "sofas", []),
        ("referents", "SOFA", ["The green sofa", "over there"]),
    ):
        page.select_option("#among", among)
        page.fill("#query", query)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("#pager")).to_contain_text("in 1 session" if hits else "Nothing")
        expect(page.locator("#hits mark")).to_have_text(hits)
    page.locator("#hits mark").last.click()
    expect(page.locator(".lit")).to_have_text("over")

    page.get_by_text("Bad take").click()
    expect(page.get_by_text("Bad take")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="Study").click()
    expect(tally).to_have_text("0 of 4 recorded, 4 to go")
    page.get_by_role("link", name="Record").click()
    row = page.locator("#sessions tr", has_text=MARKUP)
    for mark in ("sound_check", ""):
        row.get_by_text("Sound check").click()
        expect(row.locator("[aria-pressed=true]")).to_have_text(["Sound check"] * bool(mark))
        assert lab.hub.get(f"/sessions/{lab.tour}")["mark"] == mark
    row.get_by_text("Review").click()
    expect(page.locator("#title")).to_contain_text("Tour")


def test_imported_sessions_open_with_what_they_have(lab, page, visit):
    visit(f"/review?session={lab.wav}&t=2.02")
    expect(page.locator("#view-note")).to_contain_text("No room was recorded")
    expect(page.locator("#lane-names label:has(:checked)")).to_have_text(["main"])
    expect(page.locator("#label")).to_have_text("00:01:00;02")
    page.keyboard.press(",")
    expect(page.locator("#label")).to_have_text("00:00:59;29")

    visit(f"/review?session={lab.text}")
    page.locator("#transcript span", has_text="words").click()
    expect_at(page, 1.5)
    expect(page.locator("#lane-names label")).to_have_count(0)
    expect(page.locator("[data-lane=Words]")).to_be_visible()

    visit(f"/review?session={lab.csv}")
    expect(page.locator("#talk-state")).to_have_text("none, since no sound was recorded")
    expect(page.locator("#stage")).to_have_attribute("data-skeletons", "1")
    page.click("#play")
    expect_at(page, 2)
    expect(page.locator("#alarms li")).to_have_count(0)
    page.get_by_text("Export…").click()
    page.get_by_label("Export bwf").click()
    expect(page.locator("#exports [role=alert]")).to_contain_text("no audio")


def test_a_link_outlasts_signing_in_and_a_take_opens_when_it_is_complete(lab, page, visit):
    session_id = lab.hub.record("Empty")
    page.context.clear_cookies()
    visit(f"/review?session={session_id}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#waiting")).to_contain_text("Empty is still recording")

    # The dashboard sounds the alarms, so no link leads away from it during a take.
    with page.expect_popup() as opened:
        page.evaluate("void open('/')")
    dashboard = opened.value
    expect(dashboard.locator("#state")).to_have_text("Recording")
    with dashboard.expect_popup():
        dashboard.get_by_role("link", name="Study").click()
    lab.hub.finish(session_id)
    expect(page.locator("#events")).to_contain_text("No agent is connected")
    expect(page.locator("#label")).to_have_text("No timecode")

    visit("/review?session=nobody%00/..")
    expect(page.locator("#waiting")).to_contain_text("There is no such session")
    for path, status in {
        f"/sessions/{lab.tour}/review/peaks/1": 422,
        f"/sessions/{lab.tour}/review/movement/-1": 422,
        f"/sessions/{lab.tour}/review/outline?at=nan": 422,
        f"/sessions/{lab.tour}/review/instant?at=99": 422,
        f"/sessions/{lab.csv}/review/outline": 404,
        "/search?q=%00": 422,
        f"/search?q={'a' * 201}": 422,
    }.items():
        assert lab.hub.http.get(path).status_code == status, path

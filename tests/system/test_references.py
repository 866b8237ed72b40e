"""From real speech to verified references, through a worker, Label Studio and Chromium."""

import io
import json
import zipfile
from contextlib import closing

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from deixis.fields import new_id
from deixis_server.storage.database import Database
from tests.support import speech
from tests.support.annotating import invite, log_in, start_labelling, worker_settings
from tests.support.bench import Bench, Playback
from tests.support.processes import TOKEN, free_port, stream_of, until
from tests.support.referring import Talk, Verifying, changed
from tests.support.staged import at, engine_on

SUBMIT = "Submit current annotation"
TEXTS = {"mary": "mary rolled the barrel", "bobby": "bobby ripped the ledger"}
STARTS_S = {"mary": 1, "bobby": 5}
AWKWARD = "👩‍👩‍👧 <img src=x> $5 I like the sofa, wow"
DRIFT_M_PER_S = 0.05


def record(database):
    """Two sentences, said while the speaker's eyes follow a cube that drifts to the right."""
    sound = np.zeros((12 * 48_000, 1), np.int16)
    for name, start_s in STARTS_S.items():
        said, rate_hz = speech.samples(f"{name}.wav")
        assert rate_hz == 48_000
        sound[start_s * rate_hz :][: len(said)] = said
    bench = Bench(database)
    bench.add_agent(device=Playback(sound, 48_000, ("main",)))
    engine = engine_on(bench)
    engine.moving = lambda time_s: {"Cube": at(DRIFT_M_PER_S * time_s, 1.5, -2)}
    engine.gaze = lambda time_s: (DRIFT_M_PER_S * time_s / 2, 0, -1)
    session = bench.start("Two sentences")
    bench.run(8, steps_per_commit=10)
    bench.finish(session)
    return session


def picture(reply):
    return np.asarray(Image.open(io.BytesIO(reply.raise_for_status().content)))


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("transcriber")
def test_two_annotators_correct_speech_and_references(start_hub, postgres, label_studio, page):
    with closing(Database(url := postgres.new_database())) as database:
        session = record(database)
    hub, route = start_hub(url), f"/sessions/{session}"
    hub.worker(**worker_settings(label_studio, DEIXIS_TWICE_SHARE="0"))
    until(lambda: (hub.progress(session)["references"] or {}).get("state") == "done", 240)
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#sessions")).to_contain_text("Await corrected text")
    correcting, verifying, invitation = (
        page.get_by_role("link", name=name).get_attribute("href")
        for name in ("Correct in Label Studio", "Verify references", "invitation link")
    )

    until(lambda: hub.progress(session)["tasks"]["open"])
    log_in(page, label_studio)
    start_labelling(page, correcting)
    boxes, names = (
        page.locator(".lsf-outliner-item", has_text=label).locator("textarea")
        for label in ("speech", "personal")
    )
    expect(boxes).to_have_count(2)
    assert [each.input_value().lower() for each in names.all()] == list(TEXTS)
    for box, text in zip(boxes.all(), TEXTS.values(), strict=True):
        box.fill(text)
    page.get_by_role("button", name=SUBMIT).click()
    until(lambda: hub.progress(session)["reference_tasks"]["open"] == 2, 120)

    # Each gets a task of their own.
    other = page.context.browser.new_page(viewport=page.viewport_size)
    other.goto(invitation)
    other.fill("#email", f"{new_id()}@deixis.localhost")
    other.fill("#password", new_id())
    with other.expect_navigation():
        other.click("button[type=submit]")
    for browser, text in zip((page, other), TEXTS.values(), strict=True):
        browser.goto(verifying)
        with browser.expect_response(lambda r: "/media/" in r.url and ".png" in r.url) as views:
            browser.get_by_role("button", name="Label All Tasks").click()
        expect(browser.locator(".said")).to_contain_text(text)
    expect(other.locator(".earlier")).to_contain_text(f"main: {TEXTS['mary']}")
    sheet = picture(httpx.get(views.value.url))
    assert (sheet == (255, 0, 200)).all(axis=2).sum() > 100, "The gaze is not drawn."
    assert httpx.get(views.value.url[:-2]).status_code == 401
    other.locator(".said .htx-highlight", has_text="the ledger").click()
    other.locator(".lsf-label", has_text="partitive").click()
    other.get_by_label("2 Cube").uncheck()
    other.get_by_label("3 Sofa (out of view)").check()
    for browser in (other, page):
        browser.get_by_role("button", name=SUBMIT).click()
    until(lambda: hub.progress(session)["figures"]["judged_proposals"] == 2, 120)

    segments = hub.get(f"{route}/transcript")["segments"]
    sound = hub.arrays(hub.get(route), stream_of(hub.get(route), "audio"))
    zero_s = sound["time_ns"][0] / 1e9 - sound["frame"][0] / 48_000
    for segment, (name, start_s) in zip(segments, STARTS_S.items(), strict=True):
        true_s = [(each.start, each.end) for each in speech.intervals(name, "word")]
        found_s = [(word["start"], word["end"]) for word in segment["words"]]
        assert np.abs(np.subtract(found_s, true_s) - zero_s - start_s).max() < 0.1
        assert "wav2vec2" in segment["words_by"]
    (barrel,), (ingest,) = (u["references"] for u in hub.get(f"{route}/references")["utterances"])
    the, noun = segments[0]["words"][2:]
    assert (barrel["phrase"], barrel["start"], barrel["end"]) == (
        "the barrel",
        the["start"],
        noun["end"],
    )
    assert (barrel["state"], barrel["referents"][0]["name"]) == ("verified", "Cube")
    assert (ingest["category"], ingest["referents"]) == (
        "partitive",
        [{"name": "Sofa", "in_view": False, "pixels": 0}],
    )
    assert ingest["author"] != barrel["author"]

    # The cube's face is 0.4 m wide and 1.8 m off, where it was at the phrase's midpoint.
    base = f"{route}/references/{barrel['id']}"
    mask, focal_px = picture(hub.http.get(f"{base}/mask.png")), 240 / np.tan(np.radians(30))
    rows, columns = np.nonzero(mask)
    x_m = DRIFT_M_PER_S * ((the["start"] + noun["end"]) / 2 - zero_s)
    edges_px = np.array([x_m - 0.2, x_m + 0.2, -0.2, 0.2]) / 1.8 * focal_px + (320, 320, 240, 240)
    assert [columns.min(), columns.max() + 1, rows.min(), rows.max() + 1] == pytest.approx(
        edges_px, abs=1
    )
    assert (np.unique(mask).tolist(), len(rows)) == ([0, 255], barrel["referents"][0]["pixels"])
    view = picture(hub.http.get(f"{route}/view.png", params={"at": barrel["midpoint"]}))
    assert np.array_equal(picture(hub.http.get(f"{base}/view.png")), view)
    assert not picture(hub.http.get(f"{route}/references/{ingest['id']}/mask.png")).any()
    assert hub.http.get(f"{base}x/mask.png").status_code == 404
    with zipfile.ZipFile(io.BytesIO(hub.http.get(f"{route}/export.zip").content)) as archive:
        assert json.loads(archive.read("references.json"))["utterances"][0]["references"] == [
            barrel
        ]

    page.goto(hub.url)
    for text in ("2 of 2 verified", "50% of proposals accepted", "% word errors"):
        expect(page.locator("#sessions")).to_contain_text(text)


@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_failure_is_retried_a_span_is_added_by_hand_and_a_dispute_is_settled(
    start_hub, postgres, label_studio, page, tiny_whisper
):
    with closing(Database(postgres.new_database())) as database:
        talk = Talk(database, [AWKWARD])
        talk.correct(0)
        hub, row = start_hub(database.url), page.locator("#sessions tr")
        absent = f"http://127.0.0.1:{free_port()}"
        worker = hub.worker(DEIXIS_LLM_URL=absent, DEIXIS_LLM_MODEL="any", **tiny_whisper)
        page.goto(f"{hub.url}/?token={TOKEN}")
        expect(row).to_contain_text(absent, timeout=120_000)
        worker.terminate()
        worker.wait()
        hub.worker(**worker_settings(label_studio, DEIXIS_TWICE_SHARE="1", **tiny_whisper))
        row.get_by_role("button", name="Retry").click()
        until(lambda: hub.progress(talk.session)["reference_tasks"]["open"], 240)

        log_in(page, label_studio)
        page.goto(hub.get("/services")["references_url"])
        page.get_by_role("button", name="Label All Tasks").click()
        expect(page.locator(".said .htx-highlight")).to_have_text("the sofa")
        page.locator(".lsf-label", has_text="pronominal").click()
        end = page.locator(".said .htx-highlight").bounding_box()
        page.mouse.dblclick(end["x"] + end["width"] + 25, end["y"] + end["height"] / 2)
        page.locator(".said .htx-highlight", has_text="wow").click()
        page.get_by_label("2 Cube").check()
        page.get_by_role("button", name=SUBMIT).click()
        until(lambda: ("wow", "pronominal", ["Cube"], "verified") in talk.labels())
        assert talk.utterances()[0].references[1].span == (len(AWKWARD) - 3, len(AWKWARD))

        page.goto(hub.url)
        with closing(Verifying(talk, label_studio)) as lab, closing(invite(label_studio)) as second:
            second.submit(lab.tasks()[0], changed(lab.prefill(), "the sofa", choices=["Pillow"]))
        row.get_by_role("button", name="1 disputed").click()
        expect(page.locator(".dispute q")).to_have_text(AWKWARD)
        page.locator(".dispute p", has_text="Pillow").get_by_role("button").click()
        expect(page.locator(".dispute")).to_have_count(0)
        until(lambda: talk.labels() == [("the sofa", "full", ["Pillow"], "verified")])
        expect(page.locator("#figures")).to_contain_text("Annotated twice: 1 task, 0% alike")
        page.keyboard.press("Escape")

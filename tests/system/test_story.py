"""The main job, from Record to a corrected transcript, with nothing stood in for but hardware."""

import io
import json
import os
import struct
import subprocess
import sys
import time
import zipfile

import jiwer
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import speech
from tests.support.annotating import log_in, start_labelling, worker_settings
from tests.support.motives import CapturedMotive
from tests.support.processes import TOKEN, environment, running, stream_of, until
from tests.support.services import pulseaudio
from tests.support.shared_data import ROOT, real

RECORDING = "michaelandsickmichael.wav"
CORRECTION = "This is the, um, acoustic corpus, as corrected in the browser."
# In the capture's frames: the header, the frame number, no sets, five loose markers, one body's id.
POSE_AT = 4 + 4 + 4 + (4 + 5 * 12) + 4 + 4


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("transcriber")
def test_record_correct_and_export(start_hub, postgres, label_studio, page):
    said, rate_hz = speech.samples(RECORDING)
    hub = start_hub(postgres.new_database())
    hub.worker(**worker_settings(label_studio))

    # The operator records.
    with pulseaudio(rate_hz) as sound, running(CapturedMotive()) as motive:
        speakers = ["--speaker", "1=main", "--speaker", "2=interlocutor"]
        flags = ["--device", "pulse", "--rate", rate_hz, "--format", "int16", *speakers]
        agents = [hub.natnet_agent(motive), hub.agent("audio", *flags, **sound)]
        until(lambda: {s["state"] for s in hub.get("/services")["services"]} == {"ready"}, 300)
        hub.await_live("audio")
        page.goto(f"{hub.url}/?token={TOKEN}")
        for field, value in {"name": "Story", "main": "P01", "interlocutor": "P02"}.items():
            page.fill(f"#{field}", value)
        expect(page.locator("#state")).to_have_text("Check rig")
        page.click("#record")
        # Nothing plays yet, and the preflight says so.
        expect(page.locator("#preflight")).to_contain_text("is dead")
        page.click("#record-anyway")
        expect(page.locator("#state")).to_have_text("Recording")
        motive.play()
        subprocess.run(["paplay", real(f"speech/{RECORDING}")], env=os.environ | sound, check=True)
        assert motive.has_played
        time.sleep(2)
        page.click("#record")
        row = page.locator("#sessions tr")
        expect(row).to_contain_text("Complete")
        for agent in agents:
            agent.terminate()
            agent.wait()
    expect(row).to_contain_text("Done", timeout=240_000)
    expect(row).to_contain_text("0 of")
    session = hub.get(f"/sessions/{hub.get('/sessions')['sessions'][0]['id']}")
    route = f"/sessions/{session['id']}"
    recognised = hub.get(f"{route}/transcript")["segments"]

    # The annotator corrects the first chunk.
    labelling_url = page.get_by_text("Correct in Label Studio").get_attribute("href")
    log_in(page, label_studio)
    with page.expect_response(lambda response: "/media/clips/" in response.url) as clip:
        start_labelling(page, labelling_url)
    assert clip.value.ok
    # A task with a doubtful chunk is queued first, and the cuts vary with the sound's timing.
    if any(segment["flags"] for segment in recognised):
        own = (t for t in hub.get(f"{route}/tasks") if t["speaker"] == recognised[0]["speaker"])
        page.goto(next(own)["url"])
    first_box = page.locator(".lsf-outliner textarea").first
    expect(first_box).to_have_value(recognised[0]["text"])
    first_box.fill(CORRECTION)
    page.get_by_role("button", name="Submit current annotation").click()
    until(lambda: hub.progress(session["id"])["tasks"]["corrected"])
    page.goto(hub.url)
    expect(row).to_contain_text("1 of")

    until(lambda: hub.progress(session["id"])["figures"]["corrected_words"], 240)

    # The researcher pulls motion, audio and text.
    body = stream_of(session, "rigid_body")
    motion = hub.arrays(session, body)
    assert (body["name"], body["placement"]["method"]) == (
        "natnet/rigid_body/RaceQuad",
        "device_clock",
    )
    assert motion["frame"].tolist() == list(range(162734, 163252))
    assert motion["values"].tobytes() == b"".join(p[POSE_AT : POSE_AT + 28] for p in motive.frames)
    ticks = np.array([struct.unpack("<Q", packet[-30:-22])[0] for packet in motive.frames])
    misfit_ns = motion["time_ns"] - (ticks - ticks[0]) * 1e9 / motive.TICKS_PER_S
    assert np.ptp(misfit_ns) <= 2 * body["placement"]["error_ns"]

    microphones = stream_of(session, "audio")
    audio = hub.arrays(session, microphones)
    at = np.flatnonzero(audio["values"][:, 0])[0] - np.flatnonzero(said[:, 0])[0]
    assert np.array_equal(audio["values"][at : at + len(said)], said)
    assert microphones["gaps"] == []

    corrected, *others = hub.get(f"{route}/transcript")["segments"]
    assert (corrected["text"], corrected["asr_text"]) == (CORRECTION, recognised[0]["text"])
    assert (corrected["author_kind"], corrected["participant"]) == ("annotator", "P01")
    first_word_s = audio["time_ns"][at] / 1e9 + speech.intervals(RECORDING[:-4], "michael")[0].start
    assert first_word_s - 0.7 < corrected["start"] < first_word_s + 0.1
    written = [
        " ".join(
            speech.words(
                " ".join(s["asr_text"] for s in (corrected, *others) if s["speaker"] == name)
            )
        )
        for name in ("main", "interlocutor")
    ]
    assert jiwer.wer([" ".join(words) for words in speech.references()[RECORDING]], written) <= 0.08

    with zipfile.ZipFile(io.BytesIO(hub.http.get(f"{route}/export.zip").content)) as archive:
        assert json.loads(archive.read("transcript.json"))["segments"][0] == corrected
    example = [sys.executable, ROOT / "docs/examples/read_session.py"]
    printed = subprocess.check_output(example, env=environment(DEIXIS_HUB=hub.url), text=True)
    assert f"main: {CORRECTION}" in printed

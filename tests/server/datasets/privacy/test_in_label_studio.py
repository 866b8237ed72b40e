"""Personal tags, marks, corrected microphones and withdrawals, with a real Label Studio."""

import re
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from deixis.clocks import SECOND_NS
from deixis.errors import ConflictError
from deixis_server.annotation.label_studio import links, reference_form, transcript_form
from deixis_server.annotation.label_studio.client import REFERENCES, TRANSCRIPTS
from deixis_server.datasets.releases import likely_names
from deixis_server.jobs.label_studio_sync import LabelStudioSync
from deixis_server.session import personal_ranges
from deixis_server.session.model import Session
from deixis_server.session.transcript import transcript
from deixis_server.settings import Settings
from deixis_server.storage import tasks, transcripts
from tests.support.annotating import log_in, start_labelling
from tests.support.processes import until
from tests.support.referring import Talk, Verifying

TEXTS = ["Zebulon bought the sofa last spring.", "It stands by the wall."]


class Study:
    """A talk, and the worker's dealings with both of its projects."""

    def __init__(self, database, label_studio, aligner, hub_url="http://127.0.0.1:1", texts=TEXTS):
        self.talk = Talk(database, texts, aligner)
        self.verifying = Verifying(self.talk, label_studio)
        self.annotator = self.verifying.annotator
        self.transcripts = self.verifying.remote.ensure_project(database.id)
        links.publish_hub_url(database, hub_url)
        settings = Settings(poll_interval_s=1e-6)
        self._correction = LabelStudioSync(database, settings, label_studio.url, label_studio.token)

    def close(self):
        self._correction.close()
        self.verifying.close()

    def sync(self):
        self._correction.step(lambda: True)
        self.talk.work()
        self._correction.step(lambda: True)

    def remote(self):
        return self.annotator.tasks(self.transcripts), self.verifying.tasks()

    def accept_transcript(self):
        (task,) = self.remote()[0]
        self.annotator.submit(task, self.annotator.prefill(task)["result"])

    def recording(self):
        return self.talk.bench.open(self.talk.session)

    def masking(self):
        return likely_names.masking(Session(self.recording()))

    def hidden(self):
        flags = self.masking().hidden
        return [
            word
            for each in transcript(self.recording()).segments
            for word, hide in zip(each.text.split(), flags[each.id], strict=True)
            if hide
        ]


@pytest.fixture
def study(sqlite, label_studio, aligner):
    with closing(Study(sqlite, label_studio, aligner)) as made:
        yield made


def test_a_marked_take_leaves_with_its_answers_kept_and_comes_back_unmarked(study):
    study.sync()
    study.accept_transcript()
    study.sync()
    assert list(map(len, study.remote())) == [1, 2]
    study.annotator.submit(study.remote()[1][0], study.verifying.prefill())

    study.talk.bench.amend(study.talk.session, mark="bad_take")
    study.sync()
    assert study.remote() == ([], [])
    assert [task.state for task in study.talk.tasks()] == ["verified", "unsent"]

    study.talk.bench.amend(study.talk.session, mark="")
    study.sync()
    assert [task["data"]["text"] for task in study.remote()[1]] == TEXTS[1:]


def test_a_take_marked_before_any_reference_task_exists_leaves_too(study):
    study.sync()
    assert list(map(len, study.remote())) == [1, 0]
    study.talk.bench.amend(study.talk.session, mark="sound_check")
    study.sync()
    assert study.remote() == ([], [])


def test_a_task_sent_before_its_microphone_was_corrected_does_not_undo_that(study):
    study.sync()
    (stream,) = [s for s in study.recording().timeline.streams if s.description.kind == "audio"]
    study.talk.bench.amend(study.talk.session, speakers={stream.id: ["interlocutor"]})
    study.accept_transcript()
    study.sync()
    segments = transcript(study.recording()).segments
    assert {(each.speaker, each.corrected) for each in segments} == {("interlocutor", True)}
    assert {each.speaker for each in study.talk.utterances()} == {"interlocutor"}


def test_a_project_from_before_gains_the_label_and_keeps_what_the_lab_changed(study, sqlite):
    http, remote = study.annotator.http, study.verifying.remote
    for project, wanted, module in (
        (study.transcripts, TRANSCRIPTS, transcript_form),
        (study.verifying.project, REFERENCES, reference_form),
    ):
        released = re.sub('<Label value="not personal"[^>]*/>', "", module.LABEL_CONFIG)
        own = released.replace("#f5a000", "#123456")
        http.patch(f"/projects/{project}", json={"label_config": own}).raise_for_status()
        for _ in range(2):
            assert remote.ensure_project(sqlite.id, wanted) == project
        config = http.get(f"/projects/{project}").json()["label_config"]
        assert config.strip() == module.LABEL_CONFIG.replace("#f5a000", "#123456").strip()
        assert config.count('value="personal"') == 1


@pytest.mark.long
def test_likely_names_open_as_personal_in_both_tasks_and_can_be_cleared(
    sqlite, label_studio, aligner, start_hub, page
):
    """Each word lasts 0.4 s. Java is cleared on the waveform, and Ikea in the text."""
    texts = ["Zebulon got the Java sofa there"]
    with closing(Study(sqlite, label_studio, aligner, texts=texts)) as study:
        with sqlite.write() as tx:
            (chunk,) = transcripts.of_session(tx, study.talk.session)
            edges = range(chunk.current.start_frame, chunk.current.end_frame, 6400)
            words = tuple(map(transcripts.RecognisedWord, texts[0].split(), edges, edges[1:]))
            transcripts.revise(tx, chunk, replace(chunk.current, words=words))
        hub = start_hub(sqlite.url)
        study.sync()
        log_in(page, label_studio)
        start_labelling(page, hub.get("/services")["transcripts_url"])
        expect(page.get_by_text("Grey marks a likely name.")).to_be_visible()
        proposed = page.locator(".lsf-outliner-item", has_text="personal")
        expect(proposed).to_have_count(2)
        expect(proposed.last.locator("textarea")).to_have_value("Java")
        proposed.last.click()
        page.locator(".lsf-label", has_text="not personal").click()
        page.get_by_role("button", name="Submit current annotation").click()
        until(lambda: study.sync() or study.remote()[1])
        session = Session(study.recording())
        assert (len(session.personal_ranges), len(session.cleared_names)) == (1, 1)
        assert [each.text for each in session.transcript.segments] == texts
        assert study.hidden() == ["Zebulon"]

        study.talk.correct(0, "Zebulon got the Java sofa Ikea")
        study.sync()
        page.goto(f"{hub.get('/services')['references_url']}?labeling=1")
        expect(page.get_by_text("Grey marks a likely name.")).to_be_visible()
        prefilled = [p["value"] for p in study.verifying.prefill() if p["from_name"] == "privacy"]
        assert [each["text"] for each in prefilled] == ["Zebulon", "Ikea"]
        proposed.filter(has_text="Ikea").click()
        page.locator(".lsf-label", has_text="not personal").click()
        page.get_by_role("button", name="Submit current annotation").click()
        until(lambda: study.sync() or study.talk.tasks()[-1].state == "verified")
        assert study.hidden() == ["Zebulon"]


def test_an_annotator_tags_a_range_and_a_name_and_a_withdrawal_empties_both_projects(
    sqlite, label_studio, aligner, start_hub, page
):
    with closing(Study(sqlite, label_studio, aligner)) as study:
        hub = start_hub(sqlite.url)
        study.sync()
        log_in(page, label_studio)
        start_labelling(page, hub.get("/services")["transcripts_url"])
        until(lambda: page.locator(".lsf-time-box__input-time").last.input_value() > "00:00:06")
        page.locator(".lsf-label", has_text="personal").first.click()
        wave = page.locator("#waveform-layer-main").bounding_box()
        with sqlite.read() as tx:
            (task,) = tasks.of_session(tx, study.talk.session)
        clip_s, y = (task.end_frame - task.start_frame) / 16_000, wave["y"] + wave["height"] / 2
        # Without Shift, a drag that begins within a region of speech moves that.
        page.keyboard.down("Shift")
        page.mouse.move(wave["x"] + 4 / clip_s * wave["width"], y)
        page.mouse.down()
        page.mouse.move(wave["x"] + 5 / clip_s * wave["width"], y, steps=5)
        page.mouse.up()
        page.keyboard.up("Shift")
        page.get_by_role("button", name="Submit current annotation").click()
        until(lambda: study.sync() or len(study.remote()[1]) == 2)
        (tag,) = personal_ranges.listed(study.recording())
        assert (tag.start, tag.end) == (pytest.approx(4, abs=0.1), pytest.approx(5, abs=0.1))
        segments = transcript(study.recording()).segments
        assert [(s.text, round(s.start, 1)) for s in segments] == list(
            zip(TEXTS, (0.5, 3.5), strict=True)
        )
        with pytest.raises(ConflictError, match="Delete it in Label Studio"):
            personal_ranges.remove(study.recording(), tag.id)

        page.goto(f"{hub.get('/services')['references_url']}?labeling=1")
        expect(page.locator(".said .htx-highlight").first).to_be_visible()
        page.locator(".lsf-label", has_text="personal").first.click()
        said = page.locator(".said .lsf-htx-richtext").bounding_box()
        page.mouse.dblclick(said["x"] + 20, said["y"] + said["height"] / 2)
        expect(page.locator(".said .htx-highlight").first).to_have_text("Zebulon")
        page.get_by_role("button", name="Submit current annotation").click()
        until(lambda: study.sync() or study.talk.tasks()[0].state == "verified")
        assert personal_ranges.listed(study.recording())[0].text == "Zebulon"
        overlapped = [w.word for w in segments[1].words if w.end > 4.15 and w.start < 4.85]
        assert overlapped
        assert {"Zebulon", *overlapped} <= set(study.hidden())
        assert "sofa" not in study.hidden()
        name = segments[0].words[0]
        since_ns, until_ns = study.masking().silenced_ns(7 * SECOND_NS)[0]
        assert since_ns < name.start * SECOND_NS < name.end * SECOND_NS < until_ns
        assert study.masking().scrub("ZEBULON's sofa") == "[personal]'s sofa"

        who = {"participants": [{"pseudonym": "P1", "role": "main"}]}
        hub.http.patch(f"/sessions/{study.talk.session}", json=who).raise_for_status()
        confirmed = {"sessions": [study.talk.session]}
        hub.http.post("/participants/P1/withdraw", json=confirmed).raise_for_status()
        assert hub.get("/evictions") == [study.talk.session]
        study.sync()
        assert study.remote() == ([], [])
        assert hub.get("/evictions") == []

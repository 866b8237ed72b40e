"""Several annotators on the same transcript tasks: their answers and disputes."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise, permutations

import httpx
import pytest
from playwright.sync_api import expect

from deixis_server.annotation.label_studio import links, transcript_planning, transcript_revisions
from deixis_server.jobs.label_studio_sync import LabelStudioSync
from deixis_server.settings import Settings
from deixis_server.storage import services, tasks, transcripts
from deixis_server.storage.edit_conflicts import Edit, StaleEditError
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.server.annotation.test_label_studio import (
    TEXTS,
    lab,  # noqa: F401
    new_lab,  # noqa: F401
)
from tests.server.datasets.imports.test_transcripts import respell, segments, take, unsent
from tests.support.annotating import invite, log_in, region, start_labelling
from tests.support.processes import until
from tests.support.transcript_files import BOTH, RATE_HZ, praat_grid, record

# ruff: noqa: F811

LAMP_REGION, SOFA_REGION = (1, 3, "the lamp"), (4, 6, "a sofa")


class Desk:
    """One task of two chunks, and annotations of it as Label Studio would give them."""

    def __init__(self, database, folder):
        self.recording = record(database, length_s=8)
        take(self.recording, praat_grid(folder, {"main": [LAMP_REGION, SOFA_REGION]}, end_s=8))
        (self.task,) = unsent(self.recording)
        with database.read() as tx:
            chunks = transcripts.of_task(tx, self.task.id)
        self.ids = [chunk.region_id for chunk in chunks]
        frames = [(chunk.current.start_frame, chunk.current.end_frame) for chunk in chunks]
        self.times = [[(at - self.task.start_frame) / RATE_HZ for at in each] for each in frames]

    def answer(self, first="the lamp", second="a sofa", *added):
        said = zip(self.ids, self.times, (first, second), strict=True)
        kept = [region(key, *times, text=text) for key, times, text in said if text]
        return [part for each in (*kept, *added) for part in each]

    def apply(self, *results, **more):
        made = [
            {"id": n, "completed_by": n, "result": result} | more
            for n, result in enumerate(results, 1)
        ]
        with self.recording.database.write() as tx:
            transcript_revisions.apply(tx, self.task, made, RATE_HZ, ["main"])
            return tasks.get(tx, self.task.id).state

    def settle(self, annotation, edit=None):
        with self.recording.database.write() as tx:
            transcript_revisions.settle(tx, self.task.id, annotation, edit)

    def said(self):
        return [(each.text, each.corrected) for each in segments(self.recording)]


@pytest.fixture
def desk(sqlite, tmp_path):
    return Desk(sqlite, tmp_path)


def test_corrections_that_do_not_contradict_are_all_taken_in_any_order(desk):
    laugh = region("a", 6.5, 7, "laughter"), region("b", 6.5, 7, "laughter")
    results = desk.answer("the limp", "a sofa", laugh[0]), desk.answer("the lamp", None, laugh[1])
    for in_turn in permutations([*results, desk.answer()]):
        desk.apply()
        for count in (1, 2, 3):
            assert desk.apply(*in_turn[:count]) == "corrected"
        assert desk.said() == [("the limp", True), ("", True)]


def test_a_dispute_changes_no_text_until_it_is_settled_and_a_choice_holds(desk):
    first, second = desk.answer("the limp", "the sofa"), desk.answer("the lump")
    desk.apply(first)
    assert desk.apply(first, second) == "disputed"
    assert desk.said() == [("the limp", False), ("the sofa", True)]
    assert segments(desk.recording)[0].flags == ("disputed",)
    with pytest.raises(StaleEditError):
        desk.settle("2", Edit(seen={"state": "open"}))
    desk.settle("2")
    for later in ([], [desk.answer()], [first]):
        assert desk.apply(first, second, *later) == "corrected"
        assert desk.said() == [("the lump", True), ("the sofa", True)]
    assert desk.apply(first, desk.answer("the lamb")) == "disputed"
    assert desk.apply(first, first) == "corrected"
    assert desk.said() == [("the limp", True), ("the sofa", True)]


def test_different_new_regions_over_the_same_sound_and_a_shared_account_are_disputes(desk):
    added = region("a", 6.2, 7, text="mm"), region("b", 6.5, 7.2, text="yes")
    results = [desk.answer("the lamp", "a sofa", each) for each in added]
    assert desk.apply(*results, completed_by=1) == "disputed"
    desk.settle("1")
    assert [text for text, _ in desk.said()] == ["the lamp", "a sofa", "mm"]


def test_a_disputed_deletion_does_not_hold_for_having_come_first(desk):
    deleted, respelt = desk.answer(None), desk.answer("the limp")
    desk.apply(deleted)
    assert desk.apply(deleted, respelt) == "disputed"
    assert desk.said() == [("the lamp", False), ("a sofa", True)]
    desk.settle("1")
    assert desk.said() == [("a sofa", True)]


def test_an_import_leaves_a_dispute_alone(desk, tmp_path):
    desk.apply(desk.answer("the limp"), desk.answer("the lump"))
    path = praat_grid(tmp_path, {"main": [(1, 3, "a lamp")]}, end_s=8)
    assert take(desk.recording, path, replace=True, corrected=True)["in_use"] == 1
    desk.settle("2")
    assert desk.said() == [("the lump", True), ("a sofa", True)]


def test_the_clips_of_a_microphone_hold_all_of_its_sound_once(sqlite):
    """Whatever the VAD found, and in whichever rounds. The second microphone has no speech."""
    recording, chance = record(sqlite, BOTH, length_s=2), random.Random(2)
    (stream,) = recording.timeline.streams
    main, other = (
        AudioSource(recording.session.id, stream.id, stream.clock_segments[0].run, n)
        for n in (0, 1)
    )
    end = 0
    for _ in range(12):
        first, end = end, end + chance.randint(5, 200) * RATE_HZ
        edges = sorted(chance.sample(range(first, end), 2 * chance.randint(0, 9)))
        with sqlite.write() as tx:
            for source in (main, other):
                transcripts.mark_heard(tx, source, first, end)
            for span in zip(edges[::2], edges[1::2], strict=True):
                heard = Revision(*span, "speech", "main", "so", "model", "m")
                transcripts.add_utterance(tx, StoredUtterance(str(span), main, str(span), (heard,)))
            transcript_planning.plan_tasks(tx, recording)
    waiting = unsent(recording)
    with sqlite.read() as tx:
        worded = [bool(transcripts.of_task(tx, task.id)) for task in waiting]
    assert worded == sorted(worded, reverse=True)
    for source in (main, other):
        clips = sorted((t.start_frame, t.end_frame) for t in waiting if t.source == source)
        assert (clips[0][0], clips[-1][1]) == (0, end)
        assert all(one[1] == two[0] for one, two in pairwise(clips))
    assert max(t.end_frame - t.start_frame for t in waiting if t.source == other) <= 45 * RATE_HZ


@pytest.mark.timeout(300)
def test_the_headers_link_gives_each_their_own_task_and_an_operator_settles_a_dispute(
    lab, label_studio, start_hub, browser, page
):
    hub = start_hub(lab.database.url)
    with closing(
        LabelStudioSync(lab.database, Settings(), label_studio.url, label_studio.token)
    ) as job:
        job.step(lambda: True)
    made = hub.http.post("/tokens", json={"role": "operator", "name": "op"}).raise_for_status()
    page.goto(f"{hub.url}/?token={made.json()['token']}")
    link = page.get_by_role("link", name="Correct in Label Studio").get_attribute("href")
    with closing(invite(label_studio)) as first, closing(invite(label_studio)) as second:
        for annotator, regions in ((first, 4), (second, 1)):
            log_in(own := browser.new_page(), label_studio, annotator.account)
            start_labelling(own, link)
            expect(own.locator(".lsf-outliner textarea")).to_have_count(regions, timeout=60_000)
            own.close()

        # Anybody can still open a task from its row.
        task = lab.tasks()[0]
        for annotator, words, state, text in (
            (first, {"sofa": "couch"}, "corrected", "um the couch"),
            (second, {}, "corrected", "um the couch"),
            (second, {"sofa": "soda"}, "disputed", "um the couch"),
        ):
            annotator.submit(task, respell(annotator.prefill(task)["result"], **words))
            lab.exchange.pull()
            assert (lab.states()[0], lab.texts()[0]) == (state, text)
    page.get_by_role("button", name="1 disputed").click()
    choices = page.locator(".dispute p")
    expect(choices).to_contain_text(["um the couch", "um the soda"])
    choices.last.get_by_role("button", name="Choose").click()
    expect(choices).to_have_count(0)
    assert (lab.states()[0], lab.texts()[0]) == ("corrected", "um the soda")


def test_an_editor_is_credited_with_the_regions_that_they_change(lab, label_studio):
    task = lab.tasks()[0]
    result = respell(lab.annotator.prefill(task)["result"], sofa="couch")
    with closing(invite(label_studio)) as annotator:
        annotation = annotator.submit(task, result)
        them = annotator.http.get("/current-user/whoami").json()["id"]
    lab.exchange.pull()
    lead = lab.annotator.http.get("/current-user/whoami").json()["id"]
    for edited, editors in ((result, []), (respell(copied(result), over="under"), [2])):
        lab.annotator.http.patch(f"/annotations/{annotation}/", json={"result": edited})
        lab.exchange.pull()
        assert [each.author for each in lab.transcript().segments[:4]] == [
            f"Label Studio user {lead if number in editors else them}" for number in range(4)
        ]


def copied(result):
    return [part | {"value": dict(part["value"])} for part in result]


def test_drafts_outlast_an_import_and_a_mark(new_lab, label_studio, tmp_path):
    lab = new_lab(count=3)
    database, recording = lab.database, lab.bench.open(lab.session)
    links.publish_hub_url(database, "http://127.0.0.1:1")
    worker = LabelStudioSync(database, Settings(), label_studio.url, label_studio.token)

    def step():
        worker.step(lambda: True)
        with database.write() as tx:
            services.report(tx, services.Service(name=services.LABEL_STUDIO, state="ready"))

    with closing(worker), closing(invite(label_studio)) as annotator, ThreadPoolExecutor() as pool:
        step()
        begun, replaced, beyond = lab.tasks()
        draft = {"result": respell(annotator.prefill(begun)["result"], sofa="couch")}
        drafts = f"/tasks/{begun['id']}/drafts"
        annotator.http.post(drafts, json=draft).raise_for_status()
        path = praat_grid(tmp_path, {"main": [(1, 2, "the soda"), (17, 18, "the lamp")]})
        importing = pool.submit(take, recording, path, replace=True)
        until(lambda: step() or importing.done(), timeout_s=200)
        step()
        assert "has a draft" in importing.result()["notes"][-1]
        assert lab.texts() == [*TEXTS, "the lamp", TEXTS[1]]
        keys = [task["data"]["hub_key"] for task in (begun, beyond, replaced)]
        there = [task["data"]["hub_key"] for task in lab.tasks()]
        assert (there[:2], keys[2] in there) == (keys[:2], False)

        lab.bench.amend(lab.session, mark="bad_take")
        step()
        assert [task["id"] for task in lab.tasks()] == [begun["id"]]
        (kept,) = annotator.http.get(drafts).json()
        annotator.submit(begun, kept["result"], draft_id=kept["id"])
    lab.exchange.pull()
    assert lab.texts()[0] == "um the couch"


def test_links_lapse_and_are_renewed_before_then(lab, start_hub, monkeypatch):
    hub, today_s = start_hub(lab.database.url), links.now_s()

    def link_after_a_pull(days_ago):
        monkeypatch.setattr(links, "now_s", lambda: today_s - days_ago * links.DAY_S)
        lab.new_exchange(hub_url=hub.url).pull()
        return lab.tasks()[0]["data"]["audio"]

    lapsed, old, kept, renewed = map(link_after_a_pull, (29, 20, 15, 0))
    assert len({lapsed, old, kept, renewed}) == 3
    assert [httpx.get(link).status_code for link in (lapsed, old, renewed)] == [401, 200, 200]
    assert "expired" in httpx.get(lapsed).text
    prolonged = f"{renewed.partition('&')[0]}&{lapsed.partition('&')[2]}"
    assert httpx.get(prolonged).status_code == 401

    # As the first release wrote it. It works until the worker replaces it, and then lapses too.
    task = lab.tasks()[0]
    path = links.CLIP_PATH.format(task_id=task["data"]["hub_key"])
    signature = links.sign(lab.database, path)
    undated = {"data": task["data"] | {"audio": f"{hub.url}{path}?sig={signature}"}}
    lab.annotator.http.patch(f"/tasks/{task['id']}/", json=undated).raise_for_status()
    assert httpx.get(undated["data"]["audio"]).status_code == 200
    assert link_after_a_pull(0) == renewed
    link_after_a_pull(-29)
    links.publish_hub_url(lab.database, hub.url)
    assert "expired" in links.why_refused(lab.database, path, "", signature)

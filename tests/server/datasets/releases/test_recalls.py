"""A refusal or a tag after a release, and the judging of likely names before one."""

import json

import pytest
from playwright.sync_api import expect

from deixis_server.datasets.releases import recalls
from deixis_server.session import personal_ranges
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage import releases
from tests.support.processes import TOKEN, deixis, until
from tests.support.studies import PEOPLE, Files, freeze

pytestmark = pytest.mark.timeout(600)


def due(study):
    return {each.release: each.participants for each in recalls.listed(study.sessions)}


@pytest.mark.parametrize("is_old", [False, True])
def test_a_refusal_lists_just_the_releases_that_hold_what_was_refused(study, tmp_path, is_old):
    """In `quiet`, the audio was withheld from the start."""
    freeze(study, tmp_path / "sound", sessions=["quiet", "last"], streams=True)
    freeze(study, tmp_path / "text", sessions=["last"])
    with study.database.write() as tx:
        for each in releases.by_name(tx).values() if is_old else ():
            del each.content["audio_session_ids"]
            releases.update(tx, each.build_id, content=each.content)
    study.consent(PEOPLE[0], release=False)
    assert due(study) == {}
    study.consent("Svetlana", audio=False)
    assert due(study) == {"sound": ["Svetlana"]}
    study.consent(PEOPLE[4], release=False)
    assert due(study) == {"sound": ["Svetlana", PEOPLE[4]], "text": [PEOPLE[4]]}

    study.consent("Svetlana")
    study.consent(PEOPLE[4])
    with study.database.write() as tx:
        for _ in range(2):
            releases.erase(tx, [releases.named(tx, "text").build_id], PEOPLE[4], study.ids[3:])
    assert due(study) == {"text": []}


def test_a_later_tag_lists_just_the_releases_that_show_what_it_covers(study, tmp_path):
    tour = study.ids[0]
    freeze(study, tmp_path / "sound", sessions=[tour], streams=True)
    freeze(study, tmp_path / "text", sessions=[tour])
    study.tag(tour, 2.65, 2.75)  # A name that both have masked.
    study.tag(study.ids[3], 0.2, 0.4)
    assert due(study) == {}
    study.tag(tour, 5.9, 6.1)  # Nobody had corrected it, so its text was left out.
    assert due(study) == {"sound": []}
    study.tag(tour, 4.8, 5)
    _, recall = recalls.listed(study.sessions)
    assert "text holds what has since been tagged as personal, at 4.8 s of 'Zelda" in recall.message

    recording = Recordings(study.database).open(tour)
    personal_ranges.remove(
        recording, next(each.id for each in personal_ranges.listed(recording) if each.start == 4.8)
    )
    recalls.mark_recalled(study.sessions, lambda _: None, "sound")
    assert due(study) == {}


def test_names_are_judged_before_a_release_and_it_is_recalled_after(study, start_hub, tmp_path):
    study.correct(study.ids[3], 0, "Ask Maarika about Java")
    study.work()
    hub = start_hub(study.database.url)

    def run(*arguments):
        return deixis(*arguments, "--hub", hub.url, cwd=tmp_path)

    assert "'sofa' is not a likely name" in run("names", "--keep", "sofa").stderr
    listed = json.loads(run("names", "--keep", "java", "--json").stdout)
    assert [(each["word"], each["personal"]) for each in listed] == [
        *(("Java", False), ("Maarika", True))
    ]
    hub.http.post("/releases", json={"name": "v1", "sessions": ["last"]}).raise_for_status()
    until(lambda: hub.get("/releases/v1")["state"] == "done", 300)
    (said,) = Files.served(hub, "v1").json("utterances.json")
    assert said["text"] == "Ask [personal] about Java"
    assert hub.http.post("/releases/v1/recalled").status_code == 409

    study.consent(PEOPLE[4], release=False)
    assert f"Release v1 holds {PEOPLE[4]}, who has since refused" in run("releases").stdout
    assert [each["release"] for each in hub.get("/recalls")] == ["v1"]
    assert "Recall all its copies" in run("release", "v1", "--fetch").stderr
    assert run("release", "v1", "--recalled").returncode == 0
    assert hub.get("/recalls") == []
    assert (hub.get("/releases/v1")["state"], hub.get("/releases/v1")["key"]) == ("erased", {})
    assert not list((hub.folder / "data/builds").rglob("*.zip"))


def test_the_people_page_names_the_release_until_it_is_marked_as_recalled(
    study, start_hub, tmp_path, page
):
    freeze(study, tmp_path / "v1", sessions=["last"])
    hub = start_hub(study.database.url)
    page.goto(f"{hub.url}/people?token={TOKEN}")
    page.get_by_label(f"Consent of {PEOPLE[4]}").select_option("no")
    for _ in range(2):
        expect(page.locator("#recalls")).to_contain_text(f"release v1. It holds {PEOPLE[4]}, who")
        page.reload()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Mark as recalled…").click()
    expect(page.locator("#recalls")).to_be_empty()
    assert hub.get("/releases/v1")["recalled"]

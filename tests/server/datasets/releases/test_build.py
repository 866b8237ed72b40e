"""What may go into a release, and that it stays as it is."""

import json
import tomllib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.errors import ConflictError, NotFoundError
from deixis.models import Participant
from deixis_server.datasets.releases import datasheet, selection, starter
from deixis_server.datasets.releases.request import ReleaseRequest
from deixis_server.datasets.releases.splits import split
from deixis_server.storage import consents, releases, sha256sums, speech_jobs
from deixis_server.storage.database import Database
from tests.support.studies import ANSWERS, PEOPLE, ROOM, Files, freeze, whole_study

pytestmark = pytest.mark.timeout(600)


def report(study, name):
    with study.database.read() as tx:
        return releases.by_name(tx)[name].content


def chosen(study, **request):
    found = selection.choose(study.sessions.newest_first(), ReleaseRequest(name="v", **request))
    with study.database.read() as tx:
        selection.refuse_unready(tx, found.sessions)
    return [study.ids.index(each.id) for each in found.sessions]


@pytest.mark.long
def test_the_same_input_gives_the_same_bytes(published, postgres, tmp_path):
    """In another process, from another kind of database, with other ids, under another name."""
    with closing(Database(postgres.new_database())) as database:
        asked = {"streams": True, "starter_pack": True, "datasheet": ANSWERS}
        again = freeze(whole_study(database), tmp_path / "other", **asked)
    first = Files.served(published.hub, "étude-v1")
    assert [name for name in first if first[name] != again[name]] == []
    assert again.sha256 == first.sha256 == published.hub.get("/releases/étude-v1")["sha256"]


def test_the_command_tells_lists_and_fetches_what_no_correction_changes(published):
    assert "utterances: 8, references: 12" in published.said
    assert "references not verified: 2" in published.said
    assert "none of 'quiet' take 1" in published.said
    published.study.correct(published.study.ids[0], 0, "Look at that cube here")
    published.study.work()

    again = published.run("release", "étude-v1", "--fetch", "--out", "copies/2", "--json")
    told, copy = json.loads(again.stdout), published.folder.parent / "copies/2"
    assert sha256sums.compute(copy) == sha256sums.compute(published.folder)
    assert [each.name for each in copy.parent.iterdir()] == ["2"]
    assert told["key"]["recording001"] == published.study.ids[0]
    assert told["key"]["person002"] == PEOPLE[1]
    listed = json.loads(published.run("releases", "--json").stdout)
    assert [(each["name"], each["state"]) for each in listed][-1] == ("étude-v1", "done")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["étude-v1"], "is there already. Name a new folder"),
        (["Étude-V1", "--out", "x"], "a name is used once"),
        (["x", "--fetch", "--streams"], "never changes"),
        (["x", "--licence", "Mine"], "needs its text"),
    ],
)
def test_the_command_refuses_in_one_line(published, arguments, cause):
    ran = published.run("release", *arguments)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1)
    assert cause in ran.stderr


@pytest.mark.parametrize(
    ("asked", "status", "cause"),
    [
        ({"name": "../x"}, 422, "letters and digits"),
        ({"session": ["last"]}, 422, "session: Extra inputs"),
        ({"datasheet": {"funder": "x"}}, 422, "'funder' is not one of title"),
        ({"size": "9999x1"}, 422, "up to 4096"),
        ({"sessions": ["lost"]}, 404, "no session 'lost'"),
        ({"rooms": [ROOM, "Attic"]}, 404, "has the room 'attic'"),
    ],
)
def test_the_route_refuses_before_it_takes_the_name(published, asked, status, cause):
    reply = published.hub.http.post("/releases", json={"name": "x"} | asked)
    assert reply.status_code == status
    assert cause in reply.json()["detail"]
    assert published.hub.http.get("/releases/x").status_code == 404


def test_sessions_are_chosen_by_name_and_filter_and_never_when_marked(study):
    assert chosen(study, sessions=["Zelda 2031-07-19", study.ids[3]]) == [0, 1, 3]
    assert chosen(study, participants=[PEOPLE[1]], without=[study.ids[0]]) == [1]
    assert chosen(study, rooms=[ROOM.upper()], scenarios=["visiting torvald"]) == [0, 1, 2, 3]
    study.amend(study.ids[0], mark="bad_take")
    study.amend(study.ids[3], mark="sound_check")
    assert chosen(study) == [1, 2]
    assert chosen(study, sessions=["Zelda 2031-07-19"]) == [1]
    for named in (study.ids[3], "last"):
        with pytest.raises(ConflictError, match="sound check or bad take: 'last' take 1"):
            chosen(study, sessions=[named, "quiet"])
    with pytest.raises(NotFoundError, match="but for 1 marked"):
        chosen(study, participants=[PEOPLE[4]])


def test_all_that_stands_in_the_way_is_named_at_once(study):
    tour, second, quiet, last = study.ids
    study.amend(tour, participants=(Participant(pseudonym=PEOPLE[0], role="main"),))
    study.correct(second, 0, "Cube or sofa")
    study.amend(quiet, participants=(), state="draining")
    study.consent(PEOPLE[2], release=False)
    with study.database.write() as tx:
        consents.remove(tx, PEOPLE[4])
        speech_jobs.queue(tx, last, 0)
    with pytest.raises(ConflictError) as refused:
        chosen(study)
    assert str(refused.value).split(". ") == [
        "References outdated: 'Zelda 2031-07-19' take 2; let `deixis worker` catch up, and try "
        "again",
        "Still recording or draining: 'quiet' take 1; stop it and wait",
        "Not yet transcribed: 'last' take 1; let `deixis worker` finish",
        "No participants, so no consent: 'quiet' take 1; name them in the session's details, on "
        "the dashboard",
        "The interlocutor role speaks but has no pseudonym, so no consent: 'Zelda 2031-07-19' "
        "take 1; name them in the session's details, on the dashboard",
        "No consent recorded: 'Vladimir' in 'last' take 1; record it with "
        "`deixis participants consent`",
        "Consent to a release refused: 'Xanthe' in 'Zelda 2031-07-19' take 2; only they can "
        "change that",
        "Or leave sessions out with --without.",
    ]


def test_what_is_not_verified_goes_in_only_if_asked_and_says_so(study, tmp_path):
    study.correct(study.ids[0], 0, "Yorick-1987 likes the cubes here")
    study.work()
    terms = {"licence": "Ours", "licence_text": "Ask first.\r\n", "keep_room_names": True}
    files = freeze(study, tmp_path / "v", sessions=study.ids[:1], unverified=True, **terms)
    made = {
        each["phrase"]: (each["state"], each["labelled_by"]["kind"], each["text_by"]["names"])
        for each in files.json("annotations.json").values()
    }
    assert made["the cubes"] == ("review", "annotator", ["annotator001"])
    assert made["the painting"] == ("proposed", "rule", ["annotator001"])
    assert made["the wall"] == ("proposed", "rule", ["openai/whisper-small"])
    assert b"**Not all is verified:**" in files["README.md"]
    assert files["LICENSE"] == b"Ask first.\n"
    assert files.json("release.json")["recordings"][0]["rooms"] == [ROOM]
    assert not any(name.endswith(".wav") or "skeleton" in name for name in files)
    notes = " ".join(report(study, "v")["notes"])
    assert "Likely names that nobody tagged are masked: 'Yorick'." in notes
    assert files.json("utterances.json")[0]["text"] == "[personal] likes the cubes here"
    assert "Too few to split by participant" in notes


def once_at_the_views(action):
    waiting = [action]
    return lambda share, detail="": waiting and detail.startswith("Views") and waiting.pop()()


def test_a_correction_during_the_build_is_left_for_the_next(study, tmp_path):
    def correct():
        study.correct(study.ids[3], 0, "Well, a Cube and sofa")
        study.work()

    files = freeze(study, tmp_path / "v", once_at_the_views(correct), sessions=["quiet", "last"])
    assert {each["utterance"] for each in files.json("annotations.json").values()} == {
        "Cube and sofa"
    }
    assert [each["text"] for each in files.json("utterances.json")] == ["Cube and sofa"] * 2
    assert len(files.json("annotations.json")) == 4


def test_what_is_forbidden_during_the_build_does_not_go_out(study, tmp_path):
    tagging = once_at_the_views(lambda: study.tag(study.ids[3], 0, 1))
    files = freeze(study, tmp_path / "v", tagging, sessions=["last"])
    (said,) = files.json("utterances.json")
    assert (said["text"], said["topic"]) == ("[personal] [personal] [personal]", "[personal]")
    assert files.json("annotations.json") == {}
    assert not any(name.startswith("images") for name in files)

    refusing = once_at_the_views(lambda: study.consent(PEOPLE[3], release=False))
    with pytest.raises(ConflictError, match="Consent to a release refused: 'Wilhelmina'"):
        freeze(study, tmp_path / "w", refusing, sessions=["quiet"])


def test_the_name_of_a_release_that_failed_is_free_again(published):
    with published.study.database.write() as tx:
        releases.add(tx, releases.Release("cut-off", "0123456789abcdef", [], [], {}))
    assert published.hub.get("/releases/cut-off")["state"] == "failed"
    reply = published.hub.http.post("/releases", json={"name": "cut-off", "sessions": ["last"]})
    assert (reply.status_code, reply.json()["participants"]) == (202, [PEOPLE[4]])


def test_the_starter_pack_is_cut_down_to_its_limit(study, tmp_path, monkeypatch):
    monkeypatch.setattr(starter, "LIMIT_BYTES", 300_000)
    whole = freeze(study, tmp_path / "v", sessions=study.ids[:2], starter_pack=True)
    pack = Files(whole["starter-pack.zip"])
    assert len(whole["starter-pack.zip"]) < 300_000
    entries = list(pack.json("annotations.json").values())
    assert 0 < len(entries) < len(whole.json("annotations.json"))
    for each in entries:
        assert each in whole.json("annotations.json").values()
        assert all(pack[path] == whole[path] for path in each["image_paths"].values())


def test_the_template_asks_every_question():
    asked = ReleaseRequest(name="v", datasheet=(blank := tomllib.loads(datasheet.template())))
    assert (tuple(blank), asked.datasheet) == (datasheet.KEYS, {})


@given(st.lists(st.sets(st.sampled_from("abcdefghijklmnop"), min_size=1, max_size=2), min_size=1))
def test_no_key_is_in_two_splits(keys):
    splits, note = split(keys, [1 + len(each) for each in keys], "participant", seed=len(keys))
    for key in set().union(*keys):
        assert len({name for name, own in zip(splits, keys, strict=True) if key in own}) == 1
    assert "train" in splits
    assert bool(note) == (len(set(splits)) < 3)


def test_a_tenth_each_is_held_out_and_the_seed_says_which():
    keys = [{str(number)} for number in range(50)]
    first, again, other = (split(keys, [1] * 50, "room", seed)[0] for seed in (0, 0, 1))
    assert [first.count(each) for each in ("train", "validation", "test")] == [40, 5, 5]
    assert first == again != other

"""An edit is checked against what its sender saw, and a marker keeps the moment of its press."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis_server.datasets.privacy import participants
from deixis_server.recording.control import Control
from deixis_server.recording.journal import NewMarker, Press, PressJournal
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.review.study_plan import NewPlan, checklist, forget_plan, save_plan
from deixis_server.storage import rooms
from deixis_server.storage.edit_conflicts import Edit, StaleEditError
from tests.support.bench import Bench
from tests.support.staged import hall, two_people

PAIR = [{"pseudonym": "P2", "role": "interlocutor"}, {"pseudonym": "P1", "role": "main"}]


@pytest.fixture
def bench(sqlite):
    bench = Bench(sqlite)
    bench.add_agent()
    bench.run(1)
    return bench


def refused(edit, *arguments, **fields):
    with pytest.raises(StaleEditError) as refusal:
        edit(*arguments, **fields)
    return refusal.value.current


def test_edits_of_different_details_both_hold_and_a_stale_one_changes_nothing(bench):
    session_id = bench.start(participants=PAIR, notes="a")
    amend = partial(bench.amend, session_id)
    amend(participants=PAIR, seen={"participants": PAIR[::-1]})
    amend(pseudonyms={"main": "P9"}, seen={"pseudonyms": {"main": "P1"}})
    amend(pseudonyms={"interlocutor": ""}, seen={"pseudonyms": {"interlocutor": "P2"}})
    for _ in range(2):
        amend(notes="ab", seen={"notes": "a"})

    current = refused(amend, notes="ac", scenario="Tour", seen={"notes": "a", "scenario": ""})
    assert current == {"notes": "ab", "scenario": ""}
    assert refused(amend, participants=PAIR, seen={"participants": PAIR[::-1]})
    with pytest.raises(BadInputError, match="cannot hold 'note'"):
        amend(notes="ac", seen={"note": "a"})
    session = amend(mark="bad_take")
    assert (session.notes, session.scenario) == ("ab", "")
    assert [each.pseudonym for each in session.participants] == ["P9"]


def test_an_edit_that_a_stalled_database_has_yet_to_store_is_not_overwritten(bench, monkeypatch):
    session_id = bench.start(notes="a")
    with monkeypatch.context() as stalled:
        stalled.setattr(type(bench.writer.ingest.pending), "commit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            bench.amend(session_id, notes="first", seen={"notes": "a"})
    assert refused(bench.amend, session_id, notes="b", seen={"notes": "a"}) == {"notes": "first"}


def test_a_take_is_given_the_scene_of_the_room_that_it_was_filed_under(sqlite):
    bench = Bench(sqlite)
    bench.add_agent()
    session_id = bench.start(room="Hall")
    bench.finish(session_id)
    with sqlite.write() as tx:
        rooms.save_description(tx, "Hall", hall())
    bench.amend(session_id, room="Hall")
    staged = bench.open(session_id).timeline.staged
    assert "Cube" in staged[0].content

    with sqlite.write() as tx:
        rooms.save_description(
            tx, "Hall", hall().model_copy(update={"objects": hall().objects[:1]})
        )
    bench.amend(session_id, room="Hall", notes="A program sends every field.")
    assert bench.open(session_id).timeline.staged == staged


def test_a_stale_correction_of_wearers_is_refused(sqlite):
    bench = Bench(sqlite)
    two_people(bench)
    bench.run(1)
    session_id = bench.start()
    a, b = (stream.id for stream in bench.finish(session_id).timeline.streams)
    before, swapped = {a: "main", b: "interlocutor"}, {a: "interlocutor", b: "main"}
    bench.amend(session_id, wearers=swapped, seen={"wearers": before})
    current = refused(bench.amend, session_id, wearers=before, seen={"wearers": before})
    assert current == {"wearers": swapped}


def test_a_consent_keeps_what_is_left_out_and_one_of_many_editors_wins(database):
    def record(**fields):
        participants.record_consent(database, "P1", participants.ConsentEdit(**fields))
        return participants.listed(database)[0].consent.model_dump()

    with pytest.raises(BadInputError, match="no consent yet"):
        record(note="form 2")
    record(release=True, audio=True, note="form 2", seen={"release": None, "audio": None})
    assert record(release=False, audio=False)["note"] == "form 2"
    assert record(note="rang") == {"release": False, "audio": False, "note": "rang"}
    allowed = {"release": True, "audio": True}
    assert not refused(record, release=True, audio=False, seen=allowed)["release"]

    with ThreadPoolExecutor(8) as pool:
        racing = [pool.submit(record, note=str(n), seen={"note": "rang"}) for n in range(8)]
    assert [each.exception() is None for each in racing].count(True) == 1


def test_a_plan_and_a_rooms_settings_keep_what_is_left_out_and_refuse_stale_edits(sqlite):
    save_plan(sqlite, NewPlan(participants=["P1"], rooms=["A"], scenarios=["S"], role="main"))
    save_plan(sqlite, NewPlan(participants=["P1", "P2"], seen={"participants": ["P1"]}))
    stale = {"seen": {"participants": ["P1"]}}
    assert refused(save_plan, sqlite, NewPlan(participants=["P3"], **stale))
    assert refused(forget_plan, sqlite, Edit(**stale)) == {"participants": ["P1", "P2"]}
    plan = checklist(sqlite).plan
    assert (plan.participants, plan.rooms, plan.role) == (("P1", "P2"), ("A",), "main")

    def name(thing, alias):
        edit = RoomAmendment(aliases={thing: [alias]}, seen={"aliases": {thing: []}})
        return Library(sqlite).amend("Hall", edit).aliases

    name("Sofa", "couch")
    assert name("Cube", "die") == {"Sofa": ("couch",), "Cube": ("die",)}
    assert refused(name, "Sofa", "settee") == {"aliases": {"Sofa": ["couch"]}}


def mark(bench, session_id, **fields):
    return bench.submit(partial(NewMarker(**fields).apply, session_id)).result(0)


def marked_s(bench, session_id):
    return [round(each.time_ns / SECOND_NS, 2) for each in bench.summary(session_id).markers]


def test_a_marker_is_stored_once_and_within_the_take_even_after_it_is_complete(bench):
    session_id = bench.start()
    bench.run(3)
    for fields, cause in (({"ago_s": 86_400}, "before"), ({"at_s": 60}, "not 60 s long")):
        with pytest.raises(ConflictError, match=cause):
            mark(bench, session_id, **fields)
    mark(bench, session_id, ago_s=1)
    mark(bench, session_id, at_s=0.5, id="aaaaaaaa")
    bench.finish(session_id)
    assert marked_s(bench, session_id) == [0.5, 2]

    mark(bench, session_id, at_s=0.5, id="aaaaaaaa")
    assert bench.summary(session_id).revision == 0
    mark(bench, session_id, at_s=2.5)
    with pytest.raises(ConflictError, match="has stopped"):
        mark(bench, session_id, at_s=3.5)
    assert marked_s(bench, session_id) == [0.5, 2, 2.5]


@pytest.mark.parametrize("step_s", [0, -3600, 3600])
def test_a_marker_keeps_its_moment_over_a_restart_whatever_the_hubs_clock_does(
    bench, tmp_path, step_s
):
    session_id = bench.start()
    bench.run(3)
    at = bench.writer.clock.now()
    uncommitted = Press(at=at, session_id=session_id, marker=NewMarker(ago_s=1))
    PressJournal(tmp_path, bench.database.id).keep(uncommitted)
    bench.kill_hub()
    bench.run(20)
    bench.hub_machine.wall_error_ns = step_s * SECOND_NS
    bench.start_hub()
    Control(bench.database, bench.writer, bench.rig, tmp_path)
    bench.run(3)
    mark(bench, session_id, at_s=21, hub_epoch=at.epoch)
    now = bench.health.status().recording
    mark(bench, session_id, at_s=now.elapsed_s - 1, hub_epoch=now.hub_epoch)
    bench.finish(session_id)
    assert sorted(marked_s(bench, session_id)) == pytest.approx([2, 21, 25], abs=0.02)

"""The search across sessions, and the checklist."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from deixis.errors import BadInputError
from deixis_server.session.review.search import Search
from deixis_server.session.review.study_plan import NewPlan, checklist, forget_plan, save_plan
from deixis_server.storage import reference_jobs, rooms, transcripts, utterance_labels
from deixis_server.storage.edit_conflicts import Edit
from deixis_server.storage.transcripts import AudioSource
from tests.support import demo_take
from tests.support.bench import Bench, Playback

LAMP = "FloorLamp_0a1b2c3d"


def record(bench, name, *lines):
    """Each line is a text, and then the objects that its phrases refer to."""
    if not bench.agents:
        bench.add_agent("audio", Playback(np.zeros((10, 1), np.int16), 8000, ("main",)))
    session_id = bench.start(name, room="Hall")
    bench.run(0.5)
    (stream,) = bench.finish(session_id).timeline.streams
    source = AudioSource(session_id, stream.id, stream.clock_segments[0].run, 0)
    with bench.database.write() as tx:
        return [
            demo_take.say(tx, source, "main", text, range(100 * row, 100 * row + 50), about)
            for row, (text, *about) in enumerate(lines)
        ]


def found(find, query):
    return [(hit.session.name, hit.word, hit.match) for hit in find(query, 50, 0).hits]


def test_words_are_found_whole_in_any_case_and_only_as_they_now_stand(bench):
    cafe = unicodedata.normalize("NFD", "café")
    record(bench, "old", ["The Sofa, not sofas"], [f"A {cafe} in ÖSTERSUND, 立方体"])
    wrong, gone, _ = record(
        bench, "new", ["A soda here"], ["No sofa"], ["It\u2019s, um, it's 50% a_b c\\d (x) '; --"]
    )
    with bench.database.write() as tx:
        transcripts.revise(tx, wrong, replace(wrong.current, text="A green sofa here"))
        transcripts.revise(tx, gone, replace(gone.current, deleted=True))
    words = Search(bench.database).words

    for query, hits in {
        " SOFA ": [("new", 2, "sofa"), ("old", 1, "Sofa")],
        "sofa not": [("old", 1, "Sofa, not")],
        "it's": [("new", 0, "It\u2019s"), ("new", 2, "it's")],
        "CAFÉ": [("old", 1, "café")],
        cafe: [("old", 1, "café")],
        "östersund": [("old", 3, "ÖSTERSUND")],
        "立方体": [("old", 4, "立方体")],
        "%": [("new", 3, "%")],
        "a_b": [("new", 4, "a_b")],
        "c\\d": [("new", 5, "c\\d")],
        "(x)": [("new", 6, "(x)")],
        "'; --": [("new", 7, "'; --")],
        **{nothing: [] for nothing in ("soda", "sof", "s_fa", "s%a", "s.fa", ".*", "' OR ''='")},
    }.items():
        assert found(words, query) == hits, query
    page = words("sofa", 1, 1)
    assert (page.total, page.sessions) == (2, 2)
    assert [(hit.before, hit.after) for hit in page.hits] == [("The ", ", not sofas")]
    with pytest.raises(BadInputError, match="nothing to search for"):
        words("  ", 1, 0)


def test_referents_are_found_by_name_or_alias_and_follow_every_change(bench):
    database = bench.database
    lamp, _ = record(bench, "tour", ["Look at this thing", LAMP], ["I like the lamp", "Sofa"])
    session_id, referents = lamp.source.session_id, Search(database).referents

    def settle(tx):
        reference_jobs.JOBS.queue(tx, session_id, 0)
        reference_jobs.JOBS.finish(tx, session_id)

    with database.write() as tx:
        settle(tx)
        rooms.save_settings(tx, "Hall", rooms.RoomSettings(aliases={LAMP: ["reading light"]}))
    for query in (LAMP, "floorlamp", "lamp", "Floor lamp", "light"):
        assert found(referents, query) == [("tour", 2, "this thing")], query
    assert referents("lamp", 1, 0).hits[0].labels == ["reading light"]

    bench.amend(session_id, speakers={lamp.source.stream_id: ["interlocutor"]})
    assert referents("lamp", 1, 0).hits[0].speaker == "interlocutor"

    with database.write() as tx:
        content = utterance_labels.of_session(tx, session_id)[lamp.id]
        content["references"][0]["referents"] = ["Sofa"]
        utterance_labels.save(tx, session_id, lamp.id, content)
        settle(tx)
    assert found(referents, "sofa") == [("tour", 2, "this thing"), ("tour", 2, "the lamp")]

    with database.write() as tx:
        transcripts.revise(tx, lamp, replace(lamp.current, text="Look"))
        reference_jobs.mark(tx, session_id)
    assert found(referents, "sofa") == [("tour", 2, "the lamp")]


def test_the_checklist_counts_good_takes_against_the_plan(sqlite):
    bench = Bench(sqlite)

    def take(name, main, other, room, scenario):
        people = [{"pseudonym": main, "role": "main"}, {"pseudonym": other, "role": "interlocutor"}]
        session_id = bench.start(name, participants=people, room=room, scenario=scenario)
        bench.run(0.1)
        bench.stop(session_id)
        return session_id

    def tally():
        listed = checklist(sqlite)
        return listed.recorded, listed.remaining, [each.name for each in listed.unplanned]

    assert tally() == (0, 0, [])
    take("a", "P1", "P2", "Living room", "Tour")
    spoilt = take("b", "P1", "P3", "livingroom ", "Inspection")
    take("c", "P1", "P2", "", "Tour")
    bench.start("now", participants=[{"pseudonym": "P9", "role": "main"}], room="x", scenario="y")
    assert tally() == (4, 2, ["c"])

    names = {"rooms": ["Living room", "living Room", "Hall"], "scenarios": ["Tour", "Inspection"]}
    save_plan(sqlite, NewPlan(participants=["P1", "P2", "P2"], **names))
    assert tally() == (3, 5, ["c"])
    bench.amend(spoilt, mark="bad_take")
    assert tally() == (2, 6, ["c"])
    (cell,) = [each for each in checklist(sqlite).cells if each.scenario == "Inspection"]
    assert (cell.participant, cell.room, cell.takes[0].mark) == ("P1", "Living room", "bad_take")

    save_plan(sqlite, NewPlan(participants=["P2"], role="main", **names))
    assert tally() == (0, 4, ["a", "c"])
    forget_plan(sqlite, Edit())
    assert tally() == (2, 0, ["c"])
    for count in (0, 5001):
        with pytest.raises(BadInputError, match="1 to 20,000 recordings"):
            save_plan(sqlite, NewPlan(participants=[f"P{n}" for n in range(count)], **names))

"""Correcting a session's room, and who wore what."""

import numpy as np
import pytest

from deixis.errors import BadInputError, ConflictError
from deixis_server.annotation.label_studio import reference_answers, reference_form
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rooms.library import Library
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.transcript import transcript
from deixis_server.storage import reference_tasks, rooms, speech_jobs, timelines
from tests.support.bench import Bench
from tests.support.referring import Talk
from tests.support.staged import at, boxed, hall, two_people, view

ATTIC = hall("Attic", mocap_origin=at(1, 0, 0, 180)).model_copy(
    update={"objects": (boxed("Wardrobe", (0, 1.5, -2), (3, 3, 1)),)}
)


def file_room(database, room):
    with database.write() as tx:
        rooms.save_description(tx, room.name, room)


def scene_of(bench, session_id):
    return RecordedScene(bench.open(session_id), Library(bench.database))


def seen(bench, session_id, by="main"):
    pixels = view(scene_of(bench, session_id), 0.5, by).described()["pixels"]
    return {name for name, count in pixels.items() if count and ":" not in name}


@pytest.fixture
def pair(sqlite):
    bench = Bench(sqlite)
    two_people(bench)
    bench.run(1)
    session_id = bench.start(room="Hall")
    bench.run(1)
    bench.finish(session_id)
    return bench, session_id


def test_another_room_is_what_views_show_until_it_is_taken_back(pair):
    bench, session_id = pair
    file_room(bench.database, ATTIC)
    before = seen(bench, session_id)
    assert "Cube" in before

    bench.amend(session_id, room="attic")
    assert seen(bench, session_id) == {"Wardrobe"}
    # The session keeps the room that it was given.
    file_room(bench.database, hall("Attic"))
    assert seen(bench, session_id) == {"Wardrobe"}

    bench.amend(session_id, room="Hall")
    assert seen(bench, session_id) == before


def test_a_room_without_a_file_says_that_views_show_the_other(pair):
    bench, session_id = pair
    bench.amend(session_id, room="FloorPlan209")
    (finding,) = bench.summary(session_id).findings
    assert "given as FloorPlan209, but views show Hall" in finding.message

    bench.amend(session_id, room="the big hall upstairs")
    assert not bench.summary(session_id).findings
    assert "Cube" in seen(bench, session_id)


def test_swapped_skeletons_swap_their_views_and_keep_their_samples(pair):
    bench, session_id = pair
    views = [seen(bench, session_id, role) for role in ("main", "interlocutor")]
    samples = bench.read(session_id, "a/skeleton/main")
    a, b = (stream.id for stream in bench.summary(session_id).streams)
    with pytest.raises(BadInputError, match="would both be interlocutor's"):
        bench.amend(session_id, wearers={a: "interlocutor"})

    bench.amend(session_id, wearers={a: "interlocutor", b: "main"})
    with bench.database.read() as tx:
        assert timelines.missing(tx) == []
    assert [s.wearer for s in bench.summary(session_id).streams] == ["interlocutor", "main"]
    assert views[0] != views[1]
    assert [seen(bench, session_id, role) for role in ("interlocutor", "main")] == views
    for name, values in bench.read(session_id, "a/skeleton/main").items():
        np.testing.assert_array_equal(values, samples[name])


def test_a_microphone_given_to_another_takes_its_words_and_is_worked_on_again(database, aligner):
    talk = Talk(database, ["Look at the cube.", "It is blue."], aligner)
    talk.correct(1, speaker="other")
    talk.work()
    (microphone,) = [s for s in talk.bench.summary(talk.session).streams if s.kind == "audio"]
    for wrong, error, cause in (
        ({microphone.id: [""]}, ConflictError, "has a transcript"),
        ({microphone.id: ["main", "other"]}, BadInputError, "has 1 channels"),
    ):
        with pytest.raises(error, match=cause):
            talk.bench.amend(talk.session, speakers=wrong)

    talk.bench.amend(talk.session, speakers={microphone.id: ["interlocutor"]})
    segments = transcript(Recordings(database).open(talk.session)).segments
    assert [each.speaker for each in segments] == ["interlocutor", "other"]
    assert [each.outdated for each in talk.utterances()] == [True, False]
    with database.read() as tx:
        assert list(speech_jobs.sessions_due(tx)) == [talk.session]


def test_what_was_verified_in_the_wrong_room_is_asked_again(sqlite, aligner):
    talk = Talk(sqlite, ["Look at the sofa over here."], aligner, room=False)
    file_room(sqlite, hall())
    file_room(sqlite, ATTIC)

    def work():
        talk.correct(0)
        talk.work()

    def accept():
        with sqlite.write() as tx:
            task = reference_tasks.of_session(tx, talk.session)[-1]
            result = reference_form.to_results(task)
            reference_answers.apply(
                tx, task, [{"id": task.round, "completed_by": 1, "result": result}]
            )
        work()

    work()
    accept()
    assert talk.labels()[0] == ("the sofa", "full", [], "verified")
    for room, rounds in (("Hall", 2), ("Attic", 3)):
        talk.bench.amend(talk.session, room=room)
        work()
        assert talk.labels()[0][3] == "proposed"
        assert ("Sofa" in talk.labels()[0][2]) == (room == "Hall")
        accept()
        assert talk.labels()[0][3] == "verified"
        with sqlite.read() as tx:
            assert len(reference_tasks.of_session(tx, talk.session)) == rounds


def test_a_label_or_a_note_reruns_nothing(sqlite):
    bench = Bench(sqlite)
    bench.add_agent()
    session_id = bench.start()
    with pytest.raises(ConflictError, match="is recording"):
        bench.amend(session_id, wearers={"x": "main"})
    bench.finish(session_id)
    bench.amend(session_id, room="kitchen", notes="n", mark="bad_take")
    summary = bench.summary(session_id)
    assert (summary.room, summary.mark, summary.revision) == ("kitchen", "bad_take", 0)

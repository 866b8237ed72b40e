"""Ranking referents, in rooms where the answer can be worked out by hand."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis.clocks import SECOND_NS
from deixis.scene import RoomDescription
from deixis_agents.simulators import demo_room
from deixis_agents.simulators.script import load_room_file
from deixis_server.annotation.references.models import Mention, Phrase, SpokenPhrase
from deixis_server.annotation.references.referents import gaze_drift
from deixis_server.annotation.references.referents.lexicon import singular, words_of
from deixis_server.annotation.references.referents.ranker import Ranker, VisibleObjects
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.storage.database import Database
from tests.support.bench import Bench
from tests.support.lab import begin
from tests.support.staged import at, boxed, engine_on, finished, hall, hold, two_people

EYES = np.array([0, 1.5, 0])
TABLE = "Table_0a1b2c3d"
KEYS, LEFT_VASE, RIGHT_VASE = (0, 0.81, -2), (-1.5, 1.2, -3), (1.5, 1.2, -3)
LOUNGE = RoomDescription(
    name="Lounge",
    objects=(
        boxed("Wall", (0, 1.5, -4), (20, 10, 0.2), kind="Wall"),
        boxed(TABLE, (0, 0.4, -2), (1.6, 0.8, 1.2), kind="DiningTable"),
        boxed("Keys", KEYS, (0.06, 0.02, 0.06), "pickupable", kind="KeyChain", rests_on=[TABLE]),
        boxed("Vase1", LEFT_VASE, (0.1, 0.15, 0.1), kind="Vase"),
        boxed("Vase2", RIGHT_VASE, (0.3, 0.6, 0.3), kind="Vase"),
        boxed("Sofa", (0, 0.4, 2), (2, 0.8, 1), kind="Sofa"),
        boxed("TV", (3, 1, 0), (0.1, 0.7, 1.2), kind="Television"),
        boxed("Stand", (3, 0.3, 0), (0.5, 0.6, 1.4), kind="TVStand"),
        boxed("SM_FloorLamp_Brass.001", (-3, 1, 0), (0.4, 2, 0.4)),
        boxed("Thing17", (-3, 1, 2), (0.4, 0.4, 0.4)),
        boxed("Piano", (3, 1, 3), (1, 1, 1), absent=True),
    ),
)


def rank(ranker, marked, at_s=3, category="full", earlier=(), speaker="main", multiple=False):
    """The phrase is in brackets, or is the whole text."""
    start, end = (marked.index("["), marked.index("]") - 1) if "[" in marked else (0, len(marked))
    spoken = SpokenPhrase(
        speaker=speaker,
        text=marked.replace("[", "").replace("]", ""),
        phrase=Phrase(start=start, end=end, category=category, multiple=multiple),
        start_ns=round(at_s * SECOND_NS),
        end_ns=round((at_s + 0.4) * SECOND_NS),
    )
    return ranker.rank(spoken, VisibleObjects(), earlier)


def mention(*referents, at_s=1, category="full", **more):
    end_ns = round(at_s * SECOND_NS)
    return Mention(speaker="main", end_ns=end_ns, category=category, referents=referents, **more)


def looking(database, *spells, room=LOUNGE, seconds=6):
    """Each spell is from, to and a point. At other times the eyes are on the wall, high up."""
    bench = Bench(database)
    engine = engine_on(bench)
    engine.room = room

    def gaze(true_s):
        points = [point for start_s, end_s, point in spells if start_s <= true_s - 5 < end_s]
        return np.array([*points, (0, 4, -4)][0]) - EYES

    engine.gaze = gaze
    session_id, _ = begin(bench)
    bench.run(seconds)
    return finished(bench, session_id)


def unpeopled(tmp_path_factory, room, glb=None):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('room')}/deixis.sqlite")) as opened:
        bench, library = Bench(opened), Library(opened)
        if glb:
            library.add_geometry(room.objects[0].geometry, glb)
        library.amend("Lounge", RoomAmendment(aliases={"Thing17": ("Aunt Berta", "samovar")}))
        hold(bench, "room", room)
        session_id, _ = begin(bench)
        bench.run(6)
        yield Ranker(finished(bench, session_id))


@pytest.fixture(scope="module")
def lounge(tmp_path_factory):
    yield from unpeopled(tmp_path_factory, LOUNGE)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    glb = load_room_file()
    yield from unpeopled(tmp_path_factory, demo_room.describe(glb), glb)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("TVStand_3f2a9c01", "tv stand"),
        ("SM_FloorLamp_Brass.001 (Clone)", "sm floor lamp brass"),
        ("Kühlschrank#12", "kühlschrank"),
    ],
)
def test_names_come_apart_into_words(name, words):
    assert words_of(name) == words.split()


def test_plurals_lose_their_endings():
    said = "vases boxes couches glasses glass shelves batteries keys cactus"
    meant = "vase box couch glass glass shelf battery key cactus"
    assert list(map(singular, said.split())) == meant.split()


@pytest.mark.parametrize(
    ("said", "category", "name", "reason"),
    [
        ("the couch", "full", "Sofa", "couch = sofa"),
        ("the the, um, Sofa's", "full", "Sofa", "sofa"),
        ("the telly", "full", "TV", "telly = television"),
        ("the televison", "full", "TV", "televison"),
        ("the TV stand", "full", "Stand", "tv stand"),
        ("that lamp over there", "full", "SM_FloorLamp_Brass.001", "floor lamp is a lamp"),
        ("the samovar", "full", "Thing17", "samovar"),
        ("Aunt Berta", "full", "Thing17", "aunt berta"),
        ("the wall", "full", "Wall", "wall"),
        ("the big vase", "full", "Vase2", "vase; big"),
        ("the little vase", "full", "Vase1", "vase; little"),
        ("the screen", "partitive", "TV", "screen of television"),
        ("the legs of the table", "partitive", TABLE, "table"),
        ("[the legs] of the sofa", "partitive", "Sofa", "sofa"),
        ("the sofa's legs", "partitive", "Sofa", "legs of sofa; called sofa"),
        ("the one on the table", "partitive", "Keys", "on the table"),
        ("[that]'s my couch", "pronominal", "Sofa", "is a couch"),
        ("you can sit on [it]", "pronominal", "Sofa", 'goes with "sit"'),
    ],
)
def test_words_alone_find_an_object(lounge, said, category, name, reason):
    ranking = rank(lounge, said, category=category)
    assert ranking.referents == (name,)
    assert ranking.candidates[0].evidence == {"words": reason}


@pytest.mark.parametrize(
    ("said", "name"),
    [
        ("the red cup", "red cup"),
        ("the navy mug", "blue cup"),
        ("the golden cushion", "yellow pillow"),
        ("the pinkish lamp", "table lamp"),
        ("the tall lamp", "lamp"),
        ("the turquoise one", "vase"),
        ("the blue picture", "painting"),
        ("the picture of the mountain", "mountain picture"),
        ("the picture above the sofa", "painting"),
        ("[the painting] over the sideboard", "mountain picture"),
        ("the lamp on the side table", "table lamp"),
        ("the table next to the sofa", "side table"),
        ("the one with the leaves", "plant"),
    ],
)
def test_colours_sizes_and_places_tell_objects_apart(demo, said, name):
    assert rank(demo, said).referents == (name,)


@pytest.mark.parametrize("colour", ["red", "yellow", "green", "blue", "purple"])
def test_a_box_has_no_colour(lounge, colour):
    coloured, plain = (
        rank(lounge, said, category="partitive") for said in (f"{colour} one", "one")
    )
    assert coloured.referents == ()
    ratios = [a.score / b.score for a, b in zip(coloured.candidates, plain.candidates, strict=True)]
    assert ratios == pytest.approx([ratios[0]] * 8, rel=0.01)


@pytest.mark.parametrize("said", ["the kitchen", "the gizmo", "the piano", "the rug"])
def test_what_is_not_there_is_not_taken_for_the_last_topic(lounge, said):
    assert rank(lounge, said, earlier=[mention("Sofa")]).referents == ()


def test_a_pronoun_goes_back_to_the_last_topic(lounge):
    def meant(said, *earlier, **more):
        return rank(lounge, said, category="pronominal", earlier=earlier, **more).referents

    assert meant("it") == ()
    assert meant("it", mention("TV"), mention("Sofa"), mention(), mention("Gone")) == ("Sofa",)
    assert meant("it", mention("Keys"), mention(TABLE, at_s=2)) == ("Keys",)
    assert meant("the other one", mention("Vase1")) == ("Vase2",)
    assert set(meant("them", mention("TV", "Sofa"), multiple=True)) == {"TV", "Sofa"}


def test_plurals(lounge, demo):
    def meant(ranker, said, category="full"):
        return sorted(rank(ranker, said, category=category, multiple=True).referents)

    assert meant(lounge, "the vases") == ["Vase1", "Vase2"]
    assert meant(lounge, "my keys") == ["Keys"]
    assert meant(lounge, "the legs of the table", "partitive") == [TABLE]
    assert meant(demo, "those two cups") == ["blue cup", "red cup"]
    assert meant(demo, "the lamps") == ["lamp", "table lamp"]
    assert meant(demo, "the curtains") == ["curtains"]
    assert meant(demo, "the ones on the coffee table", "partitive") == ["blue cup", "red cup"]


@given(
    words=st.lists(
        st.sampled_from(
            [
                *("the", "of", "on", "top", "one", "other", "two", "left", "big", "red", "is"),
                *("vases", "legs", "table", "with", "you", "İ", "7", "[laughs]", "-", ""),
            ]
        ),
        max_size=7,
    ),
    ends=st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted),
    category=st.sampled_from(["full", "partitive", "pronominal"]),
    multiple=st.booleans(),
    at_s=st.sampled_from([-9, 0, 3, 900]),
)
def test_any_phrase_gets_a_sound_ranking(lounge, words, ends, category, multiple, at_s):
    phrase = Phrase(start=ends[0], end=ends[1], category=category, multiple=multiple)
    times = {"start_ns": at_s * SECOND_NS, "end_ns": at_s * SECOND_NS}
    spoken = SpokenPhrase(speaker="other", text=" ".join(words), phrase=phrase, **times)
    ranking = lounge.rank(spoken, VisibleObjects(), [mention("Vase1")])
    scores = [each.score for each in ranking.candidates]
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) <= 1 + 1e-9
    assert set(ranking.referents) <= {each.name for each in ranking.candidates} - {"Piano"}


def test_a_look_that_misses_a_small_thing_still_finds_it(sqlite):
    beside = (0.11, 0.8, -2)
    ranker = Ranker(looking(sqlite, (2.425, 3.225, beside)))
    assert ranker.gaze_point("main", 3 * SECOND_NS) == pytest.approx(beside, abs=1e-3)
    ranking = rank(ranker, "that", category="pronominal")
    assert [each.name for each in ranking.candidates[:2]] == ["Keys", TABLE]
    # Its near side is 8 cm from the point, at 2.12 m.
    assert ranking.candidates[0].evidence["gaze"] == "looked at for 0.8 s, 2° off"


def test_the_look_before_the_word_counts_and_not_the_one_after(sqlite):
    scene = looking(sqlite, (2.4, 3.1, LEFT_VASE), (3.6, 5, RIGHT_VASE))
    ranker = Ranker(scene)
    assert rank(ranker, "the vase").referents == ("Vase1",)
    assert rank(ranker, "the vase", at_s=4.2).referents == ("Vase2",)
    assert rank(ranker, "the gizmo").referents == ("Vase1",)
    assert rank(ranker, "the kitchen").referents == ()
    assert rank(ranker, "the couch").referents == ("Sofa",)
    assert rank(ranker, "that one", 3, "pronominal", [mention("TV")]).referents == ("Vase1",)
    assert rank(Ranker(scene, without=["gaze"]), "the gizmo").referents == ()


def test_the_listener_s_look_tells_what_the_interlocutor_meant(sqlite):
    ranker = Ranker(looking(sqlite, (3.6, 4.6, LEFT_VASE)))
    ranking = rank(ranker, "the vase", speaker="interlocutor")
    assert ranking.candidates[0].name == "Vase1"
    assert ranking.candidates[0].evidence["gaze"] == "listener looked at for 1.0 s"
    assert ranking.notes == ("There is no gaze of interlocutor then.",)


def test_a_wall_gives_way_to_the_last_topic_and_sides_are_the_speaker_s(sqlite):
    ranker = Ranker(looking(sqlite))
    assert rank(ranker, "it", 3, "pronominal", [mention("TV")]).referents == ("TV",)
    assert rank(ranker, "the left vase").referents == ("Vase1",)
    assert rank(ranker, "the vase on the right").referents == ("Vase2",)


def test_what_is_behind_the_speaker_is_found_and_marked(sqlite):
    ranker = Ranker(looking(sqlite))
    sight = ranker.look("main", 3 * SECOND_NS)
    assert sight.pixels.keys() == {"Wall", TABLE, "Keys", "Vase1", "Vase2"}
    assert sum(sight.pixels.values()) == 640 * 480
    phrase = Phrase(start=0, end=8, category="full")
    spoken = SpokenPhrase(
        speaker="main", text="the sofa", phrase=phrase, start_ns=0, end_ns=SECOND_NS
    )
    best = ranker.rank(spoken, sight, []).candidates[0]
    assert (best.name, best.evidence) == ("Sofa", {"words": "sofa", "view": "out of view"})
    for speaker in ("interlocutor", "other"):
        assert ranker.look(speaker, SECOND_NS).pixels is None
        assert ranker.look(speaker, SECOND_NS).notes
        assert ranker.gaze_point(speaker, SECOND_NS) is None


def test_a_doubtful_proposal_binds_less_than_a_verified_one(sqlite):
    ranker = Ranker(looking(sqlite))
    (first,) = rank(ranker, "the vase", at_s=1).referents

    def score(verified):
        earlier = [mention(first, at_s=1.4, verified=verified)]
        return rank(ranker, "it", 3, "pronominal", earlier).candidates[0].score

    assert 0.3 < score(False) < 0.6 < score(True)


def test_an_object_is_looked_for_where_it_has_been_moved_to(sqlite):
    bench = Bench(sqlite)
    engine = engine_on(bench)
    engine.moving = lambda time_s: {"Cube": at(2, 1.5, -2)} if time_s > 8 else {}
    engine.gaze = lambda time_s: (1, 0, -1)
    session_id, _ = begin(bench)
    bench.run(7)
    ranker = Ranker(finished(bench, session_id))
    assert rank(ranker, "this", 5, "pronominal").referents == ("Cube",)
    assert "Cube" not in rank(ranker, "this", 1.5, "pronominal").referents


def test_an_arm_points_and_a_head_stands_in_for_gaze(sqlite):
    """Main's left arm is held out to the painting, and the cube is ahead."""
    bench = Bench(sqlite)
    main, other = two_people(bench)
    other.place = at(3, 0, -3)
    session_id, _ = begin(bench)
    bench.run(4)
    main.hanging = True
    bench.run(4)
    scene = finished(bench, session_id)
    pointing = rank(Ranker(scene, without=["gaze"]), "that", 2, "pronominal").candidates
    assert {each.name for each in pointing if "pointing" in each.evidence} >= {"Painting", "Sofa"}
    assert pointing[0].evidence["pointing"].startswith("pointed at for")
    hanging = rank(Ranker(scene, without=["gaze"]), "that", 6, "pronominal").candidates
    assert "Painting" not in {each.name for each in hanging if "pointing" in each.evidence}
    facing = rank(Ranker(scene, without=["pointing"]), "that", 6, "pronominal")
    assert facing.referents == ("Cube",)
    assert facing.candidates[0].evidence["gaze"].startswith("faced for")
    assert facing.notes == ("There is no gaze of main then, so the head's direction stands in.",)
    assert Ranker(scene).look("main", SECOND_NS).pixels.keys() == {"Wall", "Cube"}


def test_bodies_without_a_place_and_a_room_that_comes_late_are_noted(sqlite):
    bench = Bench(sqlite)
    two_people(bench)
    bench.run(1)
    hold(bench, "room", None)
    session_id, _ = begin(bench)
    bench.run(3)
    hold(bench, "room", hall())
    bench.run(3)
    ranker = Ranker(finished(bench, session_id))
    early, late = rank(ranker, "the sofa", at_s=1), rank(ranker, "the sofa", at_s=4)
    assert (early.referents, late.referents) == ((), ("Sofa",))
    assert "has no room at 1.000 s" in early.notes[0]
    assert "has no room" in ranker.look("main", SECOND_NS).notes[0]
    assert any(note.startswith("Nothing ties mocap to Hall") for note in late.notes)


def test_looks_at_the_partner_take_the_tracker_s_error_out():
    def turned(degrees):
        return (0, 0, 0, np.sin(np.radians(degrees)), 0, -np.cos(np.radians(degrees)))

    rays, since_s = np.array([turned(3)] * 100 + [turned(33)] * 10), np.arange(-105, 5) / 20
    heads, faces = (np.tile(at(0, 0, z), (110, 1)) for z in (0, -1.5))
    last = gaze_drift.corrected(rays, heads, faces, since_s)[-1]
    assert np.degrees(np.arctan2(last[3], -last[5])) == pytest.approx(30, abs=0.8)
    assert (gaze_drift.corrected(rays, heads, faces * np.nan, since_s) == rays).all()

"""A session's scene: its graph and its views at any instant."""

import asyncio
import json
import sys
import zipfile
from io import BytesIO

import numpy as np
import pytest

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.scene import Arrangement
from deixis.simulator_commands import Picture
from deixis_server.formats.session_zip.writer import archive
from deixis_server.scenes.live_scene import SceneMonitor
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rendering.ai2thor import ThorReplay
from deixis_server.scenes.rendering.blender import Blender
from deixis_server.scenes.room_state import SourceChoice
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.model import Session
from deixis_server.settings import Settings
from tests.support.bench import Bench
from tests.support.lab import Generator, Midi, begin
from tests.support.staged import (
    CUBE_GLB,
    CUBE_SHA256,
    SIZE,
    Standing,
    Still,
    at,
    engine_on,
    finished,
    hall,
    hold,
    two_people,
    view,
)
from tests.tiers import postgres_first

MIDDLE = (60, 80)


@pytest.fixture
def quick(sqlite):
    return Bench(sqlite)


def in_the_middle(seen):
    return seen.room.objects[seen.instances[MIDDLE] - 1].name, round(float(seen.depth_m[MIDDLE]), 3)


def places(graph):
    return {each.name: tuple(np.round(each.pose[:3], 3).tolist()) for each in graph.objects}


def stage_of(bench):
    monitor = bench.receiver._monitor
    stage = SceneMonitor(
        bench.database, Library(bench.database), bench.writer, monitor, bench.health
    )
    asyncio.run(stage.refresh())
    return stage


@postgres_first
def test_a_moved_object_is_where_it_was_in_every_frames_view(bench):
    engine = engine_on(bench)
    session_id, _ = begin(bench)
    bench.run(1)
    engine.moving = lambda time_s: {"Cube": at(0, 1.5, -2 - (time_s - 6))}
    bench.run(1)
    engine.moving = lambda time_s: {}
    engine.arrange(Cube=at(0, 1.5, -3))
    bench.run(1)
    engine.arrange(Cube={"pose": at(0, 1.5, -3), "absent": True})
    bench.run(1)
    scene = finished(bench, session_id)

    frames = bench.read(session_id, "unity/moves")
    for time_ns, number in zip(frames["time_ns"][85:185], frames["frame"][85:185], strict=True):
        expected_m = 1.8 + np.clip(number / 90 - 6, 0, 1)
        # A frame holds until the next.
        for late_ns in (0, 10_000_000) if number % 10 == 0 else (0,):
            graph = scene.graph((time_ns + late_ns) / SECOND_NS)
            assert graph.objects[1].pose[2] == pytest.approx(-expected_m - 0.2, abs=1e-6)
        if number % 10 == 0:
            seen = view(scene, time_ns / SECOND_NS)
            assert in_the_middle(seen) == ("Cube", round(expected_m, 3))
    assert in_the_middle(view(scene, 3.5)) == ("Wall", 5)
    assert scene.graph(3.5).objects[1].absent
    assert scene.graph(0).objects[3].rests_on == ("Sofa",)
    assert bench.stream(session_id, "unity/room").samples == 1
    assert frames["counts"].sum() == 90


@pytest.mark.parametrize("sleeps", [False, True], ids=["awake", "after a sleep"])
@postgres_first
def test_every_later_session_opens_with_the_whole_scene(bench, sleeps):
    engine = engine_on(bench)
    bench.run(3)
    engine.arrange(Pillow=at(1, 2, 3))
    bench.run(30)
    bench.kill_hub()
    if sleeps:
        bench.true_ns += 600 * SECOND_NS
        bench.agents[0].machine.slept_ns += 600 * SECOND_NS
    bench.run(2)
    bench.start_hub()
    bench.run(20)
    expected = places(hall()) | {"Pillow": (1, 2, 3)}
    assert stage_of(bench).now.moved.changes["Pillow"].pose[:3] == (1, 2, 3)
    for _ in range(2):
        session_id, _ = begin(bench, 15)
        bench.run(1)
        scene = finished(bench, session_id)
        assert places(scene.graph(0)) == places(scene.graph(0.9)) == expected
        assert in_the_middle(view(scene, 0.5)) == ("Cube", 1.8)


def sleep(bench, agent, seconds):
    agent.kill()
    bench.run(seconds)
    agent.running = True
    agent.machine.slept_ns += seconds * SECOND_NS


def test_a_second_sleep_does_not_bring_the_room_back_as_it_was_loaded(quick):
    engine = engine_on(quick)
    quick.run(3)
    sleep(quick, quick.agents[0], 100)
    session_id, _ = begin(quick, 13)
    quick.run(1)
    engine.arrange(Pillow=at(1, 2, 3))
    quick.run(1)
    sleep(quick, quick.agents[0], 20)
    quick.run(2)
    scene = finished(quick, session_id)
    assert [places(scene.graph(s))["Pillow"] for s in (0, 1.5, 23)] == [
        (4, 1.5, 0.5),
        *[(1, 2, 3)] * 2,
    ]
    assert quick.stream(session_id, "unity/room").samples == 1


def test_the_room_is_the_bridges_unless_the_operator_chose_another_over_it(quick):
    hold(quick, "room", hall("Last week's"))
    hold(quick, "choice", SourceChoice(source="hub file"))
    engine = engine_on(quick)
    quick.run(1)
    engine.arrange(Cube=at(1, 1, 1))
    session_id, _ = begin(quick)

    def choose():
        hold(quick, "room", hall("Chosen"))
        hold(quick, "choice", SourceChoice(source="hub file", over=["unity"]))

    live = []
    for change in (
        lambda: quick.add_agent("thor", Still(hall("Restored"))),
        lambda: engine.load(hall("Second")),
        choose,
        lambda: hold(quick, "arrangement", Arrangement(changes={"Cube": {"pose": at(2, 2, 2)}})),
        lambda: engine.load(hall("With a new prop")),
        lambda: hold(quick, "room", None),
        lambda: None,
    ):
        quick.run(1)
        stage = stage_of(quick)
        live.append(stage.now.staging.room.name)
        assert [each.code for each in stage.findings()] == ["other_room"] * (live[-1] == "Chosen")
        change()
    scene = finished(quick, session_id)
    graphs = [scene.graph(second + 0.5) for second in range(7)]
    assert live == [each.room for each in graphs]
    assert [(each.room, each.source, places(each)["Cube"]) for each in graphs] == [
        *[("Hall", "unity", (1, 1, 1))] * 2,
        ("Second", "unity", (0, 1.5, -2)),
        ("Chosen", "hub file", (0, 1.5, -2)),
        *[("Chosen", "hub file", (2, 2, 2))] * 2,
        ("With a new prop", "unity", (0, 1.5, -2)),
    ]


def test_a_camera_is_never_halfway_through_a_teleport(quick):
    engine = engine_on(quick)
    session_id, _ = begin(quick)
    quick.run(1)
    engine.origin = at(3, 0, 0, 90)
    quick.run(1)
    scene = finished(quick, session_id)
    seen = [view(scene, at_s, size=(4, 4)) for at_s in np.arange(0.98, 1.02, 0.004)]
    assert {round(each.camera.pose[0], 6) for each in seen} == {0, 3}
    assert seen[0].about["recorded_camera"] == {"fov_deg": 60, "size_px": [1800, 1920]}


def test_a_skeleton_that_nobody_wears_does_not_blind_its_wearer(quick):
    engine = engine_on(quick)
    engine.room = hall(mocap_origin=at(0, 0, 0))
    engine.gaze = lambda _: (0, -0.1, -1)
    quick.add_agent("a", Standing("Skeleton 002", at(0, -0.14, 0, 180)))
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)
    seen, report = view(scene, 0.5), Session(scene.recording).targets()
    assert in_the_middle(seen) == ("Cube", 1.8)
    assert [span.target for span in report.streams[0].spans] == ["Cube"]
    assert seen.notes == report.notes
    assert "Skeleton 002 has no wearer" in seen.notes[0]
    assert "follow no teleport" in seen.notes[1]


def test_a_room_that_is_looked_for_before_the_writer_knows_of_it_is_found(quick):
    engine_on(quick)
    quick.committing = False
    quick.run(0.2)
    quick.health.status()
    quick.committing = True
    quick.run(0.2)
    assert stage_of(quick).now.staging.room.name == "Hall"


def test_an_instant_can_be_named_by_timecode(quick):
    engine, generator = engine_on(quick), Generator()
    quick.add_agent("mtc", Midi(generator))
    engine.moving = lambda time_s: {"Cube": at(time_s, 0, 0)}
    session_id, _ = begin(quick)
    quick.run(3)
    scene = finished(quick, session_id)
    graph = scene.graph("10:00:06:15")
    assert graph.timecode == "10:00:06:15"
    assert graph.objects[1].pose[0] == pytest.approx(6.5, abs=0.012)
    for outside, hint in (("10:00:09:00", "10:00:04:29 to"), (3.5, "It is 3.0 s"), (-1, "outside")):
        with pytest.raises(BadInputError, match=hint):
            scene.graph(outside)


def test_what_is_not_known_of_a_scene_is_said(quick):
    engine = engine_on(quick, uploaded=False)
    engine.moving = lambda time_s: {"Pillow": at(time_s, 0, 0)}
    session_id, _ = begin(quick, 6)
    assert [each.code for each in stage_of(quick).findings()] == ["no_geometry"]
    quick.run(1)
    engine.silent = True
    quick.run(3)
    engine.silent = False
    quick.run(1)
    engine.tell(b'{"name": "Hall", "objects": []}')
    quick.run(1)
    assert {each.code for each in stage_of(quick).findings()} == {"bad_room", "no_room"}
    scene = finished(quick, session_id)

    frozen = scene.graph(3.5)
    assert frozen.objects[3].pose[0] == pytest.approx(7, abs=0.02)
    assert "unity sent nothing from 1.0" in frozen.notes[0]
    assert "geometry of Cube never came" in view(scene, 0.5).notes[0]
    with pytest.raises(NotFoundError, match=r"no room at 5\.500 s\. The room from unity cannot be"):
        scene.graph(5.5)
    scene.library.add_geometry(CUBE_SHA256, CUBE_GLB)
    assert view(scene, 0.5).notes == ()
    assert in_the_middle(view(scene, 0.5)) == ("Cube", 1.8)


@pytest.mark.parametrize("options", [{}, {"z_up": True}, {"fingers_by": "glove"}], ids=str)
def test_views_draw_both_bodies_with_ids_of_their_own(quick, options):
    two_people(quick, **options)
    hold(quick, "arrangement", Arrangement(changes={"Cube": {"pose": at(0, 9, 0)}}))
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)

    mine, theirs = view(scene, 0.5), view(scene, 0.5, "interlocutor", size=(641, 481), fov_deg=50)
    assert mine.about["placed_by"] == "mocap"
    assert max(geometry.apart(mine.camera.pose, at(0, 1.66, -0.12))) < 1e-3
    # Their head's capsule is 0.09 m thick, around a point 0.03 m in front of their hips.
    assert in_the_middle(mine) == ("interlocutor:head", pytest.approx(3 - 0.12 - 0.12, abs=0.01))
    assert "main:head" not in mine.pixels()
    assert {f"main:{part}" for part in ("body", "head", "left_hand", "right_hand")} <= set(
        theirs.pixels()
    )
    assert mine.room.instance_ids() == theirs.room.instance_ids()
    # Main's left palm is 0.76 m to the room's -x, which is the right of the other's picture.
    ((column, row, _),) = theirs.camera.project(np.array([[-0.76, 1.4, 0]]))
    assert column > 400
    assert theirs.instances[int(row), int(column)] == theirs.room.instance_ids()["main:left_hand"]
    assert {"main:head", "interlocutor:head"} <= set(view(scene, 0.5, "third").pixels())


def test_a_body_that_mocap_lost_is_not_drawn(quick):
    _, other = two_people(quick)
    session_id, _ = begin(quick)
    quick.run(1)
    other.lost = True
    quick.run(1)
    scene = finished(quick, session_id)
    seen = view(scene, 1.5, "third")
    assert not any(name.startswith("interlocutor") for name in seen.pixels())
    assert seen.notes == ("Mocap did not track interlocutor then.",)
    with pytest.raises(ConflictError, match="head of interlocutor was not tracked"):
        view(scene, 1.5, "interlocutor")


def test_an_uncalibrated_headset_sees_its_room_without_bodies(quick):
    engine = engine_on(quick)
    engine.origin = at(0, 0, 0.5, -90)
    quick.add_agent("a", Standing("main", at(0, 0, 0)))
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)
    seen = view(scene, 0.5)
    assert in_the_middle(seen) == ("Pillow", 3.9)
    assert (seen.camera.fov_deg, view(scene, 0.5, fov_deg=45).camera.fov_deg) == (60, 45)
    assert "Bodies are left out. The headset of main was not calibrated" in seen.notes[0]
    assert scene.graph(0.5).mocap_origin is None


def test_blender_draws_the_same_bodies(quick):
    two_people(quick, fingers_by="motive")
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)
    own, blenders = (
        view(scene, 0.5, "third", draw, (240, 150))
        for draw in (builtin.render, Blender(Settings().blender, samples=1))
    )
    assert own.pixels()["main:body"] > 100
    assert (own.instances == blenders.instances).mean() >= 0.995


def test_a_replay_gains_what_thor_cannot_draw(quick):
    two_people(quick)
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)

    def replay(order):
        assert order.objects["Pillow"].pose[:3] == (4, 1.5, 0.5)
        ids = np.ones((order.height, order.width), int)
        ids[:, :20] = 2
        depth_m = np.where(np.arange(order.height)[:, None] < 85, 5, 1) * np.ones_like(ids)
        names = {"names": ["Wall", "Ceiling"], "unmatched": ["Cube"]}
        return Picture.of(np.full((*ids.shape, 3), 7), depth_m, ids, **names)

    instant = scene.instant(0.5)
    seen = view(scene, 0.5, draw=ThorReplay(replay, instant.description, instant.staging.changes))
    plain = view(scene, 0.5)
    assert in_the_middle(seen) == in_the_middle(plain) == ("Cube", 1.68)
    assert plain.room.instance_ids().items() < seen.room.instance_ids().items()
    assert seen.pixels()["Ceiling"] == 20 * SIZE[1]
    assert 0 < seen.pixels()["interlocutor:body"] < plain.pixels()["interlocutor:body"]
    assert (seen.rgb[seen.instances == 1] == 7).all()
    assert "lacks Cube" in seen.notes[0]


def test_the_zip_holds_the_whole_scene(quick, tmp_path):
    engine = engine_on(quick)
    Library(quick.database).amend("Hall", RoomAmendment(aliases={"Cube": ["the die"]}))
    session_id, _ = begin(quick)
    quick.run(1)
    engine.arrange(Cube=at(9, 9, 9))
    quick.run(1)
    with zipfile.ZipFile(
        BytesIO(b"".join(archive(Session(quick.finish(session_id)), tmp_path)))
    ) as file:
        (record,), targets = (
            json.loads(file.read(f"scene/{n}.json")) for n in ("rooms", "targets")
        )
        assert file.read(f"scene/{CUBE_SHA256}.glb") == CUBE_GLB
    assert len(record["room"]["objects"]) == 5
    assert [list(each["changes"]) for each in record["arrangements"]] == [[], ["Cube"]]
    assert [span["label"] for span in targets["streams"][0]["spans"]] == ["the die", "Wall"]


def test_the_zip_is_whole_where_nothing_can_be_cast(quick, tmp_path, monkeypatch):
    engine_on(quick)
    session_id, _ = begin(quick)
    quick.run(1)
    monkeypatch.setitem(sys.modules, "embreex", None)
    with zipfile.ZipFile(
        BytesIO(b"".join(archive(Session(quick.finish(session_id)), tmp_path)))
    ) as file:
        assert "embreex is missing" in json.loads(file.read("scene/targets.json"))["notes"][0]
        assert "manifest.json" in file.namelist()


def test_the_operator_is_told_when_the_room_that_they_chose_has_gone(quick):
    engine_on(quick)
    hold(quick, "choice", SourceChoice(source="thor", over=["unity"]))
    quick.run(1)
    assert [each.message for each in stage_of(quick).findings()] == [
        "The room from thor has gone, so sessions are in Hall. Load the room that you want."
    ]

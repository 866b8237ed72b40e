"""What gaze and pointing hit, against geometry that can be worked out by hand."""

import json
from fractions import Fraction

import numpy as np
import pytest

from deixis import geometry, thor
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.scene import ObjectState
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.scenes.rooms.files import open_room
from deixis_server.scenes.targets.moving_room import Moves, Tracer
from deixis_server.scenes.targets.ray_casting import Caster
from deixis_server.session.model import Session
from deixis_server.session.resampling.selection import Selection, select
from tests.support import heads, lab
from tests.support.bench import Bench
from tests.support.lab import begin
from tests.support.shared_data import ROOT, real
from tests.support.staged import Standing, at, engine_on, finished, hall, hold, two_people, view


@pytest.fixture
def quick(sqlite):
    return Bench(sqlite)


def spans(scene, stream_id, *window):
    (stream,) = [
        each for each in Session(scene.recording).targets(*window).streams if each.id == stream_id
    ]
    return [
        (s.target, round(s.start_ns / SECOND_NS, 1), round(s.end_ns / SECOND_NS, 1))
        for s in stream.spans
    ]


def arrays(scene, stream_id, **options):
    selected = scene.select(stream_id, Selection(**options))
    blocks = [b.per_sample | b.per_row for b in (selected.empty, *selected.blocks)]
    return {key: np.concatenate([b[key] for b in blocks]) for key in blocks[0]}


def test_gaze_hits_a_moving_object_in_just_the_frames_when_it_is_in_the_way(quick):
    engine = engine_on(quick)
    engine.moving = lambda time_s: {"Cube": at(time_s - 25.004, 1.5, -2)}
    session_id, _ = begin(quick)
    quick.run(22)
    scene = finished(quick, session_id)
    gaze, recorded = arrays(scene, "main-gaze"), quick.read(session_id, "unity/gaze")
    assert (gaze["time_ns"] == recorded["time_ns"]).all()
    in_the_way = np.abs(gaze["frame"] / 90 - 25.004) < 0.2
    assert (gaze["target"] == np.where(in_the_way, "Cube", "Wall")).all()
    assert gaze["values"] == pytest.approx(
        np.where(in_the_way[:, None], (0, 1.5, -1.8), (0, 1.5, -5))
    )
    assert spans(scene, "main-gaze") == [
        ("Wall", 0, 19.8),
        ("Cube", 19.8, 20.2),
        ("Wall", 20.2, 22),
    ]
    assert spans(scene, "main-gaze", 20, 21) == [("Cube", 20, 20.2), ("Wall", 20.2, 21)]


def test_gaze_follows_a_teleport_and_finds_what_lies_in_a_sofas_box(quick):
    engine = engine_on(quick)
    session_id, _ = begin(quick)
    for change in (
        lambda: setattr(engine, "origin", at(0, 0, 0.5, -90)),
        lambda: engine.arrange(Pillow=at(4, 1.5, -0.5)),
        lambda: engine.arrange(Pillow=at(4, 1.5, -0.5), Cube=at(4, 1.5, 0.5)),
        lambda: engine.arrange(Pillow=at(4, 1.5, -0.5), Cube=at(6, 1.5, 0.5)),
        lambda: engine.arrange(Sofa=at(2, 1.5, 0), Pillow=at(2, 1.5, 0.5)),
        lambda: setattr(engine, "gaze", lambda _: (0, 0, 1)),
        lambda: None,
    ):
        quick.run(1)
        change()
    found = spans(finished(quick, session_id), "main-gaze")
    names = ["Cube", "Pillow", "Sofa", "Cube", "Sofa", "Pillow"]
    assert found[:6] == [(name, second, second + 1) for second, name in enumerate(names)]


def test_a_blink_has_no_target_and_ends_no_look(quick):
    engine = engine_on(quick)
    session_id, _ = begin(quick)
    for seconds in (1, 0.1, 0.9, 0.5, 0.5):
        quick.run(seconds)
        engine.eyes_open = not engine.eyes_open
    scene = finished(quick, session_id)
    blink = arrays(scene, "main-gaze", start=1.01, end=1.1)
    assert (blink["target"] == "[unknown]").all()
    assert np.isnan(blink["values"]).all()
    assert blink["active"].tolist() == [0] * 8
    assert spans(scene, "main-gaze") == [("Cube", 0, 2), ("Cube", 2.5, 3)]


def test_gaze_stops_at_the_other_person(quick):
    engine = engine_on(quick)
    engine.room = hall(mocap_origin=at(0, 0, -1))
    engine.gaze = lambda time_s: (0, 0.15 if time_s < 6 else -0.4, -1)
    quick.add_agent("a", Standing("main", at(0, 0, 0.9, 180)))
    quick.add_agent("b", Standing("interlocutor", at(0, 0, 0)))
    session_id, _ = begin(quick)
    quick.run(2)
    found = spans(finished(quick, session_id), "main-gaze")
    assert found == [("interlocutor:head", 0, 1), ("interlocutor:body", 1, 2)]


@pytest.mark.parametrize(
    "options", [{"fingers_by": "motive", "z_up": True}, {"fingers_by": "glove"}], ids=str
)
def test_an_arm_and_a_finger_point_only_when_held_so(quick, options):
    main, _ = two_people(quick, **options)
    session_id, _ = begin(quick)
    for name, value in (("curls", [0.1] * 5), ("hanging", True), ("hanging", True)):
        quick.run(1)
        setattr(main, name, value)
    scene = finished(quick, session_id)
    assert [each.id for each in quick.summary(session_id).derived] == [
        *(f"main-{part}" for part in ("left-arm", "left-finger", "right-arm")),
        *(f"interlocutor-{side}-arm" for side in ("left", "right")),
    ]
    assert spans(scene, "main-left-arm") == [("Painting", 0, 2)]
    assert spans(scene, "main-left-finger") == [("Painting", 0, 1)]
    assert spans(scene, "main-right-arm") == [("Sofa", 0, 3)]
    assert spans(scene, "interlocutor-left-arm") == []
    arm, finger = (arrays(scene, f"main-left-{by}", end=0.5) for by in ("arm", "finger"))
    assert arm["ray"][0] == pytest.approx((-0.72, 1.4, 0, -1, 0, 0), abs=1e-3)
    assert finger["values"][0] == pytest.approx((-3.95, 1.4, -0.028), abs=1e-3)


def test_a_gap_in_mocap_does_not_pass_for_rest(quick):
    main, _ = two_people(quick)
    session_id, _ = begin(quick)
    for seconds in (1, 2, 1):
        quick.run(seconds)
        main.silent = not main.silent
    (note,) = Session(finished(quick, session_id).recording).targets().notes
    assert note.startswith("a/skeleton/main has no samples from 1.0")


def test_a_calibrated_headset_looks_into_a_room_from_a_file(quick):
    origin = at(0.5, 0, -1, 40)
    around = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    room = hall(mocap_origin=origin)
    walls = [
        room.objects[0].model_copy(
            update={"name": f"{x} {z}", "pose": at(6.5 * x, 0, 6.5 * z, 90 * x)}
        )
        for x, z in around
    ]
    hold(quick, "room", room.model_copy(update={"objects": tuple(walls)}))
    quick.add_agent("motive", lab.Mocap())
    headset = quick.add_agent("quest", lab.Headset(late_ms=30)).device
    headset.gaze = lambda _: (0, 0, -1)
    early_id, _ = begin(quick)
    quick.run(1)
    early = finished(quick, early_id)
    with pytest.raises(ConflictError, match="main was not calibrated"):
        arrays(early, "main-gaze")
    assert "refit" in Session(early.recording).targets().notes[-1]

    quick.calibrate()
    session_id, start_ns = begin(quick)
    quick.run(2)
    scene = finished(quick, session_id)
    gaze = arrays(scene, "main-gaze")
    worn = heads.head_at((start_ns + gaze["time_ns"]) / SECOND_NS) @ heads.OFFSET
    true = geometry.carry_rays(
        geometry.compose(origin, heads.poses(worn)), np.array([0, 0, 0, 0, 0, -1])
    )
    assert np.abs(gaze["ray"] - true).max() < 0.015
    hit = gaze["values"][gaze["target"] != ""]
    assert len(hit) > 100
    assert np.abs(hit[:, ::2]).max(axis=1) == pytest.approx(6, abs=1e-3)
    camera = view(scene, gaze["time_ns"][50] / SECOND_NS).camera
    assert camera.pose[:3] == pytest.approx(true[50, :3], abs=0.01)


def test_a_derived_stream_that_cannot_be_had_says_why(quick):
    quick.add_agent("a", Standing("main", at(0, 0, 0)))
    bare_id, _ = begin(quick)
    quick.run(1)
    with pytest.raises(NotFoundError, match=r"has no room\. Load one"):
        Session(finished(quick, bare_id).recording).targets()
    hold(quick, "room", hall())
    session_id, _ = begin(quick)
    quick.run(1)
    scene = finished(quick, session_id)
    with pytest.raises(NotFoundError, match="main-gaze could be derived from"):
        arrays(scene, "main-gaze")
    with pytest.raises(ConflictError, match="Nothing ties mocap to Hall"):
        arrays(scene, "main-left-arm")
    with pytest.raises(BadInputError, match="rate of derived/main-left-arm must be"):
        arrays(scene, "main-left-arm", rate_hz=Fraction(5000))


def test_the_query_that_serves_a_skeleton_serves_a_derived_stream(quick):
    main, _ = two_people(quick)
    session_id, _ = begin(quick)
    quick.run(22)
    main.hanging = True
    quick.run(2)
    scene = finished(quick, session_id)
    query = {"start": 1, "rate_hz": Fraction(50), "space": "mocap", "bones": "global"}
    (skeleton,) = [
        s for s in scene.recording.timeline.streams if s.description.name.endswith("main")
    ]
    blocks = list(select(scene.recording, skeleton, Selection(**query)).blocks)
    found = arrays(scene, "main-left-arm", **query)
    for name in ("time_ns", "frame", "present"):
        assert np.array_equal(found[name], np.concatenate([b.per_sample[name] for b in blocks]))
    # The room has mocap turned about, so the painting at its x = -3.95 is at mocap's 4.95.
    assert set(found["target"][:1000]) == {"Painting"}
    assert np.allclose(found["values"][:1000, 0], 4.95, atol=1e-3)
    assert np.allclose(found["ray"][:1000, 3:], (1, 0, 0), atol=1e-3)
    assert found["active"][[0, -10]].tolist() == [1, 0]


@pytest.mark.parametrize("room", ["FloorPlan211", "FloorPlan227", "meshes"])
def test_a_ray_hits_what_a_view_of_its_instant_shows(room):
    if room == "meshes":
        (path,) = (ROOT / "capture_agents/deixis_agents/simulators/demo").glob("*.glb")
        furniture = open_room(path)
    else:
        metadata = json.loads(real(f"thor/rooms/{room}_physics.json").read_bytes())
        furniture = GeometryStore(None).furnish(thor.describe_room(metadata, room))
    random, objects = np.random.default_rng(1), furniture.description.objects
    eyes = np.array(furniture.description.mocap_origin[:3]) + np.array([0, 1.6, 0])

    def shifted(row):
        return geometry.compose(
            objects[row].pose, at(*random.normal(0, 0.5, 3), random.uniform(0, 360))
        )

    arrangements = [
        {
            objects[row].name: ObjectState(pose=shifted(row).tolist(), absent=row % 7 == 0)
            for row in random.choice(len(objects), 8)
        }
        for _ in range(6)
    ]
    ways = random.normal(size=(6 * 3000, 3))
    rays = np.hstack([np.tile(eyes, (len(ways), 1)), ways / np.linalg.norm(ways, axis=1)[:, None]])
    chosen = np.repeat(range(6), 3000)
    junk = Moves(np.array([5, 6]), np.array([0, 60_000]), np.array([at(0, 0, 0)] * 2))
    instances, distances_m = Tracer(furniture).cast(rays, arrangements, chosen, junk)
    for number, changes in enumerate(arrangements):
        own = chosen == number
        hits = Caster(furniture.arranged(changes)).cast(eyes, rays[own, 3:])
        assert len(set(hits.instance)) > 10
        assert (instances[own] == hits.instance).mean() > 0.999
        same = (instances[own] == hits.instance) & (hits.instance > 0)
        assert distances_m[own][same] == pytest.approx(hits.distance[same], abs=1e-3)

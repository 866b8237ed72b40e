"""Replays on the real Controller, with the faults that AI2-THOR's users have reported."""

import json
from dataclasses import replace

import numpy as np
import pytest

from deixis import geometry, thor
from deixis.errors import NotFoundError, UnavailableError
from deixis_thor import depth_and_ids
from deixis_thor.simulator import Simulator
from deixis_thor.unity import Unity

LAPTOP, SOFA, TELEVISION = "Laptop_c535f2bc", "Sofa_dcb895fb", "Television_002818f8"
# In the air, straight before the usual camera.
AHEAD = {"pose": thor.pose((-2.75, 1.1, -1.7), (0, 0, 0)).tolist()}


def drawn(simulator, order):
    """The picture, its colours, its depths, and a name for each pixel."""
    picture = simulator.replay(order)
    rgb, depth_m, ids = picture.arrays(order.width, order.height)
    return picture, rgb, depth_m, np.array(["", *picture.names])[ids]


def points(order, depth_m):
    rows, columns = np.indices(depth_m.shape) + 0.5
    focal_px = order.height / 2 / np.tan(np.radians(order.fov_deg) / 2)
    across, up = (columns - order.width / 2) / focal_px, (order.height / 2 - rows) / focal_px
    seen = np.stack([across, up, -np.ones_like(up)], axis=-1) * depth_m[..., None]
    return order.camera[:3] + geometry.turn(order.camera, seen)


@pytest.mark.parametrize("near_m", [0.01, 0.1])
def test_depth_is_not_short_and_follows_roll_size_and_field_of_view(
    unity, simulator, order, near_m
):
    unity.imitate(near=near_m)
    floor = json.loads((unity.rooms / "FloorPlan209_physics.json").read_text())
    (floor,) = (each for each in floor.values() if each["objectType"] == "Floor")
    top_m = np.array(floor["axisAlignedBoundingBox"]["cornerPoints"])[:, 1].max()
    for fov_deg, width, height in ((70, 160, 120), (35, 160, 120), (100, 75, 131), (60, 1, 9)):
        size = {"fov_deg": fov_deg, "width": width, "height": height}
        asked = order((-5.5, 1.6, -1), (35, 230, 25), **size)
        _, _, depth_m, names = drawn(simulator, asked)
        on_floor = names == floor["name"]
        assert on_floor.mean() > 0.2
        assert np.abs(points(asked, depth_m)[on_floor][:, 1] - top_m).max() < 2e-5


def test_every_pixel_of_a_tilted_object_lies_on_its_box(simulator, order):
    pose = thor.pose((-2.75, 1.1, -1.7), (25, 140, -50))
    asked = order(rotation=(30, 200, -35), changes={LAPTOP: {"pose": pose.tolist()}})
    _, _, depth_m, names = drawn(simulator, asked)
    (box,) = (each.box for each in simulator.load("FloorPlan209").objects if each.name == LAPTOP)
    back = geometry.invert(pose)
    own = back[:3] + geometry.turn(back, points(asked, depth_m)[names == LAPTOP]) - box.centre
    assert len(own) > 1000
    assert np.abs(own @ np.linalg.inv(box.half_axes)).max(axis=1) == pytest.approx(1, abs=1e-3)


def test_moving_one_object_keeps_the_others_and_shows_at_once(simulator, order):
    _, _, _, before = drawn(simulator, order())
    only_it = order(changes={LAPTOP: AHEAD})
    only_it = only_it.model_copy(update={"objects": {LAPTOP: only_it.objects[LAPTOP]}})
    picture, _, _, after = drawn(simulator, only_it)
    assert before[60, 80] != after[60, 80] == LAPTOP
    elsewhere = (before != LAPTOP) & (after != LAPTOP)
    assert SOFA in after
    assert (before[elsewhere] == after[elsewhere]).all()
    assert "as the build has them" in picture.notes[1]
    assert (drawn(simulator, order(objects={}))[3] == before).all()


@pytest.mark.parametrize("colours", ["stale", "stale_table"])
def test_a_stale_colour_table_loses_no_object(unity, simulator, order, colours):
    _, _, _, expected = drawn(simulator, order(changes={LAPTOP: AHEAD}))
    unity.imitate(colours=colours)
    with Simulator(unity.settings()) as stale:
        stale.replay(order(changes={LAPTOP: {"pose": (3, 1, -3, 0, 0, 0, 1)}}))
        assert (drawn(stale, order(changes={LAPTOP: AHEAD}))[3] == expected).all()
    assert expected[60, 80] == LAPTOP


def test_walls_are_named_the_sky_is_nothing_and_a_strange_colour_is_kept(unity, simulator, order):
    level = order(rotation=(-10, 200, 0))
    picture, _, depth_m, names = drawn(simulator, level)
    assert {"", "Wall"} < set(names.flat)
    assert ((depth_m == 0) == (names == "")).all()
    assert picture.notes == ("Drawn by thor stand-in (ai2thor 5.0.0).",)
    unity.imitate(unlisted="Wall")
    picture, _, _, strange = drawn(simulator, level)
    assert (strange == np.where(names == "Wall", "unknown", names)).all()
    assert f"{(names == 'Wall').sum()} pixels" in picture.notes[-1]


def test_a_sky_of_another_colour_is_nothing_but_glass_keeps_its_name():
    frame = np.array([[[9, 9, 9], [0, 0, 1], [0, 0, 2]]], np.uint8)
    ids, names = depth_and_ids.instances(frame, np.array([[0, 0, 3.0]]), {1: "Window_1", 2: "wall"})
    assert (ids.tolist(), names) == ([[0, 1, 2]], ("Window_1", "wall"))


def test_what_is_seen_is_decided_by_pixels(unity, simulator, order):
    picture, _, _, names = drawn(simulator, order())
    raw = Unity(unity.settings())
    raw.load("FloorPlan209")
    flagged = {name for name, each in raw.objects().items() if each["visible"]}
    raw.close()
    assert set(picture.names) == set(names.flat) - {""}
    assert flagged - set(picture.names)
    assert set(picture.names) - flagged - {"Wall"}


def test_names_that_the_build_lacks_are_listed(unity, simulator, order):
    unity.imitate(renamed=["Laptop", "Sofa"])
    picture = simulator.replay(order(changes={LAPTOP: AHEAD}))
    assert picture.unmatched == (LAPTOP, SOFA)
    assert "ai2thor 5.0.0" in picture.notes[0]
    assert f"{LAPTOP}_new, {SOFA}_new" in picture.notes[1]


def test_absent_objects_go_and_come_back(simulator, order):
    both, view = {SOFA, TELEVISION}, {"position": (-7, 1.6, -2.6), "rotation": (10, 90, 0)}
    assert both < set(simulator.replay(order(**view)).names)
    for _ in range(2):
        picture = simulator.replay(order(**view, changes={name: {"absent": True} for name in both}))
        assert (both & set(picture.names), len(picture.notes)) == (set(), 1)
    assert both < set(simulator.replay(order(**view)).names)


def test_objects_are_opened_and_switched_or_noted(unity, simulator, order):
    def shade(**states):
        picture, rgb, _, _ = drawn(simulator, order(changes={LAPTOP: AHEAD | {"states": states}}))
        return rgb[60, 80, 0], picture.notes[1:]

    as_loaded = shade()
    assert shade(on=False, open=False) == (int(255 * 0.4), ())
    assert shade(on=False, open=True, openness=0.5) == (int(255 * 0.55), ())
    assert shade(on=True, open=False) == (int(255 * 0.7), ())
    assert shade() == as_loaded
    unity.imitate(stuck=True)
    assert shade(on=True)[1] == (f"Not open, shut, on or off as recorded: {LAPTOP}.",)


def test_a_fixed_object_that_was_moved_is_noted(simulator, order):
    picture = simulator.replay(order(changes={TELEVISION: AHEAD}))
    assert picture.notes[1].endswith(f"THOR cannot move them: {TELEVISION}.")


def test_a_replay_leaves_the_live_room_alone_even_if_it_ends_its_unity(unity, simulator, order):
    room = simulator.load("FloorPlan209")
    simulator.move(SOFA, AHEAD["pose"])
    changes, actions = simulator.changes, unity.actions(0)
    for name in ("FloorPlan209", "FloorPlan227"):
        assert len(simulator.replay(order((-2, 1.6, 1), room=name)).names) > 1
    with pytest.raises(NotFoundError, match="no room 'Attic'"):
        simulator.replay(order().model_copy(update={"room": "Attic"}))
    unity.imitate(die="SetObjectPoses")
    with pytest.raises(UnavailableError, match="ended while doing SetObjectPoses"):
        simulator.replay(order())
    unity.imitate()
    assert SOFA in simulator.replay(order()).names
    assert (simulator.room, simulator.changes, unity.actions(0)) == (room, changes, actions)


def test_another_instant_of_the_same_room_needs_no_load(unity, simulator, order):
    simulator.replay(order())
    count = len(unity.actions(0))
    simulator.replay(order(rotation=(0, 90, 5), changes={LAPTOP: AHEAD}))
    assert unity.actions(0)[count:] == ["SetObjectPoses", "UpdateThirdPartyCamera", "Pass"]


def test_a_vulkan_build_needs_no_display_and_its_alpha_is_dropped(unity, order, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    settings = replace(unity.settings(), display=None, cloud_rendering=True)
    with Simulator(settings) as simulator:
        _, rgb, _, names = drawn(simulator, order())
    assert (rgb.shape, SOFA in names, unity.starts()[0]["display"]) == ((120, 160, 3), True, None)

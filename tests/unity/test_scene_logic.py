import base64
import hashlib
import io

import pytest
import trimesh

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.scene import Arrangement, RoomDescription
from deixis_server.scenes.rooms import gltf
from tests.unity.ticks import BULK, parse, ragged, texts


def frames(core, *changes):
    """One every 100 ms. Returns the arrangements and moves, by frame."""
    for number, change in enumerate(changes):
        core.clock(ns=number * 100 * MILLISECOND_NS)
        core.frame(**change)
    ticks = [parse(core.take())]
    arranged = {
        ns // (100 * MILLISECOND_NS): Arrangement(**sample).changes
        for ns, sample in texts(ticks, "arrangement").items()
    }
    moved = [
        dict(zip(arrays["instance"].tolist(), arrays["values"][:, 0].tolist(), strict=True))
        for _, arrays in ragged(ticks, "moves")
    ]
    return arranged, moved


def test_an_object_moves_until_it_has_rested_and_is_then_arranged(core):
    core.object(name="Table")
    core.object(name="Cup")
    jitter = {"x": {"Cup": 2.00005}}
    arranged, moved = frames(
        core,
        {},
        {"x": {"Cup": 1}},
        {"x": {"Cup": 2}},
        *[{}] * 5,
        jitter,
        {"x": {"Cup": 0}},
        *[{}] * 6,
    )
    assert moved == [{}, {2: -1}, *[{2: -2}] * 5, {}, {}, *[{2: 0}] * 5, {}, {}]
    assert list(arranged) == [0, 7, 14]
    assert arranged[7]["Cup"].pose == (-2, 0, 0, 0, 0, 0, 1)
    assert arranged[0] == arranged[14] == {}


def test_a_restless_object_neither_delays_nor_floods_arrangements(core):
    core.object(name="Fan")
    core.object(name="Door")
    steps = [{"x": {"Fan": n}, "openness": {"Door": min(n, 4) / 4}} for n in range(30)]
    arranged, moved = frames(core, *steps)
    assert list(arranged) == [0, 9]
    assert arranged[9]["Door"].states == {"openness": 1}
    assert moved == [{} if n in (0, 9) else {1: -n} for n in range(30)]


def test_what_falls_out_of_the_world_is_absent(core):
    core.object(name="Cup")
    arranged, moved = frames(core, {}, {"x": {"Cup": 2e6}}, {"x": {"Cup": 3e6}}, {"x": {"Cup": 0}})
    assert {n: [s.absent for s in changes.values()] for n, changes in arranged.items()} == {
        0: [],
        1: [True],
        3: [],
    }
    assert moved == [{}] * 4


def test_any_name_becomes_a_key_that_the_hub_accepts(core):
    given = ["Cup", "Cup ", "Cup#2", "", "\0", "a\0b", "x" * 189 + "😀", "x" * 300, "x" * 301]
    names = [core.object(name=name) for name in given]
    assert names[:6] == ["Cup", "Cup#2", "Cup#2#2", "Unnamed", "Unnamed#2", "a b"]
    core.frame()
    (room,) = texts([parse(core.take())], "room").values()
    assert [each.name for each in RoomDescription(**room).objects] == names


def test_a_room_that_a_full_queue_refused_is_sent_later(core):
    core.object(name="Cup")
    core.open(description=BULK)
    core.add(name="bulk", zeros=24 * 2**20)
    core.frame()
    ticks = [parse(core.take())]
    assert texts(ticks, "room") == {}
    core.clock(ns=5)
    core.frame()
    ticks.append(parse(core.take()))
    assert list(texts(ticks, "room")) == list(texts(ticks, "arrangement")) == [5]


def test_geometry_that_the_disk_refused_is_a_problem_and_is_tried_again(core):
    core.object(name="Cup")
    assert not core.shape(name="Cup", full=True)
    assert "No space left" in core.problems()[0]
    core.clock(ns=11 * SECOND_NS)
    assert core.shape(name="Cup")
    assert core.problems() == []
    rooms = texts([parse(core.take())], "room")
    assert "geometry" in rooms[11 * SECOND_NS]["objects"][0]


@pytest.mark.parametrize("culture", ["sv-SE", "en-US"])
def test_objects_are_split_over_files_within_the_limit(start_harness, culture):
    cubes = {"b": 1, "a": 2, "large": 9, "c": 1, "huge": 99, "flat": 0}
    packed = start_harness("bench", culture).pack(cubes=cubes, usual=14_000, most=30_000)
    files = {key: base64.b64decode(text) for key, text in packed["files"].items()}
    rooms = {key: gltf.read_room(content) for key, content in files.items()}
    assert [[each.name for each in room.objects] for room in rooms.values()] == [
        ["a", "b"],
        ["c"],
        ["large"],
    ]
    assert dict(packed["hashes"]) == {o.name: key for key, r in rooms.items() for o in r.objects}
    for key, content in files.items():
        assert hashlib.sha256(content).hexdigest() == key
        assert len(content) <= 14_000
        for mesh in trimesh.load_scene(io.BytesIO(content), "glb").geometry.values():
            assert mesh.volume == pytest.approx(8)

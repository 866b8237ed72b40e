"""C3D, read by the `c3d` package, which shares no code with ezc3d."""

import tracemalloc
from fractions import Fraction
from types import SimpleNamespace

import c3d
import numpy as np
import pytest

from deixis.errors import UnavailableError
from deixis_agents.gloves.hands import NODES
from deixis_server.formats.c3d import parameters
from deixis_server.formats.c3d import writer as export
from tests.support import moving
from tests.support.bench import Bench
from tests.support.lab import Generator, Midi
from tests.support.moving import BONES, Formula, Studio, Take

pytest.importorskip("ezc3d")
pytestmark = pytest.mark.filterwarnings("ignore:No analog data found")

MOTIVE = "motive, right-handed, y up"


@pytest.fixture
def bench(sqlite):
    return Bench(sqlite)


def read(path):
    """Times are by the file alone. Invalid points are NaN."""
    with path.open("rb") as file:
        reader = c3d.Reader(file)
        points = np.array([points for _, points, _ in reader.read_frames()])
    assert reader.get("POINT:UNITS").string_value.strip() == "mm"
    places_m = np.where(points[..., 3:4] < 0, np.nan, points[..., :3] / 1000)
    labels = [label.strip() for label in reader.point_labels]
    start_s = float(reader.get("DEIXIS:START_S").string_value)
    return SimpleNamespace(
        get=reader.get,
        labels=labels,
        time_s=start_s + np.arange(len(points)) / float(reader.point_rate),
        of=lambda names: places_m[:, [labels.index(name) for name in names]],
    )


def off_mm(places_m, truth_m):
    return 1000 * np.linalg.norm(places_m - truth_m, axis=-1).max()


def missing_s(file, label):
    """The edges of each stretch in which a point is invalid."""
    return file.time_s[1:][np.diff(np.isnan(file.of([label])[:, 0, 0]))]


@pytest.mark.parametrize(("up_axis", "bone_space"), [("y", "global"), ("z", "parent")])
def test_points_are_where_they_were_and_invalid_when_unseen(bench, tmp_path, up_axis, bone_space):
    studio = bench.add_agent("mocap", Studio(up_axis=up_axis, bone_space=bone_space)).device
    bench.add_agent("gloves", moving.glove())
    generator = bench.add_agent("mtc", Midi(Generator("25"))).device.generator
    take = Take(bench, name="Första/försök")
    bench.run(1)
    take.without(studio, 0.5)
    take.mark("Klatsch 拍手")
    bench.run(0.5)
    studio.hidden = True
    bench.run(0.5)
    studio.hidden = False
    about = take.finish(0.7).export(export, tmp_path)

    file = read(tmp_path / "Forsta-forsok-take1.c3d")
    assert len(file.time_s) == 384
    true_s, seen = take.zero_s + file.time_s, np.abs(file.time_s % 1 - 0.25) > 0.27
    wand = moving.wand(true_s)
    on_head = ["main:Top", "main:Stirn_vorn", "main:Stirn_vorn_2", "main:unnamed"]
    for labels, truth_m in (
        (on_head, moving.markers(true_s)),
        ([f"main:{name}_joint" for name in BONES], moving.dancer(true_s)[..., :3, 3]),
        ([f"left_hand:{n.name}_joint" for n in NODES], moving.gloved(true_s)[..., :3, 3]),
        (["wand:Pivot"], wand[:, None, :3, 3]),
        (["wand:X", "wand:Y", "wand:Z"], wand[:, None, :3, 3] + 0.1 * wand[:, :3, :3].mT),
    ):
        assert off_mm(file.of(labels)[seen], truth_m[seen]) < 1
    assert missing_s(file, "main:Hip_joint") == pytest.approx([1, 1.5], abs=0.01)
    for label in ("main:Top", "wand:Pivot", "wand:X"):
        assert missing_s(file, label) == pytest.approx([1, 1.5, 2, 2.5], abs=0.01)

    assert about["points"]["main:unnamed"]["name"] == "額"
    assert file.get("POINT:DESCRIPTIONS").string_array[3].startswith("marker 額 of mocap/")
    assert file.get("DEIXIS:AXES").string_value == MOTIVE
    assert file.get("POINT:Y_SCREEN").string_value == "+Y"
    assert file.get("DEIXIS:TIMECODE").string_value == generator.text_at(take.zero_s * 1e9)
    assert file.get("EVENT:TIMES").float_array.ravel() == pytest.approx([0, 1.5])
    assert "Klatsch 拍手" in file.get("EVENT:DESCRIPTIONS").bytes.decode()


def test_labelled_markers_stand_in_for_marker_sets(bench, tmp_path):
    studio = bench.add_agent("mocap", Studio(up_axis="z", marker_sets=False)).device
    take = Take(bench)
    bench.run(1)
    studio.hidden = True
    (part,) = take.finish(0.5).export(export, tmp_path)["files"]

    file = read(tmp_path / part["file"])
    labels = [label for label in file.labels if label.startswith("model")]
    assert labels == ["model1:1", "model1:2", "model1:3", "model1:4"]
    assert off_mm(file.of(labels)[:115], moving.markers(take.zero_s + file.time_s[:115])) < 1
    assert missing_s(file, "model1:1") == pytest.approx([1], abs=0.01)


def test_a_skeleton_that_changes_keeps_its_columns(bench, tmp_path):
    studio = bench.add_agent("mocap", Studio()).device
    bench.add_agent("gloves", moving.glove(wearer="interlocutor"))
    take = Take(bench)
    bench.run(1)
    studio.bone_names = BONES[:13]
    about = take.finish(1).export(export, tmp_path)

    file = read(tmp_path / about["files"][0]["file"])
    assert len(file.labels) == 4 + 4 + 21
    places_m, truth = file.of(["main:Head_joint"]), moving.dancer(take.zero_s + file.time_s)
    seen = ~np.isnan(places_m[:, 0, 0])
    assert seen.sum() >= 239
    assert off_mm(places_m[seen, 0], truth[seen, BONES.index("Head"), :3, 3]) < 1
    assert missing_s(file, "main:LToe_joint") == pytest.approx([1], abs=0.01)
    (left_out,) = about["left_out"]
    assert left_out["reason"] == "gloves/hand/left needs the skeleton of interlocutor to be placed."


def circling(time_s, count):
    phase = time_s[:, None] + np.arange(count)
    return np.stack([np.cos(phase), 1 + 0.001 * time_s[:, None] + 0 * phase, np.sin(phase)], -1)


def marker_set(count, rate_hz, **more):
    fields = {"name": "marker_set/ring", "kind": "marker_set", "coordinate_frame": MOTIVE} | more
    return Formula(
        lambda s: circling(s, count), rate_hz, rate_hz=str(rate_hz), shape=(count, 3), **fields
    )


def test_a_session_past_65535_frames_is_whole_in_parts(sqlite, tmp_path):
    bench = Bench(sqlite, step_ns=500_000_000)
    bench.add_agent("mocap", marker_set(2, 500))
    take = Take(bench)
    bench.run(65)
    take.mark("late")
    about = take.finish(67).export(export, tmp_path)

    parts = [read(path) for path in sorted(tmp_path.glob("*.c3d"))]
    assert [len(part.time_s) for part in parts] == [30_000, 30_000, 6000]
    assert [each["start_s"] for each in about["files"]] == [0, 60, 120]
    time_s = np.concatenate([part.time_s for part in parts])
    assert np.allclose(time_s, np.arange(66_000) / 500, rtol=0, atol=1e-6)
    places_m = np.concatenate([part.of(["ring:1", "ring:2"]) for part in parts])
    assert off_mm(places_m, circling(take.zero_s + time_s, 2)) < 0.2
    assert parts[0].get("EVENT") is None
    assert parts[1].get("EVENT:TIMES").float_array.ravel() == pytest.approx([0, 5])


def test_writing_a_part_leaves_no_memory_behind(bench, tmp_path):
    """In this process ezc3d would keep 11 MB of it, and of every other part of an hour."""
    recording, values_m = Take(bench).finish(1).scene.recording, np.ones((2000, 100, 3))
    labels = dict.fromkeys(map(str, range(100)), "")
    tracemalloc.start()
    parameters.write_c3d(
        tmp_path / "a.c3d", recording, Fraction(120), range(2000), labels, values_m
    )
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept_bytes < 10**6
    assert (read(tmp_path / "a.c3d").of(labels) == values_m).all()


def test_many_points_and_markers_with_long_names_keep_within_the_limits(bench, tmp_path):
    names = [f"{'märke 点 ' * 24}{number // 2}" for number in range(300)]
    bench.add_agent("mocap", marker_set(300, 30, items=names, name=f"marker_set/{'m' * 150}"))
    take = Take(bench)
    for number in range(260):
        take.mark(f"{'é' * 190}{number}")
    about = take.finish(1).export(export, tmp_path)

    files = [read(tmp_path / each["file"]) for each in about["files"]]
    assert [len(file.labels) for file in files] == [255, 45]
    assert [about["points"][label]["name"] for file in files for label in file.labels] == names
    places_m = np.hstack([file.of(file.labels) for file in files])
    assert off_mm(places_m, circling(take.zero_s + files[0].time_s, 300)) < 1
    assert (files[0].get("EVENT:USED").int16_value, len(about["markers"])) == (255, 260)


def test_without_ezc3d_it_says_what_else_to_ask_for(monkeypatch, tmp_path):
    monkeypatch.setattr(parameters, "find_spec", lambda name: None)
    with pytest.raises(UnavailableError, match=r"needs ezc3d.*bvh"):
        export.write(None, tmp_path, print)

"""BVH, read by bvhio and posed by its forward kinematics."""

import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deixis.errors import ConflictError
from deixis_agents.gloves.hands import NODES
from deixis_agents.simulators import body
from deixis_server.formats.bvh import writer as bvh_writer
from tests.support import moving
from tests.support.bench import Bench
from tests.support.moving import BONES, Studio, Take

# It imports PyGLM by a name that is on its way out.
with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
    import bvhio


@pytest.fixture
def bench(sqlite):
    return Bench(sqlite)


def posed(path, frames, names=BONES):
    """The frames' times by the file, and each joint's place in metres."""
    root, step_s = bvhio.readAsHierarchy(str(path)), bvhio.readAsBvh(str(path), False).FrameTime
    joints = {joint.Name: joint for joint, *_ in root.layout()}
    places_cm = []
    for frame in frames:
        root.loadPose(int(frame))
        places_cm.append([tuple(joints[name].PositionWorld) for name in names])
    return np.array(frames) * step_s, np.array(places_cm) / 100


def off_mm(places_m, truth):
    return 1000 * np.linalg.norm(places_m - truth[..., :3, 3], axis=-1).max()


def joints_of(path):
    return {joint.Name: joint for joint, *_ in bvhio.readAsBvh(str(path)).Root.layout()}


def motion_of(path):
    return np.loadtxt(path.read_text().partition("Frame Time:")[2].splitlines()[1:])


@pytest.mark.parametrize("up_axis", ["y", "z"])
@pytest.mark.parametrize("bone_space", ["parent", "global"])
def test_joints_are_where_they_were_at_each_frames_time(bench, tmp_path, up_axis, bone_space):
    bench.add_agent("mocap", Studio(up_axis=up_axis, bone_space=bone_space), ppm=80)
    take = Take(bench).finish(5.5)
    about = take.export(bvh_writer, tmp_path / "out")

    (file,) = about["files"]
    path = tmp_path / "out" / file["file"]
    assert bvhio.readAsBvh(str(path), False).FrameCount == file["frames"] == 660
    time_s, places_m = posed(path, range(0, 660, 3))
    assert off_mm(places_m, moving.dancer(take.zero_s + time_s)) < 1
    assert (about["units"]["length"], file["held_frames"]) == ("cm", [])
    assert file["coordinate_frame"] == "motive, right-handed, y up"

    joints = joints_of(path)
    for name, (parent, offset_m) in list(body.BONES.items())[1:]:
        assert name in [child.Name for child in joints[parent].Children]
        assert np.allclose(joints[name].Offset, 100 * np.array(offset_m), atol=0.01)
    assert [name for name, joint in joints.items() if len(joint.Channels) == 6] == ["Hip", "Neck"]
    # A leaf's rotation moves no joint.
    turn = Rotation.from_quat(tuple(joints["Head"].Keyframes[600].Rotation), scalar_first=True)
    truth = moving.dancer_local(np.array([take.zero_s + 5]))[0, BONES.index("Head"), :3, :3]
    assert np.allclose(turn.as_matrix(), truth, atol=1e-3)
    # The hips spin and the left arm passes the lock, and neither curve leaps.
    steps_deg = np.abs(np.diff(motion_of(path), axis=0))
    assert steps_deg[:, :24].max() < 1.1
    assert steps_deg[:, 25].max() == pytest.approx(1, abs=0.02)


def test_frames_without_a_pose_are_held_and_listed(bench, tmp_path):
    studio = bench.add_agent("mocap", Studio()).device
    studio.silent = True
    take = Take(bench)
    take.without(studio, 1)
    bench.run(3.5)
    take.without(studio, 1)
    bench.run(0.5)
    studio.spoil = lambda poses: poses.fill(0)
    (file,) = take.finish(0.5).export(bvh_writer, tmp_path)["files"]

    late, silent, lost = file["held_frames"]
    assert np.allclose([late, silent, lost], [(0, 120), (540, 660), (720, 779)], atol=1)
    assert [gap["cause"] for gap in file["gaps"]] == ["not_started", "device_silent"]
    path = tmp_path / file["file"]
    rows, live = motion_of(path), np.ones(file["frames"], bool)
    for (first, last), kept in ((late, late[1] + 1), (silent, silent[0] - 1), (lost, lost[0] - 1)):
        assert (rows[first : last + 1] == rows[kept]).all()
        live[first : last + 1] = False
    time_s, places_m = posed(path, np.flatnonzero(live))
    assert off_mm(places_m, moving.dancer(take.zero_s + time_s)) < 1


@pytest.mark.parametrize("bone_space", ["parent", "global"])
def test_a_bone_sent_with_no_rotation_turns_with_its_parent(bench, tmp_path, bone_space):
    studio = bench.add_agent("mocap", Studio(bone_space=bone_space)).device
    studio.spoil = lambda poses: poses[:, BONES.index("LToe"), 3:].fill(0)
    take = Take(bench).finish(1)
    (file,) = take.export(bvh_writer, tmp_path)["files"]

    time_s, places_m = posed(tmp_path / file["file"], range(0, 120, 10))
    assert off_mm(places_m, moving.dancer(take.zero_s + time_s)) < 1
    assert joints_of(tmp_path / file["file"])["LToe"].Keyframes[9].Rotation.w == pytest.approx(1)
    assert file["held_frames"] == []


def test_odd_names_stay_apart_and_a_changed_skeleton_gets_a_second_file(bench, tmp_path):
    studio = bench.add_agent("mocap", Studio("../Åsa 甲")).device
    studio.bone_names = ["Hüfte {", "a b", "a/b", "首", "頭", *BONES[5:]]
    take = Take(bench)
    bench.run(1)
    studio.bone_names = BONES[:13]
    first, second = take.finish(1).export(bvh_writer, tmp_path)["files"]

    assert first["file"] == "mocap-skeleton-Asa.bvh"
    assert second["file"] == "mocap-skeleton-Asa-2.bvh"
    assert list(first["joints"].values())[:5] == ["Hüfte {", "a b", "a/b", "首", "頭"]
    for file, frames in ((first, range(0, 115, 5)), (second, range(125, 240, 5))):
        time_s, places_m = posed(tmp_path / file["file"], frames, list(file["joints"]))
        assert off_mm(places_m, moving.dancer(take.zero_s + time_s)[:, : len(file["joints"])]) < 1


@pytest.mark.parametrize("on_a_body", [True, False])
def test_a_glove_is_on_its_wearers_wrist_or_else_in_its_own_frame(bench, tmp_path, on_a_body):
    glove = bench.add_agent("gloves", moving.glove()).device
    if on_a_body:
        bench.add_agent("mocap", Studio())
    take = Take(bench)
    bench.run(1)
    glove.fields["wearer"] = "main"
    file = take.finish(1).export(bvh_writer, tmp_path)["files"][0]

    assert (len(file["stream_ids"]), file["rate_hz"]) == (2, "90")
    assert file["coordinate_frame"].startswith("motive" if on_a_body else "glove")
    assert sum(last + 1 - first for first, last in file["held_frames"]) <= 1
    time_s, places_m = posed(tmp_path / file["file"], range(0, 180, 7), [n.name for n in NODES])
    truth = (moving.gloved if on_a_body else moving.hand)(take.zero_s + time_s)
    assert off_mm(places_m, truth) < 1


def test_several_roots_and_a_loop_of_parents_hang_from_one_origin(bench, tmp_path):
    bench.add_agent("mocap", moving.loose_bones("global"))
    take = Take(bench).finish(1)
    (file,) = take.export(bvh_writer, tmp_path)["files"]
    time_s, places_m = posed(tmp_path / file["file"], range(60), BONES[:3])
    assert off_mm(places_m, moving.dancer(take.zero_s + time_s)[:, :3]) < 1


def test_bones_of_unknown_meaning_are_refused_with_the_cause(bench, tmp_path):
    bench.add_agent("mocap", moving.loose_bones(None))
    with pytest.raises(ConflictError, match=r"skeleton/loose: It is not known whether its bones"):
        Take(bench).finish(1).export(bvh_writer, tmp_path)

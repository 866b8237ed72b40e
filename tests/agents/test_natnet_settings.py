"""Motive's bone space, up axis and scale, told from the one real skeleton and from posed ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.clocks import SECOND_NS, HostClock
from deixis_agents.natnet import packets
from deixis_agents.natnet.frames import decode_frame
from deixis_agents.natnet.models import decode_models
from deixis_agents.natnet.packets import Identity
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.runtime.collector import Collector
from tests.support.devices import Gathered
from tests.support.shared_data import real

SKELETON = "skeleton/Karlie"
# Rows of her bones.
HIP, AB, THIGHS, SHINS = 0, 1, [13, 17], [14, 18]


def payload(name):
    return packets.unpack(real(f"natnet/python_natnet/{name}.bin").read_bytes())[1]


def about_x(degrees):
    return Rotation.from_euler("x", degrees, degrees=True).as_quat()


def z_up(values):
    return geometry.from_z_up(geometry.from_z_up(geometry.from_z_up(values)))


class Karlie:
    """Sends her real frame again and again at 20 Hz, as other settings would have it."""

    def __init__(self, stated_axis="y", defined_scale=1):
        self.real = decode_frame(payload("mocapframe_packet_v2"), (2, 10))
        self.gathered, self._number = Gathered(Collector("x", HostClock())), 0
        self._recorder = Recorder(self.gathered.collector, stated_axis)
        models = decode_models(payload("modeldef_packet_v2"), (2, 10))
        (model,) = models.skeletons
        bones = [
            replace(bone, offset_m=tuple(defined_scale * n for n in bone.offset_m))
            for bone in sorted(model.bones, key=lambda bone: bone.id)
        ]
        models = replace(models, skeletons=[replace(model, bones=tuple(bones))])
        self._recorder.describe(Identity("Motive", (1, 10, 0, 0), (2, 10)), models, 20)
        self._parents = [bone.parent - 1 if bone.parent else None for bone in bones]
        self._rows = np.sort(self.real.skeletons[0][1], order="id")
        self.local = self._rows["pose"].astype(float)
        self.problems = self.gathered.collector.problems

    def send(self, frames=1, space="parent", change=lambda values: values, scale=1, bones=21):
        """Returns the description in which the last frame was recorded."""
        rows = self._rows.copy()
        rows["pose"] = change(self.world if space == "global" else self.local)
        rows["pose"][:, :3] *= scale
        markers = [(name, points * scale) for name, points in self.real.marker_sets]
        for _ in range(frames):
            self._number += 1
            frame = replace(
                self.real, number=self._number, skeletons=[(4, rows[:bones])], marker_sets=markers
            )
            self._recorder.record(frame, self._number * SECOND_NS // 20, None)
        (stream,) = [s for s in self._recorder.streams if s.description.kind == "skeleton"]
        return stream.description

    @property
    def world(self):
        return geometry.to_global(self.local, self._parents)

    def axes(self):
        frames = {stream.description.coordinate_frame for stream in self._recorder.streams}
        return {frame[-4] for frame in frames if frame}


@pytest.mark.parametrize("spaces", [("global", "parent", "global"), ("parent", "global", "parent")])
def test_a_change_of_bone_space_begins_a_new_stream_with_its_first_frame(spaces):
    karlie = Karlie()
    assert (karlie.send(3, spaces[0]).bone_space, karlie.problems()) == (spaces[0], ())
    for space in spaces[1:]:
        assert karlie.send(1, space).bone_space == space
        assert "Skeleton Coordinates changed" in karlie.problems()[0]
    assert sorted(karlie.gathered.frames(SKELETON)) == [1, 2, 3, 4, 5]
    karlie.send(31 * 20, spaces[-1])
    assert karlie.problems() == ()


@pytest.mark.parametrize("bones", [2, 3, 5])
def test_a_few_bones_are_enough_to_show_the_change(bones):
    karlie, spaces = Karlie(), ["global", "parent", "global"]
    assert [karlie.send(1, space, bones=bones).bone_space for space in spaces] == spaces


@pytest.mark.parametrize("space", ["global", "parent"])
def test_frames_that_tell_nothing_change_nothing(space):
    karlie, random = Karlie(), np.random.default_rng(0)
    first = karlie.send(1, space)
    junk = [np.full((21, 7), each) for each in (0, np.nan, np.inf, 1e30)]
    for poses in [*junk, *random.normal(size=(50, 21, 7))]:
        assert karlie.send(6, change=lambda _, poses=poses: poses) == first
    assert karlie.problems() == ()


@pytest.mark.parametrize("space", ["global", "parent"])
@pytest.mark.parametrize(("stated", "true"), ["yz", "zy"])
def test_a_wrong_up_axis_is_an_alarm_and_no_sample_is_marked_with_it(stated, true, space):
    karlie, changes = Karlie(stated), {"y": lambda values: values, "z": z_up}
    karlie.send(1, space, changes[true])
    assert karlie.axes() == {true}
    assert f"--up-axis {true}" in karlie.problems()[0]
    karlie.send(1, space, changes[stated])
    assert (karlie.axes(), karlie.problems()) == ({stated}, ())


def test_a_wrong_up_axis_is_noticed_also_if_the_bones_keep_their_own_axes():
    def turned(poses):
        return geometry.compose(np.r_[0, 0, 0, about_x(90)], poses)

    karlie = Karlie()
    karlie.send(30, "global", turned)
    assert (karlie.axes(), len(karlie.problems())) == ({"z"}, 1)
    karlie = Karlie("z")
    karlie.send(30, "global", turned)
    assert (karlie.axes(), karlie.problems()) == ({"z"}, ())


@pytest.mark.parametrize("axis", ["y", "z"])
@pytest.mark.parametrize(
    ("hip_m", "hip_deg", "back_deg", "thighs_deg", "knees_deg"),
    [
        pytest.param(0.45, 0, 0, -90, 90, id="sits"),
        pytest.param(0.1, 0, 0, -90, 0, id="sits on the floor"),
        pytest.param(0.8, 60, 40, -60, 0, id="bends"),
        pytest.param(0.45, 90, 0, -90, 90, id="crawls"),
        pytest.param(0.1, -90, 0, 0, 0, id="lies on the floor"),
        pytest.param(0.9, 90, 0, 0, 0, id="lies on a couch, face down"),
        pytest.param(1.1, 180, 0, 0, 0, id="stands on her hands"),
        pytest.param(2.3, 0, 0, 0, 0, id="stands on a ladder"),
    ],
)
def test_no_posture_raises_an_alarm(axis, hip_m, hip_deg, back_deg, thighs_deg, knees_deg):
    karlie, change = Karlie(axis), z_up if axis == "z" else lambda values: values
    local = karlie.local
    local[AB, 3:], local[THIGHS, 3:], local[SHINS, 3:] = map(
        about_x, (back_deg, thighs_deg, knees_deg)
    )
    # At some of these her feet are at the origin, as if she stood along the other axis.
    for heading_deg in (0, 90, 180):
        for z_m in (-0.8, 0, 0.8):
            turn = Rotation.from_euler("YX", (heading_deg, hip_deg), degrees=True)
            local[HIP] = (0.3, hip_m, z_m, *turn.as_quat())
            assert karlie.send(25, change=change).bone_space == "parent"
            assert (karlie.axes(), karlie.problems()) == ({axis}, ())


@pytest.mark.parametrize("space", ["global", "parent"])
@pytest.mark.parametrize("scale", [0.01, 0.5, 1.1, 39.37, 100, 1000])
def test_a_wrong_scale_is_an_alarm_and_positions_stay_metres(scale, space):
    karlie = Karlie()
    first = karlie.send(1, space)
    assert karlie.send(2, space, scale=scale) == first
    assert f"at scale {scale}." in karlie.problems()[0]
    assert (karlie.send(1, space), karlie.problems()) == (first, ())
    karlie.gathered.take()
    for name in (SKELETON, "marker_set/Karlie"):
        values = karlie.gathered.array(name)
        assert (len(values), np.ptp(values, axis=0).max() < 1e-6) == (4, True)


def test_a_scale_that_is_in_the_definitions_too_is_told_from_the_size_of_a_person():
    karlie = Karlie(defined_scale=100)
    description = karlie.send(1, "global", scale=100)
    assert "at scale 100." in karlie.problems()[0]
    assert karlie.gathered.take().array(SKELETON)[0] == pytest.approx(karlie.world, abs=1e-6)
    assert description.bones[SHINS[0]].offset_m == pytest.approx((0, -0.406, 0), abs=1e-3)
    for defined_scale, alarms in [(0.45, 0), (1.4, 0), (3, 1), (39.37, 1)]:
        karlie = Karlie(defined_scale=defined_scale)
        karlie.send(scale=defined_scale)
        assert ["not of human size" in each for each in karlie.problems()] == [True] * alarms

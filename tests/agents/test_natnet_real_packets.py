"""Packets from real Motives, against the values that their sources state."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis import geometry
from deixis.clocks import HostClock
from deixis_agents.natnet import packets
from deixis_agents.natnet.frames import decode_frame
from deixis_agents.natnet.models import decode_models
from deixis_agents.natnet.packets import (
    Identity,
    MalformedPacketError,
    MessageId,
    PacketReader,
    ServerInfo,
)
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.runtime.collector import Collector
from deixis_agents.simulators.natnet_packets import frame_packet, models_packet
from tests.support.devices import Gathered
from tests.support.motives import NoiseStage
from tests.support.shared_data import natnet_traffic, real

VERSIONS = [(2, 9), (2, 10), (3, 0), (3, 1), (4, 0), (4, 1), (4, 2), (4, 3), (4, 4), (4, 5)]


def payload(name, message, folder="python_natnet"):
    found, content = packets.unpack(real(f"natnet/{folder}/{name}.bin").read_bytes())
    assert found == message
    return content


@pytest.mark.parametrize(
    ("name", "message", "version"),
    [
        ("connect_packet_v2", 0, (2, 10)),
        ("connect_packet_v3", 0, (3, 0)),
        ("discovery_packet_v3", 14, (3, 0)),
    ],
)
def test_greetings(name, message, version):
    identity = Identity.read(PacketReader(payload(name, message)))
    assert identity == Identity("NatNetLib", (*version, 0, 0), version)


def test_server_info_of_motive_1_10_has_no_clock_port_or_group():
    info = packets.decode_server_info(payload("serverinfo_packet_v2", 1))
    assert info == ServerInfo(Identity("Motive", (1, 10, *info.identity.app_version[2:]), (2, 10)))


def test_server_info_of_motive_2_1():
    identity = Identity("Motive", (2, 1, 0, 0), (3, 0))
    assert packets.decode_server_info(payload("serverinfo_packet_v3", 1)) == ServerInfo(
        identity, 3312787, 1511, True, "239.255.42.99"
    )


def test_echo_and_requests():
    assert payload("echorequest_packet_v3", MessageId.ECHO) == struct.pack("<Q", 278554190)
    reply = payload("echoresponse_packet_v3", MessageId.ECHO_REPLY)
    assert packets.decode_echo_reply(reply) == (278554190, 1416498545924)
    for name in ("requestmodeldef_packet_v2", "requestmodeldef_packet_v3"):
        assert payload(name, MessageId.REQUEST_MODELS) == b""


def test_frame_2_10():
    frame = decode_frame(payload("mocapframe_packet_v2", 7), (2, 10))
    assert (frame.number, frame.seconds, frame.timecode) == (109238, pytest.approx(910.316667), 0)
    sets = [(name, len(points)) for name, points in frame.marker_sets]
    assert sets == [("RigidBody 1", 3), ("Karlie", 37), ("all", 40)]
    assert (frame.rigid_bodies["id"].tolist(), frame.rigid_bodies["flags"][0] & 1) == ([1], 0)
    ((number, bones),) = frame.skeletons
    assert (number, len(bones), bones["id"][0], bones["id"][-1]) == (4, 21, 262145, 262165)
    assert bones["pose"][0, :3] == pytest.approx((0.50, 0.85, 0.43), abs=0.005)
    assert not bones["flags"].any()
    assert (len(frame.labelled_markers), len(frame.unlabelled_markers)) == (44, 4)


def test_frame_3_0():
    frame = decode_frame(payload("mocapframe_packet_v3", 7), (3, 0))
    (body,) = frame.rigid_bodies
    assert (frame.number, body["id"], body["flags"] & 1) == (162734, 2, 1)
    pose = (0.1744466, 1.4471314, -0.7343040, -0.05459423, 0.5099482, 0.04370357, -0.8573577)
    assert (*body["pose"], body["error"]) == pytest.approx((*pose, 0.0005152203), rel=1e-6)
    markers = [(*divmod(int(m["id"]), 2**16), m["flags"]) for m in frame.labelled_markers]
    assert (len(markers), markers[0], markers[-1]) == (6, (2, 1, 10), (0, 50007, 18))
    assert frame.seconds == pytest.approx(1356.117, abs=1e-3)
    assert frame.ticks == (1416497730518, 1416497745808, 1416497748722)


def test_frame_with_an_occluded_marker():
    frame = decode_frame(payload("mocapframe_packet_occluded_v3", 7), (3, 0))
    assert (frame.number, len(dict(frame.marker_sets)["FakeTree"])) == (269007, 5)
    assert (frame.labelled_markers["id"] & 0xFFFF).tolist() == [2, 3, 4, 5]


def test_frames_2_9():
    first, *rest = (f"frame-motive-1.9.0-00{n}" for n in range(3))
    identity = packets.decode_server_info(payload(first, 1, "natnet-decode")).identity
    assert (identity.name, identity.version) == ("NatNetLib", (2, 9))
    frames = [decode_frame(payload(name, 7, "natnet-decode"), (2, 9)) for name in rest]
    assert [frame.number for frame in frames] == [11823217, 11823218]
    for frame in frames:
        parts = (frame.marker_sets, frame.rigid_bodies, frame.labelled_markers, frame.skeletons)
        assert list(map(len, parts)) == [2, 1, 3, 0]
    (body,) = frames[0].rigid_bodies
    assert (body["id"], *body["pose"][:3]) == pytest.approx(
        (2, 0.245339, 0.01696, 0.22016), abs=1e-6
    )


def item_count(models):
    return sum(map(len, vars(models).values()))


def test_models_2_10():
    models = decode_models(payload("modeldef_packet_v2", 5), (2, 10))
    (skeleton,) = models.skeletons
    assert (item_count(models), skeleton.name, skeleton.id, len(skeleton.bones)) == (
        5,
        "Karlie",
        4,
        21,
    )
    offsets = {bone.name: bone.offset_m for bone in skeleton.bones}
    assert offsets["Karlie_LUArm"][0] == pytest.approx(-0.124528, abs=1e-6)


def test_models_with_a_skeleton_whose_bones_have_no_markers():
    models = decode_models(payload("modeldef_packet_skeleton_v3", 5), (3, 0))
    (skeleton,) = models.skeletons
    assert (item_count(models), skeleton.name, skeleton.id) == (3, "Skeleton 002", 3)
    assert (len(skeleton.bones), len(models.marker_sets["Skeleton 002"])) == (21, 37)
    offsets = {bone.name.rpartition("_")[2]: bone.offset_m for bone in skeleton.bones}
    assert (offsets["Hip"][1], offsets["LUArm"][0]) == pytest.approx((0.817549, 0.084256), abs=1e-6)


def test_models_3():
    models = decode_models(payload("modeldef_packet_v3", 5), (3, 0))
    (body,) = models.rigid_bodies
    assert (body.name, body.id, body.parent, len(body.markers_m)) == ("RaceQuad", 2, -1, 5)
    assert list(models.marker_sets) == ["RaceQuad", "all"]
    models = decode_models(payload("modeldef_packet_v3_2", 5), (3, 0))
    assert (item_count(models), models.rigid_bodies[0].name) == (7, "crossbow")
    assert list(models.marker_sets) == ["crossbow", "all"]
    assert models.cameras == [f"Prime 13 #{n}" for n in (28108, 28107, 28105, 28106)]


def test_a_whole_connection():
    by_id = {}
    for packet in natnet_traffic():
        message, content = packets.unpack(packet)
        by_id.setdefault(message, []).append(content)
    assert [decode_frame(each, (3, 0)).number for each in by_id[7]] == list(range(162734, 163252))
    stamps = [packets.decode_echo_reply(each)[0] for each in by_id[13]]
    assert stamps == [struct.unpack("<Q", each)[0] for each in by_id[12]]
    assert len(stamps) == 9
    assert struct.pack("<f", 120) in by_id[MessageId.RESPONSE]
    assert len(by_id[MessageId.NOT_UNDERSTOOD]) == 1
    assert decode_models(by_id[5][0], (3, 0)).rigid_bodies[0].name == "RaceQuad"


def test_the_real_skeleton_is_recorded_whole_and_stands_upright():
    frame = decode_frame(payload("mocapframe_packet_v2", 7), (2, 10))
    gathered = Gathered(Collector("x", HostClock()))
    recorder = Recorder(gathered.collector, "y")
    models = decode_models(payload("modeldef_packet_v2", 5), (2, 10))
    recorder.describe(Identity("Motive", (1, 10, 0, 0), (2, 10)), models, 120)
    untracked = frame.skeletons[0][1].copy()
    untracked["pose"] = 0
    recorder.record(replace(frame, number=0, skeletons=[(4, untracked)]), 0, None)
    assert gathered.take().description("skeleton/Karlie").bone_space is None
    recorder.record(frame, 0, None)
    description = gathered.take().description("skeleton/Karlie")
    assert [bone.id for bone in description.bones] == list(range(1, 22))
    assert description.bone_space == "parent"
    _, poses = gathered.array("skeleton/Karlie")
    received = {bone["id"] & 0xFFFF: bone["pose"].tolist() for bone in frame.skeletons[0][1]}
    assert poses.tolist() == [received[number] for number in range(1, 22)]
    row = description.items.index("LUArm")
    assert description.bones[row].offset_m == pytest.approx(poses[row, :3], abs=0.01)
    # The markers were measured apart from the bones, so they check the chain of rotations.
    joints = geometry.to_global(poses, geometry.parent_rows(description.bones))[:, :3]
    markers = dict(frame.marker_sets)["Karlie"]
    assert np.linalg.norm(joints[:, None] - markers, axis=2).min(axis=1).max() < 0.2


@pytest.mark.parametrize("read_as", [(3, 0), (4, 1), (4, 5)])
def test_an_old_frame_read_with_a_newer_layout_is_one_clear_error(read_as):
    with pytest.raises(MalformedPacketError, match=r"byte \d+"):
        decode_frame(payload("mocapframe_packet_v2", 7), read_as)


@pytest.mark.parametrize(
    ("sent", "read_as"), [((4, 2), (3, 1)), ((4, 0), (4, 5)), ((4, 3), (4, 5))]
)
def test_sized_and_unsized_frames_are_never_taken_for_each_other(sent, read_as):
    with pytest.raises(MalformedPacketError):
        decode_frame(frame_packet(NoiseStage().frame(7), sent)[4:], read_as)


@pytest.mark.parametrize("count", [-1_000_000_000, -1, 2**31 - 1])
def test_an_impossible_count_is_named(count):
    content = payload("mocapframe_packet_v2", 7)
    with pytest.raises(MalformedPacketError, match=f"a count of {count} at byte 4"):
        decode_frame(content[:4] + struct.pack("<i", count) + content[8:], (2, 10))


def test_sections_that_are_not_recorded_are_stepped_over_and_named():
    def sized(count, body):
        return struct.pack("<ii", count, len(body)) + body

    plate = struct.pack("<iii2f", 1, 1, 2, 0.5, 0.25)
    tail = struct.pack("<IId3Q", 0, 0, 1.5, 11, 12, 13)
    old = struct.pack("<7i", 9, 0, 0, 0, 0, 0, 1) + plate + struct.pack("<i", 1) + plate
    new = struct.pack("<i", 9) + sized(0, b"") * 4 + sized(1, b"a" * 12) + sized(0, b"")
    new += sized(1, plate) + sized(0, b"") + sized(2, b"i" * 70) + sized(1, b"g" * 9)
    frame = decode_frame(old + tail + bytes(6), (3, 1))
    assert (frame.ticks, frame.skipped) == ((11, 12, 13), ("force plates", "analogue devices"))
    frame = decode_frame(new + tail + bytes(8 + 6), (4, 5))
    assert frame.ticks == (11, 12, 13)
    assert frame.skipped == ("trained markerset assets", "force plates", "IMUs", "GPIO")


@given(
    version=st.sampled_from(VERSIONS),
    place=st.floats(0, 1),
    junk=st.binary(max_size=8),
    cut=st.integers(0, 8),
)
def test_damage_anywhere_gives_a_value_or_our_own_error(version, place, junk, cut):
    stage = NoiseStage()
    for decode, packet in (
        (decode_frame, frame_packet(stage.frame(7), version)),
        (decode_models, models_packet(stage.all_models, version)),
    ):
        at = 4 + round(place * (len(packet) - 4))
        try:
            decoded = decode(packet[4:at] + junk + packet[at + cut :], version)
        except MalformedPacketError:
            decoded = None
        assert decoded is not None or junk != packet[at : at + cut]

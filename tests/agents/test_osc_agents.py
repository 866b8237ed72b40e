"""The headset and glove agents on real sockets. python-osc and liblo write the packets."""

import math
import socket
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import OscMessageBuilder

from deixis.errors import BadInputError, UnavailableError
from deixis_agents.gloves.osc_gloves import OscGloves
from deixis_agents.headset.device import Headset
from deixis_agents.headset.faces import FACES, META_70
from deixis_agents.osc.packets import messages
from deixis_agents.osc.receiver import Listener
from deixis_agents.osc.samples import Assembler, Stamp
from tests.support.devices import gathering
from tests.support.processes import free_port, until
from tests.support.shared_data import real

POSE = [0.5, 1.5, 2.0, 0.5, -0.5, 0.5, 0.5]


def message(address, *values, frame=None, time_s=0.0, time_type="d"):
    builder = OscMessageBuilder(address)
    if frame is not None:
        builder.add_arg(frame, "i")
        builder.add_arg(time_s, time_type)
    for value in values:
        builder.add_arg(value)
    return builder.build()


def bundle(*contents, at=IMMEDIATELY):
    builder = OscBundleBuilder(at)
    for content in contents:
        builder.add_content(content)
    return builder.build()


@contextmanager
def sending(device_type=Headset, **options):
    listener = Listener("127.0.0.1", free_port())
    with (
        gathering(device_type(listener, **options)) as got,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        until(lambda: got.problem("Nothing arrives"))
        udp.bind(("127.0.0.1", 0))
        udp.connect(listener)
        got.port, got.udp = listener.port, udp
        got.send = lambda *packets: [udp.send(getattr(each, "dgram", each)) for each in packets]
        yield got


def steam_link(number):
    """Four bundles, cut where a published listing has them."""
    point = message("/sl/eyeTrackedGazePoint", 0.0, 3.0, -4.0)
    eyes = [
        point,
        message("/avatar/parameters/LeftEyeX", 0.1),
        message("/tracking/eye/EyesClosedAmount", 0.0),
    ]
    face = [message(f"/sl/xrfb/facec/{name}", 1.0) for name in ("LowerFace", "UpperFace")]
    face += [message(f"/sl/xrfb/facew/{name}", number + n / 128) for n, name in enumerate(META_70)]
    return [bundle(*part) for part in (eyes, face[:23], face[23:48], face[48:])]


def test_the_weights_are_named_and_ordered_as_published():
    lines = real("quest/face_weights.txt").read_text().splitlines()
    assert list(META_70) == [line.split()[1] for line in lines if not line.startswith("#")]
    assert [len(set(names)) for names in FACES.values()] == [52, 63, 70]


def test_steam_links_four_bundles_are_one_sample_and_a_lost_one_spoils_no_other():
    with sending() as got:
        for number in range(6):
            lost = {2: 1, 4: 3}.get(number)
            got.send(*(part for n, part in enumerate(steam_link(number)) if n != lost))
        until(lambda: len(got.frames("face")) == 6 == len(got.frames("gaze")))
    expected = np.arange(6)[:, None] + np.arange(70) / 128
    expected[2, :21] = expected[4, 46:] = np.nan
    np.testing.assert_array_equal(got.array("face"), expected)
    assert got.description("face").channels == META_70
    # One ray for both eyes, and so no depth.
    assert got.description("gaze").items == ("combined",)
    assert got.array("gaze")[0, 0] == pytest.approx([0, 0, 0, 0, 0.6, -0.8])
    assert got.collector.problems() == ()


@pytest.mark.parametrize("count", FACES)
def test_our_schema_gives_head_eyes_and_face_from_parts_in_any_order(count):
    with sending() as got:
        parts = []
        for n in (7, 8, 10):
            eye = [1.0, 0.25, 0.0, 0.0, 0.0, 0.0, -1.0]
            parts += [
                message("/deixis/gaze/right", n != 8, *eye, frame=n),
                message("/deixis/head", 1, *POSE, frame=n),
                message("/deixis/face", *[n / 16] * count, frame=n),
                *[message("/deixis/gaze/left", 1, *eye, frame=n)] * (n != 10),
                message("/deixis/face/confidence", 0.5, 1.0, frame=n),
            ]
        got.send(bundle(*parts[5:10], bundle(*parts[:3])), parts[1], *parts[3:5], *parts[10:])
        until(lambda: all(got.frames(name) == [7, 8, 10] for name in ("head", "gaze", "face")))
    assert got.array("head").tolist() == [POSE] * 3
    assert got.array("gaze", "valid").tolist() == [[1, 1], [1, 0], [0, 1]]
    assert (got.description("face").channels, got.array("face")[1, -1]) == (FACES[count], 0.5)
    assert got.array("face", "confidence").tolist() == [[0.5, 1]] * 3


@pytest.mark.parametrize(
    ("name", "stored", "count"),
    [
        ("jawOpen", "jawOpen", 52),
        ("JawDrop", "JawDrop", 63),
        ("TongueMidDorsalPalate", "MidDorsalPalate", 70),
    ],
)
def test_weights_by_name_find_their_set(name, stored, count):
    with sending() as got:
        got.send(message(f"/deixis/face/{name}", 0.75, frame=1))
        until(lambda: got.frames("face"))
    weights = dict(zip(got.description("face").channels, got.array("face")[0], strict=True))
    assert (len(weights), {n: w for n, w in weights.items() if not math.isnan(w)}) == (
        count,
        {stored: 0.75},
    )


def test_liblo_is_understood_and_unitys_axes_are_mirrored():
    with sending(axes="unity") as got:
        command = [
            "oscsend",
            "127.0.0.1",
            got.port,
            "/deixis/head",
            "hdTfffffff",
            2**40,
            12.5,
            *POSE,
        ]
        subprocess.run(list(map(str, command)), check=True)
        until(lambda: got.frames("head") == [2**40])
    assert got.array("head").tolist() == [[0.5, 1.5, -2, -0.5, 0.5, 0.5, 0.5]]


def test_a_bundle_from_the_future_is_not_waited_for():
    with sending() as got:
        got.send(bundle(message("/deixis/head", 1, *POSE, frame=1), at=time.time() + 3600))
        got.send(message("/deixis/head", 1, *POSE, frame=2))
        until(lambda: got.frames("head") == [1, 2])


def test_a_sender_that_answers_pings_gives_probes_of_its_clock():
    with sending() as got:
        got.send(message("/deixis/head", 1, *POSE, frame=1, time_s=time.time()))
        ping = OscMessage(got.udp.recv(100))
        answered_s = time.time()
        got.send(message("/deixis/pong", frame=ping.params[0], time_s=answered_s))
        (probe,) = until(lambda: got.take().probes)
    assert (ping.address, probe.local_ns) == (
        "/deixis/ping",
        pytest.approx(answered_s * 1e9, abs=1000),
    )


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (b"hello", "is not OSC"),
        (b"#bundle\0" + bytes(8) + b"\xff\xff\xff\xfc", "cut short"),
        (message("/deixis/head", 1, *POSE, frame=1).dgram[:-2], "cut short"),
        (message("/deixis/head", *POSE, frame=1), "must have 10 numbers"),
        (message("/deixis/head", "yes", *POSE, frame=1), "must have 10 numbers"),
        (message("/deixis/head", 1.0, 0.0, 1, *POSE), "frame number, an integer"),
        (message("/deixis/face", *[0.0] * 60, frame=1), "54 or 65 or 72"),
        (message("/deixis/face/Smile", 1.0, frame=1), "'Smile' is not one of"),
        (message("/deixis/gaze", 1.0, frame=1), "schema has no /deixis/gaze"),
        (message("/deixis/head", 1, *POSE, frame=1, time_s=1.7e9, time_type="f"), "OSC double"),
        (message("/deixis/head", 1, 0, 160, 0, 0, 90, 0, 1, frame=1), "metres with a unit"),
        (message("/avatar/parameters/LeftEyeX", 0.5), "only to addresses such as /avatar"),
    ],
    ids=range(12),
)
def test_a_bad_packet_is_named_and_the_next_is_recorded(packet, cause):
    with sending() as got:
        got.send(packet)
        until(lambda: got.problem(cause))
        got.send(message("/deixis/head", 1, *POSE, frame=2))
        until(lambda: 2 in got.frames("head"))


@given(st.binary(max_size=12), st.integers(0, 120), st.integers(0, 12))
def test_no_packet_raises_anything_but_a_plain_error(junk, at, removed):
    packet = bundle(message("/deixis/head", 1, *POSE, "text", b"blob", frame=1)).dgram
    try:
        assert len(list(messages(packet[:at] + junk + packet[at + removed :]))) < 20
    except BadInputError as error:
        assert "\n" not in str(error)  # noqa: PT017 (either outcome is right)


def test_a_port_in_use_is_named():
    with sending() as got, pytest.raises(UnavailableError, match="change --port"):
        Listener("127.0.0.1", got.port).open()


def test_a_second_sender_is_kept_out_of_the_first_ones_stream():
    with sending() as got, socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.2", 0))
        got.send(message("/deixis/head", 1, *POSE, frame=1))
        other.sendto(message("/deixis/head", 1, *POSE, frame=500).dgram, ("127.0.0.1", got.port))
        until(lambda: got.problem("127.0.0.2 sends") and got.frames("head"))
    assert got.frames("head") == [1]


@pytest.mark.parametrize(
    ("frames", "recorded"),
    [([1, 3, 2, 2, 4], [1, 2, 3, 4]), ([900, 901, 0, 1], [900, 901, 0, 1])],
)
def test_swapped_and_repeated_packets_are_put_right_and_a_restart_goes_on(frames, recorded):
    samples = []
    assembler = Assembler(samples.append)
    for number, frame in enumerate(frames):
        assembler.add(Stamp(number * 10**7, frame), "", [frame, math.nan])
        assembler.flush(number * 10**7)
    assembler.flush(10**10)
    assert [sample.stamp.frame for sample in samples] == recorded


def test_a_sender_that_does_not_count_still_loses_nothing():
    samples = []
    assembler = Assembler(samples.append)
    for number in range(100):
        assembler.add(Stamp(number * 10**7, 0), "", [number])
        assembler.flush(number * 10**7)
    assembler.flush(10**10)
    assert [sample.parts[""][0] for sample in samples] == list(range(100))


def test_gloves_give_25_nodes_and_20_ergonomics_values_a_hand():
    nodes = np.random.default_rng(0).random((25, 7), np.float32)
    with sending(OscGloves, wearer="interlocutor") as got:
        got.send(message("/deixis/hand/right/nodes", *nodes.ravel().tolist(), frame=5))
        got.send(message("/deixis/hand/left/ergonomics", *map(float, range(20)), frame=9))
        got.send(message("/deixis/hand/left/nodes", *POSE, frame=9))
        until(lambda: got.frames("hand/right") == [5] and got.frames("ergonomics/left") == [9])
    assert (got.array("hand/right")[0] == nodes).all()
    assert got.problem("must have 177 numbers")
    hand, ergonomics = got.description("hand/right"), got.description("ergonomics/left")
    assert [n for n, name in enumerate(hand.items) if name.endswith("Tip")] == [4, 9, 14, 19, 24]
    assert ([bone.parent for bone in hand.bones[:7]], hand.wearer) == (
        [None, 0, 1, 2, 3, 0, 5],
        "interlocutor",
    )
    assert (
        got.array("ergonomics/left")[
            0, ergonomics.items.index("Index"), ergonomics.channels.index("pip")
        ]
        == 6
    )

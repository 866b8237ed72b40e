"""The NatNet device over real UDP sockets."""

import struct
import subprocess
import sys
from dataclasses import replace
from functools import cache

import natnet
import numpy as np
import pytest

from deixis.clock_fit import fit_probes
from deixis.clocks import HostClock
from deixis.errors import UnavailableError
from deixis_agents.natnet.device import NatNet
from deixis_agents.natnet.models import BodyModel
from deixis_agents.natnet.packets import MessageId, pack
from deixis_agents.runtime.collector import Collector
from deixis_agents.simulators.motive import SimulatedMotive
from deixis_agents.simulators.natnet_packets import models_packet
from tests.support.devices import gathering
from tests.support.motives import NoiseStage, bodies
from tests.support.processes import running, until
from tests.support.shared_data import ROOT, real

SKELETON = "skeleton/Ada"


def agent_of(motive):
    return gathering(NatNet("127.0.0.1", motive.command_port, multicast=False))


def gather(gathered, name, count):
    until(lambda: len(gathered.frames(name)) >= count)
    return gathered.frames(name)


def is_consecutive(frames):
    return frames == list(range(frames[0], frames[-1] + 1))


@pytest.mark.parametrize("version", [(3, 0), (3, 1), (4, 0), (4, 1), (4, 2), (4, 3)], ids=str)
def test_an_independent_client_reads_the_simulator(version):
    stage, frames, descriptions = NoiseStage(), [], []
    with running(SimulatedMotive(stage, version)) as motive:
        client = natnet.NatNetClient(command_port=motive.command_port, use_multicast=False)
        client.on_data_frame_received_event.handlers.append(frames.append)
        client.on_data_description_received_event.handlers.append(descriptions.append)
        with client:
            client.request_modeldef()
            until(lambda: client.update_sync() or (descriptions and len(frames) >= 12))
            assert client.protocol_version.truncate(2) == natnet.Version(*version)
    (skeleton,), (wand,) = descriptions[0].skeletons, descriptions[0].rigid_bodies
    last_bone = skeleton.rigid_body_descriptions[-1]
    assert (skeleton.name, last_bone.name, last_bone.id_num, last_bone.parent_id) == (
        "Ada",
        "Ada_b51",
        51,
        50,
    )
    assert (wand.name, wand.markers[0].pos) == ("wand", (0.5, 0.25, 0.125))
    for got in frames:
        sent = stage.frame(got.prefix.frame_number)
        for theirs, ours in (
            (got.skeletons[0].rigid_bodies, sent.skeletons[0][1]),
            (got.rigid_bodies, sent.rigid_bodies),
        ):
            assert [[b.id_num, *b.pos, *b.rot] for b in theirs] == [
                [b["id"], *b["pose"]] for b in ours
            ]
        assert np.array_equal(got.marker_sets[0].marker_pos_list, sent.marker_sets[0][1])
        assert list(map(list, got.unlabeled_marker_pos)) == sent.unlabelled_markers.tolist()
        assert [[m.id_num, *m.pos, m.residual] for m in got.labeled_markers] == [
            [m["id"], *m["position"], m["residual"]] for m in sent.labelled_markers
        ]
        assert (got.suffix.timecode, got.suffix.timestamp) == (0x0A0B0C0D, sent.number / 120)
        assert got.suffix.stamp_camera_mid_exposure == motive.ticks(motive.exposure_ns(sent.number))


@pytest.mark.parametrize(
    "version", [(2, 9), (2, 10), (3, 0), (4, 0), (4, 1), (4, 2), (4, 5)], ids=str
)
def test_every_kind_of_stream_is_recorded_bit_for_bit(version):
    stage = NoiseStage()
    with running(SimulatedMotive(stage, version)) as motive, agent_of(motive) as gathered:
        gather(gathered, SKELETON, 30)
    frames = gathered.frames(SKELETON)
    sent = [stage.frame(number) for number in frames]
    assert is_consecutive(frames)
    assert gathered.array(SKELETON).tobytes() == stage.poses(frames).tobytes()
    for name, column, part in [
        ("rigid_body/wand", "values", lambda frame: frame.rigid_bodies["pose"]),
        ("rigid_body/wand", "error", lambda frame: frame.rigid_bodies["error"]),
        ("marker_set/Ada", "values", lambda frame: frame.marker_sets[0][1]),
        ("unlabelled_markers", "values", lambda frame: frame.unlabelled_markers),
        ("labelled_markers", "values", lambda frame: frame.labelled_markers["position"]),
        ("labelled_markers", "id", lambda frame: frame.labelled_markers["id"]),
    ]:
        assert gathered.array(name, column).tobytes() == b"".join(part(f).tobytes() for f in sent)
    description = gathered.description(SKELETON)
    assert (description.rate_hz, description.items[:2]) == ("120", ("b1", "b2"))
    assert description.bones[1].offset_m == pytest.approx((0.1, 0.2, 0.3))
    assert set(gathered.array("frame_info", "timecode")) == {0x0A0B0C0D}
    assert gathered.collector.problems() == ()


def test_echoes_carry_motives_clock_to_the_agents_within_their_bound():
    with running(SimulatedMotive(NoiseStage())) as motive, agent_of(motive) as gathered:
        until(lambda: len(gathered.take().probes) >= 3)
    fit, exposure_ns = fit_probes(gathered.probes), motive.exposure_ns(120)
    device_ns = motive.ticks(exposure_ns) * 100
    assert abs(fit.map.at(device_ns) - exposure_ns) <= fit.error_ns(device_ns, device_ns)


class ChangingStage(NoiseStage):
    """From one frame on, the skeleton has another name and a second rigid body appears."""

    change_at = 10**9

    def __init__(self):
        super().__init__()
        self._later = NoiseStage("Bo").all_models
        self._later.marker_sets = self.all_models.marker_sets
        self._later.rigid_bodies.append(BodyModel("cup", 9, -1))

    def models(self, number):
        return self._later if number >= self.change_at else self.all_models

    def frame(self, number):
        ids = [2, 9] if number >= self.change_at else [2]
        return replace(super().frame(number), rigid_bodies=bodies(ids, np.random.default_rng(0)))


def test_a_change_of_models_begins_new_streams_and_loses_no_frame():
    stage = ChangingStage()
    with running(SimulatedMotive(stage)) as motive, agent_of(motive) as gathered:
        gather(gathered, SKELETON, 10)
        stage.change_at = motive.next_number + 10
        gather(gathered, "skeleton/Bo", 20)
        assert gathered.take().ended == {f"x/{SKELETON}"}
    before, after = gathered.frames(SKELETON), gathered.frames("skeleton/Bo")
    assert is_consecutive(before + after)
    assert after[0] == gathered.frames("rigid_body/cup")[0] == stage.change_at
    assert gathered.frames("rigid_body/wand") == before + after


def test_unreadable_definitions_are_reported_and_frames_keep_flowing():
    class Mislabelled(SimulatedMotive):
        def answer(self, message, payload):
            if message == MessageId.REQUEST_MODELS:
                return models_packet(NoiseStage().all_models, (4, 2))
            return super().answer(message, payload)

    stage = NoiseStage()
    with running(Mislabelled(stage, (4, 1))) as motive, agent_of(motive) as gathered:
        frames = gather(gathered, "skeleton/7", 20)
        assert gathered.problem("definitions cannot be read as NatNet 4.1")
        assert gathered.array("skeleton/7").tobytes() == stage.poses(frames).tobytes()


def test_an_agent_that_is_stopped_at_once_still_names_its_frames():
    class Stopping(SimulatedMotive):
        first = None

        def answer(self, message, payload):
            if message == MessageId.REQUEST_MODELS:
                self.first = self.first or self.next_number
                if self.next_number < self.first + 3:
                    return None
                if not collector.stopping.is_set():
                    return collector.stopping.set()
            return super().answer(message, payload)

    collector = Collector("x", HostClock())
    with running(Stopping(NoiseStage())) as motive:
        NatNet("127.0.0.1", motive.command_port, multicast=False)(collector)
    described = collector.tick().header.streams.values()
    assert [each.name for each in described if each.kind == "skeleton"] == [f"x/{SKELETON}"]


def test_a_name_that_is_not_utf_8_is_kept_escaped():
    name = "Björn".encode("cp1252").decode(errors="surrogateescape")
    with running(SimulatedMotive(NoiseStage(name), (4, 2))) as motive, agent_of(motive) as gathered:
        assert is_consecutive(gather(gathered, "skeleton/Bj\\xf6rn", 10))


class Meddling(SimulatedMotive):
    def __init__(self, meddle):
        super().__init__(NoiseStage())
        self._meddle = meddle
        self._packets_of = cache(super().frame_packets)
        self.base = 10**9

    def frame_packets(self, number):
        return self._meddle(number - self.base, lambda step: self._packets_of(self.base + step))


def test_malformed_packets_are_counted_and_capture_goes_on():
    def meddle(step, packets_of):
        (packet,) = packets_of(step)
        spoilt = {
            0: [packet[:100]],
            1: [pack(MessageId.FRAME, packet[4:8] + struct.pack("<i", -(10**9)) + packet[12:])],
            2: [b"", b"\7", packet],
        }
        return spoilt.get(step, [packet])

    with running(Meddling(meddle)) as motive, agent_of(motive) as gathered:
        gather(gathered, SKELETON, 5)
        motive.base = motive.next_number + 10
        until(lambda: gathered.frames(SKELETON)[-1] > motive.base + 20)
        assert gathered.problem("Skipped 4 malformed packets")
    frames = gathered.frames(SKELETON)
    assert set(range(frames[0], frames[-1])) - set(frames) == {motive.base, motive.base + 1}
    assert {gap.cause for gap in gathered.gaps} == {"malformed_packet"}


def test_swapped_and_repeated_packets_are_recorded_once_in_order():
    def meddle(step, packets_of):
        order = {0: [], 1: [1, 0], 5: [5, 5], 8: [8, 6]}.get(step, [step])
        return [packet for each in order for packet in packets_of(each)]

    with running(Meddling(meddle)) as motive, agent_of(motive) as gathered:
        gather(gathered, SKELETON, 5)
        motive.base = motive.next_number + 10
        until(lambda: gathered.frames(SKELETON)[-1] > motive.base + 20)
    assert is_consecutive(gathered.frames(SKELETON))


def test_a_connection_without_frames_says_what_to_check():
    with running(Meddling(lambda *_: [])) as motive, agent_of(motive) as gathered:
        advice = until(lambda: gathered.problem("no frames arrive"))
    for words in ("by unicast", "interface 127.0.0.1", "Transmission Type", "firewall"):
        assert words in advice


def test_a_restarted_motive_is_found_again_even_with_another_version():
    with running(SimulatedMotive(NoiseStage(), (3, 1))) as first, agent_of(first) as gathered:
        gather(gathered, SKELETON, 5)
        first.stopping.set()
        until(lambda: gathered.problem("does not answer"))
        with running(SimulatedMotive(NoiseStage("Bo"), (4, 2), command_port=first.command_port)):
            gather(gathered, "skeleton/Bo", 5)
            until(lambda: gathered.collector.problems() == ())


def test_a_motive_older_than_2_9_is_named():
    class Old(SimulatedMotive):
        greeting = real("natnet/natnet-decode/frame-motive-1.7.2-000.bin").read_bytes()

        def answer(self, message, payload):
            return self.greeting

    with running(Old(NoiseStage())) as motive, agent_of(motive) as gathered:
        assert "Motive 1.9 or later" in until(lambda: gathered.problem("speaks NatNet 2.7"))


def test_an_interface_that_this_pc_lacks_is_named():
    with pytest.raises(UnavailableError, match="not an address of this PC"):
        NatNet("127.0.0.1", interface="192.0.2.1")(Collector("x", HostClock()))


def receive_multicast():
    """Runs in a network namespace of its own, which has two cards."""
    stage, group = NoiseStage(), ("239.255.42.99", 1511)
    for version in ((2, 10), (4, 1)):
        with running(
            SimulatedMotive(stage, version, host="10.1.0.1", multicast_to=group)
        ) as motive:
            with gathering(NatNet("10.1.0.1", motive.command_port, interface="10.2.0.1")) as wrong:
                advice = until(lambda: wrong.problem("no frames arrive"))
                assert "multicast 239.255.42.99:1511 on interface 10.2.0.1" in advice
            for interface in ("10.1.0.1", None):
                with gathering(
                    NatNet("10.1.0.1", motive.command_port, interface=interface)
                ) as right:
                    frames = gather(right, SKELETON, 30)
                    assert is_consecutive(frames)
                    assert right.array(SKELETON).tobytes() == stage.poses(frames).tobytes()


def test_multicast_arrives_on_the_chosen_interface_only():
    unshare = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system gives no network namespace to keep multicast in")
    script = "ip link set lo up"
    for n in (1, 2):
        script += f" && ip link add card{n} type veth peer name switch{n}"
        script += f" && ip addr add 10.{n}.0.1/24 dev card{n}"
        script += f" && ip link set card{n} up && ip link set switch{n} up"
    code = "from tests.agents.test_natnet_agent import receive_multicast; receive_multicast()"
    command = [*unshare, "sh", "-c", f'{script} && exec "$@"', "sh", sys.executable, "-c", code]
    assert subprocess.run(command, cwd=ROOT).returncode == 0

"""Things that move by formula, for exports to be held to.

The truth is computed with matrices here, and shares nothing with the geometry under test.
"""

import json
from contextlib import closing, contextmanager

import numpy as np
from scipy.spatial.transform import Rotation

from deixis.clocks import SECOND_NS
from deixis.streams import GLOVE_FRAME, POSE_CHANNELS, Bone, StreamDescription
from deixis_agents.gloves.hands import NODES
from deixis_agents.natnet.frames import BODY, MARKER, Frame
from deixis_agents.natnet.models import BodyModel, Models, SkeletonModel
from deixis_agents.natnet.packets import Identity
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.simulators import body
from deixis_server.session.model import Session
from deixis_server.storage.database import Database
from tests.support import heads
from tests.support.bench import Bench
from tests.support.lab import Clocked, Device, begin
from tests.support.staged import finished

BONES = list(body.BONES)
PARENTS = body.parents(body.BONES)
MARKERS = ("Top", "Stirn vorn", "Stirn/vorn", "額")
_Z_UP = heads.transform((0, 0, 0), (0, 90, 0))


def turned(places, axes, degrees):
    angles = np.stack(np.broadcast_arrays(*degrees), axis=-1)
    turns = Rotation.from_euler(axes, angles, degrees=True)
    return heads.matrices(np.broadcast_to(places, (len(angles), 3)), turns)


def chained(local, parents):
    world = local.copy()
    for row, parent in enumerate(parents):
        if parent is not None:
            world[:, row] = world[:, parent] @ local[:, row]
    return world


def dancer_local(time_s):
    """It spins, its left arm circles through gimbal lock, its right rests there, and its neck
    stretches."""
    bones = []
    for row, (name, (_, offset)) in enumerate(body.BONES.items()):
        degrees = [25 * np.sin(rate * time_s + row) for rate in (1.1, 1.7, 2.3)]
        if name == "Hip":
            offset = np.column_stack([np.sin(time_s), 0.9 + 0 * time_s, 2 * np.cos(time_s / 2)])
            degrees[2] = 100 * time_s
        if name == "Neck":
            offset = offset + np.outer(np.sin(2 * time_s), (0.01, 0.03, 0))
        degrees = {
            "LUArm": (20, 120 * time_s, -35),
            "RUArm": (40 * np.sin(time_s), 90, 10),
        }.get(name, degrees)
        bones.append(turned(offset, "ZXY", degrees))
    return np.stack(bones, axis=1)


def dancer(time_s):
    """Global, with y up, shaped (times, bones, 4, 4)."""
    return chained(dancer_local(time_s), PARENTS)


def markers(time_s):
    on_head = np.array([(0, 0.17, 0, 1), (0, 0.1, 0.1, 1), (0.1, 0, 0, 1), (-0.1, 0, 0, 1)])
    return np.einsum("tij,mj->tmi", dancer(time_s)[:, BONES.index("Head")], on_head)[..., :3]


def wand(time_s):
    places = np.column_stack([np.cos(time_s), 1 + 0 * time_s, np.sin(2 * time_s)])
    return turned(places, "XYZ", (50 * time_s, 20, 30 * np.sin(time_s)))


def hand(time_s):
    """In the glove's frame."""
    bones = [
        turned((0.03, 0, 0.002 * node.id), "ZXY", (20 * np.sin(3 * time_s + node.id), 5, 0))
        for node in NODES
    ]
    return chained(np.stack(bones, axis=1), [node.parent for node in NODES])


def gloved(time_s):
    """On the dancer's left wrist."""
    nodes = hand(time_s)
    return dancer(time_s)[:, [BONES.index("LHand")]] @ np.linalg.inv(nodes[:, :1]) @ nodes


class Studio(Clocked):
    """A Motive with the dancer, its markers and a wand. Its cameras run 300 ppm fast."""

    def __init__(self, name="main", up_axis="y", bone_space="parent", marker_sets=True):
        super().__init__(120, latency_ms=4, ppm=300)
        self.name, self.bone_names, self._marker_sets = name, BONES, marker_sets
        self.hidden = False
        self.spoil = lambda poses: None
        self.up_axis, self.bone_space, self.scale = up_axis, bone_space, 1

    def connect(self, collector):
        super().connect(collector)
        self._recorder = Recorder(collector, self.up_axis)

    def send(self, numbers):
        self._describe()
        true_ns = self.true_ns(numbers)
        time_s, count = true_ns / SECOND_NS, len(self.bone_names)
        world = _Z_UP if self.up_axis == "z" else np.eye(4)
        posed = (dancer_local if self.bone_space == "parent" else dancer)(time_s)[:, :count]
        bones, props = np.zeros((len(numbers), count), BODY), np.zeros((len(numbers), 1), BODY)
        bones["id"] = 1 << 16 | np.arange(1, count + 1)
        bones["pose"] = heads.poses(world @ posed @ world.T)
        self.spoil(bones["pose"])
        props["id"], props["flags"] = 2, not self.hidden
        props["pose"] = heads.poses(world @ wand(time_s) @ world.T)[:, None]
        seen = np.zeros((len(numbers), len(MARKERS) + 1), MARKER)
        seen["id"] = [*(1 << 16 | np.arange(1, len(MARKERS) + 1)), 5077]
        seen["position"][:, :-1] = markers(time_s) @ world[:3, :3].T
        if self.hidden:
            seen["position"][:, 0], seen["flags"][:, 0] = 0, 1
        for places in (bones["pose"], props["pose"], seen["position"]):
            places[..., :3] *= self.scale
        strays = np.ones((1, 3), "f4")
        for row, host_ns in enumerate(self.arrivals(numbers)):
            sets = [(self.name, seen["position"][row, :-1].copy())] * self._marker_sets
            parts = (sets, strays, props[row], [(1, bones[row])], seen[row], time_s[row])
            exposure = self.stamp(int(true_ns[row]), host_ns)
            self._recorder.record(Frame(int(numbers[row]), *parts), host_ns, exposure)

    def _describe(self):
        bones = [
            BodyModel(f"{self.name}_{name}", row + 1, (PARENTS[row] or 0) + (row > 0), offset)
            for row, (name, (_, offset)) in enumerate(
                zip(self.bone_names, body.BONES.values(), strict=False)
            )
        ]
        models = Models(
            marker_sets={self.name: MARKERS} if self._marker_sets else {},
            rigid_bodies=[BodyModel("wand", 2, -1)],
            skeletons=[SkeletonModel(self.name, 1, tuple(bones))],
        )
        self._recorder.describe(Identity("Motive", (3, 1, 0, 0), (4, 1)), models, 120)


class Formula(Device):
    """One stream, whose values are a function of true seconds."""

    def __init__(self, values, true_rate_hz, **fields):
        super().__init__(true_rate_hz)
        self.values = values
        self.fields = {"timing": "frames", "dtype": "float32"} | fields

    def connect(self, collector):
        pass

    def send(self, numbers):
        stream = self._collector.open(StreamDescription(**self.fields))
        values = self.values(self.true_ns(numbers) / SECOND_NS)
        for row, host_ns in enumerate(self.arrivals(numbers)):
            stream.add(values[row], frame=int(numbers[row]), host_ns=host_ns)


def glove(**more):
    return Formula(
        lambda time_s: heads.poses(hand(time_s)),
        90,
        name="hand/left",
        kind="hand",
        timing="uneven",
        shape=(len(NODES), 7),
        channels=POSE_CHANNELS,
        bones=NODES,
        bone_space="global",
        coordinate_frame=GLOVE_FRAME,
        **more,
    )


def loose_bones(bone_space):
    return Formula(
        lambda time_s: heads.poses(dancer(time_s)[:, :3]),
        60,
        name="skeleton/loose",
        kind="skeleton",
        rate_hz="60",
        shape=(3, 7),
        bones=[Bone(id=n, name=BONES[n], parent=p) for n, p in enumerate((None, 2, 1))],
        bone_space=bone_space,
    )


@contextmanager
def own_bench(folder, **options):
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        yield Bench(database, **options)


class Take:
    """A session on the bench. `zero_s` is the true time of its start."""

    def __init__(self, bench, after_s=3, **details):
        self._bench = bench
        self.id, start_ns = begin(bench, after_s, **details)
        self.zero_s = start_ns / SECOND_NS

    def mark(self, label):
        self._bench.submit(lambda ingest, at: ingest.mark(self.id, at, label)).result(0)

    def without(self, device, seconds):
        device.silent = True
        self._bench.run(seconds)
        device.silent = False

    def finish(self, after_s=0):
        self._bench.run(after_s)
        self.scene = finished(self._bench, self.id)
        return self

    def export(self, module, folder):
        """What about.json says, if there is one. Progress must only rise, and get well on."""
        shares = []
        folder.mkdir(exist_ok=True)
        module.write(
            Session(self.scene.recording), folder, lambda share, detail="": shares.append(share)
        )
        assert shares == sorted(shares)
        assert 0 <= shares[0] <= shares[-1] <= 1
        about = folder / "about.json"
        return json.loads(about.read_text()) if about.exists() else None

"""A simulator and two people for the bench, placed so that what they see can be worked out."""

import hashlib

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.scene import ObjectDescription, RoomDescription, frame_stream, moves_stream
from deixis.streams import GLOVE_FRAME, Bone, StreamDescription
from deixis_agents.gloves.hands import NODES
from deixis_agents.headset.recorder import POSE, HeadsetRecorder
from deixis_agents.osc.samples import Stamp
from deixis_agents.scene import SceneSender
from deixis_agents.simulators import body, fingers
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rendering import builtin
from deixis_server.scenes.rooms.library import Library
from deixis_server.storage.rooms import HubSceneMessage
from tests.support.lab import Device

SIZE = (161, 121)


def at(x, y, z, yaw_deg=0):
    return (x, y, z, *Rotation.from_euler("y", yaw_deg, degrees=True).as_quat())


def boxed(name, centre, size, *traits, **more):
    box = {"centre": (0, 0, 0), "half_axes": (np.diag(size) / 2).tolist()}
    return ObjectDescription(name=name, pose=at(*centre), box=box, traits=traits, **more)


def cubes_glb(**sides_m):
    scene = trimesh.Scene()
    for name, side_m in sides_m.items():
        scene.add_geometry(
            trimesh.creation.box(np.ones(3) * side_m), node_name=name, geom_name=name
        )
    content = scene.export(file_type="glb")
    return hashlib.sha256(content).hexdigest(), content


CUBE_SHA256, CUBE_GLB = cubes_glb(Cube=0.4)


def hall(name="Hall", **more):
    """From (0, 1.5, 0) along -z: a cube of meshes 1.8 m off, and the wall 5 m off."""
    return RoomDescription(
        name=name,
        objects=(
            boxed("Wall", (0, 1.5, -5.5), (20, 10, 1), kind="Wall"),
            ObjectDescription(name="Cube", pose=at(0, 1.5, -2), geometry=CUBE_SHA256),
            boxed("Sofa", (4, 1.5, 0), (1, 1, 2), "moveable", "receptacle"),
            boxed("Pillow", (4, 1.5, 0.5), (0.2, 0.2, 0.2), "pickupable", rests_on=("Sofa",)),
            boxed("Painting", (-4, 1.5, 0), (0.1, 1, 1)),
        ),
        **more,
    )


class Engine(Device):
    """As the Unity bridge. Its wearer stands 1.5 m above the origin of their headset's room."""

    def __init__(self):
        super().__init__(90)
        self.room, self.due = hall(), []
        self.origin, self.eyes_open = at(0, 0, 0), True
        self.moving = lambda time_s: {}
        self.gaze = lambda time_s: (0, 0, -1)

    def connect(self, collector):
        self._sender, self._headset = (
            SceneSender(collector),
            HeadsetRecorder(collector, "main", "openxr"),
        )
        self._moves, self._frames = map(collector.open, (moves_stream(), frame_stream("main")))
        self.load(self.room)

    def load(self, room):
        self.room = room
        self.due.append(lambda host_ns: self._sender.describe(room, host_ns))

    def arrange(self, **poses):
        changes = {
            name: pose if isinstance(pose, dict) else {"pose": pose} for name, pose in poses.items()
        }
        self.due.append(lambda host_ns: self._sender.arrange(changes, host_ns))

    def tell(self, text):
        values = np.frombuffer(text, np.uint8)
        self.due.append(lambda host_ns: self._sender._rooms.add(values, host_ns=host_ns))

    def send(self, numbers):
        names = [each.name for each in self.room.objects]
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            while self.due:
                self.due.pop(0)(host_ns)
            moved, stamp = self.moving(number / 90), Stamp(host_ns, number, None)
            instances = [names.index(name) + 1 for name in moved]
            self._moves.add(list(moved.values()), frame=number, host_ns=host_ns, instance=instances)
            optics = {"fov_deg": 60, "size_px": (1800, 1920), "timecode": [-1] * 4}
            self._frames.add(
                self.origin, frame=number, host_ns=host_ns, engine_frame=number, **optics
            )
            self._headset.head.add(stamp, POSE, [1, *at(0, 1.5, 0)])
            for eye, x in (("left", -0.03), ("right", 0.03)):
                self._headset.gaze.add(
                    stamp, eye, [self.eyes_open, 1, x, 0, 0, *self.gaze(number / 90)]
                )

    def idle(self, since_ns, until_ns):
        for assembler in (self._headset.head, self._headset.gaze):
            assembler.flush(self._machine.counter_at(until_ns + SECOND_NS))


class Still:
    """As the THOR agent: it tells of its room once, and draws no frames."""

    def __init__(self, room):
        self._room = room

    def emit(self, agent, since_ns, until_ns):
        if self._room:
            self._room = SceneSender(agent.collector).describe(self._room)


class Standing(Device):
    """In a T that faces +z, with the left arm along +x, unless that arm hangs."""

    def __init__(self, name, place, fingers_by=None, z_up=False):
        super().__init__(60)
        self.place, self.hanging, self.lost = place, False, False
        self.curls = (0.5, 0, 0.9, 0.9, 0.9)
        self._fingers_by, self._z_up = fingers_by, z_up
        self._bones = body.BONES | (fingers.motive_bones("L") if fingers_by == "motive" else {})
        names = list(self._bones)
        self._description = StreamDescription(
            name=f"skeleton/{name}",
            kind="skeleton",
            timing="frames",
            dtype="float32",
            rate_hz="60",
            shape=(len(names), 7),
            bones=[
                Bone(id=row, name=name, parent=parent and names.index(parent))
                for row, (name, (parent, _)) in enumerate(self._bones.items())
            ],
            bone_space="parent",
            coordinate_frame=f"motive, right-handed, {'z' if z_up else 'y'} up",
        )

    def connect(self, collector):
        self._stream = collector.open(self._description)
        if self._fingers_by == "glove":
            changes = {"name": "hand/left", "kind": "hand", "shape": (25, 7), "bones": NODES}
            changes |= {"bone_space": "global", "coordinate_frame": GLOVE_FRAME}
            self._glove = collector.open(
                StreamDescription(**self._description.model_dump() | changes)
            )

    def send(self, numbers):
        poses = np.array([(*offset, 0, 0, 0, 1) for _, offset in self._bones.values()], float)
        poses[0], curls = geometry.compose(self.place, poses[0]), np.array([self.curls])
        if self.hanging:
            poses[list(self._bones).index("LUArm"), 3:] = (0, 0, -(0.5**0.5), 0.5**0.5)
        if self._fingers_by == "motive":
            poses[len(body.BONES) :] = fingers.motive_poses("L", curls)[0]
        if self._z_up:
            poses = poses[:, [0, 2, 1, 3, 5, 4, 6]] * (1, -1, 1, 1, -1, 1, 1)
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            poses[0, 0] += 0 if self.lost else 1e-5 * (-1) ** number
            self._stream.add(poses, frame=number, host_ns=host_ns)
            if self._fingers_by == "glove":
                self._glove.add(fingers.nodes("L", curls)[0], frame=number, host_ns=host_ns)


def engine_on(bench, uploaded=True):
    if uploaded:
        Library(bench.database).add_geometry(CUBE_SHA256, CUBE_GLB)
    return bench.add_agent("unity", Engine(), ppm=150).device


def finished(bench, session_id):
    return RecordedScene(bench.finish(session_id), Library(bench.database))


def hold(bench, kind, content):
    text = content.model_dump_json() if content else ""
    bench.submit(lambda ingest, now: ingest.stage(HubSceneMessage(now, kind, text))).result(0)


def two_people(bench, **options):
    """Main faces the wall from the room's origin, and the other faces them from 3 m."""
    Library(bench.database).add_geometry(CUBE_SHA256, CUBE_GLB)
    hold(bench, "room", hall(mocap_origin=at(1, 0, 0, 180)))
    main = bench.add_agent("a", Standing("main", at(1, 0, 0), **options)).device
    other = bench.add_agent("b", Standing("interlocutor", at(1, 0, 3, 180))).device
    return main, other


def view(scene, at_s, seen_from="main", draw=builtin.render, size=SIZE, **options):
    return scene.instant(at_s).view(scene.library.store, draw, seen_from, size, **options)

"""The demo as Motive would see it: two skeletons with markers, and a tracked lamp."""

from typing import NamedTuple

import numpy as np

from deixis import geometry
from deixis.streams import Array
from deixis_agents.natnet.frames import BODY, MARKER, Frame
from deixis_agents.natnet.models import BodyModel, Models, SkeletonModel
from deixis_agents.simulators import body, fingers
from deixis_agents.simulators.acting import Actor
from deixis_agents.simulators.script import Script

RATE_HZ = 120
_MARKER_NOISE_M = 1e-4
_TRACKED = 1
_SOLVED_WITH_MODEL = 0b1010
_LAMP_ID = 3
# Each marker's bone and its place on it.
_MARKERS = {
    "HeadTop": ("Head", (0, 0.17, 0)),
    "HeadFront": ("Head", (0, 0.09, 0.1)),
    "ChestTop": ("Chest", (0, 0.16, 0.1)),
    **{
        f"{side}{name}": (f"{side}{bone}", (x * across, up, forward))
        for side, x in body.SIDES.items()
        for name, bone, (across, up, forward) in (
            ("ShoulderTop", "UArm", (0, 0.05, 0)),
            ("ElbowOut", "FArm", (0, 0, -0.04)),
            ("HandOut", "Hand", (0.07, 0.02, 0)),
            ("KneeOut", "Shin", (0.06, 0, 0)),
            ("ToeTip", "Toe", (0, 0.02, 0.06)),
        )
    },
}


class SimulatedPerson(NamedTuple):
    """A row per frame of the loop. `head` is global, and `curls` are by side."""

    head: Array
    gaze: Array
    curls: dict[str, Array]


class DemoStage:
    """The main speaker's gloves drive finger bones, so that skeleton has 51 bones."""

    def __init__(self, script: Script) -> None:
        lamp = BodyModel("lamp", _LAMP_ID, -1, markers_m=((0.1, 0, 0), (0, 0.1, 0), (0, 0, 0.1)))
        self.people: dict[str, SimulatedPerson] = {}
        self._models = Models(rigid_bodies=[lamp])
        self._lamp = np.array(
            [(_LAMP_ID, (*script.objects["lamp"], 0, 0, 0, 1), 2e-4, _TRACKED)] * RATE_HZ, BODY
        )
        self._lamp["pose"][:, :3] += np.random.default_rng(0).normal(
            0, _MARKER_NOISE_M, (RATE_HZ, 3)
        )
        self._skeletons: list[Array] = []
        self._markers: list[Array] = []
        for number, speaker in enumerate(script.stands_at, start=1):
            self._add(number, speaker, Actor(script, speaker, RATE_HZ, seed=number))

    def _add(self, number: int, speaker: str, actor: Actor) -> None:
        intent, hierarchy = actor.intent(), dict(body.BONES)
        poses = body.pose(intent)
        world = geometry.to_global(poses, body.parents(hierarchy))
        curls = {side: actor.curls(intent.pointing[side]) for side in body.SIDES}
        head = world[:, list(hierarchy).index("Head")]
        self.people[speaker] = SimulatedPerson(head, np.asarray(intent.gaze), curls)
        for side in body.SIDES if speaker == "main" else ():
            hierarchy |= fingers.motive_bones(side)
            poses = np.concatenate([poses, fingers.motive_poses(side, curls[side])], axis=1)
        bones = np.zeros(poses.shape[:2], BODY)
        bones["id"], bones["pose"] = number << 16 | np.arange(1, len(hierarchy) + 1), poses
        bones["flags"] = _TRACKED
        self._skeletons.append(bones)
        self._markers.append(_markers(number, world))
        self._models.marker_sets[speaker] = tuple(_MARKERS)
        models = [
            BodyModel(f"{speaker}_{name}", row + 1, 0 if parent is None else parent + 1, offset)
            for row, ((name, (_, offset)), parent) in enumerate(
                zip(hierarchy.items(), body.parents(hierarchy), strict=True)
            )
        ]
        self._models.skeletons.append(SkeletonModel(speaker, number, tuple(models)))

    def models(self, number: int) -> Models:
        return self._models

    def frame(self, number: int) -> Frame:
        row = number % len(self._skeletons[0])
        markers = [each[row] for each in self._markers]
        # A reflection comes and goes, as in any real volume.
        stray = np.array([(1.9, 0.02, -1.2)] * (number // RATE_HZ % 7 < 2), "<f4").reshape(-1, 3)
        return Frame(
            number=number,
            marker_sets=[
                (name, np.ascontiguousarray(own["position"]))
                for name, own in zip(self._models.marker_sets, markers, strict=True)
            ],
            unlabelled_markers=stray,
            rigid_bodies=self._lamp[[number % RATE_HZ]],
            skeletons=[(index + 1, bones[row]) for index, bones in enumerate(self._skeletons)],
            labelled_markers=np.concatenate(markers),
            seconds=number / RATE_HZ,
        )


def _markers(skeleton: int, world: Array) -> Array:
    markers = np.zeros((len(world), len(_MARKERS)), MARKER)
    for column, (bone, offset) in enumerate(_MARKERS.values()):
        pose = world[:, list(body.BONES).index(bone)]
        markers["position"][:, column] = pose[:, :3] + geometry.turn(pose, offset)
    noise = np.random.default_rng(skeleton).normal(0, _MARKER_NOISE_M, markers["position"].shape)
    markers["position"] += noise
    markers["id"] = skeleton << 16 | np.arange(1, len(_MARKERS) + 1)
    markers["size"], markers["flags"], markers["residual"] = 0.014, _SOLVED_WITH_MODEL, 2e-4
    return markers

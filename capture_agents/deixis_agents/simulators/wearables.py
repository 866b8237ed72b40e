"""What a headset and gloves would send of a person in the demo."""

import numpy as np

from deixis import geometry
from deixis.resampling import Between
from deixis.rotation import Rotation
from deixis.streams import Array
from deixis_agents.headset.faces import META_70
from deixis_agents.simulators import fingers
from deixis_agents.simulators.body import EYES_M
from deixis_agents.simulators.osc_sender import bundle, message
from deixis_agents.simulators.smoothing import smooth
from deixis_agents.simulators.stage import RATE_HZ, SimulatedPerson

HEADSET_HZ = 72
GLOVES_HZ = 60

# Where the headset's room lies in mocap, and where it sits on the head. It looks along its -z.
ROOM = (0.8, 0.0, -0.5, *Rotation.from_euler("Y", np.radians([65])).as_quat())
OFFSET = (*EYES_M, *Rotation.from_euler("Y", [np.pi]).as_quat())

_EYES = {"left": -0.032, "right": 0.032}
_BLINK_EVERY_S = 4.2
_SIDES = {"left": "L", "right": "R"}


class SimulatedHeadset:
    def __init__(self, person: SimulatedPerson, voice: Array) -> None:
        """`voice` is the wearer's audio for one loop, which moves the jaw."""
        count = len(person.head) * HEADSET_HZ // RATE_HZ
        random = np.random.default_rng(0)
        between = Between.of(np.arange(len(person.head)) * HEADSET_HZ, np.arange(count) * RATE_HZ)
        in_mocap = geometry.compose(between.poses(person.head), OFFSET)
        self._poses = geometry.compose(geometry.invert(ROOM), in_mocap)
        self._poses += random.normal(0, 3e-4, self._poses.shape)
        ahead = geometry.turn(geometry.invert(in_mocap), between.linear(person.gaze))
        # Eyes turn only so far in the head.
        ahead[:, 2] = np.minimum(ahead[:, 2], -0.8)
        ahead += random.normal(0, 0.004, ahead.shape)
        self._directions = ahead / np.linalg.norm(ahead, axis=1, keepdims=True)

        time_s = np.arange(count) / HEADSET_HZ
        loudness = np.array([part.std() for part in np.array_split(voice.astype(float), count)])
        shapes = {
            "EyesClosed": np.exp(-(((time_s % _BLINK_EVERY_S - 2) / 0.07) ** 2)),
            "JawDrop": 0.7 * smooth(loudness / loudness.max(), 1.5),
            "LipCornerPuller": 0.25 + 0.2 * np.sin(time_s * 2 * np.pi * 6 / time_s[-1]),
            "InnerBrowRaiser": 0.6 * smooth(loudness / loudness.max(), 30),
        }
        self._weights = random.uniform(0, 0.02, (count, len(META_70)))
        for stem, curve in shapes.items():
            self._weights[:, [name.startswith(stem) for name in META_70]] += 0.98 * curve[:, None]

    def frames(self, number: int, time_s: float) -> list[bytes]:
        """A frame's packets. It uses two bundles, as a sender that limits its packet size would."""
        row = number % len(self._poses)
        is_open = self._weights[row, META_70.index("EyesClosedL")] < 0.5
        eyes = [
            message(
                f"/deixis/gaze/{eye}", number, time_s, [is_open, 1, x, 0, 0, *self._directions[row]]
            )
            for eye, x in _EYES.items()
        ]
        return [
            bundle(message("/deixis/head", number, time_s, [1, *self._poses[row]]), *eyes),
            bundle(
                message("/deixis/face", number, time_s, self._weights[row]),
                message("/deixis/face/confidence", number, time_s, [1, 1]),
            ),
        ]


class SimulatedGloves:
    def __init__(self, person: SimulatedPerson) -> None:
        self._parts = {}
        for side, short in _SIDES.items():
            curls = person.curls[short][:: RATE_HZ // GLOVES_HZ]
            self._parts[f"/deixis/hand/{side}/nodes"] = fingers.nodes(short, curls)
            angles_deg = curls[..., None] * np.r_[0, fingers.BENDS_DEG]
            self._parts[f"/deixis/hand/{side}/ergonomics"] = angles_deg

    def frames(self, number: int, time_s: float) -> list[bytes]:
        return [
            message(a, number, time_s, rows[number % len(rows)]) for a, rows in self._parts.items()
        ]


def opengloves_line(person: SimulatedPerson, number: int) -> bytes:
    """One line of the right hand's glove."""
    curls = person.curls["R"]
    counts = (4095 * curls[number * RATE_HZ // GLOVES_HZ % len(curls)].clip(0, 1)).astype(int)
    fields = "".join(f"{key}{count}" for key, count in zip("ABCDE", counts, strict=True))
    return f"{fields}F2047G2047P0\n".encode()

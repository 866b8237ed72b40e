"""Turns a headset's samples into its three streams: head, gaze and face."""

import math

import numpy as np

from deixis.fields import Role
from deixis.streams import HEADSET_FRAME, HEADSET_ROOM_FRAME, POSE_CHANNELS, RAY_CHANNELS, Column
from deixis_agents.headset.faces import FACES
from deixis_agents.osc.samples import Assembler, Sample
from deixis_agents.osc.streams import POSE_SIGNS, RAY_SIGNS, Axes, OscStream
from deixis_agents.runtime.collector import Collector

EYES = ("left", "right")
# The parts of a sample, besides eyes and weights by name.
POSE, GAZE_POINT, ALL_WEIGHTS = "pose", "point", "all"
CONFIDENCES = ("LowerFace", "UpperFace")

_ABSENT = [math.nan]


class HeadsetRecorder:
    def __init__(self, collector: Collector, wearer: Role | None, axes: Axes) -> None:
        self.head, self.gaze, self.face = map(Assembler, (self._head, self._gaze, self._face))
        self._axes = axes
        self._names: tuple[str, ...] = ()
        self._heads = OscStream(
            collector,
            wearer,
            name="head",
            kind="head_pose",
            shape=(7,),
            channels=POSE_CHANNELS,
            extras=(Column(name="valid", dtype="uint8"),),
            units="m",
            coordinate_frame=HEADSET_ROOM_FRAME,
        )
        self._rays = OscStream(
            collector,
            wearer,
            name="gaze",
            kind="gaze",
            channels=RAY_CHANNELS,
            units="m",
            coordinate_frame=HEADSET_FRAME,
        )
        confidence = Column(name="confidence", dtype="float32", shape=(2,))
        self._faces = OscStream(collector, wearer, name="face", kind="face", extras=(confidence,))

    def _head(self, sample: Sample) -> None:
        tracked, *pose = sample.parts[POSE]
        valid = bool(tracked) and all(map(math.isfinite, pose)) and any(pose[3:])
        self._heads.add(sample.stamp, pose * POSE_SIGNS[self._axes], valid=valid)

    def _gaze(self, sample: Sample) -> None:
        if point := sample.parts.get(GAZE_POINT):
            # One point for both eyes, of no known scale: a direction, and no depth.
            length = math.hypot(*point)
            direction = [value / length for value in point] if length > 0 else [0.0] * 3
            eyes, rows = ["combined"], np.array([[1, math.nan, 0, 0, 0, *direction]])
        else:
            eyes = list(EYES)
            rows = np.array([sample.parts.get(eye, [0, *_ABSENT * 7]) for eye in EYES], float)
            rows[:, 2:] *= RAY_SIGNS[self._axes]
        rays = rows[:, 2:]
        valid = (rows[:, 0] != 0) & np.isfinite(rays).all(axis=1) & rays[:, 3:].any(axis=1)
        extras = {"valid": "uint8", "confidence": "float32"}
        self._rays.describe(
            shape=(len(eyes), 6),
            items=eyes,
            extras=[{"name": n, "dtype": d, "shape": (len(eyes),)} for n, d in extras.items()],
        )
        self._rays.add(sample.stamp, rays, valid=valid, confidence=rows[:, 1])

    def _face(self, sample: Sample) -> None:
        """A weight that did not arrive is NaN, since an old value would look like a measurement."""
        parts = dict(sample.parts)
        confidence = [parts.pop(name, _ABSENT)[0] for name in CONFIDENCES]
        if weights := parts.pop(ALL_WEIGHTS, None):
            self._names = FACES[len(weights)]
        else:
            if not parts.keys() <= set(self._names):
                self._names = max(FACES.values(), key=lambda names: len(parts.keys() & names))
            weights = [parts.get(name, _ABSENT)[0] for name in self._names]
        if self._names:
            self._faces.describe(shape=(len(self._names),), channels=self._names)
            self._faces.add(sample.stamp, weights, confidence=confidence)

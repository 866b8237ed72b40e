"""Reads a headset's OSC messages: ours, as docs/osc.md gives them, and Steam Link's."""

import math
from dataclasses import dataclass

from deixis.errors import BadInputError
from deixis.fields import Role
from deixis_agents.headset import recorder
from deixis_agents.headset.faces import FACES, META_63, SPELLINGS
from deixis_agents.headset.recorder import CONFIDENCES, EYES, HeadsetRecorder
from deixis_agents.osc.packets import Message
from deixis_agents.osc.receiver import Listener, OscReceiver
from deixis_agents.osc.samples import Stamp
from deixis_agents.osc.streams import Axes
from deixis_agents.runtime.collector import Collector

_FURTHEST_M = 50


@dataclass(frozen=True)
class Headset:
    """The headset device. `axes` apply to a sender of our schema; Steam Link uses OpenXR's."""

    listener: Listener
    wearer: Role | None = "main"
    axes: Axes = "openxr"

    def __call__(self, collector: Collector) -> None:
        receiver = OscReceiver(self.listener, collector)
        streams = HeadsetRecorder(collector, self.wearer, self.axes)
        receiver.run(_Router(receiver, streams).handle, [streams.head, streams.gaze, streams.face])


class _Router:
    def __init__(self, receiver: OscReceiver, streams: HeadsetRecorder) -> None:
        self._receiver = receiver
        self._streams = streams
        self._ours: set[str] = set()
        self._last = ("", 0)
        self._opener: str | None = None

    def handle(self, message: Message, host_ns: int) -> bool:
        _, source, *path = message.address.split("/")
        if source == "deixis":
            return self._our_message(path, message, host_ns)
        return source == "sl" and self._steam_link(path, message, Stamp(host_ns))

    def _our_message(self, path: list[str], message: Message, host_ns: int) -> bool:
        streams = self._streams
        match path:
            case ["head"]:
                assembler, parts = streams.head, {recorder.POSE: self._pose(message)}
            case ["gaze", eye] if eye in EYES:
                assembler, parts = streams.gaze, {eye: message.numbers(8, skip=2)}
            case ["face"]:
                weights = message.numbers(*FACES, skip=2)
                assembler, parts = streams.face, {recorder.ALL_WEIGHTS: weights}
            case ["face", "confidence"]:
                both = zip(CONFIDENCES, message.numbers(2, skip=2), strict=True)
                assembler, parts = streams.face, {name: [value] for name, value in both}
            case ["face", name]:
                assembler, parts = streams.face, {_weight(name): message.numbers(1, skip=2)}
            case ["hand", *_]:
                return False
            case _:
                raise BadInputError(f"the schema has no {message.address}")
        stamp = self._receiver.stamp(message, host_ns)
        self._ours.add(path[0])
        for part, values in parts.items():
            assembler.add(stamp, part, values)
        return True

    def _pose(self, message: Message) -> list[float]:
        tracked, *pose = values = message.numbers(8, skip=2)
        if tracked and (
            math.hypot(*pose[:3]) > _FURTHEST_M or abs(math.hypot(*pose[3:]) - 1) > 0.1
        ):
            self._receiver.complain(
                "pose", "/deixis/head is no pose in metres with a unit quaternion. See docs/osc.md."
            )
        return values

    def _steam_link(self, path: list[str], message: Message, stamp: Stamp) -> bool:
        """Handle a Steam Link message.

        Steam Link has no head pose, so a lab may run its own sender beside it. If both send the
        same stream, the sender of our schema is used.
        """
        match path:
            case ["eyeTrackedGazePoint"] if "gaze" not in self._ours:
                self._streams.gaze.add(stamp, recorder.GAZE_POINT, message.numbers(3))
            case ["xrfb", "facec" | "facew" as group, name] if "face" not in self._ours:
                name = name if group == "facec" and name in CONFIDENCES else _weight(name)
                # The weights come in order, after the confidences if those lead the packet.
                if name == META_63[0] and self._last == (CONFIDENCES[1], stamp.host_ns):
                    self._opener = CONFIDENCES[0]
                elif name == META_63[0] and self._last[0] not in ("", *CONFIDENCES):
                    self._opener = name
                self._last = (name, stamp.host_ns)
                self._streams.face.add(stamp, name, message.numbers(1), name == self._opener)
            case _:
                return False
        return True


def _weight(name: str) -> str:
    if name not in SPELLINGS:
        raise BadInputError(f"{name!r} is not one of Meta's or ARKit's face weights")
    return SPELLINGS[name]

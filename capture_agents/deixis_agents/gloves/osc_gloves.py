"""Reads gloves from a lab's own sender, in the schema of docs/osc.md. MANUS Core sends no OSC."""

from dataclasses import dataclass

import numpy as np

from deixis.errors import BadInputError
from deixis.fields import Role
from deixis.streams import GLOVE_FRAME, POSE_CHANNELS, Array
from deixis_agents.gloves.hands import ERGONOMICS, FINGERS, NODES, SIDES
from deixis_agents.osc.packets import Message
from deixis_agents.osc.receiver import Listener, OscReceiver
from deixis_agents.osc.samples import Assembler, Sample
from deixis_agents.osc.streams import POSE_SIGNS, Axes, OscStream
from deixis_agents.runtime.collector import Collector

_SHAPES = {"nodes": (len(NODES), 7), "ergonomics": (len(FINGERS), len(ERGONOMICS))}


@dataclass(frozen=True)
class OscGloves:
    """The device for a pair of gloves."""

    listener: Listener
    wearer: Role | None = "main"
    axes: Axes = "openxr"

    def __call__(self, collector: Collector) -> None:
        receiver = OscReceiver(self.listener, collector)
        assemblers = {}
        for side in SIDES:
            nodes = OscStream(
                collector,
                self.wearer,
                name=f"hand/{side}",
                kind="hand",
                shape=_SHAPES["nodes"],
                items=[node.name for node in NODES],
                channels=POSE_CHANNELS,
                bones=NODES,
                bone_space="global",
                units="m",
                coordinate_frame=GLOVE_FRAME,
            )
            ergonomics = OscStream(
                collector,
                self.wearer,
                name=f"ergonomics/{side}",
                kind="ergonomics",
                shape=_SHAPES["ergonomics"],
                items=FINGERS,
                channels=ERGONOMICS,
                units="as sent",
            )
            assemblers[f"/deixis/hand/{side}/nodes"] = _feeding(nodes, POSE_SIGNS[self.axes])
            assemblers[f"/deixis/hand/{side}/ergonomics"] = _feeding(ergonomics, np.ones(1))

        def handle(message: Message, host_ns: int) -> bool:
            if message.address not in assemblers:
                if message.address.startswith("/deixis/hand"):
                    raise BadInputError(f"the schema has no {message.address}")
                return False
            rows, columns = _SHAPES[message.address.rpartition("/")[2]]
            values = message.numbers(rows * columns, skip=2)
            assemblers[message.address].add(receiver.stamp(message, host_ns), "", values)
            return True

        receiver.run(handle, list(assemblers.values()))


def _feeding(outlet: OscStream, signs: Array) -> Assembler:
    def record(sample: Sample) -> None:
        outlet.add(sample.stamp, np.reshape(sample.parts[""], (-1, len(signs))) * signs)

    return Assembler(record)

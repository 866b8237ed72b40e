"""The stream that an assembler's samples go to."""

from collections import deque
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from deixis.fields import Role
from deixis.streams import StreamDescription
from deixis_agents.osc.samples import Stamp
from deixis_agents.runtime.collector import Collector, OpenStream

Axes = Literal["openxr", "unity"]

_STEPS_JUDGED = 10

# Unity is left-handed. Mirroring z makes it OpenXR, and changes no digit.
POSE_SIGNS = {"openxr": np.ones(7), "unity": np.array([1, 1, -1, -1, -1, 1, 1])}
RAY_SIGNS = {"openxr": np.ones(6), "unity": np.array([1, 1, -1, 1, 1, -1])}


class OscStream:
    """It opens with its first sample, so a sender need not have everything that the schema has."""

    def __init__(self, collector: Collector, wearer: Role | None, **fields: Any) -> None:
        self._collector = collector
        self._fields = {"timing": "uneven", "dtype": "float32", "wearer": wearer, **fields}
        self._stream: OpenStream | None = None
        self._host_ns: int | None = None
        self._frames: deque[int] = deque(maxlen=_STEPS_JUDGED + 1)
        self._step = 1

    def describe(self, **fields: Any) -> None:
        """Set the stream's description. A changed description begins a new stream."""
        if any(self._fields.get(name) != value for name, value in fields.items()):
            self._fields, self._stream = self._fields | fields, None

    def add(self, stamp: Stamp, values: ArrayLike, **extras: Any) -> None:
        if self._stream is None:
            self._stream = self._collector.open(StreamDescription(**self._fields))
        # Of two swapped packets, the earlier sample cannot have come after the later.
        self._host_ns = max(stamp.host_ns, self._host_ns or stamp.host_ns)
        stamp = stamp._replace(host_ns=self._host_ns, frame=self._counted(stamp.frame))
        with np.errstate(over="ignore"):  # A double that float32 cannot hold is infinite.
            self._stream.add(values, **stamp._asdict(), **extras)

    def _counted(self, frame: int | None) -> int | None:
        """Frame numbers show lost samples only if they rise by one.

        Other steps count something else.
        """
        if frame is None:
            return None
        self._frames.append(frame)
        steps = {later - earlier for earlier, later in pairwise(self._frames)}
        if len(self._frames) > _STEPS_JUDGED and len(steps) == 1 and steps != {self._step}:
            (self._step,), name = steps, self._fields["name"]
            self._collector.set_problem(
                f"frame numbers of {name}",
                f"The frame numbers of {name} rise by {self._step}, so losses do not show. "
                "Have the sender count that stream's samples, and check that all are sent."
                if self._step != 1
                else None,
            )
        return frame if self._step == 1 else None

"""The stream that an assembler's samples go to."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from deixis.fields import Role
from deixis.streams import StreamDescription
from deixis_agents.osc.samples import Stamp
from deixis_agents.runtime.collector import Collector, Stream

Axes = Literal["openxr", "unity"]

# Unity is left-handed. Mirroring z makes it OpenXR, and changes no digit.
POSE_SIGNS = {"openxr": np.ones(7), "unity": np.array([1, 1, -1, -1, -1, 1, 1])}
RAY_SIGNS = {"openxr": np.ones(6), "unity": np.array([1, 1, -1, 1, 1, -1])}


class Outlet:
    """It opens with its first sample, so a sender need not have everything that the schema has."""

    def __init__(self, collector: Collector, wearer: Role | None, **fields: Any) -> None:
        self._collector = collector
        self._fields = {"timing": "uneven", "dtype": "float32", "wearer": wearer, **fields}
        self._stream: Stream | None = None
        self._host_ns: int | None = None

    def describe(self, **fields: Any) -> None:
        """A change begins a new stream."""
        if any(self._fields.get(name) != value for name, value in fields.items()):
            self._fields, self._stream = self._fields | fields, None

    def add(self, stamp: Stamp, values: ArrayLike, **extras: Any) -> None:
        if self._stream is None:
            self._stream = self._collector.open(StreamDescription(**self._fields))
        # Of two swapped packets, the earlier sample cannot have come after the later.
        self._host_ns = max(stamp.host_ns, self._host_ns or stamp.host_ns)
        stamp = stamp._replace(host_ns=self._host_ns)
        with np.errstate(over="ignore"):  # A double that float32 cannot hold is infinite.
            self._stream.add(values, **stamp._asdict(), **extras)

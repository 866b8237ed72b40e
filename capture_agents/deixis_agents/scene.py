"""The two streams in which a simulator sends its room and the room's arrangement."""

from collections.abc import Mapping

import numpy as np

from deixis.scene import ARRANGEMENT_KIND, ROOM_KIND, Arrangement, ObjectState, RoomDescription
from deixis_agents.runtime.collector import Collector, OpenStream


class SceneSender:
    """`host_ns` defaults to now. Give all samples of one frame the same `host_ns`."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._rooms = collector.open_json("room", ROOM_KIND, state=True)
        self._arrangements = collector.open_json("arrangement", ARRANGEMENT_KIND, state=True)
        collector.news.follow("timecode")

    def describe(self, room: RoomDescription, host_ns: int | None = None) -> None:
        """Send the room, after a load or when objects were added. The arrangement is then empty."""
        host_ns = host_ns or self._collector.clock.counter_ns()
        self._add(self._rooms, room, host_ns)
        self.arrange({}, host_ns)

    def arrange(self, changes: Mapping[str, ObjectState], host_ns: int | None = None) -> None:
        """Send the arrangement.

        `changes` must have every changed object, and not only the latest.
        """
        host_ns = host_ns or self._collector.clock.counter_ns()
        self._add(self._arrangements, Arrangement(changes=changes), host_ns)

    def _add(self, stream: OpenStream, sample: RoomDescription | Arrangement, host_ns: int) -> None:
        reading = self._collector.news.timecode(host_ns)
        stamped = sample.model_copy(update={"timecode": str(reading or "")})
        text = stamped.model_dump_json(exclude_defaults=True)
        stream.add(np.frombuffer(text.encode(), np.uint8), host_ns=host_ns)

"""Gives the referent resolver some seconds of heads, bodies and rays in the room."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from deixis import geometry
from deixis.clock_fit import Ints
from deixis.errors import DeixisError
from deixis.fields import Role
from deixis.streams import Array
from deixis_server.scenes.history import History, RoomSpan
from deixis_server.scenes.rooms.assembly import GeometryStore
from deixis_server.scenes.targets.participants import ParticipantStreams, SceneWindow
from deixis_server.scenes.targets.streams import RaySamples, Targets, TargetSource, derived_streams


class Motion:
    """Values that cannot be placed in the room are NaN or left out. `notes` collects the causes."""

    def __init__(
        self, history: History, cast: ParticipantStreams, store: GeometryStore, act: RoomSpan
    ) -> None:
        self._cast = cast
        self._window = SceneWindow(history, cast, act)
        self._targets = Targets(history, cast, store, act.start_ns, act.end_ns)
        self.notes: dict[str, None] = {}

    def rays(self, who: Role) -> list[tuple[TargetSource, RaySamples]]:
        """Return the samples in which a participant looks or points, for each target stream."""
        found = []
        for derived in derived_streams(self._cast):
            if derived.wearer == who:
                with self._noting():
                    aimed = self._targets.aim(derived, self._window)
                    if aimed.active.any():
                        found.append((derived, RaySamples(*(each[aimed.active] for each in aimed))))
        return found

    def heads(self, who: Role, time_ns: Ints) -> Array:
        """Return the poses between a participant's eyes. Each faces its -z."""
        with self._noting():
            return self._window.heads(who, time_ns)
        return np.full((len(time_ns), 7), np.nan)

    def body(self, who: Role, time_ns: Ints, count: int) -> Array:
        """Return `count` points on a participant's body, without fingers: (times, count, 3)."""
        found = np.full((len(time_ns), count, 3), np.nan)
        for person in (each for each in self._cast.people if each.who == who):
            with self._noting():
                rows = np.resize([limb.end for limb in person.figure.coarse_limbs], count)
                joints = self._window.joints(person, time_ns)[:, rows]
                origins = self._window.mocap(time_ns)[:, None]
                placed = origins[..., :3] + geometry.turn(origins, joints)
                found = np.where(np.isfinite(placed), placed, found)
        return found

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except DeixisError as error:
            self.notes[str(error)] = None

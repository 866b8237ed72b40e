"""AI2-THOR for one thread: a live room to load and arrange, and replays of recorded instants."""

import threading
from typing import Self

from deixis.errors import ConflictError
from deixis.scene import ObjectState, RoomDescription, ScenePose
from deixis.simulator_commands import Picture, Replay
from deixis_thor.live import LiveRoom
from deixis_thor.object_states import States
from deixis_thor.replay import Replayer
from deixis_thor.settings import ThorSettings
from deixis_thor.unity import Unity


class Simulator:
    """Use it in `with`. Unity starts when first needed, and again by the call after a failure.

    Replays have a Unity of their own, so that they cannot disturb the live room. There is only
    one Editor, and there the live room is put back after each. `stopping` cuts any wait short.
    """

    def __init__(self, settings: ThorSettings, stopping: threading.Event | None = None) -> None:
        self._unity = Unity(settings, stopping)
        self._replay_unity = self._unity if self._unity.is_editor else Unity(settings, stopping)
        self._live = LiveRoom(self._unity)
        self._replayer = Replayer(self._replay_unity)
        self._owner: threading.Thread | None = None
        self.build = self._unity.build

    def __enter__(self) -> Self:
        self._owner = threading.current_thread()
        return self

    def __exit__(self, *_: object) -> None:
        self._owner = None
        self._unity.close()
        self._replay_unity.close()

    @property
    def room(self) -> RoomDescription | None:
        return self._live.room

    @property
    def changes(self) -> dict[str, ObjectState]:
        """Every object whose latest state differs from `room`."""
        return dict(self._live.changes)

    def rooms(self) -> list[str]:
        self._check_owner()
        return list(self._unity.rooms())

    def load(
        self, room: str, mocap_origin: ScenePose | None = None, changes: States | None = None
    ) -> RoomDescription:
        self._check_owner()
        return self._live.load(room, mocap_origin, changes or {})

    def reset(self) -> RoomDescription:
        self._check_owner()
        return self._live.reset()

    def move(self, name: str, pose: ScenePose) -> None:
        """Move an object. It stays where it is put, and later polls show what lay on it falling."""
        self._check_owner()
        self._live.move(name, pose)

    def poll(self) -> None:
        """Advance Unity by one frame. It does not run between calls."""
        self._check_owner()
        self._live.poll()

    def replay(self, order: Replay) -> Picture:
        self._check_owner()
        self._replay_unity.close_if_ended()
        picture = self._replayer.draw(order)
        if self._unity.is_editor:
            self._live.restore()
        return picture

    def _check_owner(self) -> None:
        # Two threads' messages would mix in the pipe.
        if self._owner is not threading.current_thread():
            raise ConflictError(
                "Use a Simulator only in its `with`, on the thread that entered it."
            )

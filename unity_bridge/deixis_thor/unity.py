"""One Unity process. It starts when it is first used, and again on the next use after a failure."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deixis import thor
from deixis.errors import ConflictError, DeixisError, NotFoundError, first_line
from deixis_thor import builds
from deixis_thor.ai2thor_imports import Event
from deixis_thor.controller import WINDOW_PX, WatchedController
from deixis_thor.settings import ThorSettings
from deixis_thor.watchdog import LostUnityError, Watchdog, player_log

# An object that was pushed out of the room falls for ever.
_FALLEN_M = -50


class RefusedError(ConflictError):
    """Unity refused an action. The connection can still be used."""


class Unity:
    def __init__(self, settings: ThorSettings, stopping: threading.Event | None = None) -> None:
        self._settings = settings
        self._executable = None if settings.editor_port else builds.find_executable(settings)
        self._display = builds.find_display(settings) if self._executable else None
        self._watchdog = Watchdog(stopping or threading.Event())
        self._controller: WatchedController | None = None
        self.build = builds.build_name(self._executable)
        self.is_editor = self._executable is None
        # Each load makes a new object, so that a caller can tell whether its scene is still loaded.
        self.scene: object | None = None
        self.near_m = self.far_m = 0.0

    @property
    def event(self) -> Event:
        return self._started().last_event

    def objects(self) -> dict[str, dict[str, Any]]:
        """The objects by name, since an objectId changes whenever objects are placed."""
        listed = self.event.metadata["objects"]
        return {each["name"]: each for each in listed if each["position"]["y"] > _FALLEN_M}

    def rooms(self) -> dict[str, str]:
        """Unity's scene name for each room, in the order of the rooms' numbers."""
        scenes = sorted(
            self._started().scenes_in_build - {"Procedural"},
            key=lambda scene: re.sub(r"\d+", lambda number: number[0].zfill(9), scene),
        )
        return {thor.room_name(scene): scene for scene in scenes}

    def load(self, room: str, size_px: tuple[int, int] | None = None) -> None:
        """Load a room. If a size is given, events include depths and instance ids."""
        rooms = self.rooms()
        if (scene := rooms.get(thor.room_name(room))) is None:
            raise NotFoundError(
                f"{self.build} has no room {room!r}. Choose one of its {len(rooms)}, such as "
                f"{', '.join(list(rooms)[:3])}."
            )
        width, height = size_px or WINDOW_PX
        advice = "Its window must fit the screen. If it is only slow, raise --load-timeout."
        self._watchdog.allow(
            self._settings.load_timeout_s, f"loading {room} at {width}x{height}", advice
        )
        self.scene = None
        with self._talking():
            layers = dict.fromkeys(
                ("renderDepthImage", "renderInstanceSegmentation"), bool(size_px)
            )
            event = self._started().reset(scene, width=width, height=height, **layers)
            planes = event.metadata["actionReturn"]
            self.near_m, self.far_m = planes["cameraNearPlane"], planes["cameraFarPlane"]
        self.scene = object()

    def step(self, action: str, **arguments: Any) -> Event:
        controller = self._started()
        advice = f"See its {player_log()}. If it is only slow, raise --timeout."
        self._watchdog.allow(self._settings.step_timeout_s, f"doing {action}", advice)
        with self._talking():
            try:
                event = controller.step(action, **arguments)
            except ValueError:
                # Raised for an action or argument that the build does not know.
                event = controller.last_event
                if event.metadata["lastActionSuccess"]:
                    raise
        if not event.metadata["lastActionSuccess"]:
            reason = " ".join((event.metadata["errorMessage"] or "no reason given").split())
            raise RefusedError(
                f"Unity refused {action} ({reason[:300]}). Try the build with `deixis thor "
                "selftest`."
            )
        return event

    def close_if_ended(self) -> None:
        if (player := self._watchdog.player) and player.ending():
            self.close()

    def close(self) -> None:
        if self._controller:
            self._controller.stop()
        self._controller = self.scene = None

    def _started(self) -> WatchedController:
        if self._controller is None:
            advice = f"See its {player_log()}. If it is only slow, raise --load-timeout."
            if self.is_editor:
                advice = f"Press Play in the Editor once port {self._settings.editor_port} is open."
            self._watchdog.allow(self._settings.load_timeout_s, "starting", advice)
            with self._talking():
                self._controller = WatchedController(
                    self._settings, self._executable, self._display, self._watchdog
                )
        return self._controller

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Wraps each exchange.

        After a failure the two sides may be out of step, so Unity is ended.
        """
        try:
            yield
        except BaseException as error:
            self.close()
            if not isinstance(error, Exception) or isinstance(error, DeixisError):
                raise
            # The Controller wraps what its server raises.
            cause = error.__context__ if type(error) is RuntimeError else None
            if isinstance(cause, DeixisError):
                raise cause from None
            raise LostUnityError(
                f"Unity failed while {self._watchdog.doing} ({first_line(cause or error)}). "
                "Check that it is a build of AI2-THOR 5.0.0."
            ) from error

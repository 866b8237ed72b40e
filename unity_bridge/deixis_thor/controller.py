"""ai2thor's Controller, with its way of starting and reaching Unity replaced."""

import os
import shlex
from pathlib import Path
from typing import Any

from deixis_thor.ai2thor_imports import CloudRendering, Controller
from deixis_thor.editor import EditorServer
from deixis_thor.pipes import Pipes
from deixis_thor.settings import ThorSettings
from deixis_thor.unity_process import UnityProcess
from deixis_thor.watchdog import Watchdog

WINDOW_PX = (400, 300)


class WatchedController(Controller):  # type: ignore[misc]
    """Given an executable, or told to start none, the Controller makes no request to any host."""

    def __init__(
        self,
        settings: ThorSettings,
        executable: Path | None,
        display: str | None,
        watchdog: Watchdog,
    ) -> None:
        self._settings, self._watchdog = settings, watchdog
        self.server: Any = None
        try:
            super().__init__(
                # It splits its command as a shell would.
                local_executable_path=executable and shlex.quote(str(executable)),
                start_unity=executable is not None,
                width=WINDOW_PX[0],
                height=WINDOW_PX[1],
                x_display=display,
                makeAgentsVisible=False,
            )
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._watchdog.player:
            self._watchdog.player.close()
            self._watchdog.player = None
        if self.server:
            self.server.stop()

    def prune_releases(self) -> None:
        """Does nothing. ai2thor's own would delete all but three of the user's builds."""

    def _build_server(self, host: str, port: int, width: int, height: int) -> None:
        if self._settings.cloud_rendering:
            self._build.platform = CloudRendering
        if editor_port := self._settings.editor_port:
            self.server = EditorServer(self._watchdog, editor_port, width, height)
        else:
            self.server = Pipes(self._watchdog, width, height)

    def _start_unity_thread(
        self, env: dict[str, str], width: int, height: int, params: dict[str, str], _: None
    ) -> None:
        # A device from CUDA_VISIBLE_DEVICES would make every start need vulkaninfo.
        self.gpu_device = None
        told = {"server_type": "FIFO", "server_side_screenshot": "True", **params}
        env = {name: text for name, text in os.environ.items() if not name.startswith("DEIXIS_")}
        env |= {f"AI2THOR_{name.upper()}": text for name, text in told.items()}
        env |= {"DISPLAY": self.x_display} if self.x_display else {}
        self._watchdog.player = UnityProcess(self.unity_command(width, height, headless=False), env)
        self.server.unity_proc = self._watchdog.player.process

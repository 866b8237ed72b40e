"""The imports from ai2thor. Where ai2thor cannot run, importing this module says why."""

import platform
import warnings

from deixis.errors import UnavailableError, first_line

if platform.system() not in ("Linux", "Darwin"):
    raise UnavailableError(
        f"AI2-THOR has no build for {platform.system()}. Run this on Linux or macOS; the hub can "
        "stay here."
    )
try:
    with warnings.catch_warnings():
        # Its source has invalid escapes, which warn whenever it is compiled.
        warnings.filterwarnings("ignore", "invalid escape sequence")
        from ai2thor import __version__ as version
        from ai2thor.build import COMMIT_ID, Build
        from ai2thor.controller import Controller
        from ai2thor.fifo_server import FifoServer
        from ai2thor.platform import CloudRendering
        from ai2thor.server import Event, Server
        from ai2thor.wsgi_server import MultipartFormParser
except ImportError as error:
    raise UnavailableError(
        f"AI2-THOR is not installed ({first_line(error)}). In Deixis's folder, run: "
        'pip install -c constraints.txt ".[thor]", or on a capture PC "./capture_agents[thor]"'
    ) from error

__all__ = [
    "COMMIT_ID",
    "Build",
    "CloudRendering",
    "Controller",
    "Event",
    "FifoServer",
    "MultipartFormParser",
    "Server",
    "version",
]

"""Finds or downloads the Unity build. No other module of this package uses the internet."""

import os
import platform
import plistlib
import warnings
from pathlib import Path

from deixis.errors import BadInputError, UnavailableError, first_line
from deixis_thor.ai2thor_imports import COMMIT_ID, Build, version
from deixis_thor.settings import ThorSettings


class _ThorRelease(Build):  # type: ignore[misc]
    def _base_url(self) -> str:
        # The program and its checksum would both come over plain HTTP.
        return str(super()._base_url()).replace("http://s3-", "https://s3-")


def find_executable(settings: ThorSettings) -> Path:
    path = (settings.executable or _release(settings)).expanduser().absolute()
    if (listing := path / "Contents/Info.plist").is_file():
        path = path / "Contents/MacOS" / plistlib.loads(listing.read_bytes())["CFBundleExecutable"]
    if not path.is_file():
        raise BadInputError(
            f"{path} is not a file. Give AI2-THOR's program, whose name begins thor-."
        )
    if not os.access(path, os.X_OK):
        raise BadInputError(f"{path} may not be run. Unzipping loses that permission: chmod +x it.")
    return path


def find_display(settings: ThorSettings) -> str | None:
    if settings.cloud_rendering or platform.system() != "Linux":
        return None
    if not (display := settings.display or os.environ.get("DISPLAY")):
        raise UnavailableError(
            "AI2-THOR needs an X display, and DISPLAY is not set. Set it, as to :0, or use a "
            "Vulkan build with --cloud-rendering."
        )
    return display if ":" in display else f":{display}"


def build_name(executable: Path | None) -> str:
    """A release has its commit in its name, or on macOS in a folder's."""
    parts = executable.parts if executable else ("Unity Editor",)
    name = next((part for part in parts[-4:] if COMMIT_ID in part), parts[-1])
    return f"{name[:150]} (ai2thor {version})"


def _release(settings: ThorSettings) -> Path:
    usual = "OSXIntel64" if platform.system() == "Darwin" else "Linux64"
    folder = Path.home() / ".ai2thor/releases"
    kind = "CloudRendering" if settings.cloud_rendering else usual
    release = _ThorRelease(kind, COMMIT_ID, False, str(folder))
    if not Path(release.base_dir).is_dir():
        if not settings.download:
            raise UnavailableError(
                "There is no AI2-THOR build. Name one with --executable or DEIXIS_THOR_EXECUTABLE, "
                "or fetch the release once with `deixis thor selftest --download`."
            )
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The usage of `maxval`")
                release.download()
        except Exception as error:
            raise UnavailableError(
                f"Could not fetch {release.url} ({first_line(error)}). Fetch and unzip it "
                "elsewhere, and name its program with --executable."
            ) from error
    return Path(release.executable_path)

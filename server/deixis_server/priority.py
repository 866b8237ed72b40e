"""Other work gives way to capture, which often shares its PC and cannot wait."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# For `creationflags`: on Windows it is the parent that lowers a process.
LOW_PRIORITY_FLAGS: int = getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)


def lower_own_priority() -> None:
    if sys.platform != "win32":
        os.nice(10)
    # When Linux runs out of memory, it then ends this process before the hub.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")

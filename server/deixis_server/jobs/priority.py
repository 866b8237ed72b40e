"""Other work gives way to capture, which often shares its PC and cannot wait."""

import ctypes
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_NICENESS = 10
_M_ARENA_MAX = -8


def lower_own_priority() -> None:
    """To one level, so that a child of a worker is not starved by other workers."""
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(max(_NICENESS - os.getpriority(os.PRIO_PROCESS, 0), 0))
    # When Linux runs out of memory, it then ends this process before the hub.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")


def use_one_heap() -> None:
    """Call it before any thread starts. Child processes get the setting too.

    glibc gives each thread a heap of its own, so memory that one request has freed stays unused
    while the next takes more. Each heap also reserves 64 MB of address space.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, int(os.environ.setdefault("MALLOC_ARENA_MAX", "1")))

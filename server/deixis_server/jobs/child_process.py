"""Runs a function in a child process, so that its memory or its crash cannot harm the caller."""

import atexit
import gc
import math
import multiprocessing
import os
import pkgutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psutil

from deixis.errors import BadInputError, UnavailableError
from deixis_server.jobs.priority import lower_own_priority

Result = TypeVar("Result")

# With the hub itself, this stays under 1 GB.
MAX_CHILD_BYTES = 600 * 10**6
_LOOK_INTERVAL_S = 0.02


def run_in_child(
    task: str,
    function: Callable[..., Result],
    *arguments: Any,
    most_bytes: float = math.inf,
    most_s: float = math.inf,
    on_start: Callable[[int], object] = lambda _pid: None,
) -> Result:
    """Each call gets a new process at low priority, so that all its memory comes back.

    `task` begins the message of an error, as in "Reading the room". The child ends with the caller.
    """
    # Otherwise a user's file in the working folder, such as random.py, would replace a module.
    os.environ["PYTHONSAFEPATH"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin) as pool:
        passed: list[str] = []
        try:
            on_start(pid := pool.submit(os.getpid).result())
            with _limited(pid, most_bytes, most_s) as passed:
                return pool.submit(function, *arguments).result()
        except BrokenExecutor as error:
            if passed:
                raise BadInputError(
                    f"{task} takes {passed[0]}. Check that the input is not damaged, or make it "
                    "smaller."
                ) from error
            raise UnavailableError(
                f"{task} has failed, because its process died. The hub's log says why, unless the "
                "PC is out of memory."
            ) from error


def call_by_name(name: str, *arguments: Any) -> Any:
    """For `run_in_child`, if only the child is to load the function's module."""
    return pkgutil.resolve_name(name)(*arguments)


@contextmanager
def _limited(pid: int, most_bytes: float, most_s: float) -> Iterator[list[str]]:
    """Kills the process at either limit, and then names that limit in the list.

    It is watched from outside, because Windows has no `setrlimit`, and on Linux that also counts
    the address space that libraries reserve and never use.
    """
    passed: list[str] = []
    is_over, deadline_s = threading.Event(), time.monotonic() + most_s

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while not passed and not is_over.wait(_LOOK_INTERVAL_S):
                if process.memory_info().rss > most_bytes:
                    passed.append(f"over {most_bytes // 10**6:,.0f} MB of memory")
                elif time.monotonic() > deadline_s:
                    passed.append(f"over {most_s:g} s")
            if passed:
                process.kill()

    if min(most_bytes, most_s) < math.inf:
        threading.Thread(target=watch, name="memory limit", daemon=True).start()
    try:
        yield passed
    finally:
        is_over.set()


def _begin() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    lower_own_priority()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    atexit.register(gc.freeze)  # The caller waits for this process to end.
    threading.Thread(target=end_with_parent, daemon=True).start()

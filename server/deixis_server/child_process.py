"""Keeps work that may take all memory out of the hub's process, and ends it at a limit."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psutil

from deixis.errors import BadInputError, UnavailableError
from deixis_server.priority import lower_own_priority

Result = TypeVar("Result")

# With the hub itself, this stays under 1 GB.
MAX_CHILD_BYTES = 600 * 10**6
_LOOK_INTERVAL_S = 0.02


@contextmanager
def limited(pid: int, most_bytes: int, most_s: float = float("inf")) -> Iterator[list[str]]:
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
                    passed.append(f"over {most_bytes // 10**6:,} MB of memory")
                elif time.monotonic() > deadline_s:
                    passed.append(f"over {most_s:g} s")
            if passed:
                process.kill()

    threading.Thread(target=watch, name="memory limit", daemon=True).start()
    try:
        yield passed
    finally:
        is_over.set()


def run_in_child(function: Callable[..., Result], *arguments: Any, most_s: float) -> Result:
    """Each call gets a new process at low priority, so that all its memory comes back."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _begin) as pool:
        passed: list[str] = []
        try:
            with limited(pool.submit(os.getpid).result(), MAX_CHILD_BYTES, most_s) as passed:
                return pool.submit(function, *arguments).result()
        except BrokenExecutor as error:
            if passed:
                raise BadInputError(f"reading it takes {passed[0]}; make it smaller") from error
            raise UnavailableError(
                "The process that reads the file has died. The hub's log says why, unless its PC "
                "is out of memory."
            ) from error


def _begin() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    lower_own_priority()
    threading.Thread(target=end_with_parent, daemon=True).start()

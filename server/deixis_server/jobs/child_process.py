"""Runs a function in a child process, so that its memory or its crash cannot harm the caller."""

import logging
import math
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

import psutil

from deixis.errors import BadInputError, DeixisError, UnavailableError
from deixis_server.jobs.priority import lower_own_priority

Result = TypeVar("Result")

# With the hub itself, this stays under 1 GB.
MAX_CHILD_BYTES = 600 * 10**6
_LOOK_INTERVAL_S = 0.02
_STARTING = threading.Lock()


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
    # Not a process pool, whose semaphores stay behind when a child that has children is killed.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with ours:
        with theirs, _safe_path():
            (process := context.Process(target=_serve, args=(theirs,))).start()
        assert process.pid
        passed: list[str] = []
        try:
            on_start(process.pid)
            with _limited(process.pid, most_bytes, most_s) as passed:
                ours.send((function, arguments))
                result, error = ours.recv()
        except (EOFError, ConnectionError):
            if passed:
                raise BadInputError(
                    f"{task} takes {passed[0]}. Check that the input is not damaged, or make it "
                    "smaller."
                ) from None
            raise UnavailableError(
                f"{task} has failed, because its process died. The PC may be out of memory."
            ) from None
        finally:
            process.kill()
            process.join()
    if error:
        raise error
    return cast(Result, result)


def end_children() -> None:
    """Python would wait for them at its exit."""
    for process in multiprocessing.active_children():
        process.kill()


def call_by_name(name: str, *arguments: Any) -> Any:
    """For `run_in_child`, if only the child is to load the function's module."""
    return pkgutil.resolve_name(name)(*arguments)


@contextmanager
def _safe_path() -> Iterator[None]:
    """Otherwise a user's file in the working folder, such as random.py, would replace a module."""
    with _STARTING:
        before = os.environ.get("PYTHONSAFEPATH", "")
        os.environ["PYTHONSAFEPATH"] = "1"
        try:
            yield
        finally:
            os.environ["PYTHONSAFEPATH"] = before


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


def _serve(caller: Connection) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    lower_own_priority()
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent gets them too, and decides.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    answer: tuple[Any, Exception | None]
    try:
        function, arguments = caller.recv()
        answer = function(*arguments), None
    except Exception as error:
        if not isinstance(error, DeixisError):
            error.add_note(traceback.format_exc())  # A traceback cannot be pickled.
        answer = None, error
    sys.stdout.flush()
    caller.send(answer)

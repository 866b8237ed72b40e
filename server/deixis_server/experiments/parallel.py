"""Runs many independent steps in parallel threads, with progress and a clean stop."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

Step = TypeVar("Step")
Progress = Callable[[float, str], object]

log = logging.getLogger(__name__)


def quietly(share: float, detail: str = "") -> None:
    """A progress callback that shows nothing."""


def run_all(
    work: Callable[[Step], object],
    steps: Sequence[Step],
    parallel: int,
    progress: Progress,
    done_before: int = 0,
    stopping: threading.Event | None = None,
) -> None:
    """Run `work` on each step. After a failure or Ctrl-C, only the running steps finish.

    Their replies are already paid for. `stopping` is set then, so that a step with several requests
    can end early.
    """
    total, stop = done_before + len(steps), stopping or threading.Event()
    failures: list[Exception] = []

    def attempt(step: Step) -> None:
        try:
            if not stop.is_set():
                work(step)
        except Exception as error:
            failures.append(error)
            stop.set()

    with ThreadPoolExecutor(parallel) as pool:
        try:
            futures = [pool.submit(attempt, each) for each in steps]
            for done, _ in enumerate(as_completed(futures), done_before + 1):
                if not stop.is_set():
                    progress(done / total, f"{done} of {total}")
        except KeyboardInterrupt:
            stop.set()
            log.info("Stopping once the replies under way are in. The same command resumes.")
            raise
    if failures:
        raise failures[0]

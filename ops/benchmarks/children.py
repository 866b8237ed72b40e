"""The benchmark's own processes, and what any process has used."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_OPS = Path(__file__).resolve().parents[1]


class Child:
    """Runs a module of this package until its input is closed. Both sides speak JSON lines."""

    def __init__(self, module: str, *arguments: object, before: Iterable[str] = ()) -> None:
        path = os.pathsep.join([str(_OPS), *filter(None, [os.environ.get("PYTHONPATH")])])
        self._module = module
        self._process = subprocess.Popen(
            [*before, sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path},
        )
        self.pid = self._process.pid

    def hear(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._module} ended with code {self._process.wait()}")
        return json.loads(line)

    def check(self) -> None:
        if (code := self._process.poll()) is not None:
            raise RuntimeError(f"{self._module} ended with code {code}")

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def finish(self) -> Any:
        """Its last word."""
        self.stop()
        return self.hear()

    def close(self) -> None:
        with self._process:
            self.stop()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(20)
            self._process.kill()


def say(content: object) -> None:
    print(json.dumps(content), flush=True)


def when_told_to_stop(act: Callable[[], object]) -> None:
    def wait() -> None:
        os.read(0, 1)
        act()

    threading.Thread(target=wait, daemon=True).start()


def cpu_s(pid: int) -> float:
    """User and system time, of all its threads and all its children, living or ended."""
    parent, total_s = psutil.Process(pid), 0.0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(OSError, psutil.NoSuchProcess):
            ended = process.cpu_times()
            # The id that clock_getcpuclockid gives. It counts nanoseconds, and /proc only 10 ms.
            total_s += time.clock_gettime(~process.pid << 3 | 2)
            total_s += ended.children_user + ended.children_system
    return total_s


def cpu_ms_per_s(parts: Mapping[str, list[int]], seconds: float) -> dict[str, float]:
    """What each group of processes uses in the next so many seconds."""

    def used_s() -> dict[str, float]:
        return {name: sum(map(cpu_s, pids)) for name, pids in parts.items()}

    began, before = time.perf_counter(), used_s()
    time.sleep(seconds)
    took_s, after = time.perf_counter() - began, used_s()
    return {name: 1000 * (after[name] - before[name]) / took_s for name in parts}

"""One rig records while an earlier session is transcribed, exported and rendered."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from benchmarks import conversation
from benchmarks.children import cpu_ms_per_s
from benchmarks.hour import export
from benchmarks.recording import waits_between
from benchmarks.stack import PATIENCE_S, Setup, running, tell
from benchmarks.table import Line, spread
from deixis_server.storage.database import Database
from tests.support.processes import until


def _repeat(work: Callable[[int], object], stopping: threading.Event) -> int:
    for number in count(1):
        work(number)
        if stopping.is_set():
            break
    return number


def measure(setup: Setup) -> Iterator[Line]:
    seconds, stopping = setup.seconds * setup.runs, threading.Event()
    with setup.database() as url:
        with closing(Database(url)) as database:
            earlier = conversation.record(database, length_s := 4 * seconds).session.id
        with running(setup, url) as stack, ThreadPoolExecutor() as pool:
            hub = stack.hub

            def transcribed() -> float:
                time.sleep(0.5)
                speech = hub.progress(earlier)["speech"] or {"state": "", "progress": 0}
                if speech["state"] in ("failed", "done"):
                    raise ValueError(f"The speech job is no longer at work: {speech}")
                return float(speech["progress"])

            def render(number: int) -> None:
                at_s = number % length_s
                hub.http.get(f"/sessions/{earlier}/view.png?at={at_s}").raise_for_status()

            tell("Waiting for the worker to load its models")
            worker = hub.worker()
            stack.start_agents(["rig"])
            before = until(transcribed, PATIENCE_S)
            exports = pool.submit(_repeat, lambda _: export(stack, earlier), stopping)
            renders = pool.submit(_repeat, render, stopping)
            tell(f"Recording for {seconds:.0f} s")
            try:
                parts = stack.parts() | {"worker": [worker.pid]}
                session_id, since_ns = hub.record(), time.perf_counter_ns()
                used, until_ns = cpu_ms_per_s(parts, seconds), time.perf_counter_ns()
                heard = transcribed() - before
                waits = waits_between(stack.finish(session_id), since_ns, until_ns)
            finally:
                stopping.set()
            done = f"{exports.result()} zips, {renders.result()} views, {heard:.0%} of a speech job"
            stored, lost = stack.check(session_id)
    lost_text = f"{lost:,} of {stored + lost:,} samples lost"
    yield Line(f"One rig for {seconds:.0f} s beside {done}", lost_text, "", "", "none", not lost)
    yield Line("Meanwhile: CPU, ms/s", " + ".join(f"{name} {ms:.0f}" for name, ms in used.items()))
    yield Line("Meanwhile: closed to acknowledged, p99", spread(waits, "ms", 99))

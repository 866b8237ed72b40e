"""A session of an hour: the hub's memory as it is recorded and exported, and reading it back."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import psutil
from websockets.sync.client import connect

import deixis
from benchmarks import mcap_file, rig, xdf_file
from benchmarks.stack import PATIENCE_S, Setup, Stack, running, tell
from benchmarks.table import Line, spread
from benchmarks.turned_clock import Sender, TurnedClock
from deixis.client.series import Series
from deixis.clocks import SECOND_NS
from deixis_agents.runtime.uplink import socket_url
from tests.support.processes import TOKEN, until

_LIMIT_MB = 300
_FLAT_MB = 10
_WINDOWS = 40
# pyxdf takes ten minutes over an hour of sound, and its time grows with the samples.
_XDF_SHARE = 60


def _peak_mb(pid: int, work: Callable[[], object]) -> tuple[float, float]:
    """The most that is resident during the work: in that process, and in those that it starts."""
    hub, done, seen = psutil.Process(pid), threading.Event(), [(0.0, 0.0)]

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                others = sum(child.memory_info().rss for child in hub.children())
                seen.append((hub.memory_info().rss / 1e6, others / 1e6))

    (watcher := threading.Thread(target=watch)).start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    own, others = zip(*seen, (hub.memory_info().rss / 1e6, 0.0), strict=True)
    return max(own), max(others)


def export(stack: Stack, session_id: str, name: str = "zip") -> None:
    http = stack.hub.http
    asked = http.post(f"/sessions/{session_id}/exports", json={"format": name}).raise_for_status()
    route = f"/builds/{asked.json()['id']}"

    def has_ended() -> bool:
        time.sleep(0.5)
        return stack.hub.get(route)["state"] in ("done", "failed")

    until(has_ended, PATIENCE_S)
    with http.stream("GET", f"{route}/file") as reply:
        for _ in reply.raise_for_status().iter_raw():
            pass
    http.delete(route).raise_for_status()


def _memory(setup: Setup, stack: Stack, clock: TurnedClock) -> Iterator[Line]:
    hub, peak_mb = stack.hub, partial(_peak_mb, stack.hub.process.pid)
    length_s, headers = 60 * setup.minutes, {"Authorization": f"Bearer {TOKEN}"}
    tell(f"Recording {setup.minutes} minutes, faster than real time")
    with connect(socket_url(hub.url), additional_headers=headers, compression=None) as socket:
        sender = Sender(socket, clock, setup.arrays)
        sender.run(8)
        session_id = hub.record("hour")
        early, _ = peak_mb(partial(sender.run, length_s // 10))
        late, _ = peak_mb(partial(sender.run, length_s - length_s // 10))
        hub.http.post(f"/sessions/{session_id}/stop").raise_for_status()
        sender.run(10)
    yield Line(
        f"Hub memory, most by {setup.minutes / 10:g} and by {setup.minutes} minutes",
        f"{early:.0f} and {late:.0f} MB",
        target=f"under {_LIMIT_MB} MB, flat",
        met=max(early, late) < _LIMIT_MB and late - early < _FLAT_MB,
    )
    hub.http.timeout = PATIENCE_S
    for doing, work in (
        ("laying it out", partial(hub.await_complete, session_id)),
        ("exporting it as a zip", partial(export, stack, session_id)),
    ):
        tell(doing.capitalize())
        began = time.perf_counter()
        own, others = peak_mb(work)
        took = f"{time.perf_counter() - began:.0f} s"
        figure = f"{own:.0f} MB, and {others:.0f} MB in processes that it starts; {took}"
        yield Line(f"The same, {doing}", figure, "", "", f"under {_LIMIT_MB} MB", own < _LIMIT_MB)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def _checked_s(setup: Setup, read: Callable[[], dict[rig.Source, Any]]) -> float:
    took_s, arrays = _timed(read)
    for source, values in arrays.items():
        setup.arrays.check(source, 0, values)
    return took_s


def _reading(setup: Setup, stack: Stack) -> Iterator[Line]:
    length_s, motion = 60 * setup.minutes, [s for s in rig.SOURCES if s.dtype == "float32"]
    (session,) = deixis.Client(stack.hub.url, TOKEN).sessions()
    streams = {
        rig.BY_NAME[each.name.partition("/")[2]]: each for each in session.streams if each.samples
    }
    starts_s = np.random.default_rng(7).uniform(0, length_s - 2, _WINDOWS).round(3).tolist()

    def check(source: rig.Source, series: Series, seconds: float) -> None:
        if abs(len(series) - seconds * source.rate_hz) > 1:
            raise ValueError(f"{len(series)} samples of {source.name} were read")
        setup.arrays.check(source, int(series["frame"][0]), series.values)

    def window_s(start_s: float) -> float:
        took_s, read = _timed(partial(session.read_all, start_s, round(start_s + 2, 3)))
        for source in rig.SOURCES:
            check(source, read[streams[source].name], 2)
        return took_s

    def read_s(source: rig.Source) -> float:
        took_s, series = _timed(partial(session.read, streams[source]))
        check(source, series, length_s)
        return took_s

    tell("Reading it from Deixis")
    windows_ms = [1000 * window_s(at) for at in starts_s]
    whole_s = {source: read_s(source) for source in rig.SOURCES}
    ours_s, our_motion_s = sum(whole_s.values()), sum(whole_s[source] for source in motion)
    tell("Writing the same as MCAP and XDF, and reading those")
    with setup.scratch() as folder:
        pushes = rig.unpaced(setup.arrays, list(rig.SOURCES), length_s, SECOND_NS // 10)
        mcap_file.write(path := folder / "hour", pushes)
        mcap_ms = median(
            1000 * _timed(partial(mcap_file.read, path, ns, ns + 2 * SECOND_NS))[0]
            for ns in (round(at * SECOND_NS) for at in starts_s)
        )
        mcap_s = _checked_s(setup, partial(mcap_file.read, path))
        xdf_file.write(path, setup.arrays, motion, length_s)
        xdf_motion_s = _checked_s(setup, partial(xdf_file.read, path))
        xdf_file.write(path, setup.arrays, list(rig.SOURCES), length_s // _XDF_SHARE)
        xdf_s = _XDF_SHARE * _checked_s(setup, partial(xdf_file.read, path))

    yield Line(
        "A random 2 s of all streams, by REST, median",
        f"{median(windows_ms):.0f} ms; p95 {spread(windows_ms, 'ms', 95)}",
        f"MCAP, a local file opened anew, {mcap_ms:.0f} ms",
        f"{median(windows_ms) / mcap_ms:.2f}x",
        "50 ms",
        median(windows_ms) <= 50,
    )
    yield Line(
        f"Reading {setup.minutes} minutes into NumPy",
        f"{ours_s:.1f} s",
        f"pyxdf {xdf_s:.0f} s (extrapolated from 1/{_XDF_SHARE})",
        f"{xdf_s / ours_s:.1f}x as fast",
        "10x",
        xdf_s >= 10 * ours_s,
    )
    yield Line(
        "The same", "", f"MCAP, with no times, {mcap_s:.1f} s", f"{mcap_s / ours_s:.2f}x as fast"
    )
    figures = f"{our_motion_s:.1f} s", f"pyxdf {xdf_motion_s:.1f} s"
    yield Line("Motion alone", *figures, f"{xdf_motion_s / our_motion_s:.2f}x as fast")


def measure(setup: Setup) -> Iterator[Line]:
    with setup.scratch() as folder:
        clock = TurnedClock(folder / "clock")
        with running(setup, program=clock.program()) as stack:
            yield from _memory(setup, stack, clock)
            yield from _reading(setup, stack)

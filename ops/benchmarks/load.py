"""Many rigs in one session: whether the hub keeps up, and how true its clocks stay."""

import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks import rig
from benchmarks.children import cpu_ms_per_s
from benchmarks.recording import waits_between
from benchmarks.stack import Setup, running, tell
from benchmarks.table import Line, percentile, spread
from deixis.clock_fit import fit_probes
from deixis_server.storage import clocks, sessions
from deixis_server.storage.database import Database

# A backlog that grows would only be put off to the spools, which is not holding the load.
_KEPT_UP_MS = 2000


def _wall_offset_ns() -> int:
    """The hub's clock is this machine's counter plus this, so it is every agent's true offset."""
    readings = [(time.perf_counter_ns(), time.time_ns(), time.perf_counter_ns()) for _ in range(99)]
    before_ns, wall_ns, after_ns = min(readings, key=lambda each: each[2] - each[0])
    return wall_ns - (before_ns + after_ns) // 2


def _clock_errors_us(url: str, session_id: str, true_ns: int) -> tuple[list[float], list[float]]:
    """Of each stored probe, and of the fitted map at the same instants."""
    probed, fitted = [], []
    with closing(Database(url)) as database, database.read() as tx:
        session = sessions.get(tx, session_id)
        assert session.stop
        for epoch in {each.epoch for each in sessions.memberships(tx, session_id)}:
            probes = clocks.probes_between(tx, epoch, session.start.ns, session.stop.ns)
            fit = fit_probes(probes).map
            probed += [abs(each.offset_ns - true_ns) / 1000 for each in probes]
            fitted += [abs(fit.at(p.local_ns) - p.local_ns - true_ns) / 1000 for p in probes]
    return probed, fitted


def measure(setup: Setup) -> Iterator[Line]:
    tell(f"{setup.rigs} rigs for {setup.load_seconds:.0f} s")
    with running(setup) as stack:
        true_ns = _wall_offset_ns()
        stack.start_agents([f"rig{number}" for number in range(setup.rigs)])
        parts = stack.parts()
        session_id, since_ns = stack.hub.record(), time.perf_counter_ns()
        used, until_ns = cpu_ms_per_s(parts, setup.load_seconds), time.perf_counter_ns()
        waits = waits_between(stack.finish(session_id), since_ns, until_ns)
        tell("Comparing every sample with what was sent")
        stored, lost = stack.check(session_id)
        probed, fitted = _clock_errors_us(stack.url, session_id, true_ns)
    streams = setup.rigs * len(rig.SOURCES)
    is_full = setup.rigs >= 20 and setup.load_seconds >= 120
    yield Line(
        f"{setup.rigs} rigs ({streams} streams) for {setup.load_seconds:.0f} s",
        f"{lost:,} of {stored + lost:,} samples lost",
        target="20 rigs, 120 s, none lost",
        met=(not lost and percentile(waits, 99) < _KEPT_UP_MS) if is_full else None,
    )
    yield Line("Meanwhile: CPU, ms/s", " + ".join(f"{name} {ms:.0f}" for name, ms in used.items()))
    yield Line("Meanwhile: closed to acknowledged, p99", spread(waits, "ms", 99))
    met = percentile(probed, 95) <= 100
    yield Line(
        "Meanwhile: clock offset error, p95", spread(probed, "µs", 95), "", "", "100 µs", met
    )
    yield Line("The same, of the fit that reads use", spread(fitted, "µs", 95))

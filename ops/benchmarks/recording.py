"""One rig, in real time, through each system in turn: CPU, bytes, and the wait for an ack."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median
from typing import Any, NamedTuple

from benchmarks import lsl, mcap_file, rig, xdf_file
from benchmarks.children import Child, cpu_ms_per_s
from benchmarks.stack import Setup, running, sql, tell
from benchmarks.table import Line, percentile, spread

_SETTLE_S = 2
_FIRST = rig.SOURCES[0]
_GB_PER_H = 3600 / 1e9
_TABLES = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
_SECONDS_STORED = f"""
    SELECT sum(sample_count)::float / {_FIRST.rate_hz} FROM batches JOIN streams ON id = stream_id
    WHERE description->>'name' LIKE '%/{_FIRST.name}'"""


class Run(NamedTuple):
    """Per second of the rig. Every value was read back and compared before one is made."""

    cpu_ms: dict[str, float]
    stored_bytes: float
    ack_waits_ms: tuple[float, ...] = ()


def waits_between(told: list[Any], since_ns: int, until_ns: int) -> list[float]:
    """Of the ticks closed while recording: an idle hub holds each for 2 s on purpose."""
    return [ms for each in told for ns, ms in each["waits_ms"] if since_ns <= ns < until_ns]


def through_deixis(setup: Setup, pcs: tuple[str, ...]) -> Run:
    with running(setup) as stack:
        stack.start_agents(pcs)
        empty_bytes, parts = sql(stack.url, _TABLES), stack.parts()
        session_id, since_ns = stack.hub.record(), time.perf_counter_ns()
        time.sleep(_SETTLE_S)
        used, until_ns = cpu_ms_per_s(parts, setup.seconds), time.perf_counter_ns()
        told = stack.finish(session_id)
        stored, lost = stack.check(session_id)
        if lost or not stored:
            raise ValueError(f"Deixis stored {stored} samples and lost {lost}")
        size = (sql(stack.url, _TABLES) - empty_bytes) / sql(stack.url, _SECONDS_STORED)
        return Run(used, size, tuple(waits_between(told, since_ns, until_ns)))


def through_lsl(setup: Setup, pcs: tuple[str, ...]) -> Run:
    with setup.scratch() as folder:
        told = lsl.record(setup.arrays, path := folder / "rig.xdf", setup.seconds, pcs)
        return Run(told["cpu"], path.stat().st_size / _checked_s(setup, xdf_file.read(path)))


def through_mcap(setup: Setup) -> Run:
    with setup.scratch() as folder:
        with closing(Child("mcap_file", setup.arrays.folder, path := folder / "rig.mcap")) as child:
            child.hear()
            time.sleep(_SETTLE_S)
            used = cpu_ms_per_s({"writer": [child.pid]}, setup.seconds)
            child.finish()
        return Run(used, path.stat().st_size / _checked_s(setup, mcap_file.read(path)))


def _checked_s(setup: Setup, read: dict[rig.Source, Any]) -> float:
    """How long a recording is, by its values' bytes."""
    for source in rig.SOURCES:
        if not len(read[source]):
            raise ValueError(f"The peer recorded nothing of {source.name}")
        setup.arrays.check(source, 0, read[source])
    return float(sum(v.nbytes for v in read.values()) / sum(s.bytes_per_s for s in rig.SOURCES))


def _cpu(runs: list[Run]) -> tuple[float, str]:
    totals = [sum(run.cpu_ms.values()) for run in runs]
    parts = [f"{name} {median(r.cpu_ms[name] for r in runs):.0f}" for name in runs[0].cpu_ms]
    details = " + ".join(parts) + "; " if len(parts) > 1 else ""
    return median(totals), f"{median(totals):.0f} ({details}{min(totals):.0f} to {max(totals):.0f})"


def _cpu_line(measure: str, ours: list[Run], theirs: list[Run]) -> Line:
    (own, own_text), (peer, peer_text) = _cpu(ours), _cpu(theirs)
    target = "at most 1.0x; aim 0.5x"
    return Line(measure, own_text, f"LSL {peer_text}", f"{own / peer:.2f}x", target, own <= peer)


def measure(setup: Setup) -> Iterator[Line]:
    ours, theirs, local = [], [], []
    for number in range(setup.runs):
        tell(f"One rig through Deixis, LSL and MCAP: run {number + 1} of {setup.runs}")
        ours.append(through_deixis(setup, ("rig",)))
        theirs.append(through_lsl(setup, ("rig",)))
        local.append(through_mcap(setup))
    yield _cpu_line("CPU from one sender to disk, ms/s", ours, theirs)
    ratio = _cpu(ours)[0] / _cpu(local)[0]
    yield Line("The same, beside a local file", "", f"MCAP {_cpu(local)[1]}", f"{ratio:.2f}x")

    own, xdf, mcap = (median(r.stored_bytes for r in each) for each in (ours, theirs, local))
    bare = sum(source.bytes_per_s + source.rate_hz for source in rig.SOURCES)
    sizes = f"{own * _GB_PER_H:.2f}", f"XDF {xdf * _GB_PER_H:.2f}", f"{own / xdf:.2f}x"
    yield Line("Bytes stored, GB/h", *sizes, "at most 0.55x", own <= 0.55 * xdf)
    for name, size in (("XDF with no times (computed)", bare), ("MCAP", mcap)):
        yield Line("The same", "", f"{name} {size * _GB_PER_H:.2f}", f"{own / size:.2f}x")

    waits = [ms for run in ours for ms in run.ack_waits_ms]
    met = percentile(waits, 99) <= 150
    yield Line("Batch closed to acknowledged, p99", spread(waits, "ms", 99), "", "", "150 ms", met)


def measure_spread(setup: Setup) -> Iterator[Line]:
    ours, theirs = [], []
    for number in range(setup.runs):
        tell(f"One rig from {len(rig.PCS)} senders: run {number + 1} of {setup.runs}")
        ours.append(through_deixis(setup, rig.PCS))
        theirs.append(through_lsl(setup, rig.PCS))
    yield _cpu_line(f"CPU from {len(rig.PCS)} senders to disk, ms/s", ours, theirs)

"""What Prometheus scrapes. No label names a session or a participant."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

import deixis
from deixis.clocks import SECOND_NS
from deixis.errors import UnavailableError
from deixis_server.api.hub import Hub
from deixis_server.recording.preflight.report import RigReport
from deixis_server.storage import counts, services
from deixis_server.storage.counts import StateCounts

router = APIRouter(include_in_schema=False)

# Well under the 10 s after which Prometheus gives up on a scrape.
_PATIENCE_S = 3

Values = Mapping[tuple[str, ...], float | None]


class Metrics:
    """Use it only from the event loop.

    The rig's metrics are served even while the database hangs.
    """

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._counting: asyncio.Task[StateCounts | None] | None = None
        self._process = ProcessCollector(registry=None)

    async def scrape(self) -> bytes:
        # One count at a time, or scrapes of a frozen database would use up the hub's threads.
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(asyncio.to_thread(self._count))
        counting = self._counting
        await asyncio.wait([counting], timeout=_PATIENCE_S)
        counted = counting.result() if counting.done() else None
        writer = self._hub.writer
        waited_s = (writer.clock.now().ns - writer.cycled_hub_ns) / SECOND_NS
        families = [
            *self._process.collect(),
            _gauge("build_info", "The hub's version.", {(deixis.__version__,): 1}, "version"),
            _gauge("database_up", "Whether the database answered in time.", {(): bool(counted)}),
            _gauge("commit_age_seconds", "Since capture's last commit.", {(): waited_s}),
            *_of_rig(self._hub.preflight.report()),
            *(_of_work(counted) if counted else ()),
        ]
        (registry := CollectorRegistry()).register(_Gathered(families))
        return generate_latest(registry)

    def _count(self) -> StateCounts | None:
        try:
            return counts.take(self._hub.database)
        except UnavailableError:
            return None


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    return Response(await request.app.state.metrics.scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Gathered:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def _gauge(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    """A gauge of the values that are not None."""
    family = GaugeMetricFamily(f"deixis_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            family.add_metric(key, float(value))
    return family


def _of_rig(rig: RigReport) -> Iterator[Metric]:
    yield _gauge("recording", "Whether a session is being recorded.", {(): bool(rig.recording)})
    found = Counter[tuple[str, ...]]((each.severity, each.code) for each in rig.findings)
    yield _gauge("alarms", "How many the dashboard shows.", {(): len(rig.alarms)})
    yield _gauge("findings", "Alarms and warnings, by kind.", found, "severity", "code")

    connected: Values = {(a.name,): a.connected for a in rig.agents}
    yield _gauge("agent_connected", "Whether its socket is open.", connected, "agent")
    errors: Values = {
        (a.name,): a.clock_error_ns and a.clock_error_ns / SECOND_NS for a in rig.agents
    }
    yield _gauge("agent_clock_error_seconds", "Bound on its clock's offset.", errors, "agent")

    for name, meaning, field in (
        ("live", "Whether samples arrive and, in a session, are committed.", "live"),
        ("required", "Whether the rig file requires it.", "required"),
        ("rate_hertz", "Measured over the last 10 s.", "rate_hz"),
        ("sample_age_seconds", "Since its latest sample.", "last_sample_s"),
        ("gaps", "In the session being recorded.", "gaps"),
    ):
        values: Values = {(s.agent, s.name): getattr(s, field) for s in rig.streams}
        yield _gauge(f"stream_{name}", meaning, values, "agent", "stream")

    if disk := rig.disk:
        left_s = disk.minutes_left and 60 * disk.minutes_left
        yield _gauge("disk_free_bytes", "On the disk that the hub watches.", {(): disk.free_bytes})
        yield _gauge("disk_left_seconds", "Of recording, at the rig's present rate.", {(): left_s})


def _of_work(counted: StateCounts) -> Iterator[Metric]:
    def flat(kinds: dict[str, counts.Counts]) -> Values:
        return {(kind, state): n for kind, own in kinds.items() for state, n in own.items()}

    sessions: Values = {(state,): n for state, n in counted.sessions.items()}
    yield _gauge("sessions", "Stored sessions.", sessions, "state")
    yield _gauge("jobs", "Work on sessions.", flat(counted.jobs), "kind", "state")
    yield _gauge("tasks", "Tasks for annotators.", flat(counted.tasks), "kind", "state")
    yield _gauge("workers", "Workers that are reporting.", {(): len(counted.workers)})
    states: Values = {
        (name, state): service.state == state
        for name, service in counted.services.items()
        for state in get_args(services.State)
    }
    yield _gauge("service_state", "1 for the state that it is in.", states, "service", "state")
    backup_s = (counted.backup_wall_ns or 0) / SECOND_NS
    yield _gauge("last_backup_timestamp_seconds", "0 if none has finished.", {(): backup_s})

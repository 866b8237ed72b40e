"""Runs all checks of the rig and combines their findings, before and during a recording."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from deixis import wire
from deixis.clocks import MILLISECOND_NS, SECOND_NS, Instant
from deixis.errors import first_line
from deixis.fields import Role
from deixis.rig import Rig
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.health import Health, RigStatus
from deixis_server.recording.live.monitor import Monitor, StreamWatch
from deixis_server.recording.preflight import clocks, disk
from deixis_server.recording.preflight.disk import DiskStatus
from deixis_server.recording.preflight.headsets import CalibrationMovement, Headsets, HeadsetStatus
from deixis_server.recording.preflight.live_sync import LiveSync
from deixis_server.recording.preflight.losses import Losses
from deixis_server.recording.preflight.outages import Outages
from deixis_server.recording.preflight.signals import Signals
from deixis_server.recording.preflight.timecode import TimecodeLock, TimecodeStatus
from deixis_server.storage.findings import Finding

log = logging.getLogger(__name__)

LOOK_INTERVAL_NS = 250 * MILLISECOND_NS
# Timecode is checked less often, because it is extrapolated between checks and its loss is noticed
# anyway.
_TIMECODE_INTERVAL_NS = 500 * MILLISECOND_NS
_CLOCKS_INTERVAL_NS = 2 * SECOND_NS


class RigReport(RigStatus):
    timecode: TimecodeStatus
    headsets: list[HeadsetStatus]
    disk: DiskStatus | None
    digest: str = Field(description="A hash of the rig file as the hub read it")


@dataclass
class _RigCheck:
    hub_ns: int = 0
    findings: list[Finding] = field(default_factory=list)
    headsets: list[HeadsetStatus] = field(default_factory=list)
    disk: DiskStatus | None = None


class Preflight:
    """Runs the checks at most a few times a second. Only the event loop may use it."""

    def __init__(
        self, rig: Rig, writer: Writer, monitor: Monitor, folder: Path, holds_database: bool = True
    ) -> None:
        self.health = Health(rig, writer, monitor)
        self.other_checks: list[Callable[[], list[Finding]]] = []
        self._rig = rig
        self._digest = rig.digest()
        self._writer = writer
        self._monitor = monitor
        self._disk = (folder, holds_database)
        self._signals = Signals(rig)
        self._losses = Losses()
        self._lock = TimecodeLock(rig)
        self._outages = Outages(writer, monitor)
        self._timecode_hub_ns = 0
        self._last_check = _RigCheck()
        self._clocks = _RigCheck()
        self._failure = ""
        self._noted: object = None

    def report(self) -> RigReport:
        return self._report(self.health.status(), self._writer.clock.now())

    def _report(self, status: RigStatus, now: Instant) -> RigReport:
        if now.ns - self._last_check.hub_ns >= LOOK_INTERVAL_NS:
            try:
                self._last_check = self._check_rig(status, now)
            except Exception as error:  # A failing check must not prevent recording.
                if self._failure != (failure := first_line(error)):
                    log.exception("The preflight failed.")
                self._failure = failure
                message = f"The preflight failed ({failure}). Recording works, but is not checked."
                self._last_check = _RigCheck(
                    now.ns, [Finding(code="preflight_failed", message=message)]
                )
        has_source = any(stream.kind == "timecode" for stream in status.streams)
        findings = status.findings + self._last_check.findings
        if any(stream.id for stream in status.streams):
            findings += self._lock.findings(now, has_source)
        elif not findings:
            message = "No agent is connected. Start them with `deixis rig start` or `deixis agent`."
            findings.append(Finding(code="no_agents", severity="warning", message=message))
        findings += [finding for check in self.other_checks for finding in check()]
        findings = self._outages.explain(findings, now)
        findings.sort(key=lambda finding: finding.severity)
        frozen = {finding.subject for finding in findings if finding.code == "frozen"}
        changes = {
            "streams": [s.model_copy(update={"frozen": s.name in frozen}) for s in status.streams],
            "findings": findings,
            "alarms": [finding.message for finding in findings if finding.severity == "alarm"],
        }
        return RigReport(
            **(dict(status) | changes),
            timecode=self._lock.status(now),
            headsets=self._last_check.headsets,
            disk=self._last_check.disk,
            digest=self._digest,
        )

    def keep_watch(self) -> None:
        """Store changed findings with the running session, even when no dashboard is open."""
        now, status = self._writer.clock.now(), self.health.status()
        self._outages.check(status, now)
        report = self._report(status, now)
        seen = (report.recording and report.recording.id, {each.key for each in report.findings})
        if report.recording and seen != self._noted:
            self._writer.note(report.findings, self._outages.since_ns)
        self._noted = seen

    def running_timecode(self) -> wire.RunningTimecode | None:
        return self._lock.running(self._writer.clock.now())

    def movement(self, wearer: Role, span_ns: int) -> CalibrationMovement:
        watches = self._arriving(self.health.status())
        sync = LiveSync(self._rig, self._monitor)
        return Headsets(self._rig, watches, sync).movement(wearer, span_ns)

    def _arriving(self, status: RigStatus) -> list[StreamWatch]:
        arriving = [s.id for s in status.streams if s.id and s.state in ("live", "not_stored")]
        return [self._monitor.streams[stream_id] for stream_id in arriving]

    def _check_rig(self, status: RigStatus, now: Instant) -> _RigCheck:
        watches, sync = self._arriving(status), LiveSync(self._rig, self._monitor)
        watched_ids = {stream.id for stream in status.streams if self.health.is_watched(stream)}
        watched = [watch for watch in watches if watch.stream.id in watched_ids]
        if now.ns - self._timecode_hub_ns >= _TIMECODE_INTERVAL_NS:
            self._lock.check(watches, sync, now)
            self._timecode_hub_ns = now.ns
        headsets = Headsets(self._rig, watches, sync)
        check = _RigCheck(now.ns, [f for watch in watched for f in self._signals.findings(watch)])
        check.findings += self._losses.findings(watched, now.ns)
        check.headsets = headsets.statuses(self._writer.ingest.calibrations)
        check.findings += headsets.findings(check.headsets)
        if now.ns - self._clocks.hub_ns >= _CLOCKS_INTERVAL_NS:
            self._clocks = _RigCheck(now.ns, clocks.findings(status, self._monitor, watches, sync))
        check.disk = disk.measure(*self._disk, watches)
        check.findings += self._clocks.findings
        check.findings += disk.findings(check.disk, self._rig.checks.least_disk_minutes)
        return check

"""Calibrates headsets from their live movement, and checks whether a calibration still fits."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from deixis.calibration import LONGEST_LATENCY_NS, Track
from deixis.clocks import MILLISECOND_NS, Instant
from deixis.errors import ConflictError
from deixis.fields import Frozen, Role
from deixis.rig import Rig
from deixis_server.recording.live.monitor import StreamWatch
from deixis_server.recording.preflight.live_sync import LiveSync
from deixis_server.session.samples import pose_tracks
from deixis_server.session.samples.headset_matching import best_fit, candidate_heads, tolerance
from deixis_server.storage.calibrations import Calibration, DatedCalibration
from deixis_server.storage.findings import Finding

# The median over this time ignores a glitch, and still shows a jump within a second.
_WATCHED_NS = 1000 * MILLISECOND_NS
_LEAST_SAMPLES = 10


class HeadsetStatus(Frozen):
    wearer: Role
    stream: str
    state: Literal["uncalibrated", "calibrated", "unchecked", "off"] = Field(
        description="Unchecked: mocap does not see the head just now. Off: it no longer fits"
    )
    calibration: Calibration | None = None
    residual_mm: float | None = Field(default=None, description="Over the last second")
    residual_deg: float | None = None


@dataclass(frozen=True)
class CalibrationMovement:
    """A copy of the last seconds of poses, so that another thread can solve the calibration."""

    wearer: Role
    headset: str
    timed_by: str
    track: Track
    heads: dict[str, Track]
    # The clock errors of the headset and of each head, by stream name.
    clock_errors_ns: dict[str, int]

    def solve(self, hub_epoch: str) -> DatedCalibration:
        head, alignment = best_fit(self.track, self.heads)
        errors_ns = {name: self.clock_errors_ns[name] for name in (self.headset, head)}
        calibration = Calibration(
            wearer=self.wearer,
            headset=self.headset,
            head=head,
            timed_by=self.timed_by,
            alignment=alignment.with_clock_errors(errors_ns),
        )
        return DatedCalibration(Instant(hub_epoch, int(self.track.time_ns[0])), calibration)


class Headsets:
    """The headsets during one check of the rig. `watches` are the streams that are arriving."""

    def __init__(self, rig: Rig, watches: list[StreamWatch], sync: LiveSync) -> None:
        self._rig = rig
        self._watches = {watch.stream.description.name: watch for watch in watches}
        self._placer = sync

    def movement(self, wearer: Role, span_ns: int) -> CalibrationMovement:
        worn = [watch for role, watch in self._worn() if role == wearer]
        if len(worn) > 1:
            names = " and ".join(watch.stream.description.name for watch in worn)
            raise ConflictError(f"{names} are both worn by {wearer}. Give one another --wearer.")
        if not worn or not (segments := self._placer.placed(worn[0]).clock_segments):
            raise ConflictError(
                f"No headset of {wearer} is sending its pose. Start its sender and agent; Steam "
                "Link alone sends none."
            )
        descriptions = [watch.stream.description for watch in self._watches.values()]
        heads = {
            head.name: self._placer.track(self._watches[head.name], span_ns + LONGEST_LATENCY_NS)
            for head in candidate_heads(descriptions, self._rig, wearer)
        }
        name, track = worn[0].stream.description.name, self._placer.track(worn[0], span_ns)
        errors_ns = {n: self._placer.clock_error_ns(self._watches[n]) for n in (name, *heads)}
        return CalibrationMovement(wearer, name, segments[-1].method, track, heads, errors_ns)

    def statuses(self, made: dict[Role, DatedCalibration]) -> list[HeadsetStatus]:
        return [self._status(wearer, watch, made.get(wearer)) for wearer, watch in self._worn()]

    def findings(self, statuses: list[HeadsetStatus]) -> list[Finding]:
        if not self._rig.checks.calibration:
            return []
        found = [finding for status in statuses if (finding := _finding(status))]
        posed = {status.wearer for status in statuses}
        for name, watch in self._watches.items():
            wearer = self._rig.wearer(watch.stream.description) or "main"
            if watch.stream.description.kind == "gaze" and wearer not in posed:
                message = (
                    f"{name} comes without a head pose, so it cannot be placed in the room. Send "
                    "/deixis/head too, or set calibration = false under [checks] in the rig file."
                )
                found.append(
                    Finding(
                        code="no_calibration", subject=wearer, severity="warning", message=message
                    )
                )
        return found

    def _worn(self) -> list[tuple[Role, StreamWatch]]:
        return [
            (self._rig.wearer(watch.stream.description) or "main", watch)
            for watch in self._watches.values()
            if pose_tracks.is_headset(watch.stream.description)
        ]

    def _status(
        self, wearer: Role, watch: StreamWatch, made: DatedCalibration | None
    ) -> HeadsetStatus:
        name = watch.stream.description.name
        if made is None or made.calibration.headset != name:
            return HeadsetStatus(wearer=wearer, stream=name, state="uncalibrated")
        calibration = made.calibration
        status = HeadsetStatus(
            wearer=wearer, stream=name, state="unchecked", calibration=calibration
        )
        if not (head := self._watches.get(calibration.head)):
            return status
        misfits = calibration.alignment.misfit(
            self._placer.track(watch, _WATCHED_NS),
            self._placer.track(head, _WATCHED_NS + LONGEST_LATENCY_NS),
        )
        if len(misfits[0]) < _LEAST_SAMPLES:
            return status
        distance_m, angle_deg = (float(np.median(each)) for each in misfits)
        most_m, most_deg = tolerance(calibration.alignment)
        state = "off" if distance_m > most_m or angle_deg > most_deg else "calibrated"
        return status.model_copy(
            update={"state": state, "residual_mm": 1000 * distance_m, "residual_deg": angle_deg}
        )


def _finding(status: HeadsetStatus) -> Finding | None:
    headset = f"The headset of {status.wearer}"
    if status.state == "uncalibrated":
        message = (
            f"{headset} is not calibrated to mocap. Press Calibrate, and have them look around."
        )
        return Finding(code="no_calibration", subject=status.wearer, message=message)
    if status.state == "off":
        message = (
            f"{headset} is {status.residual_mm:.0f} mm and {status.residual_deg:.1f}° off its "
            "calibration: it was recentred, has slipped, or is on another head. Calibrate again. "
            "A session that is affected can be refitted afterwards."
        )
        return Finding(code="calibration_off", subject=status.wearer, message=message)
    if status.state == "unchecked" and status.calibration:
        message = (
            f"{headset} cannot be checked against {status.calibration.head}, since they are not "
            "both tracked. If that is no longer its head, calibrate again."
        )
        code = "calibration_unchecked"
        return Finding(code=code, subject=status.wearer, severity="warning", message=message)
    return None

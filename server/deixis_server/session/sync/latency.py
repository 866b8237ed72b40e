"""Subtracts a device's latency from its times, as calibrated or as stated in the rig file."""

from collections.abc import Sequence

from deixis.rig import Rig
from deixis.scene import ARRANGEMENT_KIND, ROOM_KIND
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.storage.calibrations import Calibration
from deixis_server.storage.streams import StoredStream


def remove_latency(placed: Placed, rig: Rig, calibrations: Sequence[Calibration] = ()) -> None:
    """A calibration replaces the agent's stated latency.

    A stream's own latency is added to either.
    """
    agent, description = placed.stream.agent, placed.stream.description
    of_agent_ns, own_ns = rig.latencies_ns(agent, description.name)
    methods = {segment.method for segment in placed.clock_segments}
    calibrations = [each for each in calibrations if each.timed_by in methods]
    if own := _calibrations_of(placed.stream, calibrations):
        # One shift for the whole stream keeps its samples in order.
        late_ns, timed_by = own[0].alignment.latency_ns, {each.timed_by for each in own}
        error_ns = latency_error_ns(placed.stream, own)
        placed.clock_segments = [
            segment.widened(error_ns).less_latency(
                late_ns + (own_ns or 0), "calibration" if segment.method in timed_by else None
            )
            for segment in placed.clock_segments
        ]
    elif of_agent_ns is not None or own_ns is not None:
        stated_ns = (of_agent_ns or 0) + (own_ns or 0)
        placed.clock_segments = [
            segment.less_latency(stated_ns, "rig") for segment in placed.clock_segments
        ]


def latency_error_ns(stream: StoredStream, calibrations: Sequence[Calibration]) -> int:
    """What these calibrations add to the stream's error bound."""
    fits = [each.alignment for each in _calibrations_of(stream, calibrations)]
    errors_ns = (abs(fit.latency_ns - fits[0].latency_ns) + fit.latency_error_ns for fit in fits)
    return max(errors_ns, default=0)


def _calibrations_of(
    stream: StoredStream, calibrations: Sequence[Calibration]
) -> list[Calibration]:
    about = stream.description
    # A room and its arrangements are stamped with the same frames as the headset.
    framed = about.timing == "uneven" or about.kind in (ROOM_KIND, ARRANGEMENT_KIND)
    return [c for c in calibrations if framed and c.headset.partition("/")[0] == stream.agent]

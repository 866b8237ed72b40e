"""Takes a device's latency off its times: as a calibration measured it, or as the rig file says."""

from collections.abc import Sequence

from deixis.rig import Rig
from deixis.scene import ARRANGEMENT_KIND, ROOM_KIND
from deixis_server.session.sync.clock_segments import Placed
from deixis_server.storage.calibrations import Calibration
from deixis_server.storage.streams import Stream


def remove_latency(placed: Placed, rig: Rig, calibrations: Sequence[Calibration] = ()) -> None:
    """A calibration takes the place of the agent's latency. A stream's own comes on top."""
    agent, description = placed.stream.agent, placed.stream.description
    of_agent_ns, own_ns = rig.latencies_ns(agent, description.name)
    methods = {piece.method for piece in placed.pieces}
    calibrations = [each for each in calibrations if each.timed_by in methods]
    if own := _calibrations_of(placed.stream, calibrations):
        # One shift for the whole stream keeps its samples in order.
        late_ns, timed_by = own[0].alignment.latency_ns, {each.timed_by for each in own}
        error_ns = latency_error_ns(placed.stream, own)
        placed.pieces = [
            piece.widened(error_ns).less_latency(
                late_ns + (own_ns or 0), "calibration" if piece.method in timed_by else None
            )
            for piece in placed.pieces
        ]
    elif of_agent_ns is not None or own_ns is not None:
        stated_ns = (of_agent_ns or 0) + (own_ns or 0)
        placed.pieces = [piece.less_latency(stated_ns, "rig") for piece in placed.pieces]


def latency_error_ns(stream: Stream, calibrations: Sequence[Calibration]) -> int:
    """What these calibrations add to the stream's error bound."""
    fits = [each.alignment for each in _calibrations_of(stream, calibrations)]
    errors_ns = (abs(fit.latency_ns - fits[0].latency_ns) + fit.latency_error_ns for fit in fits)
    return max(errors_ns, default=0)


def _calibrations_of(stream: Stream, calibrations: Sequence[Calibration]) -> list[Calibration]:
    about = stream.description
    # A room and its arrangements are stamped with the frames that the headset is.
    framed = about.timing == "uneven" or about.kind in (ROOM_KIND, ARRANGEMENT_KIND)
    return [c for c in calibrations if framed and c.headset.partition("/")[0] == stream.agent]

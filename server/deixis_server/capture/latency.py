"""Takes a device's latency off its times: as a calibration measured it, or as the rig file says."""

from collections.abc import Sequence

from deixis.rig import Rig
from deixis.scene import ARRANGEMENT_KIND, ROOM_KIND
from deixis_server.capture.pieces import Placed
from deixis_server.storage.calibrations import Calibration


def remove_latency(placed: Placed, rig: Rig, calibrations: Sequence[Calibration] = ()) -> None:
    """A calibration takes the place of the agent's latency. A stream's own comes on top."""
    agent, description = placed.stream.agent, placed.stream.description
    of_agent_ns, own_ns = rig.latencies_ns(agent, description.name)
    # A room and its arrangements are stamped with the frames that the headset is.
    framed = description.timing == "uneven" or description.kind in (ROOM_KIND, ARRANGEMENT_KIND)
    fits = [
        each.alignment
        for each in calibrations
        if each.headset.partition("/")[0] == agent and framed
        if any(piece.method == each.timed_by for piece in placed.pieces)
    ]
    timed_by = {each.timed_by for each in calibrations if each.alignment in fits}
    if fits:
        # One shift for the whole stream keeps its samples in order.
        late_ns = fits[0].latency_ns
        error_ns = max(abs(fit.latency_ns - late_ns) + fit.latency_error_ns for fit in fits)
        placed.pieces = [
            piece.widened(error_ns).less_latency(
                late_ns + (own_ns or 0), "calibration" if piece.method in timed_by else None
            )
            for piece in placed.pieces
        ]
    elif of_agent_ns is not None or own_ns is not None:
        stated_ns = (of_agent_ns or 0) + (own_ns or 0)
        placed.pieces = [piece.less_latency(stated_ns, "rig") for piece in placed.pieces]

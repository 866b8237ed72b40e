"""Takes a device's latency off its times: as a calibration measured it, or as the rig file says."""

from collections.abc import Iterable

from deixis.rig import Rig
from deixis_server.capture.pieces import Piece, Placed
from deixis_server.storage.calibrations import Calibration


def remove_latency(placed: Placed, rig: Rig, calibrations: Iterable[Calibration] = ()) -> None:
    """A calibration takes the place of the agent's latency. A stream's own comes on top."""
    agent, description = placed.stream.agent, placed.stream.description
    of_agent_ns, own_ns = rig.latencies_ns(agent, description.name)
    measured = next((c for c in calibrations if c.headset.partition("/")[0] == agent), None)

    def corrected(piece: Piece) -> Piece:
        if measured and measured.timed_by == piece.method and description.timing == "uneven":
            late_ns, error_ns = measured.alignment.latency_ns, measured.alignment.latency_error_ns
            return piece.less_latency(late_ns + (own_ns or 0), "calibration", error_ns)
        if of_agent_ns is None and own_ns is None:
            return piece
        return piece.less_latency((of_agent_ns or 0) + (own_ns or 0), "rig")

    placed.pieces = [corrected(piece) for piece in placed.pieces]

"""The routes that calibrate a headset: now, or from a session's recorded movement."""

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen, Role
from deixis_server.api.hub import HubParam
from deixis_server.session.samples.refit import refit, undo_refit
from deixis_server.storage.calibrations import Calibration, SessionCalibration

router = APIRouter(prefix="/api/v1", tags=["Recording"])


class NewCalibration(Frozen):
    model_config = ConfigDict(extra="forbid")

    wearer: Role = "main"
    seconds: float = Field(default=8, ge=3, le=10)


@router.post("/calibrations", responses={409: {"description": "The movement cannot be solved"}})
async def calibrate(hub: HubParam, request: NewCalibration) -> Calibration:
    """Tracks the wearer's head for the next few seconds, and calibrates their headset to mocap."""
    return await hub.calibrate(request.wearer, round(request.seconds * SECOND_NS))


@router.post(
    "/sessions/{session_id}/refit",
    responses={409: {"description": "The movement cannot be solved"}},
)
def refit_session(hub: HubParam, session_id: str) -> list[SessionCalibration]:
    """Computes the headsets' calibrations from the recorded movement, once per recentring."""
    return refit(hub.sessions.open(session_id).recording)


@router.delete("/sessions/{session_id}/refit", status_code=204)
def undo_session_refit(hub: HubParam, session_id: str) -> None:
    """Undoes the refit, so that the live calibrations apply again."""
    undo_refit(hub.sessions.open(session_id).recording)

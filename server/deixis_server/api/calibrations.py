"""The route that calibrates a headset."""

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from deixis.clocks import SECOND_NS
from deixis.fields import Frozen, Role
from deixis_server.api.hub import HubParam
from deixis_server.storage.calibrations import Calibration

router = APIRouter(prefix="/api/v1", tags=["Recording"])


class NewCalibration(Frozen):
    model_config = ConfigDict(extra="forbid")

    wearer: Role = "main"
    seconds: float = Field(default=8, ge=3, le=10)


@router.post("/calibrations", responses={409: {"description": "The movement cannot be solved"}})
async def calibrate(hub: HubParam, request: NewCalibration) -> Calibration:
    """Watch the wearer's head for the next few seconds, and tie their headset to mocap."""
    return await hub.calibrate(request.wearer, round(request.seconds * SECOND_NS))

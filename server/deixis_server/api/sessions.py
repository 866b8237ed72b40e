"""Routes for recording sessions and following their progress."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field

from deixis.fields import Frozen, Text
from deixis.models import Marker
from deixis_server.annotation import progress
from deixis_server.api.access import BearerParam
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Paging
from deixis_server.recording.control import Amendment, NewSession
from deixis_server.recording.journal import NewMarker
from deixis_server.recording.preflight.report import RigReport
from deixis_server.session.summary import SessionHeader, SessionSummary
from deixis_server.storage.services import Service, State
from deixis_server.storage.session_filters import SessionFilter

router = APIRouter(prefix="/api/v1", tags=["Recording"])


class SessionQuery(SessionFilter):
    limit: int = Field(default=50, ge=1, le=500)
    offset: int = Field(default=0, ge=0, lt=2**31)


class ServiceReport(Frozen):
    state: State
    message: Text


@router.get("/rig")
async def get_rig(hub: HubParam) -> RigReport:
    """Which streams are live, the running timecode, and what the preflight finds."""
    return hub.preflight.report()


@router.post("/sessions", responses={409: {"description": "A session is being recorded"}})
async def start_session(hub: HubParam, request: NewSession) -> SessionHeader:
    """Start recording, whatever the preflight finds. Its findings are kept with the session."""
    not_loaded = hub.stage.not_loaded(request.room, hub.director.loadable())
    findings = [*hub.preflight.report().findings, *not_loaded]
    if not request.room and (room := hub.stage.now.staging.room):
        request = request.model_copy(update={"room": room.name})
    return SessionHeader.of(await hub.press(lambda: hub.control.start(request, findings)))


@router.get("/sessions")
def list_sessions(hub: HubParam, asked: Annotated[SessionQuery, Query()]) -> progress.SessionPage:
    """Newest first. `total` counts all that pass the filters."""
    return progress.list_sessions(hub.sessions, asked.limit, asked.offset, asked)


@router.get("/sessions/{session_id}")
def get_session(hub: HubParam, session_id: str) -> SessionSummary:
    """A session with its streams: their sample counts, gaps and timing."""
    return hub.sessions.open(session_id).summary()


@router.patch("/sessions/{session_id}")
def amend_session(hub: HubParam, session_id: str, request: Amendment) -> SessionHeader:
    """Correct a session's details, at any time. A new name gets that name's next take."""
    return SessionHeader.of(hub.amend(session_id, request))


@router.post("/sessions/{session_id}/stop")
async def stop_session(hub: HubParam, session_id: str) -> SessionHeader:
    """The session drains until every agent has sent its part, and is then complete."""
    return SessionHeader.of(await hub.press(lambda: hub.control.stop(session_id)))


@router.post("/sessions/{session_id}/close")
def close_session(hub: HubParam, session_id: str) -> SessionHeader:
    """Completes a stopped session without waiting for a lost agent.

    Its data is added if it comes.
    """
    return SessionHeader.of(hub.control.close(session_id))


@router.post("/sessions/{session_id}/markers", status_code=204)
async def add_marker(hub: HubParam, session_id: str, request: NewMarker) -> None:
    """Sets a marker now, or at an earlier instant of the session, which also works after Stop."""
    await hub.press(lambda: hub.control.mark(session_id, request))


@router.get("/sessions/{session_id}/markers")
def list_markers(hub: HubParam, session_id: str, page: Paging) -> list[Marker]:
    return page.of(hub.control.markers(session_id))


@router.get("/sessions/{session_id}/tasks")
def list_tasks(hub: HubParam, session_id: str, page: Paging) -> list[progress.TaskStatus]:
    """The session's correction tasks, with the reason for any that is skipped or invalid."""
    return page.of(progress.list_tasks(hub.database, session_id))


@router.post("/sessions/{session_id}/transcribe", status_code=202)
def retry_transcription(hub: HubParam, session_id: str) -> None:
    """Queues what is left of a failed transcription. Existing utterances are kept."""
    progress.retry_transcription(hub.database, session_id)


@router.get("/services")
def list_services(hub: HubParam, bearer: BearerParam) -> progress.Services:
    """Whether speech recognition and Label Studio are at work, and if not, how to add them."""
    services = progress.list_services(hub.database)
    if bearer.role in ("admin", "operator"):
        return services
    # The invitation makes an account that can hear every clip, even after the token is revoked.
    return services.model_copy(update={"invitation_url": None})


@router.put("/services/{name}", status_code=204)
def report_service(
    hub: HubParam, name: Literal["speech", "label_studio"], report: ServiceReport
) -> None:
    """Lets an installer show its progress on the dashboard. A report expires after 30 s."""
    progress.report_service(hub.database, Service(name=name, **report.model_dump()))

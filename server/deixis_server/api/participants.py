"""Routes for consent, personal tags, withdrawal, and deleting a take."""

from fastapi import APIRouter
from pydantic import Field

from deixis.fields import Frozen, Name
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Paging
from deixis_server.datasets.privacy import erasure, participants
from deixis_server.datasets.releases import catalogue
from deixis_server.session import personal_ranges

router = APIRouter(prefix="/api/v1", tags=["Privacy"])


class Confirmation(Frozen):
    sessions: list[str] = Field(
        max_length=100_000, description="The ids of all that will be erased"
    )


@router.get("/participants")
def list_participants(hub: HubParam, page: Paging) -> list[participants.ParticipantStatus]:
    """Everybody who has a session or has given consent."""
    return page.of(participants.listed(hub.database))


@router.put("/participants/{pseudonym:path}/consent", status_code=204)
def record_consent(hub: HubParam, pseudonym: Name, request: participants.ConsentEdit) -> None:
    """Records a participant's consent. It applies to releases that are made from now on."""
    participants.record_consent(hub.database, pseudonym, request)


@router.get("/participants/{pseudonym:path}/withdrawal")
def preview_withdrawal(hub: HubParam, pseudonym: Name) -> erasure.Withdrawal:
    """What withdrawing would erase, and the releases that hold it."""
    return erasure.preview(hub.database, pseudonym)


@router.post("/participants/{pseudonym:path}/withdraw", status_code=202)
def withdraw(hub: HubParam, pseudonym: Name, request: Confirmation) -> erasure.Withdrawal:
    """Erases every session of the participant, here and in Label Studio. There is no undo."""
    with catalogue.CHOOSING:
        done = erasure.withdraw(
            hub.database, hub.writer, hub.erase_builds, pseudonym, request.sessions
        )
    hub.builds.wake()
    return done


@router.get("/sessions/{session_id}/deletion")
def preview_deletion(hub: HubParam, session_id: str) -> erasure.Erasure:
    """What deleting the take would erase, and the releases that hold it."""
    return erasure.preview_deletion(hub.database, session_id)


@router.delete("/sessions/{session_id}", status_code=202)
def delete_session(hub: HubParam, session_id: str) -> erasure.Erasure:
    """Erases the session and all that was made from it, with no undo. A job then frees the disk."""
    with catalogue.CHOOSING:
        done = erasure.delete(hub.database, hub.writer, hub.erase_builds, session_id)
    hub.builds.wake()
    return done


@router.get("/evictions")
def list_evictions(hub: HubParam, page: Paging) -> list[str]:
    """Erased or marked sessions whose tasks a worker has yet to take out of Label Studio."""
    return page.of(participants.still_in_label_studio(hub.database))


@router.get("/sessions/{session_id}/personal")
def list_personal(
    hub: HubParam, session_id: str, page: Paging
) -> list[personal_ranges.PersonalRange]:
    """What was tagged as personal, here or in Label Studio."""
    return page.of(hub.sessions.open(session_id).personal_ranges)


@router.post("/sessions/{session_id}/personal")
def tag_personal(
    hub: HubParam, session_id: str, request: personal_ranges.TimeRange
) -> personal_ranges.PersonalRange:
    """Releases will silence this range on every microphone, and mask its words."""
    return personal_ranges.add(hub.sessions.open(session_id).recording, request)


@router.delete("/sessions/{session_id}/personal/{tag_id}", status_code=204)
def untag_personal(hub: HubParam, session_id: str, tag_id: str) -> None:
    personal_ranges.remove(hub.sessions.open(session_id).recording, tag_id)

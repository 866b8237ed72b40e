"""Routes that Label Studio and its annotators call. They carry a signature, not the token."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Header, HTTPException
from fastapi.responses import FileResponse

from deixis.fields import new_id
from deixis_server.annotation import links
from deixis_server.annotation.clips import clip_file
from deixis_server.annotation.reference_media import utterance_file, views_file
from deixis_server.api.hub import Hub, HubParam

router = APIRouter(tags=["Label Studio"])

# The signature alone opens a clip, and no cookie is involved, so any origin may play it.
_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}


def _require_signature(hub: Hub, subject: str, signature: str) -> None:
    if not links.is_signed(hub.database, subject, signature):
        raise HTTPException(401, "The signature is missing, or not this hub's.", _CORS)


@router.get(links.CLIP_PATH, response_class=FileResponse)
def get_clip(hub: HubParam, task_id: str, sig: str = "") -> FileResponse:
    """The audio of one correction task."""
    _require_signature(hub, links.CLIP_PATH.format(task_id=task_id), sig)
    path = clip_file(hub.database, hub.recordings, hub.cache / "clips", task_id)
    return FileResponse(path, media_type="audio/wav", headers=_CORS)


@router.get(links.UTTERANCE_PATH, response_class=FileResponse)
def get_utterance(hub: HubParam, task_id: str, version: str, sig: str = "") -> FileResponse:
    """The audio of one reference task."""
    _require_signature(hub, links.UTTERANCE_PATH.format(task_id=task_id, version=version), sig)
    path = utterance_file(hub.database, hub.recordings, hub.cache / "clips", task_id, int(version))
    return FileResponse(path, media_type="audio/wav", headers=_CORS)


@router.get(links.VIEWS_PATH, response_class=FileResponse)
async def get_views(hub: HubParam, task_id: str, version: str, sig: str = "") -> FileResponse:
    """The views of one reference task, in one picture."""
    _require_signature(hub, links.VIEWS_PATH.format(task_id=task_id, version=version), sig)
    asked = (hub.database, hub.scenes, hub.cache / "views", task_id, int(version))
    path = await to_thread.run_sync(views_file, *asked, limiter=hub.casting)
    return FileResponse(path, media_type="image/png", headers=_CORS)


@router.post(links.WEBHOOK_PATH, status_code=204)
def hear_webhook(
    hub: HubParam, signature: Annotated[str, Header(alias=links.WEBHOOK_HEADER)] = ""
) -> None:
    """Has the worker poll now. The body is ignored: only polling is believed."""
    _require_signature(hub, links.WEBHOOK_PATH, signature)
    links.note_webhook(hub.database, new_id())

"""Routes that Label Studio and its annotators call. They carry a signature, not the token."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, HTTPException, Request
from fastapi.responses import FileResponse

from deixis.fields import new_id
from deixis_server.annotation.label_studio import links
from deixis_server.annotation.label_studio.clips import clip_file
from deixis_server.annotation.label_studio.reference_media import utterance_file, views_file
from deixis_server.api.hub import HubParam

router = APIRouter(tags=["Label Studio"])

# The signature alone opens a clip, and no cookie is involved, so any origin may play it.
_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}
# A correction changes a file but not its link, so a browser must revalidate its copy.
_MEDIA = _CORS | {"Cache-Control": "no-cache"}


def _require_link(hub: HubParam, request: Request, expires: str = "", sig: str = "") -> None:
    path = request.scope["route"].path.format(**request.path_params)
    if cause := links.why_refused(hub.database, path, expires, sig):
        raise HTTPException(401, cause, _CORS)


_LINKED = [Depends(_require_link)]


@router.get(links.CLIP_PATH, response_class=FileResponse, dependencies=_LINKED)
def get_clip(hub: HubParam, task_id: str) -> FileResponse:
    """The audio of one correction task."""
    path = clip_file(hub.database, hub.sessions, task_id)
    return FileResponse(path, media_type="audio/wav", headers=_MEDIA)


@router.get(links.UTTERANCE_PATH, response_class=FileResponse, dependencies=_LINKED)
def get_utterance(hub: HubParam, task_id: str, version: str) -> FileResponse:
    """The audio of one reference task."""
    path = utterance_file(hub.database, hub.sessions, task_id, int(version))
    return FileResponse(path, media_type="audio/wav", headers=_MEDIA)


@router.get(links.VIEWS_PATH, response_class=FileResponse, dependencies=_LINKED)
async def get_views(hub: HubParam, task_id: str, version: str) -> FileResponse:
    """The views of one reference task, in one picture."""
    asked = (hub.database, hub.sessions, task_id, int(version))
    path = await to_thread.run_sync(views_file, *asked, limiter=hub.casting)
    return FileResponse(path, media_type="image/png", headers=_MEDIA)


@router.post(links.WEBHOOK_PATH, status_code=204)
def hear_webhook(
    hub: HubParam, signature: Annotated[str, Header(alias=links.WEBHOOK_HEADER)] = ""
) -> None:
    """Makes the worker poll now. The body is ignored, because only polled data is trusted."""
    if not links.is_signed(hub.database, links.WEBHOOK_PATH, signature):
        raise HTTPException(401, "The signature is missing, or not this hub's.")
    links.note_webhook(hub.database, new_id())

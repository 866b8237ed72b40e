"""Routes for references: their views and masks, their tasks, and how annotators agree."""

from dataclasses import dataclass
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Response

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Name, Role
from deixis.models import References
from deixis_server.annotation import progress
from deixis_server.annotation.label_studio import reference_answers, transcript_revisions
from deixis_server.annotation.references.agreement import Figures
from deixis_server.api import views
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Paging
from deixis_server.api.parameters import file_reply, refuse_unknown_parameters
from deixis_server.scenes.instant import Viewpoint
from deixis_server.scenes.rendering.camera_options import RendererName
from deixis_server.scenes.rendering.masks import mask_png
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.storage.edit_conflicts import Edit

router = APIRouter(prefix="/api/v1", tags=["References"])
_one = APIRouter(
    prefix="/sessions/{session_id}/references/{reference_id}",
    dependencies=[Depends(refuse_unknown_parameters)],
)


class Settlement(Edit):
    annotation: Name


@dataclass
class _Moment:
    request: views.ViewRequest
    referents: list[str]


def _moment(
    hub: HubParam,
    session_id: str,
    reference_id: str,
    camera: Annotated[Viewpoint | None, Query(description="By default, the speaker")] = None,
    size: Annotated[str | None, Query(description="As in 640x480")] = None,
    fov: Annotated[float | None, Query(ge=1, le=170, description="Vertical, in degrees")] = None,
    renderer: RendererName = "builtin",
) -> _Moment:
    speaker, found = hub.sessions.open(session_id).reference(reference_id)
    if not (camera := camera or next((each for each in get_args(Role) if each == speaker), None)):
        raise ConflictError(f"{speaker!r} is neither main nor interlocutor. Give a camera.")
    request = views.ViewRequest(str(found.midpoint), camera, size=size, fov=fov, renderer=renderer)
    return _Moment(request, [each.name for each in found.referents])


Moment = Annotated[_Moment, Depends(_moment)]


@router.get("/sessions/{session_id}/references")
def get_references(hub: HubParam, session_id: str, page: Paging) -> References:
    """Every utterance with its topic and references, proposed or verified."""
    whole = hub.sessions.open(session_id).references
    return whole.model_copy(update={"utterances": page.of(whole.utterances)})


@router.post("/sessions/{session_id}/propose", status_code=202)
def retry_references(hub: HubParam, session_id: str) -> None:
    """Aligns and proposes again, after a failure or a change of model. Verified labels stay."""
    progress.retry_references(hub.database, session_id)


@router.get("/sessions/{session_id}/reference-tasks")
def list_reference_tasks(
    hub: HubParam, session_id: str, page: Paging
) -> list[progress.ReferenceTaskStatus]:
    """The session's reference tasks, with what each annotator answered."""
    return page.of(progress.list_reference_tasks(hub.database, session_id))


@router.post("/reference-tasks/{task_id}/settle", status_code=204)
def settle(hub: HubParam, task_id: str, request: Settlement) -> None:
    """Settles a dispute by choosing one annotation. The others still count for agreement."""
    with hub.database.write() as tx:
        reference_answers.settle(tx, task_id, request.annotation, request)


@router.post("/tasks/{task_id}/settle", status_code=204)
def settle_transcript(hub: HubParam, task_id: str, request: Settlement) -> None:
    """Settles a dispute by choosing one annotation. The others' undisputed changes stay."""
    with hub.database.write() as tx:
        transcript_revisions.settle(tx, task_id, request.annotation, request)


@router.get("/figures")
def get_figures(hub: HubParam) -> Figures:
    """How much annotators changed and how well they agree, over all sessions."""
    return progress.figures(hub.database)


@_one.get("/view.png", **file_reply("image/png"))
async def get_reference_picture(hub: HubParam, session_id: str, moment: Moment) -> Response:
    """What the speaker saw at the phrase's midpoint."""
    return await views.seen(hub, session_id, moment.request, views.picture)


@_one.get("/view.json")
async def get_reference_facts(hub: HubParam, session_id: str, moment: Moment) -> dict[str, Any]:
    """The camera of the reference's view, and how many pixels show each object."""
    return await views.seen(hub, session_id, moment.request, RenderedView.described)


@_one.get("/view.zip", **file_reply("application/zip"))
async def get_reference_view(hub: HubParam, session_id: str, moment: Moment) -> Response:
    """The reference's view with its depths and object ids."""
    return await views.seen(hub, session_id, moment.request, views.zipped)


@_one.get("/mask.png", **file_reply("image/png"))
async def get_mask(
    hub: HubParam,
    session_id: str,
    moment: Moment,
    referent: Annotated[str | None, Query(description="One of several")] = None,
) -> Response:
    """A mask that is 255 where the reference's view shows a referent, and 0 elsewhere."""
    if referent is not None and referent not in moment.referents:
        raise BadInputError(f"Its referents are: {', '.join(moment.referents) or 'none'}.")
    names = moment.referents if referent is None else [referent]
    content = await views.seen(hub, session_id, moment.request, lambda view: mask_png(view, names))
    return Response(content, media_type="image/png")


router.include_router(_one)

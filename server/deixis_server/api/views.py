"""Routes for a session's scene graph, its views, and its gaze and pointing targets."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from anyio import from_thread, to_thread
from fastapi import APIRouter, Depends, Query, Response

from deixis.errors import BadInputError
from deixis.simulator_commands import Picture, Replay
from deixis_server.api.hub import HubParam
from deixis_server.api.parameters import Moment, file_reply, refuse_unknown_parameters
from deixis_server.formats.zip_stream import stream_zip
from deixis_server.scenes.graph import SceneGraph
from deixis_server.scenes.instant import DRAWING_LARGE, Viewpoint
from deixis_server.scenes.rendering import builtin, camera_options
from deixis_server.scenes.rendering.ai2thor import ThorReplay
from deixis_server.scenes.rendering.blender import Blender
from deixis_server.scenes.rendering.views import RenderedView, Renderer
from deixis_server.scenes.targets.spans import TargetReport

Result = TypeVar("Result")


router = APIRouter(
    prefix="/api/v1/sessions/{session_id}",
    tags=["Scenes"],
    dependencies=[Depends(refuse_unknown_parameters)],
)


@dataclass
class ViewRequest:
    at: Moment = None
    camera: Annotated[Viewpoint | None, Query(description="By default, main")] = None
    position: Annotated[str | None, Query(description="X,Y,Z of a third, on THOR's axes")] = None
    rotation: Annotated[str | None, Query(description="X,Y,Z in THOR's Euler degrees")] = None
    size: Annotated[str | None, Query(description="As in 640x480")] = None
    fov: Annotated[float | None, Query(ge=1, le=170, description="Vertical, in degrees")] = None
    renderer: camera_options.RendererName = "builtin"


Asked = Annotated[ViewRequest, Depends()]


def _view(hub: HubParam, session_id: str, asked: ViewRequest) -> RenderedView:
    settings = hub.settings
    size = camera_options.size_px(asked.size or settings.view_size)
    placed = asked.position is not None
    if asked.rotation is not None and not placed:
        raise BadInputError("rotation turns a camera of your own. Give its position too.")
    if placed and asked.camera not in (None, "third"):
        raise BadInputError("Give either camera, or position with or without rotation.")
    pose = (
        camera_options.camera_pose(asked.position or "", asked.rotation or "0,0,0")
        if placed
        else None
    )
    instant = hub.sessions.open(session_id).scene.instant(asked.at)

    def replay(order: Replay) -> Picture:
        return from_thread.run(hub.director.replay, order)

    renderers: dict[str, Renderer] = {
        "builtin": builtin.render,
        "blender": Blender(settings.blender),
        "thor": ThorReplay(replay, instant.description, instant.staging.changes),
    }
    seen_from = (asked.camera or "main") if pose is None else pose
    fov_deg = asked.fov or settings.view_fov_deg
    return instant.view(hub.library.store, renderers[asked.renderer], seen_from, size, fov_deg)


async def seen(
    hub: HubParam, session_id: str, asked: ViewRequest, taken: Callable[[RenderedView], Result]
) -> Result:
    """Renders a view. Waiting requests hold no thread, because other routes need the pool's."""
    width, height = camera_options.size_px(asked.size or hub.settings.view_size)
    is_builtin, is_large = asked.renderer == "builtin", width * height > 2048**2

    def draw() -> Result:
        with DRAWING_LARGE if is_builtin and is_large else nullcontext():
            return taken(_view(hub, session_id, asked))

    limiter = hub.casting if is_builtin and not is_large else hub.other_renderers
    return await to_thread.run_sync(draw, limiter=limiter)


def picture(view: RenderedView) -> Response:
    headers = {"Deixis-Room": quote(view.about["room"])}
    return Response(view.picture(), media_type="image/png", headers=headers)


def zipped(view: RenderedView) -> Response:
    content = b"".join(stream_zip((name, [data]) for name, data in view.files().items()))
    name = f"view-{view.about['seen_from']}-{view.about['time_s']:.3f}s.zip"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/zip", headers=headers)


@router.get("/scene")
def get_scene(hub: HubParam, session_id: str, at: Moment = None) -> SceneGraph:
    """Every object as it was at one instant, by default the start."""
    return hub.sessions.open(session_id).scene.graph(at)


@router.get("/view.png", **file_reply("image/png"))
async def get_view_picture(hub: HubParam, session_id: str, asked: Asked) -> Response:
    """A participant's or an onlooker's view.

    The header `Deixis-Room` names the room, percent-encoded.
    """
    return await seen(hub, session_id, asked, picture)


@router.get("/view.json")
async def get_view_facts(hub: HubParam, session_id: str, asked: Asked) -> dict[str, Any]:
    """A view's camera, and how many of its pixels show each object."""
    return await seen(hub, session_id, asked, RenderedView.described)


@router.get("/view.zip", **file_reply("application/zip"))
async def get_view(hub: HubParam, session_id: str, asked: Asked) -> Response:
    """A whole view: rgb.png, depth.npy, instances.png and view.json."""
    return await seen(hub, session_id, asked, zipped)


@router.get("/targets")
async def get_targets(
    hub: HubParam, session_id: str, start: Moment = None, end: Moment = None
) -> TargetReport:
    """What each participant looked at and pointed at, and when."""
    return await to_thread.run_sync(
        lambda: hub.sessions.open(session_id).targets(start, end), limiter=hub.casting
    )

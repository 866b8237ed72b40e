"""Routes for the lab's rooms, and for the scene as it is now."""

import pathlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field
from starlette.requests import ClientDisconnect

from deixis.errors import BadInputError, NotFoundError, UnavailableError
from deixis.fields import Frozen, Name, new_id
from deixis.scene import MAX_GEOMETRY_BYTES, ScenePose, Sha256, Vector
from deixis_server.api.bodies import FILE_BODY
from deixis_server.api.downloads import Send
from deixis_server.api.hub import Hub, HubParam
from deixis_server.scenes.graph import SceneGraph, graph_of
from deixis_server.scenes.rooms.files import TOO_LARGE
from deixis_server.scenes.rooms.gltf_document import GLB_MAGIC
from deixis_server.scenes.rooms.library import AmendedRoom, Choices, RoomAmendment
from deixis_server.scenes.rooms.outline import Outline, outline

router = APIRouter(prefix="/api/v1", tags=["Scenes"])

RoomName = Annotated[Name, Path()]


class LoadRequest(Frozen):
    model_config = ConfigDict(extra="forbid")

    room: Name
    source: Name | None = Field(default=None, description="By default, the first that it lists")


class MoveRequest(Frozen):
    model_config = ConfigDict(extra="forbid")

    name: Name = Field(description="Or an alias")
    pose: ScenePose | Vector = Field(
        description="In the room's frame. With xyz alone it is not turned"
    )


class AddedRoom(Frozen):
    name: str
    objects: list[str]


def _refuse_too_large(size: int) -> None:
    if size > MAX_GEOMETRY_BYTES:
        raise BadInputError(f"That file cannot be stored: {TOO_LARGE}.")


@asynccontextmanager
async def _uploaded(hub: Hub, request: Request) -> AsyncIterator[pathlib.Path]:
    _refuse_too_large(int(request.headers.get("content-length", 0)))
    path, size = hub.scratch() / f"{new_id()}.partial", 0
    try:
        async with await anyio.open_file(path, "wb") as file:
            async for part in request.stream():
                _refuse_too_large(size := size + len(part))
                await file.write(part)
        yield path
    except ClientDisconnect as error:
        raise BadInputError("The file was cut off. Send it again.") from error
    except OSError as error:
        raise UnavailableError(
            f"The hub cannot keep the file: {error.strerror}. Free its disk."
        ) from error
    finally:
        path.unlink(missing_ok=True)


async def _graph(hub: Hub) -> SceneGraph:
    _, room = await hub.director.current()
    now = hub.stage.now
    aliases = (await run_in_threadpool(hub.library.settings, room.name)).aliases
    origin = hub.glimpse(now).mocap()
    return graph_of(
        now.moved, room, aliases, mocap_origin=None if origin is None else origin.tolist()
    )


@router.get("/rooms")
async def list_rooms(hub: HubParam) -> Choices:
    """The rooms that can be loaded, and the preset rooms and scenarios."""
    return await run_in_threadpool(hub.library.choices, hub.director.loadable())


@router.put("/rooms/{name:path}", openapi_extra=FILE_BODY)
async def add_room(hub: HubParam, name: RoomName, request: Request) -> AddedRoom:
    """Add a room from a file: AI2-THOR's metadata, or glTF that needs no other file."""
    async with _uploaded(hub, request) as path:
        room = await run_in_threadpool(hub.library.add, name, path)
    return AddedRoom(name=name, objects=[each.name for each in room.objects])


@router.patch("/rooms/{name:path}")
def amend_room(hub: HubParam, name: RoomName, request: RoomAmendment) -> AmendedRoom:
    """Sets objects' aliases, also for past sessions, or the mocap origin's place in the room."""
    settings, loaded = hub.library.amend(name, request), hub.stage.now.staging.room
    room = loaded if loaded and loaded.name == name else hub.library.description(name)
    unmatched = settings.aliases.keys() - {each.name for each in room.objects} if room else ()
    return AmendedRoom(**dict(settings), unmatched=sorted(unmatched))


@router.delete("/rooms/{name:path}", status_code=204)
def remove_room(hub: HubParam, name: RoomName) -> None:
    """Take a file off the list. Sessions keep their rooms."""
    hub.library.remove(name)


@router.put("/geometry/{sha256}", status_code=204, openapi_extra=FILE_BODY)
async def add_geometry(hub: HubParam, sha256: Sha256, request: Request) -> None:
    """For simulators: uploads a glTF file that a room refers to by this hash."""
    async with _uploaded(hub, request) as path:
        await run_in_threadpool(hub.library.add_geometry, sha256, path)


@router.head("/geometry/{sha256}")
def has_geometry(hub: HubParam, sha256: Sha256) -> Response:
    """Answers 200 if the hub has this file already, and 404 if not."""
    status = 200 if hub.library.stored({sha256}) else 404
    return Response(status_code=status, media_type="application/json")


@router.get("/geometry/{sha256}", response_class=Response)
async def get_geometry(hub: HubParam, send: Send, sha256: Sha256) -> StreamingResponse:
    """The glTF file that a scene graph's objects name."""
    parts = hub.library.geometry_parts
    if not (magic := await run_in_threadpool(lambda: next(parts(sha256), b"")[:4])):
        raise NotFoundError(f"No geometry {sha256} has come. Start the simulator that named it.")
    suffix, form = ("glb", "-binary") if magic == GLB_MAGIC else ("gltf", "+json")
    return await send(lambda _: (f"{sha256}.{suffix}", parts(sha256)), f"model/gltf{form}")


@router.get("/scene")
async def get_scene(hub: HubParam) -> SceneGraph:
    """Every object as it is now."""
    return await _graph(hub)


@router.get("/scene/outline")
async def get_outline(hub: HubParam) -> Outline:
    """The room as coloured boxes, for drawing."""
    _, room = await hub.director.current()
    library = hub.library
    return await run_in_threadpool(
        lambda: outline(library.store.furnish(room), library.settings(room.name).aliases)
    )


@router.post("/scene/load")
async def load(hub: HubParam, request: LoadRequest) -> SceneGraph:
    """Loads a room in a simulator or from a file, and answers once it is loaded."""
    await hub.director.load(request.room, request.source)
    return await _graph(hub)


@router.post("/scene/reset")
async def reset(hub: HubParam) -> SceneGraph:
    """Put every object back as it was loaded."""
    await hub.director.reset()
    return await _graph(hub)


@router.post("/scene/move")
async def move(hub: HubParam, request: MoveRequest) -> SceneGraph:
    """Move one object."""
    await hub.director.move(request.name, request.pose)
    return await _graph(hub)


@router.delete("/scene", status_code=204)
async def unload(hub: HubParam) -> None:
    """Unloads the room that was loaded from a file, so that sessions are recorded without one."""
    await hub.director.unload()

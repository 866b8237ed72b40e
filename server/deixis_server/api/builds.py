"""Routes that ask for an export, follow any build, and fetch its file."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Path, Request
from fastapi.responses import FileResponse
from pydantic import ConfigDict
from starlette.requests import ClientDisconnect

from deixis.errors import ConflictError
from deixis.fields import Frozen
from deixis.models import BuildStatus
from deixis_server.api.bodies import FILE_BODY
from deixis_server.api.hub import Hub, HubParam
from deixis_server.datasets import exports
from deixis_server.datasets.releases import recalls
from deixis_server.jobs.build_files import KEY_HEADER
from deixis_server.storage.builds import Build

router = APIRouter(prefix="/api/v1", tags=["Exports"])

BuildKey = Annotated[str, Header(alias=KEY_HEADER)]
FileName = Annotated[str, Path(pattern=r"^[^./\\:\x00][^/\\:\x00]*$", max_length=250)]


class NewExport(Frozen):
    model_config = ConfigDict(extra="forbid")

    format: str


def _current(hub: Hub, build_id: str) -> Build:
    build = hub.builds.get(build_id)
    if (build.kind, build.state) == ("export", "done"):
        session = hub.sessions.open(build.request["session_id"])
        return build if exports.is_current(build, session) else hub.builds.renew(build)
    return build


@router.get("/export-formats")
def list_formats() -> list[exports.Format]:
    return list(exports.FORMATS.values())


@router.post("/sessions/{session_id}/exports", status_code=202)
def export_session(hub: HubParam, session_id: str, request: NewExport) -> BuildStatus:
    """Have a complete session written in a format. The file is kept for a day."""
    order = exports.order(hub.database, session_id, request.format)
    # So that views are the same whichever worker renders them.
    order["settings"] = hub.settings.model_dump(include={"view_size", "view_fov_deg"})
    return BuildStatus(**vars(hub.builds.submit("export", order, [session_id])))


@router.get("/builds/{build_id}")
def get_build(hub: HubParam, build_id: str) -> BuildStatus:
    """How far an export, release or import has come. An outdated export is queued again."""
    return BuildStatus(**vars(_current(hub, build_id)))


@router.get("/builds/{build_id}/file", response_class=FileResponse)
def get_built_file(hub: HubParam, build_id: str) -> FileResponse:
    """Takes `Range`. The ETag is the file's SHA-256."""
    recalls.refuse_download(hub.sessions, build_id)
    build, path = hub.builds.file(_current(hub, build_id).id)
    # A renewed export has the same address, and a browser would else keep the old file.
    headers = {"ETag": f'"{build.sha256}"', "Cache-Control": "no-store"}
    return FileResponse(path, filename=path.name, headers=headers)


@router.delete("/builds/{build_id}", status_code=204)
def discard_export(hub: HubParam, build_id: str) -> None:
    """Cancel an export, or free the disk of its file."""
    if (build := hub.builds.get(build_id)).kind != "export":
        raise ConflictError(f"Only an export can be discarded, and this is the {build.kind}.")
    hub.builds.discard([build.id])


@router.get("/builds/{build_id}/input", response_class=FileResponse)
def get_build_input(hub: HubParam, build_id: str, key: BuildKey, path: str) -> FileResponse:
    """For the worker that runs the build."""
    return FileResponse(hub.builds.input_file(build_id, key, path))


@router.put("/builds/{build_id}/output/{name}", status_code=204, openapi_extra=FILE_BODY)
async def put_build_output(
    hub: HubParam, build_id: str, key: BuildKey, name: FileName, sha256: str, request: Request
) -> None:
    """From the worker that runs the build."""
    with suppress(ClientDisconnect):
        await hub.builds.receive_output(build_id, key, name, sha256, request.stream())

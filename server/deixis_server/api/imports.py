"""Routes that import files into sessions."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request
from starlette.requests import ClientDisconnect

from deixis.errors import BadInputError, UnavailableError
from deixis.fields import Frozen
from deixis.models import BuildStatus
from deixis_server.api.bodies import FILE_BODY
from deixis_server.api.hub import HubParam
from deixis_server.datasets.imports.request import NewImport
from deixis_server.datasets.imports.uploads import Uploads

log = logging.getLogger(__name__)

_TIDY_EVERY_S = 600


def _uploads(hub: HubParam) -> Uploads:
    return Uploads(hub.database, hub.settings.data_folder(), hub.builds.folder)


@asynccontextmanager
async def _tidying(app: FastAPI) -> AsyncIterator[None]:
    async def tidy(uploads: Uploads) -> None:
        while True:
            try:
                await asyncio.to_thread(uploads.discard_abandoned)
            except (OSError, UnavailableError) as error:
                log.warning("Abandoned uploads stay for now: %s", error)
            await asyncio.sleep(_TIDY_EVERY_S)

    task = asyncio.create_task(tidy(_uploads(app.state.hub)))
    yield
    task.cancel()


router = APIRouter(prefix="/api/v1", tags=["Imports"], lifespan=_tidying)


class BegunImport(Frozen):
    id: str


class ReceivedFile(Frozen):
    sha256: str


UploadsParam = Annotated[Uploads, Depends(_uploads)]


@router.post("/imports", status_code=201)
def begin_import(uploads: UploadsParam, request: NewImport) -> BegunImport:
    """Announces the files, of up to 50 GB each, and the session that they are for."""
    return BegunImport(id=uploads.begin(request))


@router.put("/imports/{import_id}/files/{number}", openapi_extra=FILE_BODY)
async def send_file(
    uploads: UploadsParam, import_id: str, number: int, request: Request
) -> ReceivedFile:
    """Uploads one file. Files are numbered from 0, in the order in which they were announced."""
    try:
        return ReceivedFile(sha256=await uploads.receive(import_id, number, request.stream()))
    except ClientDisconnect as error:
        raise BadInputError("The file was cut off. Send it again.") from error


@router.post("/imports/{import_id}/start", status_code=202)
def start_import(hub: HubParam, uploads: UploadsParam, import_id: str) -> BuildStatus:
    """Starts the import once all files are uploaded. The job's result says how each was placed."""
    order = uploads.order(import_id)
    uploads.hand_over(import_id)
    build = hub.builds.submit("import", order, [order["session_id"]], import_id)
    uploads.discard(import_id)
    return BuildStatus(**vars(build))


@router.delete("/imports/{import_id}", status_code=204)
def discard_import(uploads: UploadsParam, import_id: str) -> None:
    """Discards an import that has not started.

    The hub does so itself after an hour with no upload.
    """
    uploads.discard(import_id)

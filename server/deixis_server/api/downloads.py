"""Routes that hand a session's data to researchers."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import StreamingResponse

from deixis.errors import BadInputError
from deixis.hub_calls import REVISION_HEADER
from deixis.models import Transcript
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Paging
from deixis_server.api.parameters import Moment, file_reply, refuse_unknown_parameters
from deixis_server.api.queues import Queue
from deixis_server.api.shared_downloads import Download, Make, SharedDownloads
from deixis_server.formats.npz import selected_npz, several_npz
from deixis_server.formats.parquet import parquet, selected_parquet
from deixis_server.formats.session_zip.sync_plot import sync_plot
from deixis_server.formats.session_zip.writer import archive, session_stem, stream_stem
from deixis_server.formats.wav.writer import raw_wav, resampled_wav, wav
from deixis_server.scenes.targets.streams import is_derived
from deixis_server.session.resampling.selection import BoneSpace, Selection, select
from deixis_server.session.sync_report import SyncReport, sync_report
from deixis_server.storage import sessions

_ZIPS_AT_ONCE = 2


@asynccontextmanager
async def _queues(app: FastAPI) -> AsyncIterator[None]:
    app.state.downloads, app.state.zips = SharedDownloads(), Queue(_ZIPS_AT_ONCE)
    yield


router = APIRouter(
    prefix="/api/v1/sessions/{session_id}",
    tags=["Data"],
    dependencies=[Depends(refuse_unknown_parameters)],
    lifespan=_queues,
)

Rate = Annotated[
    str | None, Query(description="Resample to so many Hz from the session's zero: 60, 30000/1001")
]
Space = Annotated[Literal["mocap"] | None, Query(description="Transform it into the mocap frame")]
Bones = Annotated[BoneSpace | None, Query(description="By default, as received")]
Labels = Annotated[bool, Query(description="Give each sample's timecode")]
_BINARY = "application/octet-stream"
_file = partial(file_reply, response_class=StreamingResponse)


def _attachment(
    parts: Iterator[bytes] | AsyncIterator[bytes], name: str, media_type: str
) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(parts, media_type=media_type, headers=headers)


_Send = Callable[[Make, str], Awaitable[StreamingResponse]]


async def _sender(hub: HubParam, request: Request) -> AsyncIterator[_Send]:
    downloads: SharedDownloads = request.app.state.downloads

    async def send(make: Make, media_type: str) -> StreamingResponse:
        key = request.scope["path"], request.scope["query_string"]
        download = await stack.enter_async_context(downloads.reading(key, hub.scratch(), make))
        # We wait for the first part, so that an early failure is an error reply and not a cut-off
        # file.
        await download.has_more_than(0)
        reply = _attachment(download.parts(), download.name, media_type)
        if session_id := request.path_params.get("session_id"):
            revision = await to_thread.run_sync(get_revision, hub, session_id)
            reply.headers[REVISION_HEADER] = str(revision)
        return reply

    async with AsyncExitStack() as stack:
        yield send


async def _turn_for_a_zip(request: Request) -> AsyncIterator[None]:
    """A zip is streamed without a temporary file, so that it can be fetched from a full disk."""
    async with request.app.state.zips.turn():
        yield


Send = Annotated[_Send, Depends(_sender)]


def _rate_hz(rate: str | None) -> Fraction | None:
    if rate is not None and not re.fullmatch(r"\d{1,6}(\.\d{1,3}|/[1-9]\d{0,3})?", rate, re.ASCII):
        raise BadInputError(f"rate must be in Hz, as 60, 29.97 or 30000/1001, not {rate[:40]!r}.")
    return None if rate is None else Fraction(rate)


async def _selection(
    start: Moment = None,
    end: Moment = None,
    rate: Rate = None,
    space: Space = None,
    bones: Bones = None,
    timecode: Labels = False,
) -> Selection:
    return Selection(start, end, _rate_hz(rate), space, bones, timecode)


SelectionParam = Annotated[Selection, Depends(_selection)]


@router.get("/streams.npz", **_file(_BINARY))
async def get_all_npz(
    hub: HubParam, send: Send, session_id: str, start: Moment = None, end: Moment = None
) -> StreamingResponse:
    """Every recorded stream as it was received, with its arrays named `STREAM_ID/values`."""
    selection = Selection(start, end)

    def make(download: Download) -> tuple[str, Iterator[bytes]]:
        recording = hub.sessions.open(session_id).recording
        chosen = {
            each.id: download.watched(select(recording, each, selection))
            for each in recording.timeline.streams
        }
        return f"{session_stem(recording)}.npz", several_npz(chosen, download.scratch)

    return await send(make, _BINARY)


@router.get("/streams/{stream_id}.npz", **_file(_BINARY))
async def get_npz(
    hub: HubParam, send: Send, session_id: str, stream_id: str, selection: SelectionParam
) -> StreamingResponse:
    """Samples with start <= t < end, as `time_ns`, `frame`, `values` and the stream's extras."""

    def make(download: Download) -> tuple[str, Iterator[bytes]]:
        session = hub.sessions.open(session_id)
        recording = session.recording
        if is_derived(stream_id):
            selected = download.watched(session.scene.select(stream_id, selection))
            return f"{stream_id}.npz", selected_npz(selected, download.scratch)
        stream = recording.stream(stream_id)
        described = bool(selection.space or selection.bones or selection.rate_hz)
        selected = download.watched(select(recording, stream, selection))
        name = f"{stream_stem(session, stream)}.npz"
        return name, selected_npz(selected, download.scratch, described)

    return await send(make, _BINARY)


@router.get("/streams/{stream_id}.parquet", **_file(_BINARY))
async def get_parquet(
    hub: HubParam, send: Send, session_id: str, stream_id: str, selection: SelectionParam
) -> StreamingResponse:
    """A row per sample. For audio without parameters, the times of the samples in its WAV file."""

    def make(download: Download) -> tuple[str, Iterator[bytes]]:
        session = hub.sessions.open(session_id)
        recording = session.recording
        if is_derived(stream_id):
            selected = download.watched(session.scene.select(stream_id, selection))
            return f"{stream_id}.parquet", selected_parquet(selected, download.scratch)
        name = f"{stream_stem(session, stream := recording.stream(stream_id))}.parquet"
        if selection == Selection():
            return name, parquet(recording, stream, download.scratch)
        selected = download.watched(select(recording, stream, selection))
        return name, selected_parquet(selected, download.scratch)

    return await send(make, _BINARY)


@router.get("/streams/{stream_id}.wav", **_file("audio/wav"))
async def get_wav(
    hub: HubParam,
    send: Send,
    session_id: str,
    stream_id: str,
    start: Moment = None,
    end: Moment = None,
    rate: Rate = None,
    raw: Annotated[bool, Query(description="The samples as recorded, even if they drift")] = False,
) -> StreamingResponse:
    """An audio stream that keeps the session's time, with silence in its gaps."""
    window = Selection(start, end, _rate_hz(rate))
    if raw and window != Selection():
        raise BadInputError("raw takes no start, end or rate. For a part, ask for .npz.")

    def make(download: Download) -> tuple[str, Iterator[bytes]]:
        if window == Selection():
            session = hub.sessions.open_checked(session_id, stream_id)
        else:
            session = hub.sessions.open(session_id)
        recording, stream = session.recording, session.recording.stream(stream_id)
        name = f"{session_stem(recording)}-{stream_stem(session, stream)}.wav"
        if raw:
            return name, raw_wav(recording, stream, download.scratch)
        if window == Selection():
            return name, wav(recording, stream, download.scratch, download.watched)
        if window.rate_hz is None:
            raise BadInputError(
                "A window of a WAV file needs a rate. For raw samples, ask for .npz."
            )
        selected = download.watched(select(recording, stream, window))
        return name, resampled_wav(selected, recording.timeline.duration_ns, download.scratch)

    return await send(make, "audio/wav")


@router.get("/revision")
def get_revision(hub: HubParam, session_id: str) -> int:
    """The session's revision, which rises whenever samples, their times or their gaps change."""
    with hub.database.read() as tx:
        return sessions.get(tx, session_id).revision


@router.get("/sync")
def get_sync_report(hub: HubParam, session_id: str) -> SyncReport:
    """How each stream got its times: method, measured rate, drift, error bound and gaps."""
    return sync_report(hub.sessions.open(session_id).recording)


@router.get("/sync.svg", **_file("image/svg+xml"))
def get_sync_plot(hub: HubParam, session_id: str) -> Response:
    """The sync report as a picture."""
    return Response(sync_plot(hub.sessions.open(session_id).timeline), media_type="image/svg+xml")


@router.get("/transcript")
def get_transcript(hub: HubParam, session_id: str, page: Paging) -> Transcript:
    """Each utterance's current text, the recogniser's text, and every revision."""
    whole = hub.sessions.open(session_id).transcript
    return whole.model_copy(update={"segments": page.of(whole.segments)})


@router.get("/export.zip", dependencies=[Depends(_turn_for_a_zip)], **_file("application/zip"))
def get_archive(hub: HubParam, session_id: str) -> StreamingResponse:
    """The whole session: manifest, a Parquet file per stream, WAV files, transcript and scene."""
    session = hub.sessions.open_checked(session_id)
    parts = archive(session, hub.scratch())
    started = chain([next(parts)], parts)
    return _attachment(started, f"{session_stem(session.recording)}.zip", "application/zip")

"""Puts the routes together, and serves them."""

import asyncio
import gc
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from filelock import FileLock, Timeout
from starlette.requests import HTTPConnection

import deixis
from deixis import errors, wire
from deixis.fields import Frozen
from deixis.rig import Rig
from deixis_server.access.listening import check_tls, listen
from deixis_server.api import (
    builds,
    calibrations,
    downloads,
    game_seats,
    games,
    https,
    imports,
    label_studio,
    metrics,
    pages,
    participants,
    references,
    releases,
    review,
    scenes,
    sessions,
    sockets,
    tokens,
    views,
    words,
)
from deixis_server.api.access import require_access
from deixis_server.api.auditing import Auditing
from deixis_server.api.bodies import BoundedBodies
from deixis_server.api.connections import HttpConnection, SocketConnection
from deixis_server.api.hub import Hub
from deixis_server.api.queues import RouteQueues
from deixis_server.datasets.privacy import restore_record
from deixis_server.experiments.games.erasure import forget_releases
from deixis_server.jobs.child_process import end_children
from deixis_server.jobs.priority import use_one_heap
from deixis_server.session.review.precompute import Preparer
from deixis_server.session.sync.timeline_process import ASKED_NS
from deixis_server.settings import Settings
from deixis_server.storage import copies
from deixis_server.storage.database import Database
from deixis_server.storage.edit_conflicts import StaleEditError

_STATUS_CODES = {
    errors.BadInputError: 422,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
}


class Explanation(Frozen):
    detail: str


async def _note_arrival(connection: HTTPConnection) -> None:
    if connection.scope["type"] == "http":
        ASKED_NS.set(time.monotonic_ns())


def create_app(hub: Hub) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        hub.writer.start()
        hub.builds.start()
        recounting = asyncio.create_task(hub.recount_gaps())
        watching = asyncio.create_task(hub.keep_watch())
        with Preparer(hub.database, hub.sessions).running():
            yield
        recounting.cancel()
        watching.cancel()
        await asyncio.to_thread(hub.builds.close)
        await asyncio.to_thread(hub.writer.close)
        end_children()

    app = FastAPI(
        title="Deixis",
        version=deixis.__version__,
        summary='Record sessions and read them back. Errors are {"detail": "cause and cure"}.',
        lifespan=lifespan,
        openapi_url=None,
        responses={"4XX": {"model": Explanation, "description": "Refused"}},
    )
    app.state.hub = hub
    app.state.metrics = metrics.Metrics(hub)
    app.add_middleware(BoundedBodies)
    app.add_middleware(Auditing)

    @app.get("/health", tags=["Recording"])
    async def health() -> dict[str, str]:
        """Answers while the hub runs, and needs no token."""
        return {"status": "ok"}

    in_turn = [Depends(_note_arrival), Depends(RouteQueues())]
    for router in (
        sessions.router,
        calibrations.router,
        scenes.router,
        downloads.router,
        views.router,
        references.router,
        words.router,
        builds.router,
        review.router,
        participants.router,
        releases.router,
        imports.router,
        games.router,
        tokens.router,
        metrics.router,
    ):
        app.include_router(router, dependencies=[Depends(require_access), *in_turn])
    for router in (label_studio.router, game_seats.router, sockets.router, pages.router):
        app.include_router(router, dependencies=in_turn)

    @app.exception_handler(errors.DeixisError)
    async def explain(_request: Request, error: errors.DeixisError) -> JSONResponse:
        code = next((c for kind, c in _STATUS_CODES.items() if isinstance(error, kind)), 500)
        stale = {"current": error.current} if isinstance(error, StaleEditError) else {}
        return JSONResponse({"detail": str(error)} | stale, code)

    @app.exception_handler(RequestValidationError)
    async def explain_invalid(_request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": errors.describe_invalid(error.errors())}, 422)

    return app


@contextmanager
def open_hub(settings: Settings, rig: Rig) -> Iterator[tuple[Hub, socket.socket]]:
    """Takes the port and the data folder before it touches the database."""
    use_one_heap()
    check_tls(settings)
    with listen(settings.bind_host, settings.port) as listener:
        lock = FileLock(settings.data_folder() / "hub.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise errors.ConflictError(
                f"Another hub is using {settings.data}. Stop it, or choose another --data."
            ) from error
        # Sockets inherit this. Without it a pong can wait 40 ms behind an ack.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with closing(Database(settings.store_url())) as database:
                database.claim_for_hub(settings.data_folder())
                copies.settle_capture_id(database)
                restore_record.keep(database, settings, forget_releases)
                yield Hub(settings, database, rig), listener
        finally:
            lock.release()


def create_server(hub: Hub, before_shutdown: Callable[[], object]) -> uvicorn.Server:
    """`before_shutdown` runs on a thread while the hub still serves."""

    class Server(https.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await asyncio.to_thread(before_shutdown)
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(hub),
        http=HttpConnection,
        ws=SocketConnection,
        ws_max_size=wire.MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ssl_certfile=hub.settings.tls_cert,
        ssl_keyfile=hub.settings.tls_key,
        log_config=None,
        log_level="warning",
        access_log=False,  # The sign-in link holds the token.
        # Longer than clients keep an idle connection, or one could close just as it is reused.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    # Or every full collection would hold up all threads to go through what was imported.
    gc.freeze()
    return Server(config, hub.keyring.certificate)

"""The click study's web server. It faces the internet, so it has none of the hub's routes."""

import logging
import socket
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from deixis.errors import BadInputError, ConflictError, DeixisError, NotFoundError
from deixis_server.experiments.click_study.attention_checks import AttentionCheck
from deixis_server.experiments.click_study.links import Links
from deixis_server.experiments.click_study.study import ClickStudy
from deixis_server.experiments.user_files import encoded, read_picture
from deixis_server.settings import Settings

log = logging.getLogger(__name__)

Fraction = Annotated[float, Query(ge=0, le=1)]

_FILES = {"": "text/html", "page.js": "text/javascript", "page.css": "text/css"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_STATUS_CODES = {NotFoundError: 404, ConflictError: 409, BadInputError: 422}


def create_app(study: ClickStudy, completion_code: str) -> FastAPI:
    """Create the routes. None reads a request's body, so nobody can send a large one."""
    app, links = FastAPI(openapi_url=None, redirect_slashes=False), Links(study.folder)
    own = APIRouter(prefix="/p/{person}/{signature}", dependencies=[Depends(links.check)])

    @app.middleware("http")
    async def guard(request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await route(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(DeixisError)
    async def explain(_request: Request, error: DeixisError) -> Response:
        if code := _STATUS_CODES.get(type(error)):
            return PlainTextResponse(str(error), code)
        log.error("%s", error)  # The error is only logged, because it names files on this PC.
        return PlainTextResponse("The study's server has a fault. Try again in a minute.", 503)

    @app.get("/s/{signature}")
    def enter(signature: str, person: Annotated[str, Query(alias="PROLIFIC_PID")] = "") -> Response:
        links.check("", signature)
        if not person.strip() or "PROLIFIC_PID" in person:
            raise BadInputError("This link lacks your Prolific id. Open the study from Prolific.")
        return RedirectResponse(f"../{links.personal(person.strip())}", 303)

    @own.get("")
    def add_slash(signature: str) -> Response:
        return RedirectResponse(f"{signature}/", 303)

    @own.get("/state")
    def state(person: str) -> dict[str, Any]:
        if not (visit := study.visits.get(person)):
            return {"stage": "welcome", "total": study.most_stimuli}
        if not (shown := visit.current):
            return {"stage": "done", "code": completion_code}
        asked = (shown.background if isinstance(shown, AttentionCheck) else shown).question
        return {
            "stage": "clicking",
            "position": len(visit.clicks),
            "total": len(visit.stimuli),
            "said": shown.said if isinstance(shown, AttentionCheck) else asked.said,
            "history": ()
            if isinstance(shown, AttentionCheck)
            else asked.under(visit.seat.condition).history,
        }

    @own.post("/start")
    def start(person: str) -> dict[str, Any]:
        study.start(person, time.time())
        return state(person)

    @own.post("/clicks/{position}")
    def click(
        person: str,
        position: int,
        x: Fraction,
        y: Fraction,
        time_ms: Annotated[int, Query(ge=0, le=10**10)],
    ) -> dict[str, Any]:
        before = state(person)
        study.click(person, position, (x, y), time_ms, time.time())
        if (after := state(person))["stage"] == "done" != before["stage"]:
            standings = study.standings()
            counted = [*standings.values()].count("counted")
            told = "%s has finished, and is %s. %d of %d people count."
            log.info(told, person, standings[person], counted, study.people_needed)
        return after

    @own.get("/pictures/{position}")
    def picture(person: str, position: int) -> Response:
        visit = study.visits.get(person)
        if not (visit and position == len(visit.clicks) and (shown := visit.current)):
            raise NotFoundError("That picture is not the current one. Reload the page.")
        try:
            drawn = read_picture(
                (shown.background if isinstance(shown, AttentionCheck) else shown).question.picture
            )
        except DeixisError as error:
            raise DeixisError(error) from error
        if isinstance(shown, AttentionCheck):
            shown.draw_on(drawn)
        return Response(encoded(drawn), media_type="image/png")

    @own.get("/{name:path}")
    def page(name: str) -> Response:
        if name not in _FILES:
            raise NotFoundError("There is no such page.")
        content = Path(__file__).with_name(name or "page.html").read_bytes()
        return Response(content, media_type=_FILES[name])

    app.include_router(own)
    return app


def serve(
    study: ClickStudy, completion_code: str, listener: socket.socket, settings: Settings
) -> None:
    config = uvicorn.Config(
        create_app(study, completion_code),
        ws="none",
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        log_config=None,
        log_level="warning",
        access_log=False,  # An access log would hold people's links and addresses.
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])

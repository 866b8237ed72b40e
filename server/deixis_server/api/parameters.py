"""Parameters and reply types that several routes share."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.routing import APIRoute

from deixis.errors import BadInputError

Moment = Annotated[
    str | None, Query(description="Seconds since the session's start, or a timecode: 10:00:00:00")
]


async def refuse_unknown_parameters(request: Request) -> None:
    """If a misspelt window or camera were ignored, the caller would get other data unawares."""
    route: APIRoute = request.scope["route"]
    parts = (route.dependant, *route.dependant.dependencies)
    known = [each.name for part in parts for each in part.query_params]
    if unknown := sorted(request.query_params.keys() - set(known)):
        others = f"only {', '.join(known)}" if known else "nor any other"
        raise BadInputError(f"This route takes no {unknown[0]!r}, {others}.")


def file_reply(media_type: str, response_class: type[Response] = Response) -> dict[str, Any]:
    """The arguments of a route's decorator that document its reply as a file."""
    return {"response_class": response_class, "responses": {200: {"content": {media_type: {}}}}}

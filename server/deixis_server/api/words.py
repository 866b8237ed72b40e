"""Routes for timed words."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from deixis.models import Words
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Offset
from deixis_server.api.parameters import Moment, refuse_unknown_parameters
from deixis_server.session.words import words

router = APIRouter(prefix="/api/v1", tags=["Data"])


@router.get("/sessions/{session_id}/words", dependencies=[Depends(refuse_unknown_parameters)])
def list_words(
    hub: HubParam,
    session_id: str,
    start: Moment = None,
    end: Moment = None,
    speaker: Annotated[str | None, Query(description="A role or a pseudonym")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Offset = 0,
) -> Words:
    """Words that overlap the window, in spoken order, in seconds since the session's start."""
    page = slice(offset, offset + limit)
    return words(hub.sessions.open(session_id), start, end, speaker, page)

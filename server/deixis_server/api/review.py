"""Routes for the review and study pages."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from deixis.clocks import SECOND_NS
from deixis.fields import Label
from deixis_server.api.hub import Hub, HubParam
from deixis_server.api.parameters import Moment, file_reply
from deixis_server.scenes.rooms.outline import Outline
from deixis_server.session.model import Session
from deixis_server.session.resampling.window import instant_ns
from deixis_server.session.review import movement, overview, sound, study_plan, transcript
from deixis_server.session.review.search import Search, SearchResults
from deixis_server.storage.edit_conflicts import Edit

router = APIRouter(prefix="/api/v1", tags=["Review"])

Result = TypeVar("Result")
_SESSION = "/sessions/{session_id}/review"
_BYTES = "application/octet-stream"
_search_of = lru_cache(maxsize=1)(Search)


def _open(hub: Hub, session_id: str) -> Session:
    return hub.sessions.open_complete(session_id, "Review")


async def _in_turn(hub: Hub, session_id: str, read: Callable[[Session], Result]) -> Result:
    """Shares the views' limit on threads, so that reviewers cannot starve a recording."""
    return await to_thread.run_sync(lambda: read(_open(hub, session_id)), limiter=hub.casting)


@router.get(_SESSION)
def get_opening(hub: HubParam, session_id: str) -> overview.Opening:
    """A complete session's microphones, wearers, markers, gaps and timecode."""
    return overview.opening(_open(hub, session_id))


@router.get(f"{_SESSION}/talk", response_model=transcript.ReviewTranscript)
async def get_talk(hub: HubParam, session_id: str) -> Response:
    """The current text, with its word times and references, in seconds."""

    def read(session: Session) -> bytes:
        return session.derived(
            "talk.json", session.version, lambda: to_json(transcript.review_transcript(session))
        )

    return Response(await _in_turn(hub, session_id, read), media_type="application/json")


@router.get(f"{_SESSION}/instant")
def get_instant(hub: HubParam, session_id: str, at: Moment = None) -> float:
    """Converts a timecode to seconds since the session's start."""
    return instant_ns(_open(hub, session_id).timeline, at) / SECOND_NS


@router.get(_SESSION + "/sound/{number}", **file_reply(_BYTES))
async def get_sound(hub: HubParam, session_id: str, number: int) -> Response:
    """4 s of audio from second 4 x `number`: 24 kHz little-endian int16, not interleaved."""
    content = await _in_turn(hub, session_id, lambda found: sound.sound(found.recording, number))
    return Response(content, media_type=_BYTES)


@router.get(_SESSION + "/peaks/{number}", **file_reply(_BYTES))
async def get_peaks(hub: HubParam, session_id: str, number: int) -> Response:
    """20 s of waveform from second 20 x `number`. Each byte is 255 x the root of a 10 ms peak."""
    content = await _in_turn(hub, session_id, lambda found: sound.peaks(found, number))
    return Response(content, media_type=_BYTES)


@router.get(_SESSION + "/movement/{number}")
async def get_movement(hub: HubParam, session_id: str, number: int) -> movement.Movement:
    """Skeletons, moved objects and gaze in the 4 s from second 4 x `number`."""
    return await _in_turn(hub, session_id, lambda found: movement.movement(found.scene, number))


@router.get(f"{_SESSION}/outline")
async def get_outline(hub: HubParam, session_id: str, at: float = 0) -> Outline:
    """The room of that second as coloured boxes, for drawing."""
    return await _in_turn(hub, session_id, lambda found: movement.outline_at(found.scene, at))


@router.get("/search")
async def search(
    hub: HubParam,
    q: Annotated[Label, Query(description="Whole words, or a phrase")],
    among: Literal["words", "referents"] = "words",
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> SearchResults:
    """Where those words are said, or an object of that name or alias is referred to."""
    finder = _search_of(hub.database)
    find = finder.words if among == "words" else finder.referents
    return await to_thread.run_sync(find, q, limit, offset, limiter=hub.casting)


@router.get("/checklist")
def get_checklist(hub: HubParam) -> study_plan.Checklist:
    """Which of the study's planned sessions are recorded, and how many are missing."""
    return study_plan.checklist(hub.database)


@router.put("/checklist/plan", status_code=204)
def save_plan(hub: HubParam, plan: study_plan.NewPlan) -> None:
    study_plan.save_plan(hub.database, plan)


@router.delete("/checklist/plan", status_code=204)
def forget_plan(hub: HubParam, request: Edit | None = None) -> None:
    """Deletes the plan, so that the checklist is derived from the recorded sessions again."""
    study_plan.forget_plan(hub.database, request or Edit())

"""Routes behind a player's link to one seat at one game. The link is signed, and needs no token."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import FileResponse
from pydantic import Field

from deixis.errors import BadInputError, NotFoundError
from deixis.fields import Frozen, Text
from deixis_server.annotation.label_studio import links
from deixis_server.api import pages
from deixis_server.api.hub import Hub, HubParam
from deixis_server.experiments.games.engine import RuleError
from deixis_server.experiments.games.messages import Seat
from deixis_server.experiments.games.models import (
    MAX_CANDIDATES,
    ROLES,
    Choice,
    PlayerMove,
    RevisedChoice,
    Role,
)

if TYPE_CHECKING:
    from deixis_server.experiments.games.live_game import LiveGame

router = APIRouter(prefix="/play/{seat}", tags=["Games"])

_FILES = ("play.js", "play.css", "dom.js", "style.css", "icon.svg")


class PersonsMove(Frozen):
    after: int = Field(description="`moves` of the /sight reply that this move answers")
    text: Text = ""
    choice: Choice | None = None
    revisions: tuple[RevisedChoice, ...] = Field(default=(), max_length=MAX_CANDIDATES)


class SeatAtGame(NamedTuple):
    table: "LiveGame"
    role: Role


def link(hub: Hub, game_id: str, role: Role) -> str:
    name = f"{game_id}-{role}"
    return f"{hub.settings.public_url}/play/{name}-{links.sign(hub.database, f'/play/{name}')}/"


def _seated(hub: HubParam, seat: str) -> SeatAtGame:
    name, _, signature = seat.rpartition("-")
    game_id, _, named = name.partition("-")
    role = next((each for each in ROLES if each == named), None)
    if not (role and links.is_signed(hub.database, f"/play/{name}", signature)):
        raise HTTPException(401, "This link is cut short, or not this hub's. Ask for it again.")
    return SeatAtGame(hub.games.table(game_id), role)


Seated = Annotated[SeatAtGame, Depends(_seated)]


@router.get("/", include_in_schema=False, dependencies=[Depends(_seated)])
async def get_page() -> FileResponse:
    return await pages.asset("play.html")


@router.get("/assets/{name}", include_in_schema=False, dependencies=[Depends(_seated)])
async def get_asset(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFoundError(f"There is no asset {name!r}.")
    return await pages.asset(name)


@router.get("/sight")
def get_sight(seated: Seated) -> Seat:
    """The state of the game, as far as this player may know it."""
    return seated.table.seat(seated.role)


@router.get("/rounds/{number}.png", response_class=FileResponse)
def get_picture(seated: Seated, number: int) -> FileResponse:
    """This player's picture of a round that has begun, counted from 1."""
    return FileResponse(seated.table.picture(seated.role, number), media_type="image/png")


@router.post("/moves")
def make_move(seated: Seated, move: PersonsMove) -> Seat:
    """Send a description, answer or question as `text`, or else a `choice`.

    `revisions` change earlier choices.
    """
    table, role = seated
    made = PlayerMove(text=move.text.strip(), choice=move.choice, revisions=move.revisions)
    try:
        table.play(role, move.after, made)
    except RuleError as error:
        raise BadInputError(f"That move is not allowed: {error}.") from error
    return table.seat(role)

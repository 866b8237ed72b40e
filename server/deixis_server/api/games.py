"""Routes that open Director and Matcher games for people, and give their results."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse
from pydantic import Field
from starlette.background import BackgroundTask

from deixis.fields import Frozen, new_id
from deixis_server.api import game_seats
from deixis_server.api.hub import Hub, HubParam
from deixis_server.experiments.games import erasure
from deixis_server.experiments.games.messages import GameOptions, GameRequest, GameStatus
from deixis_server.experiments.games.models import Role

if TYPE_CHECKING:
    from deixis_server.experiments.games.live_game import LiveGame

router = APIRouter(prefix="/api/v1/games", tags=["Games"])


class ListedGame(GameStatus):
    links: dict[Role, str] = Field(
        description="One for each human player. It opens only their seat"
    )


class GameList(Frozen):
    total: int
    games: list[ListedGame]
    faults: list[str]


def _listed(hub: Hub, table: "LiveGame") -> ListedGame:
    standing = table.standing()
    links = {role: game_seats.link(hub, standing.id, role) for role in table.people}
    return ListedGame(**dict(standing), links=links)


@router.get("/offer")
def get_offer(hub: HubParam) -> GameOptions:
    """The options for a new game."""
    return hub.games.offer()


@router.post("", status_code=201)
def open_game(hub: HubParam, request: GameRequest) -> ListedGame:
    """Deal a game in which at least one player is a person."""
    return _listed(hub, hub.games.open(request, partial(erasure.is_erased, hub.database)))


@router.get("")
def list_games(
    hub: HubParam,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> GameList:
    """The games, newest first."""
    tables, faults = hub.games.tables()
    games = [_listed(hub, each) for each in tables[offset:][:limit]]
    return GameList(total=len(tables), games=games, faults=faults)


@router.get("/results.zip", response_class=FileResponse)
def get_results(hub: HubParam) -> FileResponse:
    """All games' results as a zip. Unzipped, it is a folder for `deixis game report`."""
    path = hub.scratch() / f"{new_id()}.partial"
    try:
        with path.open("wb") as file:
            hub.games.write_results(file)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    cleaning = BackgroundTask(path.unlink, missing_ok=True)
    return FileResponse(path, filename="games.zip", background=cleaning)


@router.delete("/{game_id}", status_code=204)
def delete_game(hub: HubParam, game_id: str) -> None:
    """Deletes a game with its pictures, its dialogue and the model's replies."""
    hub.games.delete(game_id)

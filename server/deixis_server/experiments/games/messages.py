"""The request and response models of the game routes. It imports no heavy library."""

from datetime import datetime

from pydantic import Field

from deixis.fields import Frozen, Name
from deixis_server.experiments.games.engine import PlayerView
from deixis_server.experiments.games.models import (
    DEFAULT_EFFORT,
    GIVEN,
    MAX_GAMES,
    PERSON,
    GameSetting,
    Protocol,
    Role,
    Rounds,
    TypedProtocol,
)


class GameOptions(Frozen):
    sets: dict[str, list[str]] = Field(description="Each with its sources of descriptions")
    players: list[str]
    protocols: list[Protocol]
    efforts: list[str]
    rounds: int


class GameRequest(Frozen):
    set: Name
    protocol: TypedProtocol
    descriptions: Name = GIVEN
    matcher: Name = PERSON
    director: Name = PERSON
    effort: Name = DEFAULT_EFFORT
    rounds: Rounds = 1
    board: int | None = Field(
        default=None,
        ge=1,
        le=MAX_GAMES,
        description="As the game of that number in a run of the same file. By default the next",
    )


class Seat(Frozen):
    sight: PlayerView
    is_held_up: bool = Field(description="The model cannot be reached now; the hub retries")
    right: int | None = Field(description="Correct selections in the last round, once it is over")


class GameStatus(Frozen):
    id: str
    setting: GameSetting
    board: int
    made_at: datetime
    awaiting: Role | None
    done: int
    of: int = Field(description="The number of targets in all rounds")
    right: int | None = Field(description="Correct selections in all rounds, once they are over")
    trouble: str

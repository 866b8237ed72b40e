"""The data classes of a game. Only its deal and moves are stored; all else is derived."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field

from deixis.fields import Frozen

Protocol = Literal["STATIC", "FULL", "PARTIAL", "NONE"]
Role = Literal["director", "matcher"]
# x1, y1, x2, y2, in fractions of a picture.
Place = tuple[float, float, float, float]

PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
ROLES: tuple[Role, ...] = get_args(Role)
PERSON = "person"
# The name of the source of descriptions that the Director gives during the game.
LIVE = "director"
TURNS = 10
MAX_CANDIDATES, MAX_ROUNDS, MAX_GAMES = 64, 20, 100_000
# The names of a set's own source of descriptions, and of a release's source with context.
GIVEN, WITH_CONTEXT = "given", "context"
DEFAULT_EFFORT = "default"


def _upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


TypedProtocol = Annotated[Protocol, BeforeValidator(_upper)]
Confidence = Annotated[float, Field(ge=0, le=100), BeforeValidator(_no_truth_value)]
Rounds = Annotated[int, Field(ge=1, le=MAX_ROUNDS)]
Number = Annotated[int, BeforeValidator(_no_truth_value)]


class GameSetting(Frozen):
    """One combination of an experiment's factors. Fields that its protocol ignores are empty."""

    set: str
    protocol: Protocol
    descriptions: str
    matcher: str
    effort: str = ""
    director: str


class BoardPicture(Frozen):
    """`picture` is the hash of a PNG. `places` has the box of each number, from number 1."""

    picture: str
    places: tuple[Place, ...]


class Round(Frozen):
    targets: tuple[str, ...]
    candidates: tuple[str, ...]
    views: dict[Role, BoardPicture]


class Deal(Frozen):
    """A game before its first move.

    `openings` has each target's first description, unless there is none or it is given live.
    `images` has each target's name in its set. For an object, that is the key of its reference.
    """

    id: str
    setting: GameSetting
    is_scene: bool
    turns: int
    rounds: tuple[Round, ...]
    images: dict[str, str]
    openings: dict[str, str]
    authors: tuple[str, ...]


class Choice(Frozen):
    candidate: Number
    confidence: Confidence


class RevisedChoice(Choice):
    target: Number


class PlayerMove(Frozen):
    """One move. If both of a model's replies were unusable, `fault` says why."""

    text: str = ""
    choice: Choice | None = None
    revisions: tuple[RevisedChoice, ...] = ()
    fault: str = ""
    replies: tuple[str, ...] = ()
    wall_s: float | None = None


class Played(Frozen):
    deal: Deal
    moves: tuple[PlayerMove, ...]


class GameSelection(Frozen):
    """The result for one target.

    `selected` is None after a malformed reply. `earlier` has the selections that were revised.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    protocol: TypedProtocol
    target: str
    selected: str | None
    confidence: Confidence | None
    questions: Number = Field(ge=0, le=10**6)
    earlier: tuple[str, ...] = ()
    director_faults: int = Field(default=0, ge=0)
    set: str = ""
    descriptions: str = ""
    matcher: str = ""
    effort: str = ""
    director: str = ""
    game: str = ""
    image: str = ""
    round: int = Field(default=1, ge=1)

    @property
    def is_right(self) -> bool:
        return self.selected == self.target

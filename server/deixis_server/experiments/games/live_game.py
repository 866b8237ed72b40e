"""One game that a person plays on the hub. All its state is in one folder."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from deixis.errors import ConflictError, DeixisError, NotFoundError
from deixis.fields import Frozen
from deixis_server.experiments.games import results
from deixis_server.experiments.games.engine import Game
from deixis_server.experiments.games.experiment import Model
from deixis_server.experiments.games.messages import GameStatus, Seat
from deixis_server.experiments.games.models import PERSON, ROLES, Deal, Played, PlayerMove, Role
from deixis_server.experiments.games.players import next_move
from deixis_server.experiments.run_folders import Journal, read_plan

log = logging.getLogger(__name__)

DEALT = "deal.json"
_RETRY_S = 5


class Dealt(Frozen):
    """A stored deal. `release` is the hash of the release that it was dealt from, if any."""

    deal: Deal
    board: int
    made_at: datetime
    release: str = ""


class LiveGame:
    """A move is written to disk before anybody sees it, so a game survives a restart."""

    def __init__(self, folder: Path, find_model: Callable[[str], Model]) -> None:
        self.folder, self._find_model = folder, find_model
        self.dealt = read_plan(folder / DEALT, Dealt)
        self._journal = Journal(folder / "moves.jsonl", PlayerMove)
        self._game = Game(self.dealt.deal, self._journal.read())
        self._lock = threading.Lock()
        self._is_model_moving = self._is_closed = False
        self._error, self._retry_at_s = "", 0.0

    @property
    def people(self) -> list[Role]:
        return [each for each in ROLES if getattr(self.dealt.deal.setting, each) == PERSON]

    def seat(self, role: Role) -> Seat:
        """Return a player's view.

        A model moves only when this is called, so idle games are free.
        """
        with self._lock:
            game = self._game
            is_due = game.awaiting not in (None, *self.people) and not self._is_model_moving
            if is_due and time.monotonic() >= self._retry_at_s:
                self._is_model_moving = True
                threading.Thread(target=self._move_for_model, name="game", daemon=True).start()
            view = game.view_of(role)
            last = None if game.awaiting else game.selections()[-view.targets :]
            right = None if last is None else sum(each.is_right for each in last)
            return Seat(sight=view, is_held_up=bool(self._error), right=right)

    def play(self, role: Role, after: int, move: PlayerMove) -> None:
        """Make a move. `after` counts the moves that the player saw, to refuse a double click."""
        with self._lock:
            if (role, after) != (self._game.awaiting, len(self._game.moves)):
                raise ConflictError("It is not your turn, or the game has moved on. Look again.")
            self._add(move)

    def picture(self, role: Role, round_number: int) -> Path:
        with self._lock:
            begun = self._game.view_of(role).rounds
        if not 1 <= round_number <= len(begun):
            raise NotFoundError("That round has not begun.")
        return results.picture_path(self.folder, begun[round_number - 1].view.picture)

    def played(self) -> Played:
        with self._lock:
            return Played(deal=self._game.deal, moves=self._game.moves)

    def standing(self) -> GameStatus:
        with self._lock:
            game, deal = self._game, self._game.deal
            return GameStatus(
                id=deal.id,
                setting=deal.setting,
                board=self.dealt.board,
                made_at=self.dealt.made_at,
                awaiting=game.awaiting,
                done=len(game.dialogues) - bool(game.awaiting),
                of=sum(len(each.targets) for each in deal.rounds),
                right=None if game.awaiting else sum(e.is_right for e in game.selections()),
                trouble=self._error,
            )

    def close(self) -> None:
        """Close the game for deletion. Refused while a model replies, as that writes files."""
        with self._lock:
            if self._is_model_moving:
                raise ConflictError("The model is replying. Close the game's page, and try again.")
            self._is_closed, self._retry_at_s = True, float("inf")

    def _add(self, move: PlayerMove) -> None:
        if self._is_closed:
            raise NotFoundError("This game has been deleted.")
        self._game.check(move)
        self._journal.add(dated := move.model_copy(update={"wall_s": time.time()}))
        self._game.apply(dated)

    def _move_for_model(self) -> None:
        """Get the model's move. Nobody else can change the game during the model's turn."""
        trouble = ""
        try:
            name = getattr(self._game.deal.setting, str(self._game.awaiting))
            model = self._find_model(name)
            chat = model.connected(name, self.folder / "replies")
            move = next_move(self._game, chat, self.folder, model.max_tokens)
            with self._lock:
                self._add(move)
        except Exception as error:
            is_known = isinstance(error, DeixisError)
            trouble = str(error) if is_known else "The model's move failed. See the hub's log."
            if trouble != self._error:
                log.warning("Game %s waits: %s", self.folder.name, error, exc_info=not is_known)
        if not (self.folder / DEALT).exists():  # The game was erased while the model replied.
            shutil.rmtree(self.folder, ignore_errors=True)
        with self._lock:
            self._error, self._is_model_moving = trouble, False
            self._retry_at_s = time.monotonic() + _RETRY_S if trouble else 0

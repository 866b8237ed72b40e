"""The rules of the game. A player gets only a `PlayerView`, which names no image."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from deixis.errors import BadInputError
from deixis.fields import Frozen
from deixis_server.experiments.games.models import (
    LIVE,
    BoardPicture,
    Choice,
    Deal,
    GameSelection,
    PlayerMove,
    Protocol,
    RevisedChoice,
    Role,
)

MAX_CHARACTERS = 2000
_MOST_REVISIONS = 100


class RuleError(BadInputError):
    """The move is not allowed, and nothing has changed."""


class DialogueLine(Frozen):
    """One move as a player sees it. It is empty if the move was malformed or is hidden."""

    role: Role
    text: str = ""
    choice: Choice | None = None
    revisions: tuple[RevisedChoice, ...] = ()


class VisibleDialogue(Frozen):
    lines: tuple[DialogueLine, ...]
    choice: Choice | None


class SeenRound(Frozen):
    view: BoardPicture
    talks: tuple[VisibleDialogue, ...]


class PlayerView(Frozen):
    """What one player sees.

    The last of `talks` in the last round is the current dialogue. `moves` counts the moves so far.
    """

    role: Role
    protocol: Protocol
    is_scene: bool
    targets: int
    turns: int
    rounds: tuple[SeenRound, ...]
    awaiting: Role | None
    questions_left: int
    moves: int


@dataclass
class Dialogue:
    """The dialogue about one target in one round. `choices` has the selection and its revisions."""

    round: int
    number: int
    lines: list[DialogueLine] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    questions: int = 0
    faults: list[tuple[Role, PlayerMove]] = field(default_factory=list)


class Game:
    def __init__(self, deal: Deal, moves: Iterable[PlayerMove] = ()) -> None:
        self.deal, self._protocol = deal, deal.setting.protocol
        self.moves: list[PlayerMove] = []
        self.dialogues: list[Dialogue] = []
        self.awaiting: Role | None = None
        self._targets = len(deal.rounds[0].targets)
        self._begin_next()
        for move in moves:
            self.apply(move)

    @property
    def questions_left(self) -> int:
        """The number of questions left. The last turn is reserved for the selection."""
        asked = self.dialogues[-1].questions
        return 0 if self._protocol == "STATIC" else self.deal.turns - 1 - asked

    def check(self, move: PlayerMove) -> None:
        if not self.awaiting:
            raise RuleError("the game is over")
        if len(move.text) > MAX_CHARACTERS:
            raise RuleError(f"it is over {MAX_CHARACTERS} characters long")
        if move.fault:
            return
        if self.awaiting == "matcher":
            self._check_matchers(move)
        elif move.choice or move.revisions or not move.text:
            raise RuleError("the Director must say something, and selects nothing")
        elif self._protocol == "NONE" and move.text not in ("yes", "no"):
            raise RuleError("the answer must be yes or no, and nothing more")

    def _check_matchers(self, move: PlayerMove) -> None:
        now = self.dialogues[-1]
        if (move.text and move.choice) or not (move.text or move.choice or move.revisions):
            raise RuleError("a move is either a question or a selection")
        if move.text and not self.questions_left:
            raise RuleError("no question is allowed now, so a candidate must be selected")
        count = len(self.deal.rounds[now.round].candidates)
        for choice in filter(None, (move.choice, *move.revisions)):
            if not 1 <= choice.candidate <= count:
                raise RuleError(f"the candidates are numbered from 1 to {count}")
        selected = {e.number + 1: e for e in self.dialogues if e.round == now.round and e.choices}
        revised = [each.target for each in move.revisions]
        if len(set(revised)) < len(revised) or not set(revised) <= set(selected):
            raise RuleError("only this round's earlier selections can be revised, each once a move")
        if any(len(selected[each].choices) > _MOST_REVISIONS for each in revised):
            raise RuleError(f"a selection can be revised {_MOST_REVISIONS} times")

    def apply(self, move: PlayerMove) -> None:
        self.check(move)
        role, now = self.awaiting, self.dialogues[-1]
        assert role
        self.moves.append(move)
        if move.fault:
            now.faults.append((role, move))
            move = PlayerMove()
        now.lines.append(
            DialogueLine(role=role, text=move.text, choice=move.choice, revisions=move.revisions)
        )
        for each in move.revisions:
            earlier = self.dialogues[now.round * self._targets + each.target - 1]
            earlier.choices.append(Choice(candidate=each.candidate, confidence=each.confidence))
        if role == "director":
            self.awaiting = "matcher"
        elif move.text:
            now.questions += 1
            self.awaiting = "director"
        elif move.choice or not move.revisions:
            now.choices += [move.choice] if move.choice else []
            self._begin_next()

    def _begin_next(self) -> None:
        index, number = divmod(len(self.dialogues), self._targets)
        if index == len(self.deal.rounds):
            self.awaiting = None
            return
        self.dialogues.append(dialogue := Dialogue(index, number))
        if opening := self.deal.openings.get(self.deal.rounds[index].targets[number]):
            dialogue.lines.append(DialogueLine(role="director", text=opening))
        self.awaiting = "director" if self.deal.setting.descriptions == LIVE else "matcher"

    def view_of(self, role: Role) -> PlayerView:
        def visible(dialogue: Dialogue) -> VisibleDialogue:
            if role == "matcher":
                last = dialogue.choices[-1] if dialogue.choices else None
                return VisibleDialogue(lines=dialogue.lines, choice=last)
            lines = [e for e in dialogue.lines if e.text or e.role == "director"]
            return VisibleDialogue(
                lines=[DialogueLine(role=e.role, text=e.text) for e in lines], choice=None
            )

        begun = self.deal.rounds[: self.dialogues[-1].round + 1]
        return PlayerView(
            role=role,
            protocol=self._protocol,
            is_scene=self.deal.is_scene,
            targets=self._targets,
            turns=self.deal.turns,
            rounds=[
                SeenRound(
                    view=each.views[role],
                    talks=[visible(e) for e in self.dialogues if e.round == index],
                )
                for index, each in enumerate(begun)
            ],
            awaiting=self.awaiting,
            questions_left=self.questions_left,
            moves=len(self.moves),
        )

    def selections(self) -> list[GameSelection]:
        """Return the selections of finished rounds. Until a round ends, they can be revised."""
        over = self.dialogues[-1].round + (not self.awaiting)
        return [self._selection(each) for each in self.dialogues if each.round < over]

    def _selection(self, dialogue: Dialogue) -> GameSelection:
        own = self.deal.rounds[dialogue.round]
        chosen = [own.candidates[each.candidate - 1] for each in dialogue.choices]
        return GameSelection(
            **dict(self.deal.setting),
            game=self.deal.id,
            image=self.deal.images[own.targets[dialogue.number]],
            round=dialogue.round + 1,
            target=own.targets[dialogue.number],
            selected=chosen[-1] if chosen else None,
            confidence=dialogue.choices[-1].confidence if chosen else None,
            questions=dialogue.questions,
            earlier=chosen[:-1],
            director_faults=sum(role == "director" for role, _ in dialogue.faults),
        )

"""Asks a model for its next move. Its reply is parsed strictly, without guessing."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deixis.errors import describe_invalid
from deixis.fields import Frozen
from deixis_server.annotation.language_models.client import Chat, exchange
from deixis_server.annotation.language_models.replies import BadReplyError, json_objects
from deixis_server.experiments.games import prompts
from deixis_server.experiments.games.engine import Game, RuleError
from deixis_server.experiments.games.models import (
    Choice,
    Confidence,
    Number,
    PlayerMove,
    RevisedChoice,
)
from deixis_server.experiments.games.results import picture_path

_AROUND = " \n*_`\"'.!\u201c\u201d"


class _PlayerReply(Frozen):
    question: str | None = None
    candidate: Number | None = None
    confidence: Confidence | None = None
    revisions: tuple[RevisedChoice, ...] | None = None


def next_move(game: Game, model: Chat, folder: Path, max_tokens: int) -> PlayerMove:
    """Get a model's move. A malformed or illegal reply is retried once, and is then a fault.

    If the endpoint refuses the prompt, that is not the player's fault, and BadReplyError is raised.
    """
    assert game.awaiting
    view = game.view_of(game.awaiting)
    options: dict[str, Any] = {"max_tokens": max_tokens}
    if view.role == "matcher" and (effort := game.deal.setting.effort):
        options["reasoning_effort"] = effort

    def png(name: str) -> bytes:
        return picture_path(folder, name).read_bytes()

    def parse(answer: str) -> PlayerMove:
        move = _matchers(answer) if view.role == "matcher" else _directors(answer, game)
        try:
            game.check(move)
        except RuleError as error:
            raise BadReplyError(str(error)) from error
        return move

    made = exchange(model, prompts.messages(view, png), parse, **options)
    if len(made.replies) < len(made.asked):
        raise BadReplyError(made.fault)
    move = made.parsed or PlayerMove(fault=made.fault)
    return move.model_copy(update={"replies": tuple(each.text for each in made.replies)})


def _directors(answer: str, game: Game) -> PlayerMove:
    is_binary = game.deal.setting.protocol == "NONE"
    return PlayerMove(text=answer.strip(_AROUND).lower() if is_binary else answer)


def _matchers(answer: str) -> PlayerMove:
    """Parse a Matcher's reply. Of several JSON objects the last counts, as drafts come first."""
    if not (found := [e for e in json_objects(answer) if e.keys() & {"question", "candidate"}]):
        raise BadReplyError('it holds no JSON object with "question" or "candidate"')
    if "target" in found[-1] and '"revisions"' in answer and "revisions" not in found[-1]:
        # The object is a revision inside a reply that did not parse.
        raise BadReplyError("its JSON is broken")
    try:
        said = _PlayerReply.model_validate(found[-1])
    except ValidationError as error:
        raise BadReplyError(describe_invalid(error.errors()[:3])) from error
    text, choice = (said.question or "").strip(), None
    if said.candidate is not None:
        if said.confidence is None:
            raise BadReplyError("a selection needs a confidence from 0 to 100")
        choice = Choice(candidate=said.candidate, confidence=said.confidence)
    elif not text:
        raise BadReplyError("it has neither a question nor a selection")
    return PlayerMove(text=text, choice=choice, revisions=said.revisions or ())

"""The moves that a game allows, and the parsing of a model's reply."""

import json

import pytest

from deixis_server.annotation.language_models.client import LanguageModel
from deixis_server.experiments.games.dealing import Dealer
from deixis_server.experiments.games.engine import Game, RuleError
from deixis_server.experiments.games.experiment import SetPlan, setting
from deixis_server.experiments.games.models import Choice, PlayerMove, RevisedChoice
from deixis_server.experiments.games.players import next_move
from tests.support.endpoints import completion, parts

ASK, SELECT = PlayerMove(text="Is it tall?"), PlayerMove(choice=Choice(candidate=1, confidence=50))
GOOD = '{"candidate": 2, "confidence": 70}'


@pytest.fixture
def begin(tmp_path):
    def new(protocol, rounds=1):
        own = setting("t", protocol, "given", "m", "default", "d")
        dealer = Dealer(SetPlan(figures=4, targets=2, distractors=1), [own], 0, tmp_path)
        return Game(dealer.deal(own, 1, rounds, 10))

    return new


@pytest.fixture
def reply(endpoint, tmp_path):
    def move(game, *script):
        endpoint.says(*script)
        model = LanguageModel(endpoint.url, "m", tmp_path / "replies")
        game.apply(made := next_move(game, model, tmp_path, 50))
        return made

    return move


def revision(target, candidate=2):
    return PlayerMove(revisions=[RevisedChoice(target=target, candidate=candidate, confidence=10)])


def test_each_protocol_opens_with_what_it_should(begin):
    def opening(protocol):
        return [each.text for each in begin(protocol).view_of("matcher").rounds[0].talks[0].lines]

    (whole,), (hint,) = opening("FULL"), opening("PARTIAL")
    assert (opening("STATIC"), opening("NONE")) == ([whole], [])
    assert hint in whole.removeprefix("The figure is ").rstrip(".").split("; ")


def test_static_has_no_questions(begin):
    with pytest.raises(RuleError, match="no question"):
        begin("STATIC").apply(ASK)


def test_none_has_only_yes_and_no(begin, reply):
    (game := begin("NONE")).apply(ASK)
    with pytest.raises(RuleError, match="yes or no"):
        game.apply(PlayerMove(text="yes, the tall one"))
    assert reply(game, "Yes, and it is the tall one.").fault
    assert "tall one" not in game.view_of("matcher").model_dump_json()
    game.apply(PlayerMove(text="Is it wide?"))
    assert reply(game, "<think>Hm, yes?</think> No.").text == "no"


def test_the_tenth_turn_must_select(begin, reply, endpoint):
    game = begin("FULL")
    for _ in range(9):
        game.apply(ASK)
        game.apply(PlayerMove(text="Quite."))
    assert "no question" in reply(game, '{"question": "Sure?"}').fault
    assert parts(endpoint.requests[0].body, "text")[-1].endswith("Select a candidate now.")
    assert game.questions_left == 9
    game.apply(SELECT)
    first = game.selections()[0]
    assert (first.questions, first.selected, first.confidence) == (9, None, None)
    with pytest.raises(RuleError, match="over"):
        game.apply(SELECT)


def test_only_this_rounds_selections_can_be_revised(begin):
    (game := begin("STATIC", rounds=2)).apply(SELECT)
    for wrong in (revision(2), revision(0), revision(1, 4)):
        with pytest.raises(RuleError):
            game.apply(wrong)
    game.apply(revision(1))
    game.apply(SELECT)
    with pytest.raises(RuleError, match="this round"):
        game.apply(revision(1))
    first, candidates = game.selections()[0], game.deal.rounds[0].candidates
    assert (*first.earlier, first.selected, first.confidence) == (*candidates[:2], 10)


def test_a_sight_has_no_names_and_nothing_of_the_other_player(begin):
    (game := begin("FULL", rounds=2)).apply(SELECT)
    views = game.deal.rounds[0].views
    for role, other in (("matcher", "director"), ("director", "matcher")):
        seen = game.view_of(role).model_dump_json()
        assert views[role].picture in seen
        assert not any(each in seen for each in (views[other].picture, "tangram", ".png"))
        assert len(game.view_of(role).rounds) == 1
    assert "candidate" not in game.view_of("director").model_dump_json()


@pytest.mark.parametrize(
    "said",
    [
        "Candidate 2, 70% sure.",
        '{"candidate": 2}',
        '{"candidate": 4, "confidence": 70}',
        '{"candidate": 0, "confidence": 70}',
        '{"candidate": true, "confidence": 70}',
        '{"candidate": 1.5, "confidence": 70}',
        '{"candidate": 2, "confidence": 101}',
        '{"candidate": 2, "confidence": NaN}',
        '{"candidate": 2, "confidence": 70, "question": "Or 3?"}',
        '{"question": " "}',
        '{"candidate": 2, "revisions": [{"target": 1, "candidate": 3, "confidence": 5}',
        completion(GOOD, "length"),
    ],
)
def test_a_malformed_reply_is_asked_for_once_more_and_never_guessed(begin, reply, endpoint, said):
    game = begin("FULL")
    assert reply(game, said).fault
    assert len(endpoint.requests) == 2
    assert len(reply(game, said, GOOD).replies) == 2
    assert [each.confidence for each in game.selections()] == [None, 70]


def test_the_last_object_of_a_reply_counts(begin, reply):
    draft = json.dumps({"candidate": 1, "confidence": 5})
    assert reply(begin("FULL"), f"Maybe {draft}. No: {GOOD}").choice.candidate == 2

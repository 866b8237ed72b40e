"""Deals a game for the hub in a child process, at low priority.

Reading a release and drawing its objects takes seconds, which would delay recording in the hub's
own process.
"""

from datetime import UTC, datetime
from pathlib import Path

from deixis.fields import Frozen
from deixis_server.experiments.games.erasure import release_digest
from deixis_server.experiments.games.experiment import SetPlan
from deixis_server.experiments.games.live_game import DEALT, Dealt
from deixis_server.experiments.games.models import GameSetting
from deixis_server.experiments.run_folders import save
from deixis_server.jobs.child_process import run_in_child


class DealOrder(Frozen):
    plan: SetPlan
    setting: GameSetting
    beside: list[GameSetting]
    seed: int
    board: int
    rounds: int
    turns: int
    folder: Path


def deal(order: DealOrder) -> None:
    run_in_child("Dealing", _deal, order)


def _deal(order: DealOrder) -> None:
    from deixis_server.experiments.games.dealing import Dealer

    dealer = Dealer(order.plan, [order.setting], order.seed, order.folder, beside=order.beside)
    made = dealer.deal(order.setting, order.board, order.rounds, order.turns)
    named = made.model_copy(update={"id": order.folder.name})
    release = release_digest(order.plan.path)
    dealt = Dealt(deal=named, board=order.board, made_at=datetime.now(UTC), release=release)
    save(order.folder / DEALT, dealt.model_dump_json())

"""Deals a game for the hub in a process of its own, at low priority.

Reading a release and drawing its objects takes seconds of the interpreter that capture needs.
"""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from deixis.errors import BadInputError, DeixisError, UnavailableError
from deixis.fields import Frozen
from deixis_server.experiments.folders import save
from deixis_server.games.erasing import release_digest
from deixis_server.games.experiment import SetPlan
from deixis_server.games.nouns import Setting
from deixis_server.games.tables import DEALT, Dealt
from deixis_server.priority import LOW_PRIORITY_FLAGS, lower_own_priority


class Order(Frozen):
    plan: SetPlan
    setting: Setting
    beside: list[Setting]
    seed: int
    board: int
    rounds: int
    turns: int
    folder: Path


def deal(order: Order) -> None:
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=order.model_dump_json().encode(),
        stdout=subprocess.PIPE,
        creationflags=LOW_PRIORITY_FLAGS,
        check=False,
    )
    if done.stdout:
        raise BadInputError(done.stdout.decode())
    if done.returncode:
        raise UnavailableError(
            f"Dealing ended with code {done.returncode}. The hub's log says why, unless its PC is "
            "out of memory."
        )


def main() -> None:
    lower_own_priority()
    from deixis_server.games.dealing import Dealer

    order = Order.model_validate_json(sys.stdin.buffer.read())
    try:
        dealer = Dealer(order.plan, [order.setting], order.seed, order.folder, beside=order.beside)
        made = dealer.deal(order.setting, order.board, order.rounds, order.turns)
        named = made.model_copy(update={"id": order.folder.name})
        release = release_digest(order.plan.path)
        dealt = Dealt(deal=named, board=order.board, made_at=datetime.now(UTC), release=release)
        save(order.folder / DEALT, dealt.model_dump_json())
    except DeixisError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))


if __name__ == "__main__":
    main()

"""Plays an experiment's games in parallel. An interrupted game is replayed from the cache."""

import threading
from collections import Counter
from pathlib import Path
from typing import Any

from deixis.errors import BadInputError
from deixis.fields import Frozen
from deixis_server.annotation.language_models.cache import ReplyCache
from deixis_server.annotation.language_models.replies import BadReplyError
from deixis_server.experiments.games import results
from deixis_server.experiments.games.dealing import Dealer
from deixis_server.experiments.games.engine import Game
from deixis_server.experiments.games.experiment import Experiment, HumanBaseline
from deixis_server.experiments.games.models import LIVE, MAX_GAMES, GameSetting, Played
from deixis_server.experiments.games.players import next_move
from deixis_server.experiments.games.results import NOTES, PLAN
from deixis_server.experiments.parallel import Progress, run_all
from deixis_server.experiments.run_folders import claimed, read_plan, save, save_json


class GamePlan(Frozen):
    """What the stored games depend on. A resumed run may add players, sets, protocols and games."""

    seed: int
    turns: int
    rounds: int
    models: dict[str, str]
    digests: dict[str, str]


class Notes(Frozen):
    """A run's summary, which its report shows."""

    baselines: dict[str, HumanBaseline]
    tokens: dict[str, dict[str, int]]
    unplayed: int


class GameRun:
    def __init__(self, experiment: Experiment, folder: Path, progress: Progress) -> None:
        self._experiment, self._folder, self._rounds = experiment, folder, max(experiment.rounds)
        if not (settings := list(experiment.settings())):
            raise BadInputError("PARTIAL needs descriptions that are split. Choose stored ones.")
        self.dealers = {
            name: Dealer(
                plan, [e for e in settings if e.set == name], experiment.seed, folder, progress
            )
            for name, plan in experiment.sets.items()
        }
        counts = {each: self.dealers[each.set].games(experiment.games) for each in settings}
        if (total := sum(counts.values())) > MAX_GAMES:
            raise BadInputError(
                f"That is {total} games, of at most {MAX_GAMES}. Use fewer settings."
            )
        # Games are ordered by number, so that an interrupted run has about equally many of every
        # setting.
        wanted = ((each, n) for each, count in counts.items() for n in range(1, count + 1))
        self._wanted = sorted(wanted, key=lambda each: each[1])
        self._journal = results.journal(folder)
        self._digests = {n: d for each in self.dealers.values() for n, d in each.digests().items()}

    def _left(self) -> list[tuple[GameSetting, int]]:
        done = {(each.deal.setting, each.deal.id) for each in self._journal.read()}
        return [each for each in self._wanted if (each[0], str(each[1])) not in done]

    def estimate(self) -> dict[str, Any]:
        """Estimate the fewest and the most model calls, without retries of malformed replies."""
        least, most, left = Counter[str](), Counter[str](), self._left()
        for setting, _ in left:
            targets = self.dealers[setting.set].targets * self._rounds
            questions = 0 if setting.protocol == "STATIC" else self._experiment.turns - 1
            calls = (setting.matcher, 1), (setting.director, setting.descriptions == LIVE)
            for name, certain in (each for each in calls if each[0]):
                least[name] += targets * certain
                most[name] += targets * (certain + questions)
        calls_by_model = {name: [least[name], most[name]] for name in most}
        return {"games": len(self._wanted), "left": len(left), "calls": calls_by_model}

    def play(self, parallel: int, progress: Progress) -> list[str]:
        """Play the remaining games. Return a cause for each game whose prompt was refused."""
        experiment, stopping, refusals = self._experiment, threading.Event(), []
        used = {name for each, _ in self._wanted for name in (each.matcher, each.director) if name}
        models = {n: experiment.models[n].connected(n, self._folder / "replies") for n in used}

        def work(step: tuple[GameSetting, int]) -> None:
            setting = step[0]
            game = Game(self.dealers[setting.set].deal(*step, self._rounds, experiment.turns))
            while game.awaiting and not stopping.is_set():
                name = getattr(setting, game.awaiting)
                max_tokens = experiment.models[name].max_tokens
                try:
                    game.apply(next_move(game, models[name], self._folder, max_tokens))
                except BadReplyError as refusal:
                    refusals.append(f"for {name}, {refusal}")
                    return
            if not game.awaiting:
                self._journal.add(Played(deal=game.deal, moves=game.moves))

        with claimed(self._folder / PLAN, self._plan(used), self._journal):
            left = self._left()
            try:
                run_all(work, left, parallel, progress, len(self._wanted) - len(left), stopping)
            finally:
                self._conclude()
        return refusals

    def _plan(self, used: set[str]) -> GamePlan:
        experiment = self._experiment
        models = {
            name: f"{own.model}, max_tokens {own.max_tokens}"
            for name, own in experiment.models.items()
            if name in used
        }
        digests = self._digests
        if (self._folder / PLAN).exists() and self._journal.read():
            before = read_plan(self._folder / PLAN, GamePlan)
            models, digests = before.models | models, before.digests | digests
        sizes = {"seed": experiment.seed, "turns": experiment.turns, "rounds": self._rounds}
        return GamePlan(**sizes, models=models, digests=digests)

    def _conclude(self) -> None:
        games = (Game(each.deal, each.moves) for each in self._journal.read())
        save(self._folder / results.SELECTIONS, results.selection_lines(games))
        notes = Notes(
            baselines={name: e.human for name, e in self._experiment.sets.items() if e.human},
            tokens=ReplyCache(self._folder / "replies").usage(),
            unplayed=len(self._left()),
        )
        save_json(self._folder / NOTES, notes.model_dump())


def read_notes(folder: Path) -> Notes | None:
    return read_plan(folder / NOTES, Notes) if (folder / NOTES).exists() else None

"""Hosts the games that people play on the hub: offers, starts, lists and exports them."""

import shutil
import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from deixis.errors import BadInputError, ConflictError, DeixisError, NotFoundError
from deixis.fields import new_id
from deixis_server.experiments.games import dealing_process, results
from deixis_server.experiments.games.engine import Game
from deixis_server.experiments.games.erasure import release_digest
from deixis_server.experiments.games.experiment import Experiment, Model, read_experiment, setting
from deixis_server.experiments.games.live_game import DEALT, LiveGame
from deixis_server.experiments.games.material.sets import is_release
from deixis_server.experiments.games.messages import GameOptions, GameRequest
from deixis_server.experiments.games.models import DEFAULT_EFFORT, GIVEN, LIVE, PERSON, WITH_CONTEXT
from deixis_server.settings import Settings


class Host:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, settings.data_folder() / results.GAMES_FOLDER
        self._tables: dict[str, LiveGame] = {}
        self._loading, self._dealing = threading.Lock(), threading.Lock()

    def _experiment(self) -> Experiment:
        """The file is read each time, so that a change needs no restart of a recording hub."""
        if self._settings.games:
            return read_experiment(self._settings.games)
        name = self._settings.llm_url and self._settings.llm_model
        return Experiment(models={name: Model(model=name)} if name else {})

    def _model(self, name: str) -> Model:
        if name not in (models := self._experiment().models):
            raise BadInputError(f"There is no model {name!r}. Add it to the file DEIXIS_GAMES.")
        return models[name]

    def offer(self) -> GameOptions:
        experiment, sets = self._experiment(), {}
        for name, plan in experiment.sets.items():
            own = [WITH_CONTEXT] if plan.path and is_release(plan.path) else []
            sets[name] = list(dict.fromkeys([GIVEN, *own, *plan.descriptions, LIVE]))
        return GameOptions(
            sets=sets,
            players=[PERSON, *experiment.models],
            protocols=experiment.protocols,
            efforts=experiment.efforts,
            rounds=max(experiment.rounds),
        )

    def open(
        self, asked: GameRequest, is_erased: Callable[[str], bool] = lambda _: False
    ) -> LiveGame:
        """Deal a new game. `is_erased` tells from a release's hash whether it was erased."""
        experiment = self._experiment()
        if asked.set not in experiment.sets:
            raise BadInputError(f"The set must be one of {', '.join(experiment.sets)}.")
        effort = DEFAULT_EFFORT if asked.matcher == PERSON else asked.effort
        own = setting(
            asked.set, asked.protocol, asked.descriptions, asked.matcher, effort, asked.director
        )
        if PERSON not in (players := {own.matcher, own.director}):
            raise BadInputError(
                "No person would have a move to make. Let one be the Matcher, or the Director "
                "who describes or answers. Models play each other with `deixis game run`."
            )
        for name in players - {PERSON, ""}:
            # This reports a missing key before the game begins.
            self._model(name).connected(name, self._folder)
        # With these settings, people get the same boards as models do in a run of the same file.
        for_people = experiment.model_copy(update={"matchers": [PERSON], "directors": [PERSON]})
        with self._dealing:
            # Boards are counted per set and not per setting, so that a returning player gets a new
            # board in any role.
            used = (e.dealt.board for e in self.tables()[0] if e.dealt.deal.setting.set == own.set)
            board, folder = asked.board or 1 + max(used, default=0), self._folder / new_id()
            order = dealing_process.DealOrder(
                plan=experiment.sets[own.set],
                setting=own,
                beside=[e for e in for_people.settings() if e.set == own.set],
                seed=experiment.seed,
                board=board,
                rounds=asked.rounds,
                turns=experiment.turns,
                folder=folder,
            )
            try:
                dealing_process.deal(order)
                # This is checked after dealing, so that it also catches an erasure during the deal.
                if is_erased(release_digest(order.plan.path)):
                    raise ConflictError(
                        f"The set {own.set} is a release that holds an erased session. Delete "
                        f"{order.plan.path}, and make a new release."
                    )
            except DeixisError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return self.table(folder.name)

    def table(self, game_id: str) -> LiveGame:
        with self._loading:
            folder = self._folder / game_id
            if not (len(game_id) == 16 and game_id.isalnum() and (folder / DEALT).is_file()):
                self._tables.pop(game_id, None)
                raise NotFoundError("There is no such game. It may have been deleted.")
            if game_id not in self._tables:
                self._tables[game_id] = LiveGame(folder, self._model)
            return self._tables[game_id]

    def tables(self) -> tuple[list[LiveGame], list[str]]:
        """Return the games, newest first, and the errors of those that cannot be read."""
        found, faults = [], []
        for path in self._folder.glob(f"*/{DEALT}"):
            try:
                with suppress(NotFoundError):
                    found.append(self.table(path.parent.name))
            except DeixisError as error:
                faults.append(f"Game {path.parent.name} cannot be read: {error}")
        return sorted(found, key=lambda each: each.dealt.made_at, reverse=True), faults

    def delete(self, game_id: str) -> None:
        (table := self.table(game_id)).close()
        with self._loading:
            (table.folder / DEALT).unlink(missing_ok=True)
            self._tables.pop(game_id, None)
        shutil.rmtree(table.folder, ignore_errors=True)

    def write_results(self, file: IO[bytes]) -> None:
        """Write the results as a zip, with the same files as a run's folder."""
        tables, faults = self.tables()
        if faults:
            raise BadInputError(faults[0])
        played = [each.played() for each in reversed(tables)]
        pictures = {p.name: p for each in tables for p in each.folder.glob("pictures/*.png")}
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(results.GAMES, "".join(f"{e.model_dump_json()}\n" for e in played))
            lines = results.selection_lines(Game(each.deal, each.moves) for each in played)
            archive.writestr(results.SELECTIONS, lines)
            for name, path in pictures.items():
                archive.write(path, f"pictures/{name}")

"""Deals a game: chooses its targets, boards and first descriptions from a set and a seed."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from deixis.errors import BadInputError
from deixis_server.experiments.games.experiment import SetPlan
from deixis_server.experiments.games.material.descriptions import Description
from deixis_server.experiments.games.material.grids import Folder, Tangrams
from deixis_server.experiments.games.material.scenes import Scenes
from deixis_server.experiments.games.material.sets import ImageSet, is_release, sha256
from deixis_server.experiments.games.models import (
    LIVE,
    BoardPicture,
    Deal,
    GameSetting,
    Role,
    Round,
)
from deixis_server.experiments.games.results import picture_path
from deixis_server.experiments.parallel import Progress, quietly
from deixis_server.experiments.run_folders import save
from deixis_server.experiments.user_files import encoded


def open_set(path: Path, progress: Progress = quietly) -> ImageSet:
    return Scenes(path) if is_release(path) else Folder(path, progress)


def _sources_of(settings: Sequence[GameSetting]) -> dict[str, bool]:
    """Return the sources of descriptions that the settings use, and whether each needs hints."""
    return {
        source: any((e.protocol, e.descriptions) == ("PARTIAL", source) for e in settings)
        for source in dict.fromkeys(each.descriptions for each in settings)
        if source not in ("", LIVE)
    }


class Dealer:
    """Deals from one set.

    A game's number decides its board, so all settings get the same boards.
    """

    def __init__(
        self,
        plan: SetPlan,
        settings: Iterable[GameSetting],
        seed: int,
        folder: Path,
        progress: Progress = quietly,
        beside: Iterable[GameSetting] = (),
    ) -> None:
        """Targets also need descriptions for the settings `beside`, if the set has those."""
        self._plan, self._seed, self._folder = plan, seed, folder
        self._images = open_set(plan.path, progress) if plan.path else Tangrams(plan.figures, seed)
        self._targets = 1 if self._images.is_scene else plan.targets
        self._rounds = cache(self._lay_out)
        self._sources: dict[str, dict[str, list[Description]]] = {}
        settings = list(settings)
        self._name = settings[0].set
        needs = _sources_of(settings)
        for source, hints in needs.items():
            self._sources[source] = self._described(source, hints)
        for source, hints in _sources_of([*settings, *beside]).items():
            if needs.get(source) != hints:
                with suppress(BadInputError):
                    self._sources[source] = self._described(source, hints)
        self.pool = [e for e in self._images.ids if all(e in own for own in self._sources.values())]
        self.undescribed = len(self._images.ids) - len(self.pool)
        needed = self._targets + (0 if self._images.is_scene else plan.distractors)
        if len(self.pool) < self._targets or len(self._images.ids) < needed:
            raise BadInputError(
                f"The set {self._name} has {len(self._images.ids)} images, {len(self.pool)} of "
                f"them described, and a game needs {needed} and {self._targets}. Add some, or "
                "lower its targets and distractors."
            )

    def _described(self, source: str, needs_hints: bool) -> dict[str, list[Description]]:
        file = self._plan.descriptions.get(source)
        rows = (
            self._images.read_descriptions(file) if file else self._images.own_descriptions(source)
        )
        if rows is None:
            raise BadInputError(
                f"The set {self._name} has no descriptions {source!r}. Name their file in its "
                f'table, as in descriptions.{source} = "words.csv".'
            )
        if not (rows := [each for each in rows if each.least_informative or not needs_hints]):
            raise BadInputError(
                f"PARTIAL needs least informative attributes, and the descriptions {source!r} of "
                f"{self._name} have none. Add them with `deixis game split`."
            )
        by_image = defaultdict(list)
        for each in rows:
            by_image[each.image].append(each)
        return by_image

    def digests(self) -> dict[str, str]:
        facts = self._images.contents(), self._targets, self._plan.distractors
        pool = f"images of {self._name} that have every description and hint in use have"
        return {f"set {self._name}_sha256": sha256(facts), f"{pool}_sha256": sha256(self.pool)} | {
            f"descriptions {source} of {self._name}_sha256": sha256(
                [(e.description, e.least_informative) for image in self.pool for e in own[image]]
            )
            for source, own in self._sources.items()
        }

    @property
    def targets(self) -> int:
        return self._targets

    def games(self, wanted: int) -> int:
        """Return the number of games per setting. Each scene is played at most once."""
        count = self._plan.games or wanted
        return min(count, len(self.pool)) if self._images.is_scene else count

    def deal(self, setting: GameSetting, number: int, rounds: int, turns: int) -> Deal:
        images, laid = self._rounds(number, rounds)
        said = {}
        if source := self._sources.get(setting.descriptions):
            said = {t: self._rng(number, e).choice(source[e]) for t, e in images.items()}
        is_partial = setting.protocol == "PARTIAL"
        return Deal(
            id=str(number),
            setting=setting,
            is_scene=self._images.is_scene,
            turns=turns,
            rounds=laid,
            images=images,
            openings={
                t: e.least_informative if is_partial else e.description for t, e in said.items()
            },
            authors=sorted({each.author for each in said.values()} - {""}),
        )

    def _rng(self, *purpose: object) -> random.Random:
        return random.Random(repr((self._seed, self._name, *purpose)))

    def _lay_out(self, number: int, count: int) -> tuple[dict[str, str], list[Round]]:
        """Choose a game's images, and draw its boards.

        The two players' orders are independent. If they always differed, that would be a clue.
        """
        # Games go through the shuffled pool in turn, so that all images are targets about equally
        # often.
        lap, place = divmod(number - 1, len(self.pool) // self._targets)
        shuffled = self._rng("lap", lap).sample(self.pool, len(self.pool))
        chosen, rng = shuffled[place * self._targets :][: self._targets], self._rng(number)
        board, rounds = self._images.board(chosen, self._plan.distractors, rng), []
        for _ in range(count):
            orders: dict[Role, list[str]] = {
                "director": rng.sample(list(board.targets), len(board.targets)),
                "matcher": rng.sample(board.candidates, len(board.candidates)),
            }
            views = {}
            for role, order in orders.items():
                picture, places = board.draw(role, order)
                name = hashlib.sha256(png := encoded(picture)).hexdigest()
                save(picture_path(self._folder, name), png)
                views[role] = BoardPicture(picture=name, places=places)
            rounds.append(
                Round(targets=orders["director"], candidates=orders["matcher"], views=views)
            )
        return board.targets, rounds

"""What every set offers: its images' ids and descriptions, and a board for each game."""

import hashlib
import json
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from deixis_server.experiments.games.material.descriptions import Description, read_rows
from deixis_server.experiments.games.models import Place, Role

Drawn = tuple[Image.Image, list[Place]]


class Board(NamedTuple):
    """`targets` has, for each, the image whose description is of it.

    `draw` numbers the Director's targets or the Matcher's candidates in the order given.
    """

    targets: dict[str, str]
    candidates: list[str]
    draw: Callable[[Role, Sequence[str]], Drawn]


class ImageSet(ABC):
    ids: list[str]
    is_scene = False

    @abstractmethod
    def alone(self, image: str) -> Image.Image:
        """For whoever describes it."""

    @abstractmethod
    def own_descriptions(self, source: str) -> list[Description] | None:
        """None if the set comes with no such source."""

    @abstractmethod
    def board(self, targets: Sequence[str], distractors: int, chance: random.Random) -> Board: ...

    @abstractmethod
    def contents(self) -> Any:
        """All that its boards depend on, as JSON. It raises what would stop a game later."""

    def read_descriptions(self, path: Path) -> list[Description]:
        return read_rows(path, Description, "description", self.ids)


def is_release(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("annotations.json", "release.json"))


def sha256(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

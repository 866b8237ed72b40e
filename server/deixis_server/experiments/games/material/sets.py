"""The interface of every set of images: ids, descriptions, and a board for each game."""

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
    """`targets` maps each target to the image whose description applies to it.

    `draw` numbers the Director's targets or the Matcher's candidates in the given order.
    """

    targets: dict[str, str]
    candidates: list[str]
    draw: Callable[[Role, Sequence[str]], Drawn]


class ImageSet(ABC):
    ids: list[str]
    is_scene = False

    @abstractmethod
    def alone(self, image: str) -> Image.Image:
        """Return one image alone, for the model that describes it."""

    @abstractmethod
    def own_descriptions(self, source: str) -> list[Description] | None:
        """Return the set's own descriptions from a source, or None if it has no such source."""

    @abstractmethod
    def board(self, targets: Sequence[str], distractors: int, rng: random.Random) -> Board: ...

    @abstractmethod
    def contents(self) -> Any:
        """Return all that the boards depend on, as JSON. Raise if a game would fail later."""

    def read_descriptions(self, path: Path) -> list[Description]:
        return read_rows(path, Description, "description", self.ids)


def is_release(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("annotations.json", "release.json"))


def sha256(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

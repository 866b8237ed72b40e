"""The sets that are played on numbered grids: a folder of images, and the built-in tangrams."""

import hashlib
import math
import random
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, ImageOps

from deixis.errors import BadInputError, NotFoundError
from deixis_server.experiments.games.material import tangrams
from deixis_server.experiments.games.material.descriptions import Description
from deixis_server.experiments.games.material.sets import Board, Drawn, ImageSet
from deixis_server.experiments.games.models import GIVEN
from deixis_server.experiments.games.results import PLAN
from deixis_server.experiments.parallel import Progress, quietly
from deixis_server.experiments.user_files import read_picture

MAX_IMAGES = 10_000
CELL_PX, LABEL_PX, GAP_PX = 224, 28, 8

_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif"}
_ALONE_PX = 512


class _Gridded(ImageSet):
    def board(self, targets: Sequence[str], distractors: int, rng: random.Random) -> Board:
        others = rng.sample([each for each in self.ids if each not in targets], distractors)
        return Board(
            {e: e for e in targets}, [*targets, *others], lambda _, order: self._grid(order)
        )

    def _grid(self, order: Sequence[str]) -> Drawn:
        """Draw a grid. All cells have one size, so that an image's size gives no clue."""
        columns = math.ceil(math.sqrt(len(order)))
        across, down = CELL_PX + GAP_PX, CELL_PX + LABEL_PX + GAP_PX
        width, height = columns * across + GAP_PX, math.ceil(len(order) / columns) * down + GAP_PX
        pen = ImageDraw.Draw(grid := Image.new("RGB", (width, height), "#d5dbe4"))
        places, font = [], ImageFont.load_default(22)
        for index, image in enumerate(order):
            x, y = GAP_PX + index % columns * across, GAP_PX + index // columns * down
            cell = ImageOps.pad(self.alone(image), (CELL_PX, CELL_PX), color="white")
            grid.paste(cell, (x, y + LABEL_PX))
            pen.rectangle((x, y, x + CELL_PX - 1, y + LABEL_PX - 1), "#1b2330")
            pen.text((x + CELL_PX / 2, y + LABEL_PX / 2), str(index + 1), "white", font, "mm")
            x2, y2 = x + CELL_PX, y + LABEL_PX + CELL_PX
            places.append((x / width, y / height, x2 / width, y2 / height))
        return grid, places


class Tangrams(_Gridded):
    def __init__(self, count: int, seed: int) -> None:
        made = enumerate(tangrams.figures(count, seed), 1)
        self._figures = {f"tangram{number:03}.png": figure for number, figure in made}
        self.ids = list(self._figures)

    def alone(self, image: str) -> Image.Image:
        return tangrams.drawn(self._figures[image])

    def own_descriptions(self, source: str) -> list[Description] | None:
        return tangrams.described(self._figures) if source == GIVEN else None

    def contents(self) -> Any:
        return [each.attributes for each in self._figures.values()]


class Folder(_Gridded):
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress
        self._shrunk = lru_cache(128)(self._read)
        if not path.is_dir():
            raise NotFoundError(f"{path} is not a folder. Name a folder of images, or a release.")
        self.ids = []
        is_run = cache(lambda folder: (path / folder / PLAN).exists())
        for file in (each.relative_to(path) for each in path.rglob("*")):
            if file.parent.name == "pictures" and any(map(is_run, file.parents[:-1])):
                continue
            # Hidden files are skipped, because the metadata copies in a zip also end in .jpg.
            if file.suffix.lower() in _SUFFIXES and not any(e[0] == "." for e in file.parts):
                self.ids.append(file.as_posix())
            if len(self.ids) > MAX_IMAGES:
                raise BadInputError(f"{path} has over {MAX_IMAGES} images. Name a smaller folder.")
        if not self.ids:
            raise BadInputError(f"{path} has no images. Put PNG or JPEG files into it.")
        self.ids.sort()

    def alone(self, image: str) -> Image.Image:
        return self._shrunk(image)

    def _read(self, image: str) -> Image.Image:
        picture = read_picture(self._path / image)
        picture.thumbnail((_ALONE_PX, _ALONE_PX))
        return picture

    def own_descriptions(self, source: str) -> list[Description] | None:
        names = ("descriptions.csv", "descriptions.json") if source == GIVEN else ()
        found = sorted(each for each in self._path.iterdir() if each.name.lower() in names)
        if len(found) > 1:
            raise BadInputError(f"{self._path} has both {' and '.join(names)}. Keep one.")
        return self.read_descriptions(found[0]) if found else None

    def board(self, targets: Sequence[str], distractors: int, rng: random.Random) -> Board:
        made = super().board(targets, distractors, rng)
        self._hashed(made.candidates, quietly)
        return made

    def contents(self) -> Any:
        return self._hashed(self.ids, self._progress)

    def _hashed(self, images: Sequence[str], progress: Progress) -> dict[str, str]:
        seen: dict[str, str] = {}
        for done, image in enumerate(images):
            progress(done / len(images), self._path.name)
            self.alone(image)
            digest = hashlib.sha256((self._path / image).read_bytes()).hexdigest()
            if seen.setdefault(digest, image) != image:
                raise BadInputError(
                    f"In {self._path}, {image} is a copy of {seen[digest]}, and no player could "
                    "tell them apart. Take one out."
                )
        return seen

"""Attention checks: a room's picture with three lettered circles, and a text that names one."""

import random
from dataclasses import dataclass
from math import dist

from PIL import Image, ImageDraw, ImageFont

from deixis_server.experiments.grounding.benchmark import Item

_LETTERS = "AKMRSTW"
_PLACES = [(x, y) for x in (0.15, 0.35, 0.65, 0.85) for y in (0.2, 0.8)]


@dataclass(frozen=True)
class AttentionCheck:
    """The first circle is the right one. None is in the middle, where careless clicks fall."""

    background: Item
    circles: tuple[tuple[str, tuple[float, float]], ...]

    @classmethod
    def drawn(cls, background: Item, rng: random.Random) -> "AttentionCheck":
        width, height = background.size
        centres = [(x * width, y * height) for x, y in rng.sample(_PLACES, 3)]
        return cls(background, tuple(zip(rng.sample(_LETTERS, 3), centres, strict=True)))

    @property
    def said(self) -> tuple[str, str, str]:
        phrase = f"the circle with the letter {self.circles[0][0]}"
        return "To show that you are reading, click ", phrase, "."

    @property
    def _radius_px(self) -> float:
        return 0.06 * min(self.background.size)

    def passed(self, click_px: tuple[float, float]) -> bool:
        return dist(click_px, self.circles[0][1]) <= 1.3 * self._radius_px

    def draw_on(self, picture: Image.Image) -> None:
        pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(1, 1.2 * self._radius_px))
        for letter, centre in self.circles:
            pen.circle(centre, self._radius_px, "white", "black", 2)
            pen.text(centre, letter, "black", font, "mm")

"""Uses a release as a set: each reference is a game among the objects in the speaker's view."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from deixis.errors import BadInputError, NotFoundError
from deixis.streams import Array
from deixis_server.experiments.games.engine import MAX_CHARACTERS
from deixis_server.experiments.games.material.descriptions import Description
from deixis_server.experiments.games.material.sets import Board, Drawn, ImageSet
from deixis_server.experiments.games.models import GIVEN, WITH_CONTEXT, Role
from deixis_server.experiments.grounding import questions
from deixis_server.experiments.grounding.entries import Entry, read_entries
from deixis_server.experiments.user_files import opened_picture, read_picture

_LEAST_PIXELS = 30
_RADIUS_PX = 11
# Every view is scaled to this size, for which the numbers and outlines are designed.
_SIDE_PX = 640


class Scenes(ImageSet):
    is_scene = True

    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, {}
        entries, left_out = read_entries(folder / "annotations.json"), Counter[str]()
        self._contexts = questions.contexts(entries)
        for key, entry in entries.items():
            if cause := _cause_to_leave(entry):
                left_out[cause] += 1
            else:
                self._entries[key] = entry
        if not self._entries:
            causes = ", ".join(f"{count} {cause}" for cause, count in left_out.items())
            raise BadInputError(
                f"{folder} has no reference to play ({causes or 'it is empty'}). Use a release "
                "that has views."
            )
        self.ids = list(self._entries)

    def alone(self, image: str) -> Image.Image:
        return self._draw(self._entries[image], "director", [self._entries[image].object_id])[0]

    def own_descriptions(self, source: str) -> list[Description] | None:
        if source not in (GIVEN, WITH_CONTEXT):
            return None
        return [
            Description(
                image=key, description=self._words(key, source), author="the speaker's words"
            )
            for key in self.ids
        ]

    def _words(self, key: str, source: str) -> str:
        asked = questions.question(self._entries[key], self._folder, self._contexts[key])
        before, phrase, after = asked.said
        earlier = asked.history if source == WITH_CONTEXT else ()
        # A long context is cut at its start, so that the latest words stay.
        words = "\n".join([*earlier, f"{before}**{phrase}**{after[: MAX_CHARACTERS // 4]}"])
        return words[-MAX_CHARACTERS:]

    def board(self, targets: Sequence[str], distractors: int, rng: random.Random) -> Board:
        (key,) = targets
        entry = self._entries[key]
        return Board(
            {entry.object_id: key},
            list(_instances(entry)),
            lambda role, order: self._draw(entry, role, order),
        )

    def contents(self) -> Any:
        for entry in self._entries.values():
            for name in (entry.image_paths.color, entry.image_paths.instances):
                if not (self._folder / name).is_file():
                    raise NotFoundError(f"The image {self._folder / name} is missing. Put it back.")
        return [(key, e.object_id, e.phrase, _instances(e)) for key, e in self._entries.items()]

    def _draw(self, entry: Entry, role: Role, order: Sequence[str]) -> Drawn:
        picture = read_picture(self._folder / entry.image_paths.color)
        with opened_picture(self._folder / entry.image_paths.instances) as opened:
            ids = np.asarray(opened)
        masks = {name: ids == number for name, number in _instances(entry).items()}
        if ids.shape != picture.size[::-1] or not all(each.any() for each in masks.values()):
            raise BadInputError(
                f"{entry.image_paths.instances} does not fit its reference. Check {self._folder} "
                "against its SHA256SUMS."
            )
        scale = _SIDE_PX / max(picture.size)
        picture = picture.resize((round(picture.width * scale), round(picture.height * scale)))
        masks = {name: _resized(mask, picture.size) for name, mask in masks.items()}
        if role == "director":
            # The rest is dimmed, because an outline of a sofa would also surround its cushions.
            dimmed = picture.point(lambda level: level * 6 // 10)
            picture.paste(dimmed, mask=Image.fromarray(~masks[order[0]]))
            for steps, colour in ((4, "white"), (3, "red")):
                _outline(picture, masks[order[0]], steps, colour)
            return picture, []
        for mask in masks.values():
            _outline(picture, mask, 1, "white")
        return picture, _numbered(picture, masks, order)


def _instances(entry: Entry) -> dict[str, int]:
    """Return the candidates. The target must pass the same size test, so that gives no clue."""
    return {e.object_id: e.instance for e in entry.visible_objects if e.pixels >= _LEAST_PIXELS}


def _cause_to_leave(entry: Entry) -> str:
    if entry.plurality == "multiple":
        return "of several objects"
    if entry.object_id not in (seen := _instances(entry)):
        return "whose object is not among those in view"
    return "with nothing else in view" if len(seen) < 2 else ""


def _resized(mask: Array, size: tuple[int, int]) -> Array:
    """Resize a mask so that even a thin object keeps some pixels."""
    shares = Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BOX)
    return np.asarray(shares) > 0


def _outline(picture: Image.Image, mask: Array, width_px: int, colour: str) -> None:
    edge = ndimage.binary_dilation(mask, iterations=width_px) & ~mask
    picture.paste(colour, mask=Image.fromarray(edge))


def _numbered(
    picture: Image.Image, masks: dict[str, Array], order: Sequence[str]
) -> list[tuple[float, float, float, float]]:
    """Draw a number inside each object, or beside it with a line if it would hide the object."""
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    width, height = picture.size
    rows, columns = np.ogrid[:height, :width]
    free = np.zeros((height, width), bool)
    free[_RADIUS_PX:-_RADIUS_PX, _RADIUS_PX:-_RADIUS_PX] = True
    centres = {}
    for name, mask in sorted(masks.items(), key=lambda each: each[1].sum()):
        depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
        y, x = divmod(int(depth.argmax()), width)
        if (depth * free).max() > _RADIUS_PX:
            cy, cx = divmod(int((depth * free).argmax()), width)
        else:
            off = np.abs(np.hypot(columns - x, rows - y) - 2.5 * _RADIUS_PX)
            cy, cx = divmod(int((off + 2 * _RADIUS_PX * mask + 10**6 * ~free).argmin()), width)
            pen.line((x, y, cx, cy), "black", 2)
            pen.circle((x, y), 2, "white", "black")
        free &= np.hypot(columns - cx, rows - cy) > 2 * _RADIUS_PX
        centres[name] = cx, cy
    places = []
    for number, name in enumerate(order, 1):
        (x, y), r = centres[name], _RADIUS_PX
        pen.circle((x, y), r, "#1b2330", "white")
        pen.text((x, y), str(number), "white", font, "mm")
        places.append(((x - r) / width, (y - r) / height, (x + r) / width, (y + r) / height))
    return places

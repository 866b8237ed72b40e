"""Draws failures for a report: the true box, and the predicted box or people's clicks."""

import random
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from PIL import ImageDraw

from deixis_server.experiments.grounding.benchmark import SUBSETS, Item
from deixis_server.experiments.grounding.boxes import Box, clipped
from deixis_server.experiments.grounding.questions import Condition
from deixis_server.experiments.reports import COLOURS, Card, picture_url
from deixis_server.experiments.user_files import read_picture

LEGEND = "The true box is blue. The predicted box, or each click, is orange."
_SIDE_PX = 480


def sample(items: Sequence[Item], count: int) -> list[Item]:
    """Choose items at random, from each subset in turn."""
    order = random.Random(0).sample(items, len(items))
    piles = ([each for each in order if each.subset == subset] for subset in (*SUBSETS, None))
    return list(filter(None, chain(*zip_longest(*piles))))[:count]


def card(
    item: Item,
    condition: Condition | None,
    facts: Iterable[tuple[str, str | None]],
    box: Box | None = None,
    clicks_px: Sequence[tuple[float, float]] = (),
) -> Card:
    picture = read_picture(item.question.picture)
    scale = _SIDE_PX / max(picture.size)
    picture = picture.resize([max(1, round(side * scale)) for side in picture.size])
    pen = ImageDraw.Draw(picture)
    for own, colour, width in ((item.box, COLOURS[0], 4), (box, COLOURS[1], 2)):
        if own:
            x1, y1, x2, y2 = (scale * each for each in clipped(own, item.size))
            corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)]
            pen.line(corners, "white", width + 2, "curve")
            pen.line(corners, colour, width, "curve")
    for x, y in clicks_px:
        pen.circle((x * scale, y * scale), 5, COLOURS[1], "black")
    history = " / ".join(item.question.history) if condition == "context" else ""
    lines = [("Before", [history]), ("Said", item.question.said), ("Meant", [item.referent])]
    lines += [(name, [(text or "")[:300]]) for name, text in facts]
    title = f"Reference {item.key}, {item.subset or 'of no subset'}"
    return Card(title, picture_url(picture), [each for each in lines if any(each[1])])

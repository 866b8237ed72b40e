"""Uses a model to describe pictures, extract descriptions from dialogues, and split them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from pydantic import Field

from deixis.fields import Frozen
from deixis_server.annotation.language_models.client import LanguageModel, exchange, picture_part
from deixis_server.annotation.language_models.replies import BadReplyError, parse_json
from deixis_server.experiments.games.engine import MAX_CHARACTERS
from deixis_server.experiments.games.material.attributes import SUPPORTED_FROM, support
from deixis_server.experiments.games.material.descriptions import (
    AboutImage,
    Cell,
    Description,
    Words,
)
from deixis_server.experiments.games.material.sets import ImageSet
from deixis_server.experiments.games.models import LIVE, PERSON
from deixis_server.experiments.parallel import Progress, run_all
from deixis_server.experiments.user_files import encoded

Parsed = TypeVar("Parsed")

_DESCRIBE = (
    "Describe {} in one or two sentences, so that somebody could pick it out from among similar "
    "ones. Answer with the description alone."
)
_EXTRACT = """\
In this dialogue a Director helps a Matcher to find one picture. Put together what was said of the \
picture as one description. Keep their words, add nothing, and leave out greetings, numbers of \
pictures and all that was denied. Answer with the description alone.

"""
_SPLIT = """\
Split this description into its attributes, each in the description's own words. Then choose the \
one that would help least to tell the thing from similar ones. Answer with JSON alone: \
{"attributes": [TEXT, ...], "least_informative": TEXT}

"""


class HumanDialogue(AboutImage):
    """What one pair said about one target."""

    pair: Cell = Field(min_length=1)
    dialogue: Cell
    correct: bool
    round: int = 1
    matcher: Cell = PERSON
    director: Cell = PERSON
    descriptions: Cell = LIVE

    @property
    def origin(self) -> str:
        """The dialogue's origin. In a report's dialogues, models may have played or described."""
        if {self.matcher, self.director} <= {PERSON, ""} and self.descriptions in (LIVE, ""):
            return "people's dialogues"
        return "games with models or stored descriptions"


class _Split(Frozen):
    attributes: tuple[Words, ...]
    least_informative: Words


def well_matched(dialogues: Sequence[HumanDialogue], least: float) -> list[HumanDialogue]:
    """Return the first round's correct dialogues, of pairs with at least the accuracy `least`."""
    first, results = [each for each in dialogues if each.round == 1], defaultdict(list)
    for each in first:
        results[each.pair].append(each.correct)
    return [each for each in first if each.correct and fmean(results[each.pair]) >= least]


@dataclass
class DescriptionWriter:
    """`faults` counts, by cause, the items that were left out after two bad replies."""

    model: LanguageModel
    max_tokens: int
    parallel: int
    progress: Progress
    faults: Counter[str] = field(default_factory=Counter)

    def describe(self, images: ImageSet) -> list[Description]:
        """Describe each image. The model sees one picture at a time, without its name."""
        what = "the object that is outlined in red, but not its outline" if images.is_scene else ""
        text = {"type": "text", "text": _DESCRIBE.format(what or "what this picture shows")}

        def content(index: int) -> Any:
            return [picture_part(encoded(images.alone(images.ids[index]))), text]

        found = self._ask_all(len(images.ids), content, _plain)
        author = f"written by the model {self.model.name}"
        return [Description(image=images.ids[n], description=e, author=author) for n, e in found]

    def extract(self, dialogues: Sequence[HumanDialogue]) -> list[Description]:
        found = self._ask_all(len(dialogues), lambda n: _EXTRACT + dialogues[n].dialogue, _plain)
        by = f"by the model {self.model.name}"
        return [
            Description(
                image=dialogues[n].image,
                description=e,
                author=f"extracted from {dialogues[n].origin} {by}",
            )
            for n, e in found
        ]

    def split(self, descriptions: Sequence[Description]) -> list[Description]:
        """Split descriptions into attributes. An unsupported attribute is not used as a hint."""
        split = [
            e.model_copy(update={"attributes": (), "least_informative": ""}) for e in descriptions
        ]
        for n, own in self._ask_all(len(split), lambda n: _SPLIT + split[n].description, _split):
            hint = own.least_informative
            if support(hint, split[n].description) < SUPPORTED_FROM:
                self.faults["the description does not support its least informative attribute"] += 1
                hint = ""
            author = f"{split[n].author or 'given'}, split by the model {self.model.name}"
            changes = {"attributes": own.attributes, "least_informative": hint, "author": author}
            split[n] = split[n].model_copy(update=changes)
        return split

    def _ask_all(
        self, count: int, content: Callable[[int], Any], parse: Callable[[str], Parsed]
    ) -> list[tuple[int, Parsed]]:
        made = {}

        def work(index: int) -> None:
            asked = [{"role": "user", "content": content(index)}]
            own = exchange(self.model, asked, parse, max_tokens=self.max_tokens)
            made[index] = own.parsed, own.fault

        run_all(work, range(count), self.parallel, self.progress)
        self.faults.update(fault for _, fault in made.values() if fault)
        return [(index, own) for index in range(count) if (own := made[index][0]) is not None]


def _plain(answer: str) -> str:
    if not 0 < len(text := " ".join(answer.split())) <= MAX_CHARACTERS:
        raise BadReplyError(f"it must have 1 to {MAX_CHARACTERS} characters")
    return text


def _split(answer: str) -> _Split:
    found = parse_json(answer, _Split)
    if found.least_informative.casefold() not in map(str.casefold, found.attributes):
        raise BadReplyError("least_informative must be one of the attributes")
    return found

"""Finds the referring phrases of an English utterance, with no network and no language model."""

from collections.abc import Sequence

from deixis_server.annotation.references.models import Phrase
from deixis_server.annotation.references.phrases.noun_phrases import chunk
from deixis_server.annotation.references.phrases.object_names import mark_names
from deixis_server.annotation.references.phrases.rules import judge
from deixis_server.annotation.references.phrases.tokens import Unit, at, fluent_words

FINDER = "deixis-phrases-1"


def find_phrases(text: str, names: Sequence[str] = ()) -> list[Phrase]:
    """Return the phrases in order, without overlaps. `names` are the room's labels and aliases."""
    units = chunk(mark_names(fluent_words(text), names))
    return [
        Phrase(start=unit.start, end=unit.end, category=category, multiple=unit.has("@plural"))
        for index, unit in enumerate(units)
        if (category := judge(units, index)) and not _is_restated(units, index)
    ]


def looks_english(text: str) -> bool:
    """Return False if most words are not in the dictionary. A very short text always passes."""
    words = [word for word in fluent_words(text) if not word.has("@mark", "@number")]
    unknown = sum(
        len(word.text) for word in words if word.has("@unknown") and not word.has("@listed")
    )
    return unknown <= max(12, 0.6 * sum(len(word.text) for word in words))


def _is_restated(units: Sequence[Unit], index: int) -> bool:
    """Whether the next phrase restates this one, as in "the table, the coffee table"."""
    unit = units[index]
    after = at(units, index + 1 + at(units, index + 1).has(","))
    if not (unit.has("@phrase") and after.has("@phrase")):
        return False
    said = {feature for feature in unit.features if feature.startswith("^")}
    return said <= after.features and after.has(unit.text, f"^{unit.text}")

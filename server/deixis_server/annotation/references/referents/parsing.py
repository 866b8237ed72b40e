"""Parses a phrase into its noun, its modifiers, and its spatial relation to another object."""

from collections.abc import Set
from dataclasses import dataclass, replace

from rapidfuzz import fuzz, process

from deixis_server.annotation.references.referents import lexicon
from deixis_server.annotation.references.referents.lexicon import LEXICON, PARTS

_MISSPELT_LETTERS, _MISSPELT_RATIO = 6, 85
_RELATIONS = sorted(
    ((words.split(), name) for name, listed in LEXICON.relations.items() for words in listed),
    key=lambda each: -len(each[0]),
)
_ATTRIBUTES = frozenset().union(
    LEXICON.other, LEXICON.counts, *LEXICON.sizes.values(), *LEXICON.sides.values()
)


@dataclass(frozen=True)
class Parsed:
    """`noun` has the words of the last name. It is empty for a pronoun, and for "the red one"."""

    words: tuple[str, ...]
    noun: tuple[str, ...] = ()
    term: str = ""
    relation: str = ""
    anchor: "Parsed | None" = None

    @property
    def modifiers(self) -> list[str]:
        return [word for word in self.words if word not in self.noun]

    @property
    def is_plural(self) -> bool:
        return any(lexicon.singular(word) != word for word in self.noun)

    @property
    def count(self) -> int | None:
        return next((LEXICON.counts[w] for w in self.words if w in LEXICON.counts), None)


def parse(words: list[str], known: Set[str]) -> Parsed:
    """Parse a phrase. `known` has the terms that name an object, in this room or in general."""
    for at in range(1, len(words)):
        if words[at] in LEXICON.clause:
            return _simple(words[:at], known)
        # A known name, such as "chest of drawers", is not split.
        if (found := _relation_at(words, at)) and lexicon.term(words[at - 1 : at + 2]) not in known:
            anchor = parse(words[at + len(found[0]) :], known)
            return replace(_simple(words[:at], known), relation=found[1], anchor=anchor)
    return _simple(words, known)


def _relation_at(words: list[str], at: int) -> tuple[list[str], str] | None:
    return next((each for each in _RELATIONS if words[at : at + len(each[0])] == each[0]), None)


def _simple(words: list[str], known: Set[str]) -> Parsed:
    for end in range(len(words), 0, -1):
        for first in range(end):
            if (term := lexicon.term(words[first:end])) in known or term in PARTS:
                return Parsed(tuple(words), tuple(words[first:end]), term)
        word = words[end - 1]
        if lexicon.singular(word) == "one":
            break
        if not (term in LEXICON.empty or word in _ATTRIBUTES or lexicon.colours_called(word)):
            return Parsed(tuple(words), (word,), _respelt(term, known))
    return Parsed(tuple(words))


def _respelt(term: str, known: Set[str]) -> str:
    if len(term) < _MISSPELT_LETTERS or term in LEXICON.elsewhere:
        return term
    near = process.extractOne(term, sorted(known), scorer=fuzz.ratio, score_cutoff=_MISSPELT_RATIO)
    return near[0] if near else term

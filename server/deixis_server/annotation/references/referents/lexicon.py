"""Loads the word lists of lexicon.toml, and normalises text to the terms that they use."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Annotated

from pydantic import BeforeValidator

from deixis.fields import Frozen

_DATA = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text("utf-8"))


def words_of(text: str) -> list[str]:
    """Split speech or an object's name, such as TVStand_3f2a9c01 or Sofa.001, into words."""
    text = re.sub(r"_[0-9a-f]{8}\b|\(Clone\)|\[[^]]*\]", " ", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return re.findall(r"[^\W\d_]+", text.lower())


def singular(word: str) -> str:
    regular = re.sub(r"(?<=...)ies$", "y", word)
    regular = re.sub(r"(?:(?<=ss)|(?<=x)|(?<=[cs]h))es$|(?<=.[^sui])s$", "", regular)
    return str(_DATA["irregular"].get(word, regular))


def term(words: list[str]) -> str:
    """Join words into a term. It has no spaces, as transcripts vary: "arm chair", "armchair"."""
    return "".join(map(singular, words))


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]


Words = Annotated[frozenset[str], BeforeValidator(_listed)]
Terms = Annotated[
    frozenset[str], BeforeValidator(lambda text: [term(each.split()) for each in _listed(text)])
]


class Kind(Frozen):
    same: Terms = frozenset()
    loose: Terms = frozenset()
    parts: Terms = frozenset()
    near: Words = frozenset()


class Lexicon(Frozen):
    structure: Terms
    empty: Terms
    elsewhere: Terms
    aspects: Terms
    copulas: Words
    other: Words
    clause: Words
    counts: dict[str, int]
    relations: dict[str, Words]
    sizes: dict[str, Words]
    sides: dict[str, Words]
    colours: dict[str, Words]
    kinds: dict[str, Kind]


LEXICON = Lexicon.model_validate(_DATA)
KINDS = {term(name.split()): kind for name, kind in LEXICON.kinds.items()}
NOUNS = frozenset(KINDS).union(*(kind.same | kind.loose for kind in KINDS.values()))
PARTS = LEXICON.aspects.union(*(kind.parts for kind in KINDS.values()))


@cache
def kind_called(name: str) -> str | None:
    """Return the kind of object that has this term as its name or as a synonym, or None."""
    synonyms = (key for key, kind in KINDS.items() if name in kind.same)
    return name if name in KINDS else next(synonyms, None)


def colours_called(word: str) -> frozenset[str]:
    stem = re.sub(r"ish$", "", word)
    stems = (stem, stem + "e", stem[:-1]) if stem != word else (word,)
    return next((LEXICON.colours[each] for each in stems if each in LEXICON.colours), frozenset())

"""Splits an utterance into words, and removes disfluencies: fillers, repeats and broken words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from deixis_server.annotation.references.phrases.lexicon import look_up

_LETTERS = r"[\w\u0300-\u036f]++"
_TOKEN = re.compile(
    rf"""(?P<noise> \[[^][]{{0,40}}] | <[^<>]{{0,40}}> | \{{[^{{}}]{{0,40}}}} | \*\w+\*
                  | \((?:\w+[ ])?(?:laugh|cough|sigh|inaudible|unintelligible|pause|noise)\w*\)
                  | \.{{2,}} | \u2026 | --+ | [\u2013\u2014] )
      | (?P<word> \d++(?:[.,:]\d++)+ | {_LETTERS}(?:['-]{_LETTERS})*+ (?:(?<=s)')? )
        (?P<cut> -(?![-\w]) )?
      | (?P<mark> [.?!;:,()] )""",
    re.VERBOSE | re.IGNORECASE,
)
_FILLER = re.compile(r"u+h+m*|u+m+|e+r+m*|e+h+m*|a+h+m*|h+m+|m{2,}|[\u00e4\u00f6]h+m*|euh")
_CLITIC = re.compile(
    r"(.+?)(n't|'(?:s|re|ve|ll|d|m)?)|(that|there|here|what)(s)|(they|you)(re|ve)"
    r"|(do|does|did|is|was|are|ca|could|would|should)(nt)"
)
_FULL_FORMS = {"nt": "not", "re": "are", "ve": "have", "ll": "will", "d": "would", "m": "am"}
_STUTTER = re.compile(r"(?:(\w{1,4})-)+(?=\1)")
_APOSTROPHES = str.maketrans("\u2019\u2018\u02bc\u00b4`", "'''''")
_LONGEST_REPEAT = 5


@dataclass(frozen=True, slots=True)
class Unit:
    """A word, a punctuation mark or a noun phrase, with the features that rules can test."""

    text: str
    start: int
    end: int
    features: frozenset[str]

    def has(self, *any_of: str) -> bool:
        return not self.features.isdisjoint(any_of)

    def plus(self, *features: str) -> "Unit":
        return replace(self, features=self.features.union(features))


_EDGE = Unit(".", 0, 0, frozenset({".", "@mark", "@grammar"}))


def at(units: Sequence[Unit], index: int) -> Unit:
    """Return a unit, or a full stop if the index is beyond either end."""
    return units[index] if 0 <= index < len(units) else _EDGE


def fluent_words(text: str) -> list[Unit]:
    """Return words and marks without fillers, tags and repeats.

    A word after a filler or a tag has the feature `@hesitant`.
    """
    words: list[Unit] = []
    hesitant = False
    for token in _tokens(text.translate(_APOSTROPHES)):
        if token is None:
            hesitant = True
            if at(words, len(words) - 1).text == ",":
                words.pop()
        elif not (hesitant and token.text == ","):
            words.append(token.plus("@hesitant") if hesitant else token)
            hesitant = False
            _drop_repeat(words)
    return [part for index in range(len(words)) for part in _mend_its(words, index)]


def _tokens(text: str) -> Iterator[Unit | None]:
    """Yield the words and marks, and None for each hesitation."""
    for match in _TOKEN.finditer(text):
        word, (start, end) = (match["word"] or "").lower(), match.span()
        if match["mark"]:
            mark = "," if match["mark"] in ",()" else "."
            yield Unit(mark, start, end, frozenset({mark, "@mark", "@grammar"}))
        elif match["noise"] or match["cut"] or _FILLER.fullmatch(word):
            yield None
        else:
            if stutter := _STUTTER.match(word):
                word, start = word[stutter.end() :], start + stutter.end()
            yield from _without_clitic(word, start, end)


def _without_clitic(word: str, start: int, end: int) -> list[Unit]:
    if not (match := _CLITIC.fullmatch(word)):
        return [Unit(word, start, end, look_up(word))]
    stem, clitic = filter(None, match.groups())
    full, cut = _FULL_FORMS.get(clitic.replace("'", ""), "'s"), end - len(clitic)
    return [Unit(stem, start, cut, look_up(stem)), Unit(full, cut, end, look_up(full))]


def _drop_repeat(words: list[Unit]) -> None:
    """If the last words repeat those before them, remove the earlier ones."""
    recent = [word.text for word in words[-2 * _LONGEST_REPEAT - 1 :]]
    for length in range(1, _LONGEST_REPEAT + 1):
        again = recent[-length:]
        for first in (again, [*again, ","]):
            both = len(first) + length
            if recent[-both:-length] == first and not _is_meant_twice(
                again, at(words, len(words) - both - 1)
            ):
                del words[-both:-length]
                return


def _is_meant_twice(said: list[str], previous: Unit) -> bool:
    """Whether a repeat is intended, as in "I like it it is soft" or "the trash can can go"."""
    if said in (["it"], ["that"], ["there"]):
        return previous.has("like", "@preposition", "@action") and not previous.has("@thinking")
    return said in (["can"], ["is", "it"], ["is", "that"]) or not {".", "and"}.isdisjoint(said)


def _mend_its(words: Sequence[Unit], index: int) -> list[Unit]:
    """Read "its" as "it's" where nothing is possessed, since transcripts confuse the two."""
    word, first, second = words[index], at(words, index + 1), at(words, index + 2)
    owned = ("@part", "@attribute", "@place", "@thing", "own")
    if (
        word.text != "its"
        or first.has(*owned)
        or (second.has(*owned) and not first.has("@grammar"))
    ):
        return [word]
    cut = word.end - 1
    return [Unit("it", word.start, cut, look_up("it")), Unit("'s", cut, word.end, look_up("'s"))]

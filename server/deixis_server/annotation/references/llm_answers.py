"""Parses a model's topic and phrases. The model quotes phrases, because models miscount offsets."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from pydantic import BeforeValidator

from deixis.fields import Frozen, Label
from deixis.models import Category
from deixis_server.annotation.language_models.replies import BadReplyError, parse_json
from deixis_server.annotation.references.models import Phrase

_PUNCTUATION = r"!-/:-@\[-`{-~\xa1\xab\xbb\xbf\u060c\u061f\u0964\u2000-\u206f\u3000-\u3004"
_PUNCTUATION += r"\u3008-\u301f\uff01-\uff0f\uff1a-\uff1f"
# Thai, Japanese and Chinese put no space between words, so each character counts as one.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\[[^\]]*\]|[{_UNSPACED}]|[^\s{_PUNCTUATION}{_UNSPACED}]+")
_CLITIC = re.compile(r"['\u2019](s|re|ll|d|ve)\W*$", re.I)

_Place = tuple[int, int]  # The indices of the first and the last word.


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class _TopicReply(Frozen):
    topic: Label | None


class _Quote(Frozen):
    before: str | None = None
    text: str
    category: Annotated[Category, BeforeValidator(_folded)]
    multiple: bool = False


class _Quotes(Frozen):
    phrases: list[_Quote]


def parse_topic(answer: str) -> str:
    topic = " ".join((parse_json(answer, _TopicReply).topic or "").split())
    if topic and not _words(topic):
        raise BadReplyError(f"the topic {topic!r} has no words")
    return topic


def parse_phrases(text: str, answer: str) -> tuple[Phrase, ...]:
    quotes = parse_json(answer, _Quotes).phrases
    words = list(_WORD.finditer(text))
    places = _apart([_places(quote, _words(text)) for quote in quotes])
    phrases = set()
    for index, (quote, fits) in enumerate(zip(quotes, places, strict=True)):
        # A phrase that occurs several times is unambiguous only if the model lists it once for
        # each.
        if places.count(fits) < len(fits):
            raise BadReplyError(
                f'{quote.text[:80]!r} is said more than once, and "before" does not tell which'
            )
        first, last = fits[places[:index].count(fits) % len(fits)]
        start, end = words[first].start(), words[last].end()
        phrases.add(Phrase(start=start, end=end, category=quote.category, multiple=quote.multiple))
    ordered = sorted(phrases, key=lambda phrase: (phrase.start, phrase.end))
    for one, other in pairwise(ordered):
        if other.start < one.end:
            raise BadReplyError(
                f"{text[one.start : one.end]!r} and {text[other.start : other.end]!r} overlap"
            )
    return tuple(ordered)


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _places(quote: _Quote, said: list[str]) -> list[_Place]:
    """The quote's occurrences among the words, narrowed to those that `before` fits best."""
    quoted = _words(_CLITIC.sub("", quote.text))
    starts = [at for at in range(len(said)) if said[at : at + len(quoted)] == quoted]
    if not starts or all(word.startswith("[") for word in quoted):
        raise BadReplyError(f"{quote.text[:80]!r} is not among the words of the utterance")
    if quote.before is not None:
        before = _words(quote.before)
        # A `before` that is shorter than was asked for suggests the start of the utterance.
        fit = {at: (_shared_end(said[:at], before), said[:at] == before) for at in starts}
        starts = [at for at in starts if fit[at] == max(fit.values())]
    return [(at, at + len(quoted) - 1) for at in starts]


def _apart(places: list[list[_Place]]) -> list[list[_Place]]:
    """Drops occurrences inside an unambiguous phrase, such as the "that" of "that one"."""
    settled = [fits[0] for fits in places if len(fits) == 1]
    return [
        [(first, last) for first, last in fits if all(last < a or b < first for a, b in settled)]
        or fits
        for fits in places
    ]


def _shared_end(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = list(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))

"""Groups words into noun phrases. A phrase has its head's features, and some of its own."""

from collections.abc import Sequence, Set

from deixis_server.annotation.references.phrases.boundaries import (
    DETERMINERS,
    TANGIBLE,
    noun_phrase_stop,
)
from deixis_server.annotation.references.phrases.tokens import Unit, at

# The features that a word loses when it is the head of a phrase.
_NOT_NOMINAL = {
    *("@verb", "@adjective", "@manner", "@participle", "@present", "@preposition"),
    *("@action", "@thinking", "@linking", "@perceiving", "@lacking", "@human"),
}


def chunk(words: Sequence[Unit]) -> list[Unit]:
    """Merge each noun phrase, and each place such as "over there", into one unit."""
    units: list[Unit] = []
    index = 0
    while index < len(words):
        if stop := noun_phrase_stop(words, index):
            units.append(_noun_phrase(words[index:stop]))
        elif stop := _place_word_stop(words, index):
            last = words[stop - 1]
            units.append(_spanning(words[index], last, last, last.features | {"@placed"}))
        else:
            units.append(words[index])
        index = stop or index + 1
        if at(units, len(units) - 2).has("of") and len(units) > 2:
            units[-3:] = _joined_by_of(units[-3], units[-1]) or units[-3:]
    return units


def _spanning(first: Unit, last: Unit, head: Unit, features: Set[str]) -> Unit:
    return Unit(head.text, first.start, last.end, first.features & {"@hesitant"} | features)


def _place_word_stop(words: Sequence[Unit], start: int) -> int | None:
    """Return the index after a place such as "over there" or "right up here", or None."""
    index = start + words[start].has("right")
    index += at(words, index).has("over", "up", "down", "back")
    if index == start or not at(words, index).has("@deictic"):
        return None
    # In "pick it up there is a stain" the particle belongs to the verb.
    exists = at(words, index).has("there") and at(words, index + 1).has("@be")
    return None if exists and at(words, start - 1).has("it", "them", "all") else index + 1


def _noun_phrase(words: Sequence[Unit]) -> Unit:
    *leading, head = words
    features = {"@phrase", *head.features, *(f"^{word.text}" for word in leading)} - _NOT_NOMINAL
    kinds = [kind for word in words[:2] for kind in DETERMINERS if word.has(kind)]
    features.add(kinds[0] if kinds else "@indefinite" if words[0].has("@grammar") else "@bare")
    if any(not word.has("@grammar") for word in leading):
        features.add("@modified")
    if any(word.has("@thing", "@picture") for word in leading):
        features.add("@compound")
    if head.has("@verb", "@adjective"):
        features.add("@ambiguous")
    if words[0].has("@plural") and words[0].has("@grammar"):
        features.add("@plural")
    return _spanning(words[0], head, head, features)


def _joined_by_of(first: Unit, last: Unit) -> list[Unit]:
    """Join "X of Y" into one phrase if X is a part or an amount of Y. Otherwise return none."""
    pronoun = last.has("it", "them", "@demonstrative", "one", "ones") and not last.has("@listed")
    if not (pronoun or last.has("@phrase")):
        return []
    if first.has("@group") and first.has("@phrase") and last.has("@bare"):
        determiner = first.features & {*DETERMINERS, "^no", "^any", "^what"}
        return [_spanning(first, last, last, last.features - {"@bare"} | determiner)]
    if first.has("@number", "@share"):
        single = {"@plural"} if first.has("one", "each", "either", "neither") else set()
        return [_spanning(first, last, last, last.features - single | {"@phrase", "@subset"})]
    if not (first.has("@part", "@attribute", "@direction", "@place") and first.has("@phrase")):
        return []
    if last.has("@bare") and not last.has(*TANGIBLE):
        return []
    place = last.has("@room") and first.has("@place", "middle", "center", "centre", "end")
    present = pronoun or place or last.has(*TANGIBLE) or not last.has("@listed", "@abstract")
    whole = "@of-thing" if present else "@of-other"
    return [_spanning(first, last, first, first.features | {whole})]

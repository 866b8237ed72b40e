"""Gathers words into noun phrases. A phrase has its head's features, and some of its own."""

from collections.abc import Sequence

from deixis_server.references.phrases.words import Unit, at

_DETERMINERS = ("@definite", "@demonstrative", "@indefinite")
_TANGIBLE = ("@thing", "@picture", "@part")
_ASIDES = (("you", "know"), ("i", "mean"), ("kind", "of"), ("sort", "of"), ("let", "'s", "say"))
_LONGEST_PHRASE = 14


def chunk(words: Sequence[Unit]) -> list[Unit]:
    """The words, with each noun phrase and place word made one unit that is a `@phrase`."""
    units: list[Unit] = []
    index = 0
    while index < len(words):
        stop = _noun_phrase_stop(words, index)
        if stop:
            units.append(_noun_phrase(words[index:stop]))
        elif stop := _place_word_stop(words, index):
            placed = ["@placed"] if stop - index > 1 else []
            units.append(_spanning(words[index], words[stop - 1], words[stop - 1]).plus(*placed))
        else:
            units.append(words[index])
        index = stop or index + 1
        _join_of(units)
    return units


def _spanning(first: Unit, last: Unit, head: Unit) -> Unit:
    return Unit(head.text, first.start, last.end, head.features | first.features & {"@hesitant"})


def _place_word_stop(words: Sequence[Unit], start: int) -> int | None:
    index = start + words[start].has("right")
    index += at(words, index).has("over", "up", "down", "back")
    # In "pick it up there is a stain" the particle belongs to the verb.
    exists = at(words, index).has("there") and at(words, index + 1).has("@be")
    if exists and at(words, start - 1).has("it", "them", "all", "that"):
        return None
    return index + 1 if at(words, index).has("@deictic") else None


def _noun_phrase(words: Sequence[Unit]) -> Unit:
    first, head = words[0], words[-1]
    determiner = words[1] if first.has("@total") and len(words) > 1 else first
    kinds = [kind for kind in _DETERMINERS if determiner.has(kind)]
    if not kinds:
        kinds = ["@indefinite" if first.has("@number", "@total") else "@bare"]
    body = words[words.index(determiner) + determiner.has(*_DETERMINERS) : -1]
    features = {"@phrase", *kinds, *(f"^{word.text}" for word in words[:-1])}
    if any(not word.has("@mark", "@number") for word in body):
        features.add("@modified")
    if any(word.has("@thing", "@picture") for word in body):
        features.add("@compound")
    verbal = {"@verb", "@adjective", "@manner", "@action", "@thinking", "@linking", "@perceiving"}
    if head.has("@verb", "@adjective"):
        features.add("@ambiguous")
    phrase = _spanning(first, head, head)
    return Unit(head.text, phrase.start, phrase.end, (phrase.features - verbal) | features)


def _noun_phrase_stop(words: Sequence[Unit], start: int) -> int | None:
    """The index after the head of the phrase that begins at `start`, if one does."""
    index = start + (words[start].has("@total") and at(words, start + 1).has(*_DETERMINERS))
    if words[index].has(*_DETERMINERS, "@total"):
        index += 1
    elif not _begins_bare_phrase(words, index):
        return None
    stop, noun = None, None
    while index < start + _LONGEST_PHRASE:
        word = at(words, index)
        if noun is None and (aside := _aside_length(words, index)):
            index += aside
            continue
        if word.has("one", "ones", "others") and index > start and noun is None:
            return stop if stop and not at(words, index - 1).has("@adjective") else index + 1
        if noun is not None and word.has("'s"):
            noun = None
        elif not (_extends(noun, words, index) if noun else _modifies(words, start, index)):
            break
        elif _can_head(word) or (noun and word.has("@noun")):
            stop = index + 1
            noun = None if word.has("@adjective", "@material", "@number") and not noun else word
        index += 1
    return stop


def _begins_bare_phrase(words: Sequence[Unit], index: int) -> bool:
    word, before = words[index], at(words, index - 1)
    if word.has("@number"):
        return True
    if word.has("@verb") and before.has("@subject", "to", "not", "please", "will", "would", "can"):
        return word.has(*_TANGIBLE) and not word.has("@action") and before.has("to", "it", "not")
    if word.has("@action"):
        return before.has("@preposition", "have", "are") and not word.has("@participle", "can")
    if word.has("@grammar", "@direction"):
        return word.has("very", "really") and at(words, index + 1).has("@adjective")
    return word.has("@adjective", "@listed") or (word.has("@noun") and not word.has("@verb"))


def _aside_length(words: Sequence[Unit], index: int) -> int:
    """How many words at `index` interrupt a phrase, as in "the, you know, like, lamp"."""
    before = at(words, index - 1)
    if (
        before.has("@demonstrative")
        and at(words, index).has(",")
        and not at(words, index + 1).has("like")
    ):
        return 0
    for aside in (*_ASIDES, ("like",), (",",)):
        if all(at(words, index + step).text == text for step, text in enumerate(aside)):
            return 0 if before.has("@material", "@number") else len(aside)
    return 0


def _can_head(word: Unit) -> bool:
    if word.has("@listed", "@number", "@colour"):
        return True
    return word.has("@noun") and not word.has("@adjective", "@participle")


def _modifies(words: Sequence[Unit], start: int, index: int) -> bool:
    """Whether the word carries on a phrase that has no certain noun yet."""
    before, word, after = at(words, index - 1), at(words, index), at(words, index + 1)
    if word.has("and", "or"):
        return before.has("@adjective", "@material") and after.has("@adjective", "@material")
    if word.has("@grammar"):
        counts = word.has("@number", "few", "many") and not before.has("@listed")
        return counts or (word.has("@degree", "next", "opposite") and not after.has("to"))
    if (
        word.has("right", "back")
        and after.has("@deictic", "@preposition")
        and not before.has("the")
    ):
        return False
    if index > start and before.has(
        "@demonstrative", "@listed", "@number", "@colour", "'s", "@total"
    ):
        # What came before may be a whole subject, and this its verb.
        if word.has("@participle") and not word.has("@listed", "@adjective"):
            return not word.has("@action") and after.has(*_TANGIBLE)
        if (
            before.has("that")
            and at(words, index - 2).has("@thinking", "@noun")
            and word.has("@plural", "@person")
        ):
            return False
        if _is_verb(words, index):
            return False
    return word.has("@noun", "@adjective", "@participle") or after.has("@adjective", "@participle")


def _is_verb(words: Sequence[Unit], index: int) -> bool:
    """Whether a word that follows a possible subject is its verb."""
    before, word, after = at(words, index - 1), at(words, index), at(words, index + 1)
    if not word.has("@action") or (word.has("@named") and not word.has("@present")):
        return False
    if word.has("can"):
        modal = after.has("@verb", "be", "not", "@adverb") and not after.has("can")
        return modal and not after.has("@present", "@participle")
    if not word.has(*_TANGIBLE, "@attribute"):
        return not (word.has("@adjective") and after.has(*_TANGIBLE))
    if word.has("@present"):
        return not after.has("are", "were", "have", "@mark", "and") and not before.has(
            "@plural", "@colour"
        )
    return (
        (word.has("look", "design") and not after.has("is", "of", "@mark")) or before.has("@plural")
    )


def _extends(noun: Unit, words: Sequence[Unit], index: int) -> bool:
    """Whether the word makes a compound with the noun before it."""
    word, after = at(words, index), at(words, index + 1)
    if word.has("@grammar") or noun.has("@plural", "@vague") or _is_verb(words, index):
        return False
    if word.has("@joined"):
        return True
    if not noun.has("@listed") and word.has("@adjective") and after.has(*_TANGIBLE):
        return True
    if word.has("@direction"):
        return word.has("top", "center", "centre") and not after.has("@listed")
    if word.has("@time", "@person") and not word.has(*_TANGIBLE):
        return not noun.has(*_TANGIBLE)
    if word.has("@listed"):
        return not (word.has("@present") and after.has(*_DETERMINERS, "it", "me", "@manner"))
    if not word.has("@noun") or word.has("@adjective", "@manner", "@participle"):
        return False
    return not word.has("@verb") or after.has("@auxiliary") or not word.has("@present", "@thinking")


def _join_of(units: list[Unit]) -> None:
    """Make one phrase of a part and its whole, or of an amount and what is counted."""
    first, link, last = (at(units, len(units) - back) for back in (3, 2, 1))
    if not link.has("of") or not last.has("@phrase", "it", "them", "@demonstrative"):
        return
    if first.has("@group") and first.has("@phrase") and last.has("@bare"):
        kept = first.features & {*_DETERMINERS, "^no", "^any", "^what"}
        joined = _spanning(first, last, last)
        joined = Unit(last.text, first.start, last.end, joined.features - {"@bare"} | kept)
    elif first.has("@number", "some", "most", "each", "half", "couple", "few", "many", "rest"):
        joined = _spanning(first, last, last).plus("@phrase", "@subset")
        if first.has("one", "each"):
            joined = Unit(last.text, first.start, last.end, joined.features - {"@plural"})
    elif first.has("@part", "@attribute", "@direction", "@place") and first.has("@phrase"):
        tangible = last.has(*_TANGIBLE, "it", "them", "@demonstrative", "one", "ones")
        if last.has("@bare") and not tangible:
            return
        spatial = last.has("@room") and first.has("@place", "middle", "center", "centre", "end")
        unknown = not last.has("@listed", "@abstract")
        whole = "@of-thing" if tangible or spatial or unknown else "@of-other"
        joined = _spanning(first, last, first).plus(whole)
    else:
        return
    units[-3:] = [joined]

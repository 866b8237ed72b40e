"""Finds where a noun phrase ends, by judging each word's part of speech from its neighbours."""

from collections.abc import Sequence

from deixis_server.annotation.references.phrases.tokens import Unit, at

DETERMINERS = ("@definite", "@demonstrative", "@indefinite")
TANGIBLE = ("@thing", "@picture", "@part")
_ASIDES = [
    aside.split() for aside in ("you know", "i mean", "kind of", "sort of", "like", "no", ",")
]
_LONGEST_PHRASE = 14


def noun_phrase_stop(words: Sequence[Unit], start: int) -> int | None:
    """Return the index after the head of the phrase that begins at `start`, or None."""
    index = start + (words[start].has("@total") and at(words, start + 1).has(*DETERMINERS))
    if words[index].has(*DETERMINERS, "@total"):
        index += 1
    elif not _begins_bare_phrase(words, index):
        return None
    stop, noun = None, None
    while index < start + _LONGEST_PHRASE:
        word = at(words, index)
        if noun is None and (aside := _aside_length(words, index)):
            index += aside
            continue
        if word.has("one", "ones", "others") and index > start and _takes_one(words, index):
            return index + 1
        if noun and word.has("'s"):
            noun = None
        elif not (
            _extends(noun, words, index) if noun else index == start or _modifies(words, index)
        ):
            break
        elif noun or _can_head(word):
            stop = index + 1
            noun = word if noun or not word.has("@adjective", "@material", "@number") else None
        index += 1
    return None if stop and _is_whole_question(words, start, stop) else stop


def _begins_bare_phrase(words: Sequence[Unit], index: int) -> bool:
    before, word, after = _around(words, index)
    if word.has("@grammar", "@direction"):
        return word.has("@number") or (word.has("very", "really") and after.has("@adjective"))
    if word.has("@verb") and before.has("@subject", "to", "not", "please", "will", "would", "can"):
        return word.has(*TANGIBLE) and not word.has("@action") and before.has("to", "it", "not")
    if word.has("@action") and word.has("@participle"):
        return word.has("@adjective") and not before.has("@auxiliary")
    if word.has("@action"):
        return word.has(*TANGIBLE) and not word.has("can") and _wants_noun(before, word, after)
    return word.has("@adjective", "@listed") or (word.has("@noun") and not word.has("@verb"))


def _wants_noun(before: Unit, word: Unit, after: Unit) -> bool:
    if before.has("@preposition", "have", "are"):
        return True
    return (
        word.has("@plural")
        and not before.has("@noun", "@demonstrative", "@adverb", "which")
        and not after.has(*DETERMINERS)
    )


def _aside_length(words: Sequence[Unit], index: int) -> int:
    """Return how many words at `index` interrupt a phrase, as in "the, you know, like, lamp"."""
    before, word, after = _around(words, index)
    if before.has("@material", "@number"):
        return 0
    if before.has("@demonstrative") and word.has(",", "no") and not after.has("like"):
        return 0
    ahead = [word.text for word in words[index : index + 2]]
    return next((len(aside) for aside in _ASIDES if ahead[: len(aside)] == aside), 0)


def _takes_one(words: Sequence[Unit], index: int) -> bool:
    """Whether "one" is the head: in "the corner one", but not in "the one chair"."""
    before, word, after = _around(words, index)
    if word.has("one") and after.has("@thing") and not after.has("@verb", "@adjective"):
        return False
    return not before.has("@plural") or before.has("@grammar")


def _can_head(word: Unit) -> bool:
    if word.has("@listed", "@number", "@colour", "@direction"):
        return True
    return word.has("@noun") and not word.has("@adjective", "@participle")


def _modifies(words: Sequence[Unit], index: int) -> bool:
    """Whether the word continues a phrase that has no certain noun yet."""
    before, word, after = _around(words, index)
    if word.has("and", "or"):
        return before.has("@adjective", "@material") and after.has("@adjective", "@material")
    if word.has("@number", "few", "many"):
        return not before.has("@listed") or before.has("@adjective")
    if word.has("inside", "outside", "opposite", "next"):
        return before.has("the")
    if word.has("@grammar"):
        return word.has("@degree") and after.has("@adjective", "@degree", "@participle", "@mark")
    if word.has("right", "back") and after.has("@deictic", "@preposition"):
        return before.has("the")
    may_be_subject = before.has("@demonstrative", "@listed", "@number", "@colour", "'s", "@total")
    if may_be_subject and _begins_predicate(words, index):
        return False
    return word.has("@noun", "@adjective", "@participle") or after.has("@adjective", "@participle")


def _begins_predicate(words: Sequence[Unit], index: int) -> bool:
    (before, word, after), earlier = _around(words, index), at(words, index - 2)
    if word.has("@participle") and not word.has("@listed", "@adjective"):
        return word.has("@action") or not after.has(*TANGIBLE)
    if before.has("that") and earlier.has("@thinking", "@noun") and word.has("@plural", "@person"):
        return True
    if before.has("this", "that") and not word.has(*TANGIBLE, "@vague") and word.has("@present"):
        return True
    nominal = earlier.has("@preposition") or word.has("@room") or after.has("is", "'s", "was")
    if nominal and word.has("@listed") and not word.has("@present", "can"):
        return False
    return _is_verb(words, index)


def _is_verb(words: Sequence[Unit], index: int) -> bool:
    """Whether a word that follows a possible subject is its verb."""
    before, word, after = _around(words, index)
    if not word.has("@action") or word.has("@joined"):
        return False
    if word.has("can"):
        modal = after.has("@verb", "be", "not", "@adverb", "have")
        return modal and not after.has("can", "@present", "@participle")
    if not word.has(*TANGIBLE, "@attribute"):
        return not (word.has("@adjective") and after.has(*TANGIBLE))
    if word.has("look", "design"):
        return not after.has("is", "of", "@mark")
    if before.has("@plural", "@colour"):
        return (
            before.has("@plural")
            and not word.has("@plural")
            and after.has(*DETERMINERS, "up", "out")
        )
    return word.has("@present") and not after.has("are", "were", "have", "@mark", "and", "that")


def _extends(noun: Unit, words: Sequence[Unit], index: int) -> bool:
    """Whether the word makes a compound with the noun before it."""
    _, word, after = _around(words, index)
    if word.has("@joined"):
        return True
    if word.has("@grammar") or noun.has("@plural", "@vague") or _is_verb(words, index):
        return False
    if not noun.has(*TANGIBLE) and word.has("@adjective") and after.has(*TANGIBLE):
        return not noun.has("@listed") or noun.has("@time", "@person")
    if word.has("@direction"):
        return word.has("top", "center", "centre") and not after.has("@listed")
    if word.has("@participle") and not word.has("@listed"):
        return after.has(*TANGIBLE) and not after.has("@plural") and not word.has("@action")
    if word.has("@participle"):
        return word.has(*TANGIBLE) and not after.has("@preposition", "@deictic", *DETERMINERS)
    if word.has("@time", "@person") and not word.has(*TANGIBLE):
        return not noun.has(*TANGIBLE)
    if word.has("@listed"):
        return not (word.has("@present") and after.has(*DETERMINERS, "it", "me", "@manner"))
    if not word.has("@noun") or word.has("@adjective", "@manner"):
        return False
    if not word.has("@verb") or after.has("@auxiliary"):
        return True
    return not word.has("@present", "@thinking") and not after.has("@pronoun", *DETERMINERS)


def _is_whole_question(words: Sequence[Unit], start: int, stop: int) -> bool:
    """Whether the words are a subject and its predicate, as in "is that real leather?" """
    return (
        at(words, start - 2).has("@mark", "@interjection", "and", "but", "so")
        and at(words, start - 1).has("@be")
        and words[start].has("@demonstrative")
        and at(words, stop).has(".")
    )


def _around(words: Sequence[Unit], index: int) -> tuple[Unit, Unit, Unit]:
    return at(words, index - 1), at(words, index), at(words, index + 1)

"""Finds the likely names in transcribed speech, by capitals, context and an English dictionary.

A name that is missed is published, whereas a wrong proposal only costs a click. So a word that is
in doubt is proposed.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from deixis_server.annotation.references.phrases.lexicon import look_up

_LETTERS = r"(?:[^\W\d_]|[\u0300-\u036f])++"
_TOKEN = re.compile(
    # Always personal: a placeholder for a name, an e-mail address, and a name that is spelled out.
    r"(?P<sure> [\[<(](?:name|personal|redacted|place)[\w ]{0,20}[\]>)] | \bx{3,}\b"
    r"        | (?<![\w.+-])[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w"
    r"        | \b(?:[^\W\d_]_)+ | \b(?-i:[A-Z](?:[-. ][A-Z]\b){2,}) )"
    r"| (?P<noise> \[[^][]{0,40}] | <[^<>]{0,40}> )"
    rf"| (?P<word> (?<!\w){_LETTERS}(?:['\u2019](?!(?:s|re|ve|ll|d|m|t)\b){_LETTERS})*+ )(?!\d)"
    r"   (?P<ending> ['\u2019](?:s|re|ve|ll|d|m|t)\b | -(?![\w-]) )?"
    r"| (?P<stop> [.?!:\u2026\"\u201c\u2014] ) | (?P<comma> [,;] ) | \w+",
    re.VERBOSE | re.IGNORECASE,
)
_FILLER = re.compile(r"u+h+m*|u+m+|e+r+m*|e+h+m*|[ao]+h+|h+m+|m+h*m+|[\u00e4\u00f6]h+m*")
_SUFFIX = re.compile(r"(?:e?s|e?d|ing|ish|ly|ness|less|ful|able|like|est)$")
_PREFIX = re.compile(r"^(?:un|re|de|non|pre|mini|multi|semi)")
_DETERMINERS = ("@definite", "@demonstrative", "@indefinite", "@number")
# If the dictionary lacks more than this share of the words, the session is in another language.
_FOREIGN_SHARE, _FEWEST_WORDS = 0.4, 8


class WrittenWord(NamedTuple):
    """`start` and `end` are code points. `key` is the same for Anna, anna and Anna's."""

    start: int
    end: int
    key: str
    written: str
    ending: str = ""
    opens_sentence: bool = False
    after_comma: bool = False
    is_sure: bool = False


def key_of(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")


def words_of(text: str) -> list[WrittenWord]:
    words: list[WrittenWord] = []
    opens, comma = True, False
    for found in _TOKEN.finditer(text):
        if kind := next((each for each in ("sure", "word") if found[each]), None):
            written, ending = found[kind], key_of(found["ending"] or "")
            place = (*found.span(kind), key_of(written), written)
            words.append(WrittenWord(*place, ending, opens, comma, kind == "sure"))
            opens = comma = False
        elif found["stop"]:
            opens = not (words and words[-1].key in _list("titles"))
        elif found["comma"]:
            comma = True
    return words


class NameFinder:
    """`texts` are all of a session's, because a name may be evident in only some of its places.

    `known` are words that are names however they are written, such as those that were tagged.
    """

    def __init__(self, texts: Iterable[str], known: Iterable[str] = ()) -> None:
        said = [words_of(text) for text in texts]
        keys = [word.key for words in said for word in words if not word.written.istitle()]
        unknown = sum(not is_ordinary(key) for key in keys)
        self._is_english = len(keys) < _FEWEST_WORDS or unknown < _FOREIGN_SHARE * len(keys)
        self._in_lower_case = set(keys)
        self._names = set(known)
        self._names |= {word.key for words in said for word in self._find(words)}

    def find(self, text: str) -> list[WrittenWord]:
        return list(self._find(words_of(text)))

    def _find(self, words: Sequence[WrittenWord]) -> Iterator[WrittenWord]:
        text = " ".join(word.written for word in words if word.key != "i")
        is_cased = not (text.islower() or text.isupper())
        edge = WrittenWord(0, 0, ".", ".", opens_sentence=True)
        around = list(zip([edge, *words], words, [*words[1:], edge], strict=False))
        named = [self._is_name(*each, is_cased) for each in around]
        for n, (_, word, after) in enumerate(around):
            # As in "Ing- Ingeborg", and "Hunter Smith" at the start of a sentence.
            before_name = named[n + 1 : n + 2] == [True] and not after.opens_sentence
            broken_off = word.ending == "-" and after.key.startswith(word.key)
            first_name = word.key in _list("also_words") and not is_grammar(word.key)
            if named[n] or (before_name and (broken_off or (first_name and not after.after_comma))):
                yield word

    def _is_name(
        self, before: WrittenWord, word: WrittenWord, after: WrittenWord, is_cased: bool
    ) -> bool:
        key = word.key
        if word.is_sure:
            return True
        if len(key) < 2 or key in _list("not_names") or word.ending == "'t" or _is_filler(key):
            return False
        is_capital = is_cased and word.written[0].isupper()
        is_listed = key in _list("also_words") or key in _list("mostly_names")
        may_be = is_listed or key in self._names or _is_proper(key)
        if is_capital and not word.opens_sentence:
            # Transcripts without full stops still begin a sentence with a capital, so "The" is no
            # name.
            return is_listed or not is_grammar(key)
        if not self._is_english:
            is_rare = key not in self._in_lower_case and not is_ordinary(key)
            return key in self._names or (is_capital and is_rare) or _is_only_proper(key)
        if not is_ordinary(key):
            return may_be or (word.ending != "-" and (is_capital or not _is_derived(key)))
        if before.key in _list("titles") and not word.after_comma:
            return may_be
        if not may_be:
            return False
        if is_capital:
            return not _begins_a_sentence(word, after, key in self._names)
        return _stands_as_a_name(before, word, after, key in self._names and not is_cased)


def _begins_a_sentence(word: WrittenWord, after: WrittenWord, is_known: bool) -> bool:
    """Whether the capital only begins a sentence, as in "Mark the spot" and "Will you"."""
    is_listed = is_known or word.key in _list("also_words")
    if word.ending == "'s" or after.opens_sentence or after.after_comma:
        return not is_listed
    if after.key in _list("after_names"):
        return False
    following = look_up(after.key)
    if following & {*_DETERMINERS, "@subject", "@pronoun", "@deictic"}:
        return True
    is_subject = following & {"@auxiliary", "@verb", "@conjunction", "@adverb"}
    return not (is_known or (is_listed and is_subject))


def _stands_as_a_name(
    before: WrittenWord, word: WrittenWord, after: WrittenWord, is_known: bool
) -> bool:
    """Whether an ordinary lower-case word is a name here, as in "ask mark" and "rose's lamp"."""
    is_listed = word.key in _list("also_words")
    if look_up(before.key).intersection((*_DETERMINERS, "@adjective")) and not word.after_comma:
        return is_listed and before.key in _list("before_names")
    if is_grammar(word.key):
        return is_listed and word.ending == "'s"
    by_context = before.key in _list("before_names") or after.key in _list("after_names")
    return is_known or (is_listed and (by_context or word.ending == "'s"))


@cache
def _lists() -> dict[str, frozenset[str]]:
    text = files(__package__).joinpath("names.toml").read_text(encoding="utf-8")
    return {name: frozenset(words.split()) for name, words in tomllib.loads(text).items()}


def _list(name: str) -> frozenset[str]:
    return _lists()[name]


def _is_filler(key: str) -> bool:
    return _FILLER.fullmatch(key) is not None


def is_grammar(key: str) -> bool:
    """Whether it is a word such as "the", "here" or "um", which says nothing by itself."""
    return "@grammar" in look_up(key) or _is_filler(key) or len(key) < 2


def is_ordinary(key: str) -> bool:
    """Whether it is an English word in lower case."""
    features = look_up(key)
    is_listed = "@listed" in features or key in _list("not_names") or _is_filler(key)
    return key not in _list("mostly_names") and (is_listed or "@unknown" not in features)


@lru_cache(maxsize=20_000)
def _is_proper(key: str) -> bool:
    from lemminflect import getAllLemmas

    return not is_grammar(key) and bool(getAllLemmas(key, "PROPN"))


def _is_only_proper(key: str) -> bool:
    return len(key) > 3 and _is_proper(key) and not is_ordinary(key)


def _is_derived(key: str) -> bool:
    """Whether it is derived from ordinary words, as are "yellowish", "unboxed" and "nightstand"."""
    stem = _SUFFIX.sub("", key)
    stems = {stem, f"{stem}e" * (stem != key), _PREFIX.sub("", key), _PREFIX.sub("", stem)}
    halves = ((key[:cut], key[cut:]) for cut in range(4, min(len(key), 30) - 3))
    return any(len(each) > 3 and is_ordinary(each) for each in stems) or any(
        all(is_ordinary(half) and not is_grammar(half) for half in pair) for pair in halves
    )

"""Looks up a word without its context: its possible parts of speech, lemmas and classes."""

import re
import tomllib
from collections import defaultdict
from functools import cache, lru_cache
from importlib.resources import files

_ABSTRACT_ENDING = re.compile(r".{3}(?:[st]ion|ment|ness|ity|[ae]nc[ey]|ism|ship|hood|logy)$")
# "Dogbed" and "sidetable" are nouns.
_ADJECTIVE_ENDING = re.compile(r"(?:ish|(?<!b)ed|ful|less|ous|(?<!t)[ai]ble|esque)$")
_PARTS_OF_SPEECH = {"NOUN": "@noun", "VERB": "@verb", "ADJ": "@adjective", "ADV": "@manner"}


@cache
def _tables() -> dict[str, dict[str, set[str]]]:
    """Return the classes of each word, for each table of words.toml."""
    tables: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    text = files(__package__).joinpath("words.toml").read_text(encoding="utf-8")
    for table, classes in tomllib.loads(text).items():
        for name, words in classes.items():
            for word in words.split():
                tables[table][word].add(f"@{name}")
    return tables


def _classes(table: str, *words: str) -> set[str]:
    return {name for word in words for name in _tables()[table].get(word, ())}


@lru_cache(maxsize=20_000)
def look_up(word: str) -> frozenset[str]:
    """Return a word's features: itself, its lemmas, and its classes, which begin with @."""
    features = {word} | _classes("other", word)
    if grammar := _classes("grammar", word):
        features |= grammar | {"@grammar"}
    elif re.fullmatch(r"[\d.,:]+", word):
        features |= {"@number", "@grammar"}
    else:
        features |= _open_classes(word)
    if "@number" in features and word not in ("one", "1"):
        features.add("@plural")
    return frozenset(features)


def _open_classes(word: str) -> set[str]:
    from lemminflect import getAllLemmas

    closed_up = word.replace("-", "")
    is_listed = _classes("nouns", closed_up, closed_up.removesuffix("s"))
    last = closed_up if is_listed else word.rpartition("-")[2]
    lemmas: dict[str, tuple[str, ...]] = getAllLemmas(last)
    features = {_PARTS_OF_SPEECH[part] for part in lemmas if part in _PARTS_OF_SPEECH}
    nouns, verbs = lemmas.get("NOUN", ()), lemmas.get("VERB", ())
    stem = re.sub(r"(?<![sui])s$", "", last)
    if not lemmas:
        features = {"@unknown", _guess_part_of_speech(word)}
    if not lemmas or (nouns and _classes("nouns", stem)):
        nouns = (*nouns, stem)
    if listed := _classes("nouns", last, *nouns):
        features |= listed | {"@noun", "@listed"}
    elif any(map(_ABSTRACT_ENDING.search, nouns)):
        features.add("@abstract")
    if any(noun != last for noun in nouns):
        features.add("@plural")
    if verbs and last not in verbs:
        features.add("@present" if last.endswith("s") else "@participle")
    if last == word:
        return features | {*nouns, *verbs} | _classes("verbs", word, *verbs)
    if "@participle" in features or "@noun" not in features:
        return {"@adjective"}
    return features - {"@verb", "@present"}


def _guess_part_of_speech(word: str) -> str:
    if word.endswith("ly"):
        return "@manner"
    return "@adjective" if _ADJECTIVE_ENDING.search(word) else "@noun"

"""Marks the words of an utterance that are names of the room's objects."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from deixis_server.annotation.references.phrases.tokens import Unit

_NAME_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
# The names of common objects whose last word alone would be misread.
_IN_ANY_ROOM = files(__package__).joinpath("names.txt").read_text(encoding="utf-8").splitlines()


def mark_names(words: Sequence[Unit], names: Sequence[str]) -> list[Unit]:
    """Mark a name's last word as `@thing`, and each word after its first as `@joined`."""
    marked = list(words)
    said = {feature for word in words for feature in word.features}
    for name in (*names, *_IN_ANY_ROOM):
        parts = [part.lower() for part in _NAME_WORD.findall(name)]
        if not parts or not said.issuperset(parts):
            continue
        for start in range(len(words) - len(parts) + 1):
            stop = start + len(parts)
            if _says(words[start:stop], parts):
                marked[start:stop] = _as_name(marked[start:stop])
    return marked


def _says(words: Sequence[Unit], parts: Sequence[str]) -> bool:
    return not (words[0].has("@grammar") or words[-1].has("@grammar")) and all(
        word.text == part or (word.has("@plural") and word.has(part))
        for word, part in zip(words, parts, strict=True)
    )


def _as_name(words: Sequence[Unit]) -> list[Unit]:
    name = [words[0].plus("@noun", "@listed"), *(word.plus("@joined") for word in words[1:])]
    head = name[-1].plus("@noun", "@listed", "@thing")
    if any(word.has("of") for word in words):
        head = replace(head, features=head.features - {"@plural"})
    return [*name[:-1], head]

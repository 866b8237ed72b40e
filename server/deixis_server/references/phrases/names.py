"""Marks where an utterance uses the names of a room's objects."""

import re
from collections.abc import Sequence

from deixis_server.references.phrases.words import Unit, at

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def mark_names(words: list[Unit], names: Sequence[str]) -> list[Unit]:
    """A name's last word is a `@named` thing, and each after its first is `@joined` to that."""
    marked = list(words)
    said = {feature for word in words for feature in word.features}
    for name in set(names):
        parts = [part.lower() for part in _NAME_WORD.findall(name)]
        if not parts or not said.issuperset(parts):
            continue
        for start in range(len(words)):
            stop = start + len(parts)
            if all(_says(at(words, start + step), part) for step, part in enumerate(parts)):
                for index in range(start, stop):
                    marked[index] = marked[index].plus("@noun", "@listed")
                    if index > start:
                        marked[index] = marked[index].plus("@joined")
                marked[stop - 1] = marked[stop - 1].plus("@named", "@thing")
    return marked


def _says(word: Unit, part: str) -> bool:
    return not word.has("@grammar") and (
        word.text == part or (word.has("@plural") and word.has(part))
    )

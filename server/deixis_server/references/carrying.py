"""Moves verified labels onto a text that has been changed since."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from deixis_server.references.labels import Label, Labelling
from deixis_server.references.nouns import Phrase

_WORD = re.compile(r"\w+")


def carry(
    verified: Labelling, text: str, phrases: Sequence[Phrase]
) -> tuple[list[Label], list[Phrase]]:
    """The labels in the new text, and those of its `phrases` that nobody has seen.

    Case and punctuation change nothing. A label whose words have all gone goes with them.
    """
    if text == verified.text:
        return list(verified.labels), []
    old, new = (list(_WORD.finditer(each)) for each in (verified.text, text))
    was, now = ([word[0].casefold() for word in words] for words in (old, new))
    edits = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    changed = [word for tag, _, _, a, b in edits if tag != "equal" for word in new[a:b]]
    unseen = [phrase for phrase in phrases if any(_covers(phrase, word) for word in changed)]
    carried: list[Label] = []
    for label in verified.labels:
        own = [number for number, word in enumerate(old) if _covers(label, word)]
        became: list[re.Match[str]] = []
        untouched = False
        for tag, first, end, new_first, new_end in edits:
            if not (within := [number for number in own if first <= number < end]):
                continue
            if tag == "equal":
                became += [new[new_first + number - first] for number in within]
                untouched = within == own
            else:
                became += new[new_first:new_end]
        if not became:
            continue
        moved = label.model_copy(update={"start": became[0].start(), "end": became[-1].end()})
        # "The sofa" is no longer what was verified once "table" is put after it.
        grown = next((phrase for phrase in unseen if moved.overlaps(phrase)), None)
        if grown:
            unseen.remove(grown)
            moved = moved.model_copy(update={"start": grown.start, "end": grown.end})
        if grown or not untouched:
            moved = moved.model_copy(update={"state": "review"})
        carried.append(moved)
    return carried, unseen


def _covers(phrase: Phrase, word: re.Match[str]) -> bool:
    return phrase.start < word.end() and word.start() < phrase.end

"""Finds the referring phrases of an English utterance, with no network and no language model."""

import re
from collections.abc import Sequence

from deixis_server.references.nouns import Category, Phrase

FINDER = "deixis-phrases-1"


def find_phrases(text: str, names: Sequence[str] = ()) -> list[Phrase]:
    """The phrases in order, never overlapping. `names` are the room's labels and aliases."""
    noun = "|".join([*(re.escape(name) + "s?" for name in names if name), r"\w+"])
    kinds: dict[Category, str] = {
        "pronominal": r"th(?:is|at) one|it|they|them|th(?:is|at|ese|ose)(?! \w)",
        "partitive": r"the \w+ ones?|(?:(?:over|up|right) )?t?here(?!'s| is| are)",
        "full": rf"(?:the|my|your|th(?:is|at|ese|ose)) (?:{noun})",
    }
    pattern = "|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in kinds.items())
    return [
        Phrase(
            start=match.start(),
            end=match.end(),
            category=next(kind for kind in kinds if match[kind]),
            multiple=match[0].lower().endswith(("they", "them", "these", "those", "ones")),
        )
        for match in re.finditer(pattern, text, re.IGNORECASE)
    ]

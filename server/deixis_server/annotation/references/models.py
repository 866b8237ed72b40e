"""The data classes that pass between the finding of phrases and the ranking of referents."""

from typing import Literal

from deixis.fields import Frozen
from deixis.models import Candidate, Category


class Phrase(Frozen):
    """A span of an utterance's text, in code points. `end` is excluded."""

    start: int
    end: int
    category: Category
    multiple: bool = False


class FoundPhrases(Frozen):
    """An utterance's phrases and topic. An empty topic is later chosen from the referents."""

    phrases: tuple[Phrase, ...]
    topic: str = ""
    author_kind: Literal["rule", "model"]
    author: str
    notes: tuple[str, ...] = ()


class SpokenPhrase(Frozen):
    """A phrase in its utterance, on the session's timeline."""

    speaker: str
    text: str
    phrase: Phrase
    start_ns: int
    end_ns: int


class Mention(Frozen):
    """An earlier reference, with the objects that it is taken to mean."""

    speaker: str
    end_ns: int
    category: Category
    referents: tuple[str, ...]
    verified: bool = False


class Ranking(Frozen):
    """`referents` are the candidates that are proposed: none, one or several."""

    candidates: tuple[Candidate, ...] = ()
    referents: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

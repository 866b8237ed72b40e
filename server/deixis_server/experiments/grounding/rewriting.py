"""The first stage of two-stage grounding: a text model rewrites a phrase to need no context."""

import re
from contextlib import suppress
from typing import NamedTuple

from deixis_server.annotation.language_models.client import Chat, ModelExchange, exchange
from deixis_server.annotation.language_models.replies import BadReplyError
from deixis_server.experiments.grounding import prompts
from deixis_server.experiments.grounding.questions import Question

_WORDS, _TOLERATED_WORDS = range(3, 9), range(1, 17)
_MAX_TOKENS = 2048
_LABEL = re.compile(r"\A\W*(rewrit\w+|answer|noun phrase)[^:]*:", re.I)
_REFUSAL = re.compile(r"\b(sorry|cannot|can['\u2019]t|unable|unclear|unknown|none)\b", re.I)
_AROUND = " *_`\"'.\u201c\u201d\u2018\u2019"


class Rewrite(NamedTuple):
    """If the phrase is not a rewrite of 3 to 8 words, `note` says why."""

    phrase: str
    note: str
    made: ModelExchange[str]


def rewrite(model: Chat, question: Question) -> Rewrite:
    """Rewrite a phrase. After two bad replies, use one of the wrong length, or the original."""
    asked = [{"role": "user", "content": prompts.rewriting(question)}]
    made = exchange(model, asked, noun_phrase, max_tokens=_MAX_TOKENS)
    if made.parsed:
        return Rewrite(made.parsed, "", made)
    for reply in (each for each in made.replies if not each.cut_off):
        with suppress(BadReplyError):
            return Rewrite(
                noun_phrase(reply.answer, _TOLERATED_WORDS),
                "whose rewrite is not 3 to 8 words",
                made,
            )
    return Rewrite(question.phrase, f"not rewritten, as {made.fault}", made)


def noun_phrase(answer: str, words: range = _WORDS) -> str:
    lines = [each for line in answer.splitlines() if (each := _LABEL.sub("", line).strip(_AROUND))]
    phrase = next((each for each in lines if not each.endswith(":")), "").replace("**", "")
    if _REFUSAL.search(phrase):
        raise BadReplyError("it is a refusal, and the nearest visible object was asked for")
    if (count := len(phrase.split())) not in words:
        raise BadReplyError(f"it has {count} words, and 3 to 8 were asked for")
    return " ".join(phrase.split())

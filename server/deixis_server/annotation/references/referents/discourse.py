"""The prior probability of each object, from the earlier references in the dialogue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.streams import Array
from deixis_server.annotation.references.models import Mention, SpokenPhrase
from deixis_server.annotation.references.referents.candidates import ObjectLayout, Support
from deixis_server.annotation.references.referents.lexicon import LEXICON
from deixis_server.annotation.references.referents.word_scores import WordEvidence

# The probability that the last topic is meant again. "It" refers to an object that is already in
# focus, whereas "this" and "that one" bring a new object into focus.
_AGAIN = {"full": 0.2, "partitive": 0.65, "pronominal": 0.5}
_AGAIN_BY_WORD = {"one": 0.25, "ones": 0.25, "this": 0.33, "these": 0.33}
_AGAIN_BY_WORD |= dict.fromkeys(("it", "its", "they", "them", "their"), 0.82)
# Of the remaining probability, the share of earlier topics. It is higher for the interlocutor, who
# mostly reacts.
_RETURNS = {"main": 0.25, "interlocutor": 0.55}
_TOPICS, _FADE, _FORGOTTEN_S = 8, 0.85, 90
_OTHER_NUMBER = 0.1
_STRUCTURE, _LONE_FOR_PLURAL = 0.03, 0.05
_CROWDING = 0.9
_ONE_PHRASE_S = 2


class EarlierTopic(NamedTuple):
    """An earlier reference. `chances` has each object's probability, and adds up to 1."""

    mention: Mention
    rows: list[int]
    chances: Array


class Discourse:
    """Remembers each proposal's scores, so that one wrong guess does not cause the next."""

    def __init__(self) -> None:
        self._scores: dict[tuple[str, int, frozenset[str]], dict[str, float]] = {}

    def remember(
        self, spoken: SpokenPhrase, referents: Sequence[str], scores: dict[str, float]
    ) -> None:
        self._scores[spoken.speaker, spoken.end_ns, frozenset(referents)] = scores

    def topics(self, layout: ObjectLayout, earlier: Sequence[Mention]) -> list[EarlierTopic]:
        """Return the topics, latest first. In "the cup on the table", the cup counts as later."""
        rows, found = layout.inventory.rows, list[EarlierTopic]()
        for each in earlier[-4 * _TOPICS :]:
            if not (own := [rows[name] for name in each.referents if name in rows]):
                continue
            chances = np.zeros(len(rows))
            chances[own] = 1
            if len(own) == 1 and not each.verified:
                key = (each.speaker, each.end_ns, frozenset(each.referents))
                scores = {rows[n]: s for n, s in self._scores.get(key, {}).items() if n in rows}
                chances[list(scores)] = list(scores.values())
            second = bool(found) and _is_support(layout, found[0], each)
            found.insert(second, EarlierTopic(each, own, chances / chances.sum()))
        return found[:_TOPICS]


def _is_support(layout: ObjectLayout, topic: EarlierTopic, then: Mention) -> bool:
    said = topic.mention
    soon = then.speaker == said.speaker and then.end_ns - said.end_ns < _ONE_PHRASE_S * SECOND_NS
    under = any({*then.referents} & {*layout.states[row].rests_on} for row in topic.rows)
    return soon and under and then.category == "full"


def expectation(
    layout: ObjectLayout,
    spoken: SpokenPhrase,
    wording: WordEvidence,
    topics: list[EarlierTopic],
    noticeable: Array,
) -> Support:
    """Return the prior probabilities. `noticeable` weighs all objects except the last topic."""
    inventory, words = layout.inventory, wording.parsed.words
    several = spoken.phrase.multiple and not wording.is_part
    # One of thirteen shelves is less likely than the one sofa.
    fresh = noticeable / inventory.alike**_CROWDING
    fresh *= np.where(inventory.is_structure & ~wording.named, _STRUCTURE, 1)
    fresh *= np.where(several & (inventory.alike == 1) & ~wording.named, _LONE_FOR_PLURAL, 1)
    fresh /= fresh.sum()
    if not topics:
        return Support(fresh, {})

    last, before, reasons = topics[0], np.zeros(len(fresh)), dict[int, str]()
    for age, topic in reversed(list(enumerate(topics))):
        ago_s = max(0, spoken.start_ns - topic.mention.end_ns) / SECOND_NS
        reason = f"{'talked' if age else 'last talked'} about {ago_s:.0f} s before"
        reasons |= dict.fromkeys(topic.rows, reason)
        before += _FADE**age * noticeable * topic.chances * (1 - last.chances)
    again = _AGAIN[spoken.phrase.category]
    if not wording.parsed.noun:
        again = next((_AGAIN_BY_WORD[w] for w in words[::-1] if w in _AGAIN_BY_WORD), again)
    again *= np.exp(-ago_s / _FORGOTTEN_S)
    again *= 1 if several == (len(last.rows) > 1) else _OTHER_NUMBER
    returns = _RETURNS.get(spoken.speaker, _RETURNS["interlocutor"]) * min(1, before.sum())
    chances = (1 - again) * ((1 - returns) * fresh + returns * before / (before.sum() or 1))
    if LEXICON.other & {*words}:
        others = np.isin(inventory.sorts, inventory.sorts[last.rows])
        chances[others] *= 20
        chances[last.rows] *= 0.005
        reasons |= dict.fromkeys(np.flatnonzero(others).tolist(), "another of the last one's kind")
        reasons = {row: reason for row, reason in reasons.items() if row not in last.rows}
    else:
        chances += again * last.chances
    return Support(chances / chances.sum(), reasons)

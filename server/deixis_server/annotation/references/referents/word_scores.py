"""Scores how well each object fits a phrase's words: noun, colour, size, side and relation."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from deixis import geometry
from deixis.streams import Array
from deixis_server.annotation.references.models import SpokenPhrase
from deixis_server.annotation.references.referents import lexicon
from deixis_server.annotation.references.referents.candidates import (
    ObjectLayout,
    RoomObject,
    Support,
)
from deixis_server.annotation.references.referents.lexicon import LEXICON, NOUNS, PARTS
from deixis_server.annotation.references.referents.parsing import Parsed, parse

# How likely each kind of name is to be used for an object, relative to its own name.
_SYNONYM, _LOOSE, _SAME_HEAD, _PART, _PART_AS_NAME = 0.8, 0.3, 0.1, 0.8, 0.15
_MISNAMED, _UNLISTED_PART = 0.002, 0.03
# This is very small, so that a long look at one object cannot outweigh the exact name of another.
_MISNAMED_AS_ANOTHER = 2e-5
# The odds that no object is meant, if the noun: fits an object; is unknown; names a kind that the
# room lacks; does not name an object at all.
_NOTHING_NAMED, _NOTHING_UNKNOWN, _NOTHING_LACKED, _NOTHING_ELSEWHERE = 1e-4, 0.25, 30.0, 1e4
_NOTHING_UNNAMED = 0.01
_NEAR_M = 0.5
_CONTEXT_WORDS = 5


@dataclass
class WordEvidence:
    """The words' evidence.

    `named` marks the objects that the noun fits. For "the legs of the table", `parsed` is that of
    "the table".
    """

    support: Support
    parsed: Parsed
    named: Array
    nothing: float
    is_part: bool = False

    @property
    def names_unknown_object(self) -> bool:
        return bool(self.parsed.noun) and not self.named.any() and not self.is_part


class WordScorer:
    """`eyes` is the speaker's pose, which defines left and right. It may be NaN."""

    def __init__(self, layout: ObjectLayout, eyes: Array) -> None:
        self._layout, self._eyes = layout, eyes
        self._things = layout.inventory.things
        self._known = NOUNS.union(*(each.names | each.heads for each in self._things))

    def read(self, spoken: SpokenPhrase) -> WordEvidence:
        text, phrase = spoken.text, spoken.phrase
        parts = (text[: phrase.start], text[phrase.start : phrase.end], text[phrase.end :])
        before, words, after = (lexicon.words_of(part.lower()) for part in parts)
        parsed = parse(words, self._known)
        if parsed.anchor is None:
            # The phrase finder may have split "the cup on the table" into two phrases.
            longer = parse(words + after[:_CONTEXT_WORDS], self._known)
            if longer.words == parsed.words and (parsed.noun or "one" in words):
                parsed = longer
        wording = self._phrase(parsed, phrase.category == "partitive")
        if not wording.named.any() or wording.is_part:
            self._context(wording, before[-_CONTEXT_WORDS:], after[:_CONTEXT_WORDS])
        return wording

    def _phrase(self, parsed: Parsed, partitive: bool) -> WordEvidence:
        anchor, wording = parsed.anchor, self._noun(parsed, partitive)
        if anchor and parsed.relation == "of":
            whole = self._phrase(anchor, False)
            # "A picture of a boat" refers to the picture.
            is_own = wording.named.any() and not wording.is_part
            if not is_own and (whole.named.any() or not wording.named.any()):
                return whole
            self._attributes(wording, list(anchor.noun))
        self._attributes(wording, parsed.modifiers)
        if anchor and parsed.relation != "of":
            found = self._noun(anchor, False)
            if found.is_part and found.named.any():
                wording.support.add(found.support.factors, found.support.reasons, found.named)
            elif found.named.any():
                rows = np.flatnonzero(found.support.factors > _LOOSE / _SYNONYM)
                self._relate(wording.support, parsed.relation, anchor, rows)
            else:
                self._sides(wording, list(anchor.words))
        return wording

    def _noun(self, parsed: Parsed, partitive: bool) -> WordEvidence:
        support, none = Support.neutral(len(self._things)), np.zeros(len(self._things), bool)
        if not parsed.noun or (parsed.term in LEXICON.aspects and parsed.term not in self._known):
            return WordEvidence(support, parsed, none, _NOTHING_UNNAMED, bool(parsed.noun))
        found = [noun_fit(parsed, each, partitive) for each in self._things]
        fits = np.array([fit for fit, _ in found]) * self._layout.present
        if not fits.any():
            nothing = _NOTHING_UNNAMED if partitive else _NOTHING_UNKNOWN
            if parsed.term in LEXICON.elsewhere:
                nothing = _NOTHING_ELSEWHERE
            elif lexicon.kind_called(parsed.term) and not partitive:
                nothing = _NOTHING_LACKED
            return WordEvidence(support, parsed, none, nothing, partitive)
        is_part = parsed.term in PARTS and (partitive or parsed.term not in self._known)
        misnamed = _MISNAMED_AS_ANOTHER if fits.max() >= _SYNONYM else _MISNAMED
        others = _UNLISTED_PART if is_part else misnamed
        reasons = {row: reason for row, (_, reason) in enumerate(found)}
        support.add(np.maximum(fits / fits.max(), others), reasons, fits > 0)
        return WordEvidence(support, parsed, fits > 0, _NOTHING_NAMED, is_part)

    def _attributes(self, wording: WordEvidence, words: list[str]) -> None:
        support, sizes_m = wording.support, self._layout.half_sizes_m + 0.01
        for word in dict.fromkeys(words):
            term = lexicon.singular(word)
            own = np.array([term in each.words | each.kind.same for each in self._things])
            own &= term not in LEXICON.empty
            if colours := lexicon.colours_called(word):
                fits = np.where(own, 1, [_colour_fit(each, colours) for each in self._things])
                support.add(fits, word, fits > 0.6)
            elif own.any():
                support.add(np.where(own, 1, 0.15), f"called {word}", own)
            for size in (name for name, listed in LEXICON.sizes.items() if word in listed):
                extents_m = sizes_m[:, 1] if size in ("tall", "low") else sizes_m.max(axis=1)
                sign = 1 if size in ("big", "tall") else -1
                self._prefer(wording, sign * np.log(extents_m), word)
        self._sides(wording, words)

    def _sides(self, wording: WordEvidence, words: list[str]) -> None:
        centres = self._layout.boxes[:, 0]
        across = (centres - self._eyes[:3]) @ geometry.turn(self._eyes, (1, 0, 0))
        scales = {"left": -across, "right": across, "upper": centres[:, 1], "lower": -centres[:, 1]}
        for side, listed in LEXICON.sides.items():
            # In "right there", "right" is not a side.
            said = listed & {*words} and not {"here", "there"} & {*words}
            if said and np.isfinite(scales[side]).all():
                self._prefer(wording, scales[side], side)

    def _prefer(self, wording: WordEvidence, scale: Array, word: str) -> None:
        """Prefer objects that are high on a scale, compared with the others that fit the noun.

        A big cup is only big for a cup.
        """
        named = wording.named & (wording.support.factors > _SAME_HEAD)
        groups = named.astype(int) if named.any() else self._layout.inventory.sort_numbers
        counts = np.bincount(groups)[groups]
        over = scale - np.bincount(groups, scale)[groups] / counts
        spread = np.sqrt(np.bincount(groups, over**2)[groups] / counts)
        leads = (over / (spread + 0.05)).clip(-1.5, 1.5) * (named | ~named.any())
        wording.support.add(np.exp(leads), word, leads > 0.3)

    def _relate(self, support: Support, relation: str, anchor: Parsed, rows: Array) -> None:
        centres, halves_m = self._layout.boxes[:, 0], self._layout.half_sizes_m
        away_m = centres[:, None] - centres[rows]
        gaps_m = (np.abs(away_m) - halves_m[:, None] - halves_m[rows]).clip(0)
        beside_m = np.linalg.norm(gaps_m[..., ::2], axis=-1)
        if relation in ("above", "under"):
            holds = (beside_m < _NEAR_M) & (away_m[..., 1] * (1 if relation == "above" else -1) > 0)
        elif relation == "near":
            holds = beside_m < _NEAR_M
        else:
            names = [self._things[row].name for row in rows]
            listed = np.array([[n in s.rests_on for n in names] for s in self._layout.states])
            within = (np.abs(away_m) < halves_m[rows] + 0.1)[..., ::2].all(axis=-1)
            smaller = halves_m.max(axis=1)[:, None] < halves_m[rows].max(axis=1)
            holds = listed | (within & smaller & (gaps_m[..., 1] < 0.05))
        holds[rows, np.arange(len(rows))] = False
        if (fits := holds.any(axis=1)).any():
            support.add(np.where(fits, 1, 0.1), f"{relation} the {' '.join(anchor.noun)}", fits)

    def _context(self, wording: WordEvidence, before: list[str], after: list[str]) -> None:
        """Use the words around a phrase, as in "that is my laptop" or "you can sit on it"."""
        support = wording.support
        if after and after[0] in LEXICON.copulas:
            ends = LEXICON.clause | {"and", "but", "so", "not"}
            said = parse(list(takewhile(lambda word: word not in ends, after[1:])), self._known)
            noun = self._noun(said, False)
            if noun.named.any() and not noun.is_part:
                support.add(noun.support.factors + 0.02, f"is a {' '.join(said.noun)}", noun.named)
            colours = [word for word in said.modifiers if lexicon.colours_called(word)]
            self._attributes(wording, colours)
        around = {*before, *after}
        cues = [min(each.kind.near & around, default="") for each in self._things]
        cued = np.array(cues) != ""
        support.add(np.where(cued, 3, 1), {r: f'goes with "{c}"' for r, c in enumerate(cues)}, cued)


def noun_fit(parsed: Parsed, thing: RoomObject, partitive: bool) -> tuple[float, str]:
    said, term, kind = " ".join(parsed.noun), parsed.term, thing.kind
    last = lexicon.singular(parsed.noun[-1])
    ways = (
        (term in thing.names, 1, said),
        (term == thing.sort or term in kind.same, _SYNONYM, f"{said} = {thing.label}"),
        (term in thing.heads, _SYNONYM, f"{thing.label} is a {lexicon.singular(said)}"),
        (term in kind.parts, _PART if partitive else _PART_AS_NAME, f"{said} of {thing.label}"),
        (term in kind.loose, _LOOSE, f"{said} may be {thing.label}"),
        (last in thing.heads | kind.loose, _SAME_HEAD, f"{said} may be {thing.label}"),
    )
    fitting = ((fit, reason) for holds, fit, reason in ways if holds)
    return max(fitting, key=lambda each: each[0], default=(0, ""))


def _colour_fit(thing: RoomObject, colours: frozenset[str]) -> float:
    """Score a colour. A wrong one excludes no object, as people and lighting vary."""
    if not thing.colours:
        return 0.4
    return min(1, 0.12 + 2 * sum(thing.colours.get(name, 0) for name in colours))

"""Baselines that choose among boxes by gaze, pointing and words. Each cue multiplies a box's odds.

The constants come from the sensors and the ranker's word lists. None is fitted to a release.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from scipy.special import ndtr

from deixis.scene import ObjectDescription
from deixis.streams import Array
from deixis_server.annotation.language_models.replies import ModelReply
from deixis_server.annotation.references.referents.candidates import RoomObject
from deixis_server.annotation.references.referents.lexicon import NOUNS, words_of
from deixis_server.annotation.references.referents.parsing import parse
from deixis_server.annotation.references.referents.word_scores import noun_fit
from deixis_server.experiments.grounding import prompts
from deixis_server.experiments.grounding.entries import EntryAim
from deixis_server.experiments.grounding.grounders import Grounding
from deixis_server.experiments.grounding.grounders.detectors import Detection
from deixis_server.experiments.grounding.questions import Question

Cue = Literal["words", "gaze", "pointing"]

_ERROR_DEG = {"gaze": 3.0, "pointing": 7.0}
# A ray counts less the further in time it is from the start of the phrase.
_SPREAD_S = 0.6
# The odds of a box that a cue speaks against, where the best box has 1. A name is the most reliable
# cue.
_AIMED_ELSEWHERE, _NAMED_OTHERWISE, _NOT_TALKED_OF = 0.05, 0.002, 0.3
_LONGEST_NAME_WORDS = 2


def scene_objects(question: Question) -> list[Detection]:
    """Return the oracle's candidates: every visible object, with its true name and box."""
    return [Detection(each.object_name, each.box) for each in question.objects]


class Baseline:
    def __init__(self, cues: Sequence[Cue], find: Callable[[Question], list[Detection]]) -> None:
        self._cues, self._find = cues, find

    def __call__(self, question: Question) -> Grounding:
        """Choose a box. If no cue has any evidence, there is no box."""
        candidates = sorted(self._find(question))
        factors = {
            cue: found
            for cue in (self._cues if candidates else ())
            if (found := _factors(cue, question, candidates)) is not None
        }
        scores = np.array([each.score for each in candidates])
        odds = np.prod([scores, *factors.values()], axis=0)
        best = np.argsort(-odds, kind="stable")[: 5 if factors else 0]
        ranked = [
            candidates[row]._asdict() | {cue: round(own[row], 4) for cue, own in factors.items()}
            for row in best
        ]
        prompt = prompts.dialogue(question) if "words" in self._cues else ""
        reply = ModelReply(text=json.dumps(ranked, ensure_ascii=False))
        return Grounding(prompt, reply, ranked[0]["box"] if ranked else None)


def _factors(cue: Cue, question: Question, candidates: list[Detection]) -> Array | None:
    if cue == "words":
        return _by_words(question, candidates)
    aims = question.pointing if cue == "pointing" else [question.gaze] if question.gaze else []
    error_px = question.focal_px * math.tan(math.radians(_ERROR_DEG[cue]))
    return _by_rays(aims, question.start_s, error_px, np.array([each.box for each in candidates]))


def _by_rays(
    aims: Sequence[EntryAim], start_s: float, error_px: float, boxes: Array
) -> Array | None:
    """Score each box by the likelihood of the rays, if they were aimed at any point in it.

    With the aiming error, a ray that hits the table just beside the keys is evidence for the keys.
    """
    rays = [ray for aim in aims for ray in aim.rays if ray.pixel]
    if not (rays and error_px):
        return None
    pixels = np.array([ray.pixel for ray in rays])[:, None]
    weights = np.exp(-0.5 * ((np.array([ray.time for ray in rays]) - start_s) / _SPREAD_S) ** 2)
    low, high = boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2]) + 1
    within = ndtr((high - pixels) / error_px) - ndtr((low - pixels) / error_px)
    likelihoods = weights @ (within / (high - low)).prod(axis=2)
    if not likelihoods.any():
        return None
    return np.asarray(_AIMED_ELSEWHERE + (1 - _AIMED_ELSEWHERE) * likelihoods / likelihoods.max())


def _by_words(question: Question, candidates: list[Detection]) -> Array | None:
    """Score each box by the phrase's noun or else by the last visible object that was named."""
    things = [
        RoomObject(ObjectDescription(name="box", pose=(0, 0, 0, 0, 0, 0, 1)), (each.label,), ())
        for each in candidates
    ]
    known = NOUNS.union(*(each.names | each.heads for each in things))

    def fits(words: list[str]) -> Array:
        parsed = parse(words, known)
        nouns = [parsed.anchor, parsed] if parsed.anchor and parsed.relation == "of" else [parsed]
        for noun in (each for each in nouns if each.noun):
            if any(found := [noun_fit(noun, each, True)[0] for each in things]):
                return np.array([each / max(found) for each in found])
        return np.zeros(len(things))

    if (named := fits(words_of(question.phrase.lower()))).any():
        return np.maximum(named, _NAMED_OTHERWISE)
    earlier = words_of(" ".join([*question.history, question.said[0]]).lower())
    for end in range(len(earlier), 0, -1):
        if (named := fits(earlier[max(0, end - _LONGEST_NAME_WORDS) : end])).any():
            return np.maximum(named, _NOT_TALKED_OF)
    return None

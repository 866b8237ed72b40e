"""The offline finder on model-labelled utterances that it was not tuned on.

Only totals are shown, since a list of misses would invite tuning on them.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from deixis_server.annotation.references.models import Phrase
from deixis_server.annotation.references.phrases import find_phrases

MARK = re.compile(r"\{([^{}|]+)\|(\w+)\}")


def unmark(line):
    phrases = []
    while mark := MARK.search(line):
        phrases.append(
            Phrase(start=mark.start(), end=mark.start() + len(mark[1]), category=mark[2])
        )
        line = line[: mark.start()] + mark[1] + line[mark.end() :]
    return line, phrases


def held_out():
    lines = Path(__file__).with_name("held_out.txt").read_text(encoding="utf-8").splitlines()
    return [unmark(line) for line in lines if line and not line.startswith("#")]


def iou(one, other):
    shared = max(0, min(one.end, other.end) - max(one.start, other.start))
    return shared / (one.end - one.start + other.end - other.start - shared)


def matches(labelled, proposed, least_iou):
    """One to one, by the spans alone."""
    ious = np.array([[iou(a, b) for b in proposed] for a in labelled])
    ious = ious.reshape(len(labelled), len(proposed))
    ious[ious < least_iou] = 0
    pairs = zip(*linear_sum_assignment(ious, maximize=True), strict=True)
    return [(labelled[row], proposed[column]) for row, column in pairs if ious[row, column]]


def score(utterances, least_iou):
    """Each utterance is its labelled phrases and its proposed ones."""
    found = [pair for utterance in utterances for pair in matches(*utterance, least_iou)]
    labelled, proposed = (sum(map(len, side)) for side in zip(*utterances, strict=True))
    return {
        "recall": len(found) / labelled,
        "precision": len(found) / max(proposed, 1),
        "precision with category": sum(a.category == b.category for a, b in found)
        / max(proposed, 1),
    }


def test_marks_become_spans_and_tags_stay_text():
    assert unmark("[laughter] {it|pronominal}'s by {the sofa|full}") == (
        "[laughter] it's by the sofa",
        [
            Phrase(start=11, end=13, category="pronominal"),
            Phrase(start=19, end=27, category="full"),
        ],
    )


def test_the_scorer_on_a_worked_example():
    marked = [
        # Exact; and an IoU of just 0.5, in the wrong category.
        ("{it|pronominal} is by {the sofa|full}", "{it|pronominal} is by the {sofa|partitive}"),
        # Both halves have an IoU of 0.5, but only one may match.
        ("{armchair|full}", "{armc|full}{hair|full}"),
        # An IoU of 4/12.
        ("{the big lamp|full}", "the big {lamp|full}"),
        ("it rains", "{it|pronominal} rains"),
        ("{here|partitive}", "here"),
    ]
    utterances = [(unmark(labelled)[1], unmark(proposed)[1]) for labelled, proposed in marked]
    assert list(score(utterances, 0.5).values()) == pytest.approx([3 / 5, 3 / 6, 2 / 6])
    assert list(score(utterances, 1).values()) == pytest.approx([1 / 5, 1 / 6, 1 / 6])


def test_the_set_is_whole():
    texts = [text for text, _ in held_out()]
    assert len(texts) == len(set(texts)) == 200
    assert not set("{|}") & set("".join(texts))


def test_the_finder_on_held_out_utterances(capsys):
    utterances = [(labelled, find_phrases(text, ())) for text, labelled in held_out()]
    overlapping, exact = score(utterances, 0.5), score(utterances, 1)
    with capsys.disabled():
        print(f"\n{sum(len(labelled) for labelled, _ in utterances)} model-labelled references")
        for title, figures in (("IoU of 0.5 or more", overlapping), ("Exact spans", exact)):
            print(f"{title}:", ", ".join(f"{name} {share:.1%}" for name, share in figures.items()))
    assert overlapping["recall"] >= 0.90
    assert overlapping["precision with category"] >= 0.80

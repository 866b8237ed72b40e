"""Verified labels under a changed text, and the recogniser's word errors."""

import re

import jiwer
import pytest

from deixis_server.references.carrying import carry
from deixis_server.references.figures import Figures, tally_words
from deixis_server.references.labels import Label, Labelling
from deixis_server.references.nouns import Phrase
from deixis_server.storage.transcripts import Chunk, Revision, Source

CREDIT = {"author_kind": "annotator", "author": "a"}


def unmarked(marked):
    """The text, and the spans that were in braces."""
    spans = [
        (m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in enumerate(re.finditer("{.*?}", marked))
    ]
    return re.sub("[{}]", "", marked), [
        {"start": a, "end": b, "category": "full"} for a, b in spans
    ]


@pytest.mark.parametrize(
    ("verified", "found", "carried", "unseen"),
    [
        ("so {it} is", "Um, so, {It} is.", [("It", "verified")], []),
        ("{it}'s red", "{it} is red", [("it", "verified")], []),
        ("it rains on {it}", "{it} rains on {it} now", [("it", "verified")], []),
        ("see {the sofa}", "see {the soda}", [("the soda", "review")], []),
        ("see {the sofa}", "see the, uh, sofa", [("the, uh, sofa", "review")], []),
        ("see {the sofa}", "see {the sofa table}", [("the sofa table", "review")], []),
        ("see {the big sofa}", "see {the sofa}", [("the sofa", "review")], []),
        ("see {the sofa} now", "see now", [], []),
        ("see {the sofa}", "see {the sofa} by {a lamp}", [("the sofa", "verified")], ["a lamp"]),
        ("see {it} now", "see that now", [("that", "review")], []),
        ("and {it} it is red", "and {it} is red", [("it", "review")], []),
        ("{the sofa} the sofa is red", "{the sofa} is red", [("the sofa", "review")], []),
        ("so {it} is old", "so {it} is new and {it} is old", [("it", "review")], ["it"]),
        ("so {it} is old", "so {it} is old and I like {it}", [("it", "verified")], ["it"]),
        ("{a lamp on the table}", "{a lamp} on {the desk}", [("a lamp on the desk", "review")], []),
    ],
)
def test_labels_follow_their_words(verified, found, carried, unseen):
    (old, spans), (new, phrases) = unmarked(verified), unmarked(found)
    labels = [Label(**each, **CREDIT, id="a", referents=["A"], state="verified") for each in spans]
    before = Labelling(text=old, topic=CREDIT | {"text": ""}, labels=labels)
    moved, added = carry(before, new, [Phrase(**each) for each in phrases])
    assert [(new[each.start : each.end], each.state) for each in moved] == carried
    assert [new[each.start : each.end] for each in added] == unseen
    assert {each.referents for each in moved} <= {("A",)}


def test_word_errors_are_counted_on_corrected_tasks_and_a_split_is_none():
    def chunk(task, heard, said):
        versions = [("model", heard), ("annotator", said)]
        revisions = [Revision(0, 1, "speech", "main", t, by, "") for by, t in versions if t]
        return Chunk("c", Source("s", "s", "r", 0), "r", tuple(revisions), task)

    chunks = [
        chunk("a", "The couch is green. It's knew.", "the, um, couch is green [laughter]"),
        chunk("a", None, "it's new"),
        chunk("b", "not corrected yet", None),
    ]
    expected = jiwer.wer("the um couch is green it's new", "the couch is green it's knew")
    figures = Figures.of([tally_words(chunks)])
    assert (figures.corrected_words, figures.word_error_rate) == (7, pytest.approx(expected))

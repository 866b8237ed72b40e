"""Moving verified labels onto an edited text, and counting the recogniser's word errors."""

import random
import re
from itertools import pairwise

import jiwer
import pytest

from deixis_server.annotation.references.agreement import Figures, tally_words
from deixis_server.annotation.references.labels import ReferenceLabel, Verified, word_frames
from deixis_server.annotation.references.models import Phrase
from deixis_server.annotation.references.remap_spans import remap
from deixis_server.annotation.speech.transcriber import to_model_rate
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.demo_take import RATE_HZ, SCRIPT, demo_voices

CREDIT = {"author_kind": "annotator", "author": "a"}


def unmarked(marked):
    """The text, and the spans that were in braces."""
    spans = [
        (m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in enumerate(re.finditer("{.*?}", marked))
    ]
    return re.sub("[{}]", "", marked), [
        {"start": a, "end": b, "category": "full"} for a, b in spans
    ]


def aligned(marked):
    """Each word takes 100 frames, as does a `_`, which is speech that the text lacks.
    A word with `~` before it has only an estimated time."""
    tokens = marked.split()
    words = [
        StoredWord(token, 100 * number, 100 * number + 90, token.startswith("~"))
        for number, token in enumerate(tokens)
        if token != "_"
    ]
    text, spans = unmarked(" ".join(each.word.removeprefix("~") for each in words))
    return StoredAlignment(0, 100 * len(tokens), text, "m", tuple(words), ""), spans


def carried_over(verified, found, align=aligned, **changes):
    """The labels mean A, B, C and so on."""
    (old, spans), (new, phrases) = align(verified), align(found)
    labels = [
        ReferenceLabel(**each, **CREDIT, id=str(n), referents=[chr(ord("A") + n)], state="verified")
        for n, each in enumerate(spans)
    ]
    heard = {"frames": old[:2], "words": word_frames(old)} | changes
    before = Verified(text=old.text, topic=CREDIT | {"text": ""}, labels=labels, **heard)
    return new.text, *remap(before, new, [Phrase(**each) for each in phrases])


def shown(verified, found, **changes):
    """The new text, with `{A:...}` where A is verified, `{A?...}` for review, `{+...}` if new."""
    text, moved, added = carried_over(verified, found, **changes)
    marks = [(each, each.referents[0] + ":?"[each.state == "review"]) for each in moved]
    for each, mark in sorted(marks + [(p, "+") for p in added], key=lambda pair: -pair[0].start):
        text = f"{text[: each.start]}{{{mark}{text[each.start : each.end]}}}{text[each.end :]}"
    return text


@pytest.mark.parametrize(
    ("verified", "found", "expected"),
    [
        ("_ so {it} is", "Um, so, {It} is.", "Um, so, {A:It} is."),
        ("{it}'s _ red", "{it} is red", "{A:it} is red"),
        ("it rains on {it}", "{it} rains on {it} now", "it rains on {A:it} now"),
        ("see {the sofa}", "see {the soda}", "see {A?the soda}"),
        ("see {the _ sofa}", "see the, uh, sofa", "see {A?the, uh, sofa}"),
        ("see {the sofa}", "see {the sofa table}", "see {A?the sofa table}"),
        ("see {the big sofa}", "see {the _ sofa}", "see {A?the sofa}"),
        ("see {the sofa} now", "see _ _ now", "see now"),
        ("see {the sofa}", "see {the sofa} by {a lamp}", "see {A:the sofa} by {+a lamp}"),
        ("see {it} now", "see that now", "see {A?that} now"),
        ("and {it} it is red", "and _ {it} is red", "and {A?it} is red"),
        ("{the sofa} the sofa is red", "_ _ {the sofa} is red", "{A?the sofa} is red"),
        (
            "so {it} is _ _ _ _ old",
            "so {it} is new and {it} is old",
            "so {A?it} is new and {+it} is old",
        ),
        ("so {it} is new and it is old", "so {it} is _ _ _ _ old", "so {A?it} is old"),
        ("so {it} is old", "so {it} is old and I like {it}", "so {A:it} is old and I like {+it}"),
        ("{a lamp on the table}", "{a lamp} on {the desk}", "{A?a lamp on the desk}"),
        # The same spelling at another time is another word.
        (
            "above {it}, uh, {that} was a present",
            "above, _ uh, {it} was a present",
            "above, uh, {B?it} was a present",
        ),
        # The aligner times the only "that" by the spoken one, whichever the annotator meant.
        ("above {it} uh {that} _ was", "above _ _ {that} ~uh was", "above {B?that} uh was"),
        ("above {it} {that} was", "above _ {it} was", "above {B?it} was"),
        (
            "I like {that}.",
            "I like {it}. {That}, {that} is nice.",
            "I like {A?it}. {+That}, {+that} is nice.",
        ),
        (
            "I like _ {that}.",
            "I like {it}. {That}, {that} is nice.",
            "I like {+it}. {A?That}, {+that} is nice.",
        ),
        (
            "I like _ _ {that}.",
            "I like {it}. {That}, {that} is nice.",
            "I like {+it}. {+That}, {A?that} is nice.",
        ),
        ("{that} _", "_ _ {that}", "{A?that}"),  # Its region was dragged to other sound.
        ("see ~{it} now", "see {it} here", "see {A?it} here"),
        ("_ see {it} now", "see {it} _ now", "see {A:it} now"),  # Another aligner's times.
    ],
)
def test_labels_follow_their_words(verified, found, expected):
    assert shown(verified, found) == expected


def test_the_real_aligners_times_tell_a_later_it_from_the_verified_one(aligner):
    (line,) = [each for each in SCRIPT.lines if each.text.endswith("that was a present.")]
    first, end = (round(at_s * RATE_HZ) for at_s in (line.start_s - 0.2, line.end_s + 0.2))
    sound = to_model_rate([demo_voices()[first:end, 0].astype("float32") / 2**15], RATE_HZ)

    def align(marked):
        text, spans = unmarked(marked)
        words = [
            StoredWord(w.word, round(w.start_s * RATE_HZ), round(w.end_s * RATE_HZ), w.estimated)
            for w in aligner.align(sound, text).words
        ]
        return StoredAlignment(0, end - first, text, "m", tuple(words), ""), spans

    verified = "And the painting above {it}, uh, {that} was a present."
    for found, expected in {
        "And the painting above, uh, {it} was a present.": "above, uh, {B?it} was a present.",
        "And the painting above {it}, {that} was a gift.": "above {A:it}, {B:that} was a gift.",
    }.items():
        assert shown(verified, found, align=align) == f"And the painting {expected}"


def test_a_label_that_was_verified_without_word_times_is_reviewed_if_any_word_changes():
    assert shown("see {it} now", "See {it}, now. _", words=[None] * 3) == "See {A:it}, now."
    assert shown("see {it} now", "see {it} here", words=[None] * 3) == "see {A?it} here"


def test_over_random_edits_a_verified_label_is_always_on_the_words_that_were_verified():
    """Two transcripts of the same speech. Each misses or mishears words, from a vocabulary so
    small that spelling alone often pairs the wrong ones."""
    chance, states = random.Random(1), []
    vocabulary = ["{it}", "{it}", "{that}", "{that}", "is", "like", "uh"]

    def transcript(spoken):
        return [chance.choices([w, "_", chance.choice(vocabulary)], [8, 1, 1])[0] for w in spoken]

    for _ in range(1500):
        spoken = chance.choices(vocabulary, k=chance.randint(2, 12))
        old, new = transcript(spoken), [*transcript(spoken), "_"]
        text, moved, _ = carried_over(" ".join(old), " ".join(new))
        labelled = [slot for slot, word in enumerate(old) if "{" in word]
        written = [slot for slot, word in enumerate(new) if word != "_"]
        assert all(one.end <= other.start for one, other in pairwise(moved))
        for label in moved:
            was, now = labelled[int(label.id)], written[len(text[: label.start].split())]
            if label.state == "verified":
                word = "{" + text[label.start : label.end] + "}"
                assert (now, word) == (was, old[was]), (old, new)
            states.append(label.state)
        # A label whose word is still there is never lost without a review in its place.
        covered = {written[len(text[: label.start].split())] for label in moved}
        assert {slot for slot in labelled if old[slot] == new[slot]} <= covered, (old, new)
    assert 0.5 < states.count("verified") / len(states) < 0.9


def test_word_errors_are_counted_on_corrected_tasks_and_a_split_is_none():
    def chunk(task, heard, said):
        versions = [("model", heard), ("annotator", said)]
        revisions = [Revision(0, 1, "speech", "main", t, by, "") for by, t in versions if t]
        return StoredUtterance("c", AudioSource("s", "s", "r", 0), "r", tuple(revisions), task)

    chunks = [
        chunk("a", "The couch is green. It's knew.", "the, um, couch is green [laughter]"),
        chunk("a", None, "it's new"),
        chunk("b", "not corrected yet", None),
    ]
    expected = jiwer.wer("the um couch is green it's new", "the couch is green it's knew")
    figures = Figures.of([tally_words(chunks)])
    assert (figures.corrected_words, figures.word_error_rate) == (7, pytest.approx(expected))

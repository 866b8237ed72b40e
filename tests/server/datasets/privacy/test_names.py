"""Which words are proposed as names, and what tags and judgements then hide.

The names in the real transcripts are model-labelled.
"""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deixis_server.annotation.label_studio import personal_spans
from deixis_server.datasets.releases.masking import MASK, Masking
from deixis_server.session.name_finder import NameFinder
from deixis_server.session.personal_ranges import PersonalRange
from tests.support.shared_data import real

AMI_NAMES = {"Steve", "Maarika", "Melissa", "Adam", "Duguid", "Ebenezer", "Ademesoye"}


def found(*texts):
    finder = NameFinder(texts)
    return [word.written for text in texts for word in finder.find(text)]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Ingeborg's lamp, uh, I got it from Åsa O\u2019Neil.", "Ingeborg Åsa O\u2019Neil"),
        ("i got it from ingeborg in uppsala", "ingeborg uppsala"),
        ("Well, that is from siddharth, I think.", "siddharth"),
        ("BOBBY RIPPED THE LEDGER", "BOBBY"),
        ("Mark, look. Bill put it there. Is it for Will?", "Mark Bill Will"),
        ("Mark the spot. Will you pay the bill? Hope it fits. I like the rose.", ""),
        ("ask mark if it is rose's", "mark rose"),
        ("Hunter Nguyen and Mrs. Brown came.", "Hunter Nguyen Brown"),
        ("Brown. Yeah. Black, I'd say, like the TV. Don't. OK?", ""),
        (
            "It's ing- Ingeborg, spelled I-N-G, at ib@lab.example.",
            "ing Ingeborg I-N-G ib@lab.example",
        ),
        ("So [name] said [laughter] the cha- chandelier is yellowish, yknow, hmm.", "[name]"),
        ("Okay So We have a Persian rug on Monday", ""),
        ("Den där lampan fick jag av Sixten. Den står på bordet bredvid soffan.", "Sixten"),
    ],
)
def test_names_are_found_however_they_are_cased_and_words_are_not(text, names):
    assert found(text) == names.split()


def test_a_name_that_is_plain_in_one_place_is_found_in_the_others():
    assert found("Nova moved it.") == []
    assert found("Nova moved it.", "I asked Nova.", "so nova did", "A nova is a star.") == [
        *("Nova", "Nova", "nova")
    ]


def test_every_name_in_real_meetings_is_found_with_or_without_capitals():
    texts = []
    for path in sorted(real("ami").glob("*.json")):
        words = json.loads(path.read_text("utf-8"))
        for speaker in sorted({each["speaker"] for each in words}):
            texts.append(" ".join(each["word"] for each in words if each["speaker"] == speaker))
    spelled = {"N_E_Z_", "N_", "E_", "Z_", "E_R_"}
    assert set(found(*texts)) == AMI_NAMES | spelled | {"Java", "Marketing", "Expert", "Project"}
    assert set(found(*map(str.lower, texts))) == {each.lower() for each in AMI_NAMES | spelled}


@pytest.mark.parametrize(("corpus", "most"), [("mm_conv", 0), ("alfred", 10)])
def test_little_is_proposed_in_real_talk_about_rooms_which_names_nobody(corpus, most):
    lines = real(f"referents/{corpus}.jsonl").read_text("utf-8").splitlines()
    talks = [dict.fromkeys(turn["text"] for turn in json.loads(line)["turns"]) for line in lines]
    assert sum(len(text.split()) for talk in talks for text in talk) > 1000
    assert sum(len(found(*talk)) for talk in talks) <= most


def test_under_5_in_1000_words_are_proposed_in_typed_dialogues_about_photographs():
    """Most are brands, places, rare words and typing mistakes."""
    lines = real("referents/vispro_val.jsonl").read_text("utf-8").splitlines()
    talks = [
        [re.sub(r" (n't|'\w+)", r"\1", " ".join(each)) for each in json.loads(line)["sentences"]]
        for line in lines
    ]
    words = sum(len(re.findall(r"[\w']+", text)) for talk in talks for text in talk)
    assert 0 < sum(len(found(*talk)) for talk in talks) < 0.005 * words


def segments_of(*texts):
    """Word n of text m lasts from 100 m + n for a second."""
    return [
        SimpleNamespace(
            id=str(m),
            text=text,
            corrected=True,
            start=100 * m,
            end=100 * m + len(text.split()),
            words=[
                SimpleNamespace(start=100 * m + n, end=100 * m + n + 1)
                for n in range(len(text.split()))
            ],
        )
        for m, text in enumerate(texts)
    ]


def span(start, end, text=""):
    return PersonalRange(id="", start=start, end=end, author="", text=text)


def masked(texts, tags=(), cleared=(), **names):
    hidden = Masking(segments_of(*texts), tags, cleared, **names).hidden.values()
    return [
        " ".join("_" if hide else token for token, hide in zip(text.split(), flags, strict=True))
        for text, flags in zip(texts, hidden, strict=True)
    ]


def test_a_tag_covers_its_repeats_but_not_each_word_of_a_sentence():
    texts = ["I live in the old mill here", "The Old Mill's roof is old", "the mill is here"]
    assert masked(texts, [span(3, 7)]) == ["I live in _ _ _ _", "The _ _ roof is old", texts[2]]
    assert masked(["so sky came", "Sky, come"], [span(1, 2)]) == ["so _ came", "_ come"]
    assert masked(["Is it Will", "Will came", "it will do"], [span(2, 3)])[1:] == [
        *("_ came", "it will do")
    ]


def test_a_person_can_say_that_a_proposal_is_no_name_but_a_tag_wins():
    texts = ["We use Java", "I was on Java with Anna"]
    assert masked(texts) == ["We use _", "I was on _ with _"]
    assert masked(texts, cleared=[span(0, 0, "java")]) == [texts[0], "I was on Java with _"]
    # On the waveform, and on a text whose words had no times.
    for there in (span(2.2, 2.8), span(0, 3, "Java")):
        assert masked(texts, cleared=[there]) == [texts[0], "I was on _ with _"]
    assert masked(texts, [span(103, 104)], [span(0, 0, "java")])[0] == "We use _"
    assert masked(texts, cleared=[span(0, 0, "java")], tagged={"java"})[0] == "We use _"


@given(st.text(st.sampled_from("Aanb İß'\u2019\u0301-_.[]<@x1 \n") | st.characters(), max_size=40))
def test_any_text_gives_spans_within_it_and_a_flag_for_each_token(text):
    for word in NameFinder([text]).find(text):
        assert text[word.start : word.end] == word.written != ""
    masking = Masking(segments_of(text), [span(0, 1)])
    assert len(masking.hidden["0"]) == len(text.split())
    assert masking.scrub("ask Ingeborg") == f"ask {MASK}"


def test_a_proposal_counts_as_it_was_submitted_and_not_at_all_in_a_skip():
    kept, other = personal_spans.proposed_spans(
        SimpleNamespace(text="Anna likes Java.", frames=(0, 1), earlier=())
    )
    other["value"]["labels"] = ["not personal"]
    read = personal_spans.readable({"result": [kept, other]})
    assert [(each.start, each.end, each.cleared) for each in read] == [
        (0, 4, False),
        (11, 15, True),
    ]
    assert not list(personal_spans.readable({"result": [kept, other], "was_cancelled": True}))

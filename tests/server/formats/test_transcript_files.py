"""Reading WhisperX, TextGrid and ELAN files: real ones, Praat's own, and awkward ones."""

import json

import parselmouth
import pytest
from parselmouth.praat import call
from pympi import Eaf

from deixis.errors import BadInputError
from deixis_server.formats.transcripts.models import Options
from deixis_server.formats.transcripts.reader import MAX_BYTES, read_transcript
from tests.support.transcript_files import praat_grid, whisperx_file


def read(path, **options):
    return read_transcript(path, Options(**options))


def chunks(found):
    return [(c.speaker, round(c.start_s, 6), round(c.end_s, 6), c.text) for c in found.utterances]


def words(chunk):
    return [(w.text, round(w.start_s, 6), round(w.end_s, 6), w.estimated) for w in chunk.words]


def test_whisperx_numerals_without_times_lie_between_their_neighbours(tmp_path):
    """https://github.com/m-bain/whisperX/issues/559"""
    nan = float("nan")
    spoken = [("12",), ("room", 1.5, 2), ("2266", nan, nan), ("at", 3, 3.2), ("$5",), ("10.",)]
    found = read(whisperx_file(tmp_path, (1, 4.2, None, spoken), (5, 6, None, [("1984",)])))
    assert words(found.utterances[0]) == [
        ("12", 1, 1.5, True),
        ("room", 1.5, 2, False),
        ("2266", 2, 3, True),
        ("at", 3, 3.2, False),
        ("$5", 3.2, 3.533333, True),
        ("10.", 3.533333, 4.2, True),
    ]
    assert (found.utterances[1].text, found.utterances[1].words) == ("1984", ())
    assert found.notes == ("Words without times, put between their neighbours: 4.",)


def test_whisperx_words_without_a_speaker_stay_with_their_neighbours(tmp_path):
    """https://github.com/m-bain/whisperX/issues/1072"""
    path = whisperx_file(
        tmp_path,
        (0, 2, "A", [("well", 0, 1), ("yes", 1, 1.5, "A"), ("then", 1.5, 2)]),
        (3, 6, None, [("take", 3, 3.5, "A"), ("3",), ("thanks", 5, 5.5, "B"), ("a", 5.5, 6)]),
        (7, 8, None, [("so", 7, 7.5), ("good", 7.5, 8, "B")]),
        (9, 10, None, [("hm", 9, 10)]),
    )
    found = read(path, speakers={"A": "main", "B": "interlocutor"})
    assert chunks(found) == [
        ("main", 0, 2, "well yes then"),
        ("main", 3, 5, "take 3"),
        ("interlocutor", 5, 6, "thanks a"),
        ("interlocutor", 7, 8, "so good"),
        ("unknown", 9, 10, "hm"),
    ]
    assert "Segments with no speaker, labelled 'unknown': 1." in found.notes
    with pytest.raises(
        BadInputError, match=r"no speaker or tier 'C'\. --speaker takes 'A', 'B', 'un"
    ):
        read(path, speakers={"C": "main"})


def test_whisperx_times_each_character_of_a_script_without_spaces(tmp_path):
    spoken = [{"word": c, "start": n + 1, "end": n + 2} for n, c in enumerate("この本あれ")]
    segment = {"start": 1, "end": 6, "text": "この本 あれ", "words": spoken}
    (path := tmp_path / "a.json").write_text(json.dumps([segment]))
    assert words(read(path).utterances[0]) == [("この本", 1, 4, False), ("あれ", 4, 6, False)]


@pytest.mark.parametrize("form", ["text file", "short text file"])
@pytest.mark.parametrize(("word", "mark"), [("süß", b"\xfe\xff"), ("sweet", b"File")])
def test_a_textgrid_reads_in_each_form_that_praat_saves(tmp_path, form, word, mark):
    said = f'a "{word}" item [2]: ! 5'
    path = praat_grid(tmp_path, {"Ann": [(-0.5, 0.00002, "early"), (1, 2.5, said)]}, form, -1)
    assert path.read_bytes().startswith(mark)
    assert chunks(read(path)) == [("Ann", -0.5, 0.00002, "early"), ("Ann", 1, 2.5, said)]


def test_words_are_grouped_at_pauses_and_never_for_too_long(tmp_path):
    first = [(0, 1, "sil"), (1, 1.5, "a"), (1.5, 1.6, "sp"), (1.6, 2, "pause"), (2, 3, "<sil>")]
    long = [(3 + n / 2, 3.5 + n / 2 - 0.1 * (n == 17), "la") for n in range(30)]
    found = read(praat_grid(tmp_path, {"words": first + long}))
    assert [(start, end, len(text.split())) for _, start, end, text in chunks(found)] == [
        (1, 2, 2),
        (3, 11.9, 18),
        (12, 18, 12),
    ]


def test_an_aligners_tiers_for_two_speakers(tmp_path):
    tiers = {
        "Ann - utterances": [(1, 3, "Look, a red one!")],
        "Ann - words": [(1, 1.5, "look"), (2, 2.5, "red"), (2.5, 3, "<unk>"), (6, 7, "yes")],
        "Ann - phones": [(1, 1.2, "L")],
        "Bo - words": [(2, 2.5, "mm")],
    }
    found = read(praat_grid(tmp_path, tiers), speakers={"Ann": "main", "Bo - words": "other"})
    assert chunks(found) == [
        ("main", 1, 3, "Look, a red one!"),
        ("other", 2, 2.5, "mm"),
        ("main", 6, 7, "yes"),
    ]
    assert [(w[0], w[1], w[3]) for w in words(found.utterances[0])] == [
        ("Look,", 1, False),
        ("a", 1.5, True),
        ("red", 2, False),
        ("one!", 2.5, True),
    ]
    assert "spells otherwise, so are estimated: 2." in found.notes[-2]
    assert found.notes[-1] == "Left out the tiers 'Ann - phones'."


def test_a_listeners_words_do_not_time_the_speakers_text(tmp_path):
    tiers = {"Ann - utterances": [(1, 9, "so I went there")], "Bo - words": [(2, 2.5, "so")]}
    found = read(praat_grid(tmp_path, tiers))
    assert chunks(found) == [("Ann", 1, 9, "so I went there"), ("Bo", 2, 2.5, "so")]


SWEDISH = [(1, 3, "den röda lampan"), (4, 5, "just den")]


@pytest.mark.parametrize(
    "other",
    [
        [(1, 3, "the red lamp"), (4, 5, "that one")],
        [(3.2, 3.6, "nod"), (6, 6.5, "shrug")],
    ],
    ids=["translation", "gestures or a quiet listener"],
)
@pytest.mark.parametrize("name", ["sv", "transcript"])
def test_a_tier_that_may_or_may_not_be_speech_stops_the_import(tmp_path, name, other):
    path = praat_grid(tmp_path, {name: SWEDISH, "x": other})
    with pytest.raises(BadInputError, match=f"'{name}', 'x' hold speech. Name each .* --tier NAME"):
        read(path)
    assert [text for *_, text in chunks(read(path, tiers=[name]))] == [
        "den röda lampan",
        "just den",
    ]
    assert read(path, speakers={name: "main", "x": "other"}).speakers == ("main", "other")


def test_two_transcripts_side_by_side_are_not_taken_for_two_speakers(tmp_path):
    english = [(1, 3, "the red lamp"), (4, 5, "that one")]
    with pytest.raises(BadInputError, match="'text-sv', 'text-en' hold speech"):
        read(praat_grid(tmp_path, {"text-sv": SWEDISH, "text-en": english}))
    found = read(praat_grid(tmp_path, {"main": SWEDISH, "interlocutor": english}))
    assert found.speakers == ("main", "interlocutor")


def test_initials_and_decomposed_accents_are_names_and_words(tmp_path):
    tiers = {
        "MB": [(6, 8, "so it is")],
        "Zoe\u0308": [(1, 3, "den ro\u0308da")],
        "Zoe\u0308 words": [(1, 2, "den"), (2, 3, "röda")],
    }
    found = read(praat_grid(tmp_path, tiers))
    assert chunks(found) == [("Zoë", 1, 3, "den röda"), ("MB", 6, 8, "so it is")]
    assert words(found.utterances[0])[1] == ("röda", 2, 3, False)


def elan_file(folder, origin_ms=None):
    """As FLEx lays one out, with words that subdivide the text but have no times."""
    eaf = Eaf()
    eaf.add_linked_file("file:///a.wav", time_origin=origin_ms)
    eaf.add_linguistic_type("one", "Symbolic_Association", timealignable=False)
    eaf.add_linguistic_type("parts", "Time_Subdivision")
    eaf.add_tier("ref@A", part="Ann")
    eaf.add_annotation("ref@A", 1000, 4000, "story.001")
    for name, text in (("tx@A", "den röda lampan"), ("ft@A", "the red lamp")):
        eaf.add_tier(name, "one", "ref@A", part="Ann")
        eaf.add_ref_annotation(name, "ref@A", 2000, text)
    eaf.add_tier("wd@A", "parts", "ref@A", part="Ann")
    slots = [eaf.generate_ts_id(ms) for ms in (1000, 1400, None, 4000)]
    for place, word in enumerate(("den", "röda", "lampan")):
        eaf.tiers["wd@A"][0][eaf.generate_annotation_id()] = (*slots[place : place + 2], word, None)
    eaf.to_file(folder / "a.eaf")
    return folder / "a.eaf"


def test_elan_text_beneath_sentence_numbers_with_partly_aligned_words(tmp_path):
    found = read(elan_file(tmp_path, origin_ms=500))
    assert chunks(found) == [("Ann", 1.5, 4.5, "den röda lampan")]
    assert words(found.utterances[0]) == [
        ("den", 1.5, 1.9, False),
        ("röda", 1.9, 3.2, True),
        ("lampan", 3.2, 4.5, True),
    ]
    assert "offset of 500 ms" in found.notes[0]
    assert found.notes[-1] == "Left out the tiers 'ref@A', 'ft@A'."
    assert read(tmp_path / "a.eaf", tiers=["ft@A"]).utterances[0].text == "the red lamp"


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("TextGrid", lambda b: b[: b.rindex(b"intervals [")], "ends before its last tier"),
        (
            "TextGrid",
            lambda b: b.replace(b"size = 5", b"size = 4"),
            r"line \d+, there is more than",
        ),
        (
            "TextGrid",
            lambda b: b.replace(b"xmax = 3 ", b"xmax = 3s "),
            "line 21, '3s' is no number",
        ),
        ("TextGrid", lambda b: b.replace(b"xmax = 3 ", b"xmax = 0 "), "runs from 1 to 0 s"),
        ("TextGrid", lambda b: b.replace(b"xmax = 20 ", b"xmax = 1e999 "), "limit is 48 hours"),
        ("TextGrid", lambda b: b.replace(b"one", b"\xf6ne"), "neither UTF-8 nor UTF-16"),
        ("TextGrid", lambda b: b"0.5\t1.0\thi", "does not begin as a TextGrid"),
        ("eaf", lambda b: b"", "It is empty"),
        ("eaf", lambda b: b[:-40], "not well-formed XML"),
        ("eaf", lambda b: b"<html/>", "not ELAN's: its root is <html>"),
        ("eaf", lambda b: b.replace(b'_ID="ts2"', b'_ID="x"'), "needs 'ts2'"),
        ("eaf", lambda b: b.replace(b'"1400"', b'"1.4"'), "not in whole milliseconds"),
        ("json", lambda b: b[:-2], "not JSON"),
        ("json", lambda b: b'{"text": "hi"}', r"not WhisperX's JSON \(segments: Field required"),
        ("json", lambda b: b'{"segments": []}', "holds no speech"),
        ("json", lambda b: b" " * (MAX_BYTES + 1), "over 50 MB"),
    ],
)
def test_a_spoilt_file_is_refused_with_its_cause(tmp_path, name, spoil, message):
    path = {
        "TextGrid": lambda: praat_grid(tmp_path, {"a": [(1, 3, "this one"), (4, 5, "or that")]}),
        "eaf": lambda: elan_file(tmp_path),
        "json": lambda: whisperx_file(tmp_path, (0, 1, None, [("hi", 0, 1)])),
    }[name]()
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(BadInputError, match=rf"^a\.{name}: .*{message}"):
        read(path)


def test_binary_textgrids_and_wrong_tiers_are_named(tmp_path):
    path = praat_grid(tmp_path, {"phones": [(1, 2, "a")]})
    with pytest.raises(BadInputError, match="None of the tiers 'phones' seems to hold speech"):
        read(path)
    with pytest.raises(BadInputError, match=r"no tier 'words'\. Its tiers are 'phones'"):
        read(path, tiers=["words"])
    call(parselmouth.read(str(path)), "Save as binary file", str(path))
    with pytest.raises(BadInputError, match=r"binary TextGrid\. In Praat, choose Save as text"):
        read(path)

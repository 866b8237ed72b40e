"""Every real transcript is imported into one recorded session, each at its own time."""

import json
from contextlib import closing

import pytest
from pympi import Eaf

from deixis_server.session.samples.recording import Recordings
from deixis_server.session.transcript import transcript
from deixis_server.storage.database import Database
from tests.support.lab_files import run_import
from tests.support.shared_data import FOLDER, real
from tests.support.transcript_files import BOTH, RATE_HZ, by_praat, record

TWO = {"michael": "interlocutor", "sickmichael": "main"}
# Its start in the session, whether it times words, and the tiers of speech with their speakers.
FILES = {
    "speech/acoustic_corpus.TextGrid": (0, True, {"word": "main"}),
    "speech/cold_corpus.TextGrid": (1.5, True, {"words": "interlocutor"}),
    "speech/bobby.TextGrid": (30, True, {"word": "main"}),
    "speech/mary.TextGrid": (30.25, True, {"word": "interlocutor"}),
    "textgrid/negative_zero.TextGrid": (35, True, {"word": "main"}),
    "textgrid/elan_export_newlines.TextGrid": (35, True, {'"word"': "interlocutor"}),
    "speech/michaelandsickmichael.TextGrid": (40, False, TWO),
    "textgrid/short_format.TextGrid": (95, False, TWO),
    "elan/fables_01_03_aesop_64kb.eaf": (150, False, {"Story": "main"}),
    "elan/test.eaf": (150, False, {"Person1 (Utterance)": "interlocutor"}),
    "whisperx/aligned_transcript.json": (170, True, {"unknown": "interlocutor"}),
}


@pytest.fixture(scope="module")
def segments(tmp_path_factory):
    paths, folder = {name: real(name) for name in FILES}, tmp_path_factory.mktemp("transcripts")
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        session = record(database, BOTH, length_s=250).session.id
        for name, (at_s, _, speakers) in FILES.items():
            run_import(database, paths[name], session_id=session, at=at_s, labels=speakers)
        return transcript(Recordings(database).open(session)).model_dump()["segments"]


def by_another_reader(name, tier):
    path = real(name)
    if path.suffix == ".json":
        words = json.loads(path.read_text())["word_segments"]
        return [(each["start"], each["end"], each["word"]) for each in words]
    if path.suffix == ".eaf":
        spans = Eaf(path).get_annotation_data_for_tier(tier)
        return [(start / 1000, end / 1000, text) for start, end, text in spans]
    return [row for row in by_praat(path)[tier] if row[2].strip() not in ("", "sil")]


def test_no_real_transcript_goes_untried():
    real("whisperx")
    found = [*FOLDER.rglob("*.TextGrid"), *FOLDER.rglob("*.eaf"), *FOLDER.glob("whisperx/*.json")]
    assert {path.relative_to(FOLDER).as_posix() for path in found} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_it_keeps_every_text_and_time_on_its_speakers_microphone(segments, name):
    at_s, times_words, speakers = FILES[name]
    for tier, speaker in speakers.items():
        expected = sorted(by_another_reader(name, tier))
        first_s, last_s = at_s + expected[0][0], at_s + expected[-1][1]
        own = [
            each
            for each in segments
            if (each["speaker"], each["channel"]) == (speaker, BOTH.index(speaker))
            and first_s < (each["start"] + each["end"]) / 2 < last_s
        ]
        if times_words:
            own = [word | {"text": word["word"]} for each in own for word in each["words"]]
            assert not any(word["estimated"] for word in own)
        # One file's words have a second line, and quotes that its phrase tier's text has not.
        assert [each["text"] for each in own] == [
            text.split()[0].strip('"') if times_words else " ".join(text.split())
            for *_, text in expected
        ]
        assert [each[edge] - at_s for each in own for edge in ("start", "end")] == pytest.approx(
            [time_s for each in expected for time_s in each[:2]], abs=1.01 / RATE_HZ
        )

"""Forced alignment with the real wav2vec2, against word boundaries that people placed."""

import json
import shutil
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deixis.errors import BadInputError, UnavailableError
from deixis.ltc.encoder import LtcEncoder
from deixis.timecode import RATES, Label
from deixis_server.annotation.speech import ctc_alignment, file_alignment, spelling, word_times
from deixis_server.annotation.speech.aligner import Aligner
from deixis_server.annotation.speech.file_transcription import read_channels
from deixis_server.annotation.speech.missing_times import fill
from deixis_server.annotation.speech.text_files import read_text
from deixis_server.settings import Settings
from tests.support import speech
from tests.support.commands import deixis_in_process
from tests.support.processes import deixis, free_port
from tests.support.shared_data import real
from tests.support.speech import RATE_HZ
from tests.tiers import long

pytestmark = pytest.mark.timeout(600)

UNSAID = "and then we walked into the kitchen where a large yellow lamp stood beside the window"


@pytest.fixture(scope="module")
def spoken():
    return [entry for entry in speech.intervals("acoustic_corpus", "word") if entry.label != "sil"]


def text_of(entries):
    return " ".join(entry.label for entry in entries)


def errors_s(times_s, entries):
    return np.abs(np.subtract(times_s, [(entry.start, entry.end) for entry in entries]))


def times_s(words):
    return [(word.start_s, word.end_s) for word in words]


def align(aligner, audio, text):
    """With the checks that hold whatever the input."""
    alignment = aligner.align(audio, text)
    assert [word.word for word in alignment.words] == text.split()
    edges_s = [0, *np.ravel(times_s(alignment.words)), len(audio) / RATE_HZ]
    assert edges_s == sorted(edges_s)
    assert len(alignment.problem.splitlines()) <= 1
    return alignment


@pytest.mark.long
@pytest.mark.usefixtures("aligner")
def test_the_command_meets_the_word_boundaries_without_a_network(spoken, tmp_path, capsys):
    lines = [text_of(spoken[:26]), "", text_of(spoken[26:])]
    (tmp_path / "said.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    audio, nowhere = real("speech/acoustic_corpus.wav"), f"http://127.0.0.1:{free_port()}"
    result = deixis("align", audio, tmp_path / "said.txt", "--json", HF_ENDPOINT=nowhere)
    assert (result.returncode, result.stderr) == (0, "")
    segments = json.loads(result.stdout)["segments"]
    assert [segment["text"] for segment in segments] == lines[::2]
    words = [word for segment in segments for word in segment["words"]]
    errors = errors_s([(word["start"], word["end"]) for word in words], spoken)
    with capsys.disabled():
        print(f"\nmedian {np.median(errors):.3f} s; {np.mean(errors <= 0.1):.0%} within 0.1 s")
    assert np.median(errors) <= 0.03
    assert np.mean(errors <= 0.1) >= 0.85
    pauses = [
        (after["start"] - before["end"]) / (following.start - entry.end)
        for (before, entry), (after, following) in pairwise(zip(words, spoken, strict=True))
        if following.start - entry.end > 0.3
    ]
    assert len(pauses) == 6
    assert min(pauses) > 0.5


@pytest.mark.parametrize("repeats", [8, long(28)])
def test_errors_in_the_text_of_a_long_file_stay_where_they_are(
    aligner, spoken, monkeypatch, repeats
):
    once = speech.mono("acoustic_corpus.wav")[: 26 * RATE_HZ]
    # Up to twelve minutes, for which the model's hearing of the recording is repeated.
    scores = np.tile(aligner._model.scores(once), (repeats, 1))
    monkeypatch.setattr(aligner._model, "scores", lambda _: scores)
    lines = [text_of(spoken)] * repeats
    lines[3], lines[-2] = " ".join([UNSAID] * 4), text_of(spoken[:10] + spoken[50:])
    result = file_alignment.align(np.tile(once, repeats), "\n".join(lines), aligner)
    for number, segment in enumerate(result.segments):
        if number not in (3, repeats - 2):
            times = [(word.start - 26 * number, word.end - 26 * number) for word in segment.words]
            assert np.mean(errors_s(times, spoken) <= 0.1) >= 0.85, number
    assert [warning.split(",")[0] for warning in result.warnings] == ["Segment 4"]
    one_line = file_alignment.align(np.tile(once, repeats), " ".join(lines), aligner)
    assert max(segment.end - segment.start for segment in one_line.segments) <= 30


def test_words_that_were_not_said_do_not_move_the_others(aligner, spoken):
    audio = speech.mono("acoustic_corpus.wav")[: 8 * RATE_HZ]
    text = f"{text_of(spoken[:12])} {UNSAID} {text_of(spoken[12:26])}"
    words = align(aligner, audio, text).words
    assert all(word.estimated for word in words[12:-14])
    assert errors_s(times_s(words[:12] + words[-14:]), spoken[:26]).max() < 0.2


def test_numbers_and_broken_words_are_timed_like_the_words_they_stand_for(aligner):
    audio = speech.mono("cold_corpus.wav")[13 * RATE_HZ : round(17.5 * RATE_HZ)]
    said = "and i'm saying a bunch of different words that i did not say in the original one"
    written = (
        "And I\u2019m saying a bunch of diff\u00e9rent words that I did not say- in the original 1."
    )
    plain, styled = (align(aligner, audio, text).words for text in (said, written))
    assert times_s(plain) == times_s(styled)
    assert not styled[-1].estimated


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "25 1999, 3rd 2.5", "twenty five|nineteen ninety nine|third|two point five"),
        ("en", "$5 £1.50 50% 1,000", "five dollars|one pound fifty|fifty percent|one thousand"),
        ("en", "007 10:30 3D", "zero zero seven|ten thirty|three d"),
        ("en", "so- 'café' it\u2019s Søren — 👍", "so|cafe|it's|soren||"),
        ("en", "[door slams] <noise> well[cough] [", "|||well|"),
        ("de", "2,5 1.000 Größe", "zwei komma funf|eintausend|grosse"),
        ("zu", "25 yebo", "|yebo"),
    ],
)
def test_spelling(language, written, said):
    assert spelling.spell(written.split(), language, ascii_lowercase + "'") == said.split("|")


def test_tags_take_the_gaps_and_are_marked_as_estimates(aligner):
    audio = speech.mono("mfa_laughter.flac")
    tagged = align(aligner, audio, real("speech/mfa_laughter.lab").read_text())
    assert [word.estimated for word in tagged.words] == [True, False] * 3 + [True]
    assert min(word.end_s - word.start_s for word in tagged.words[::2]) > 1.5
    assert max(word.end_s - word.start_s for word in tagged.words[1::2]) < 1.3
    assert tagged.problem == align(aligner, audio, "[laughter]").problem == ""


def test_the_last_word_is_not_stretched_to_a_later_click_nor_a_dash_over_the_pause(aligner):
    audio = np.r_[speech.mono("mary.wav"), np.zeros(RATE_HZ), np.ones(40), np.zeros(800)]
    *_, last, dash = align(aligner, audio.astype(np.float32), "Mary rolled the barrel -").words
    assert abs(last.end_s - speech.intervals("mary", "word")[-1].end) < 0.1
    assert 0 < dash.end_s - dash.start_s < 0.1


@pytest.mark.parametrize(
    ("samples", "level", "text", "cause"),
    [
        (0, 1, "a", "too long for 0.00 s"),
        (399, 1, "a", "too long for 0.02 s"),
        (3200, 1, "one two three four five six seven eight", "too long for 0.20 s"),
        (16_000, 0, "hello there", "silent"),
        (16_000, np.nan, "hello there", "silent"),
        (16_000, 1, "привет мир", "knows none of the letters"),
    ],
)
def test_what_cannot_be_aligned_gets_estimates_and_a_cause(aligner, samples, level, text, cause):
    alignment = align(aligner, speech.mono("bobby.wav")[:samples] * level, text)
    assert cause in alignment.problem
    assert all(word.estimated for word in alignment.words)


def test_a_wrong_text_is_warned_of_and_a_hoarse_voice_is_not(aligner):
    (said,) = speech.references()["cold_corpus.wav"]
    assert align(aligner, speech.mono("cold_corpus.wav"), " ".join(said)).problem == ""
    assert "poorly" in align(aligner, speech.mono("acoustic_corpus.wav")[:128_000], UNSAID).problem


def test_timecode_is_left_out_of_the_mix():
    mary = speech.mono("mary.wav")
    timecode = LtcEncoder(RATES["25"], Label(1, 0, 0, 0), RATE_HZ).render(0, len(mary))
    assert np.corrcoef(file_alignment.mix_speech([timecode, mary]), mary)[0, 1] > 0.999


@pytest.mark.model
def test_another_languages_model_is_read_by_its_own_letters(tmp_path):
    """The model is tiny and untrained, so this shows only that its alphabet is taken up."""
    import transformers

    letters = ["|", *"абвгдежиклмнопрстуь", "[UNK]", "[PAD]"]
    (tmp_path / "vocab.json").write_text(json.dumps({each: n for n, each in enumerate(letters)}))
    tokens = {"pad_token": "[PAD]", "unk_token": "[UNK]"}
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.Wav2Vec2Config(vocab_size=len(letters), conv_dim=[8] * 7, **sizes)
    transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json", **tokens).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    transformers.Wav2Vec2ForCTC(config).save_pretrained(tmp_path)
    russian = Aligner(Settings(aligner_model=str(tmp_path), language="ru"))
    alignment = align(russian, speech.mono("mary.wav"), "Вот 2 стола")
    assert [fit.letters for fit in alignment.fits] == [3, 3, 5]
    with pytest.raises(BadInputError, match=r"cannot spell.*DEIXIS_ALIGNER_MODEL"):
        Aligner(Settings(language="ru"))


@pytest.mark.model
def test_a_folder_without_a_model_says_what_to_set(tmp_path):
    with pytest.raises(UnavailableError, match="DEIXIS_ALIGNER_MODEL"):
        Aligner(Settings(aligner_model=str(tmp_path)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("the café\r\nit\u2019s".encode(encoding))
    assert read_text(tmp_path / "a.txt").split() == ["the", "café", "it\u2019s"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_and_never_guessed(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("the café".encode(encoding))
    with pytest.raises(BadInputError, match="Save it as UTF-8"):
        read_text(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.wav", "absent.txt"], "No such file"),
        (["a.wav", "empty.txt"], "is empty"),
        (["a.txt", "a.wav"], "not UTF-8"),
        (["empty.wav", "a.txt"], "no samples"),
        (["a.wav", "a.txt", "--channel=2"], "channels 1 to 1"),
    ],
)
def test_the_command_names_bad_input_in_one_line(tmp_path, arguments, cause):
    shutil.copy(real("speech/mary.wav"), tmp_path / "a.wav")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE_HZ)
    (tmp_path / "a.txt").write_text("mary")
    (tmp_path / "empty.txt").write_text(" \n")
    result = deixis_in_process("align", *arguments, "--json", cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, cause in line) == (1, "", True)


@given(st.lists(st.lists(st.integers(2, 4), max_size=4), max_size=8), st.integers(1, 40))
def test_any_words_in_any_frames_get_times_in_order(words, frames):
    random = np.random.default_rng(frames)
    scores = np.log(random.dirichlet(np.full(5, 0.1), frames) + 1e-20).astype(np.float32)
    spans = ctc_alignment.locate(scores, words)
    audio = random.normal(size=frames * 320).astype(np.float32)
    heard = [(span.first_frame / 50, span.end_frame / 50) for span in spans if span]
    widened = iter(word_times.widen(heard, audio))
    times = [next(widened) if span else None for span in spans]
    filled = fill(times, list(map(len, words)), frames / 50)
    edges_s = [0, *np.ravel(filled), frames / 50]
    assert edges_s == sorted(edges_s)
    assert [end_s > start_s for start_s, end_s in filled] == [True] * len(words)


def test_digits_get_the_times_of_their_words_and_move_no_other(aligner):
    """The recording is Piper's voice John, as in the demo."""
    audio = read_channels(Path(__file__).with_name("synthetic-numbers.ogg"), None)[1]
    said = "Put the twenty five chairs, bought in nineteen ninety nine, at the table"
    spelt = times_s(align(aligner, audio, said).words)
    digits = align(aligner, audio, "Put the 25 chairs, bought in 1999, at the table").words
    numbers = [(spelt[2][0], spelt[3][1])], [(spelt[7][0], spelt[9][1])]
    expected = [*spelt[:2], *numbers[0], *spelt[4:7], *numbers[1], *spelt[10:]]
    assert np.abs(np.subtract(times_s(digits), expected)).max() <= 0.02
    assert not any(word.estimated for word in digits)

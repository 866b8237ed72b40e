"""The real VAD and whisper-small, on real speech."""

import json
from functools import cache
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
import soundfile

from deixis.errors import BadInputError, UnavailableError
from deixis_server.annotation.speech import (
    file_transcription,
    glossary,
    hallucinations,
    whisper_windows,
)
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.annotation.speech.whisper_models import whisper_folder
from deixis_server.annotation.speech.whisper_windows import WhisperWord
from deixis_server.settings import VERBATIM_PROMPT, Settings
from tests.support import speech
from tests.support.commands import deixis_in_process
from tests.support.processes import deixis
from tests.support.shared_data import real
from tests.tiers import long

pytestmark = pytest.mark.timeout(600)

TWO_SPEAKERS = "michaelandsickmichael.wav"
SOME = ["acoustic_corpus.wav", "cold_corpus.wav", "mfa_laughter.flac"]
ALL = [*SOME, "bobby.wav", "mary.wav", TWO_SPEAKERS]
each_set = pytest.mark.parametrize("names", [SOME, long(ALL)], ids=["some", "all"])


def transcribe(path, transcriber):
    return file_transcription.transcribe(
        file_transcription.read_channels(path, None), transcriber, lambda _: None
    ).segments


def heard(segments, channel=1):
    return speech.words(" ".join(s.text for s in segments if s.channel == channel))


@pytest.fixture(scope="module")
def transcript(transcriber):
    return cache(lambda name: transcribe(real(f"speech/{name}"), transcriber))


@each_set
def test_word_error_rate_and_fillers(transcript, names, capsys):
    said, written = [], []
    for name in names:
        channels = speech.references()[name]
        said += [" ".join(words) for words in channels]
        written += [" ".join(heard(transcript(name), n + 1)) for n in range(len(channels))]
    result = jiwer.process_words(said, written)
    fillers = [
        step.type == "equal"
        for words, steps in zip(result.references, result.alignments, strict=True)
        for step in steps
        for word in words[step.ref_start_idx : step.ref_end_idx]
        if word in speech.FILLERS
    ]
    with capsys.disabled():
        count = sum(map(len, result.references))
        print(f"\nWER {result.wer:.1%} of {count} words; {sum(fillers)} of {len(fillers)} fillers")
    assert result.wer <= 0.08
    assert sum(fillers) >= 0.8 * len(fillers) > 0


def test_words_lie_in_the_chunk_in_which_they_were_spoken(transcript):
    segments = transcript("acoustic_corpus.wav")
    spoken = [
        (w, e) for e in speech.intervals("acoustic_corpus", "word") for w in speech.words(e.label)
    ]
    assert len(segments) >= 3
    for segment in segments:
        assert segment.end - segment.start < 13
        assert all(segment.start <= word.start <= word.end <= segment.end for word in segment.words)
        within = [
            word for word, e in spoken if segment.start <= (e.start + e.end) / 2 < segment.end
        ]
        written = speech.words(segment.text)
        assert (written[0], written[-1]) == (within[0], within[-1])


@pytest.mark.long
def test_each_channel_is_heard_alone(transcript):
    segments = transcript(TWO_SPEAKERS)
    assert {(segment.channel, segment.start > 26) for segment in segments} == {
        (1, False),
        (2, True),
    }


@pytest.mark.long
def test_the_prompt_holds_past_the_first_half_minute(transcriber, tmp_path):
    both, rate_hz = speech.samples(TWO_SPEAKERS)
    soundfile.write(tmp_path / "long.wav", both.sum(axis=1, dtype=np.int16), rate_hz)
    late = heard([s for s in transcribe(tmp_path / "long.wav", transcriber) if s.end > 30])
    assert sum(word in speech.FILLERS for word in late) >= 3
    assert late[-1] == "thanks"


def test_quiet_speech_over_rumble_is_kept(transcriber, tmp_path):
    loud, rate_hz = speech.samples("cold_corpus.wav")
    soundfile.write(tmp_path / "quiet.wav", loud // 10, rate_hz)
    (said,) = speech.references()["cold_corpus.wav"]
    assert (
        jiwer.wer(" ".join(said), " ".join(heard(transcribe(tmp_path / "quiet.wav", transcriber))))
        <= 0.08
    )


@pytest.mark.parametrize("level", [0.003, 0.3])
@pytest.mark.parametrize("kind", ["zeros", "white", "hum", "rumble", "clicks", "nothing"])
def test_silence_and_noise_yield_no_text(transcriber, tmp_path, kind, level):
    time_s, white = np.arange(160_000) / 16_000, np.random.default_rng(4).normal(size=160_000)
    signal = {
        "zeros": 0 * white,
        "white": white,
        "hum": np.sin(2 * np.pi * 50 * time_s) + 0.3 * np.sin(2 * np.pi * 150 * time_s),
        "rumble": np.convolve(white, np.ones(200) / 14, "same"),
        "clicks": white * (time_s % 1 < 0.005),
        "nothing": white[:0],
    }[kind]
    soundfile.write(tmp_path / "noise.wav", level * signal, 16_000)
    assert transcribe(tmp_path / "noise.wav", transcriber) == []


@pytest.mark.parametrize(
    ("name", "options", "channels"),
    [
        ("a.wav", {"subtype": "PCM_24"}, 1),
        ("a.wav", {"subtype": "DOUBLE"}, 1),
        ("same on both sides.flac", {}, 2),
        ("å.mp3", {}, 2),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_words(
    transcriber, tmp_path, name, options, channels
):
    mono, rate_hz = speech.samples("mary.wav")
    soundfile.write(tmp_path / name, np.tile(mono, channels) / 32768, rate_hz, **options)
    (segment,) = transcribe(tmp_path / name, transcriber)
    assert speech.words(segment.text) == ["mary", "rolled", "the", "barrel"]


@pytest.mark.long
@pytest.mark.model
def test_the_labs_prompt_sets_the_style():
    plain = Transcriber(Settings(prompt="The minutes of the meeting follow."))
    assert Settings().prompt == VERBATIM_PROMPT
    assert not set(heard(transcribe(real("speech/acoustic_corpus.wav"), plain))) >= set(
        speech.FILLERS
    )


@pytest.mark.usefixtures("transcriber")
def test_the_command_prints_only_json_and_starts_no_telemetry(tmp_path):
    model = str(whisper_folder(Settings().whisper_model, Settings().models))
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": ""}
    result = deixis("transcribe", real("speech/bobby.wav"), "--json", "--model", model, **home)
    assert list(tmp_path.iterdir()) == []  # ONNX Runtime would keep a device id here.
    (segment,) = json.loads(result.stdout)["segments"]
    assert speech.words(segment["text"]) == ["bobby", "ripped", "the", "ledger"]
    for word, entry in zip(segment["words"], speech.intervals("bobby", "word"), strict=True):
        assert word["start"] < entry.end
        assert entry.start < word["end"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "not readable as audio"), (b"hello", "not readable as audio")],
)
def test_the_command_names_a_bad_file_in_one_line(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    result = deixis_in_process("transcribe", tmp_path / "a.wav", "--json")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout, cause in line) == (1, "", True)


def test_a_folder_without_a_model_says_what_to_set(tmp_path):
    with pytest.raises(UnavailableError, match="DEIXIS_WHISPER_MODEL"):
        whisper_folder(str(tmp_path), tmp_path / "cache")


def test_windows_hold_28_s_and_a_word_after_a_pause_goes_to_the_later_chunk():
    assert [whisper_windows.first_window(d) for d in ([], [40], [10, 10, 8, 1], [27, 2])] == [
        0,
        1,
        3,
        1,
    ]
    dealt = whisper_windows.split_words(
        [WhisperWord("a", 0.5, 1.0), WhisperWord("b", 1.0, 2.75)], [2.0, 1.0]
    )
    assert dealt == [[("a", 0.5, 1.0)], [("b", 0.0, 0.75)]]


@each_set
def test_clear_sentences_are_not_flagged(transcript, names):
    """A filler alone may be: Whisper is no surer of it than of a word that it invents."""
    clear = [s for name in names if "laughter" not in name for s in transcript(name)]
    clear = [segment for segment in clear if len(segment.words) > 1]
    assert len(clear) >= 2 * len(names)
    assert {(segment.kind, segment.flags) for segment in clear} == {("speech", ())}


def test_laughter_is_proposed_and_not_spelled_out(transcript):
    *_, last = segments = transcript("mfa_laughter.flac")
    assert (last.kind, last.text) == ("laughter", "[laughter]")
    assert [s.kind for s in segments if "montreal" in speech.words(s.text)] == ["speech"]


@pytest.mark.parametrize(
    ("written", "tagged"),
    [("Ha ha, ha. Yes", "[laughter] Yes"), ("so hehe", "so [laughter]"), ("he he has ha", None)],
)
def test_only_repeated_syllables_are_laughter(written, tagged):
    words = hallucinations.tag_laughter([WhisperWord(f" {word}", 0, 1) for word in written.split()])
    assert "".join(word.word for word in words).strip() == (tagged or written)


def test_speech_played_backwards_is_doubted(transcriber):
    (result,) = transcriber.recognise([speech.mono("cold_corpus.wav")[96_000:16_000:-1]])
    assert {"doubtful", "no_words"} & set(result.flags)


def answer_with(monkeypatch, transcriber, *answers):
    """Stands in for Whisper, whose slips cannot be had to order. Returns the prompts it gets."""
    prompts = []

    def listen(_audio, initial_prompt, **_):
        words, no_speech = answers[len(prompts)]
        prompts.append(initial_prompt)
        timed = [
            SimpleNamespace(word=f" {w}", start=a, end=b, probability=0.9) for a, b, w in words
        ]
        return [SimpleNamespace(words=timed, no_speech_prob=no_speech, compression_ratio=1)], None

    monkeypatch.setattr(transcriber._whisper, "transcribe", listen)
    return prompts


@pytest.mark.parametrize("skipped", [slice(0, 12), slice(6, 18), slice(14, 26)])
@pytest.mark.parametrize("recovered", [False, True])
def test_skipped_words_get_a_second_hearing_or_a_flag(transcriber, monkeypatch, skipped, recovered):
    whole = list(speech.intervals("acoustic_corpus", "word")[1:27])
    partial = [entry for entry in whole if entry not in whole[skipped]]
    answer_with(monkeypatch, transcriber, (partial, 0), (whole if recovered else partial, 0))
    (result,) = transcriber.recognise([speech.mono("acoustic_corpus.wav")[:128_000]], ["sofa"])
    expected = (26, ("doubtful",)) if recovered else (14, ("skipped_words",))
    assert (len(result.words), result.flags) == expected


@pytest.mark.parametrize(("no_speech", "kind"), [(0.1, "speech"), (0.8, "noise")])
def test_a_chunk_without_words_is_flagged(transcriber, monkeypatch, no_speech, kind):
    invented = [(0, 1, "Yeah.")] * (kind == "noise")
    said = speech.intervals("mary", "word")
    answer_with(monkeypatch, transcriber, (said, 0), (invented, no_speech))
    _, result = transcriber.recognise([speech.mono("mary.wav"), speech.mono("bobby.wav")])
    assert (result.text, result.flags, result.kind) == ("", ("no_words",), kind)


def test_a_loud_channel_without_speech_is_reported(transcriber):
    hum = np.sin(np.arange(160_000, dtype=np.float32) / 50)
    result = file_transcription.transcribe({1: hum / 1000, 2: hum / 4}, transcriber, lambda _: None)
    (warning,) = result.warnings
    assert (result.segments, warning[:17]) == ([], "Channel 2 is loud")


ROOM = ["sofa", "coffee table", "floor lamp", "television", "house plant", "painting", "ottoman"]


@pytest.mark.long
def test_names_cost_no_filler_and_are_not_invented(transcriber):
    audio = speech.mono("acoustic_corpus.wav")
    clips = [
        audio[round(a * 16_000) : round(b * 16_000)] for a, b in transcriber.find_speech(audio)
    ]
    many = [*ROOM, *(f"{kind} {name}" for kind in "abcdefghij" for name in ROOM)]
    written = speech.words(" ".join(each.text for each in transcriber.recognise(clips, many)))
    (said,) = speech.references()["acoustic_corpus.wav"]
    assert set(written) <= set(said)
    assert [w for w in written if w in speech.FILLERS] == [w for w in said if w in speech.FILLERS]


@pytest.mark.usefixtures("transcriber")
def test_the_glossary_sets_the_spelling_of_a_name(tmp_path):
    (tmp_path / "terms.txt").write_text("# People\nBobbie\n\nKallax, Poäng\n", "utf-8-sig")
    assert glossary.read_glossary(tmp_path / "terms.txt") == ["Bobbie", "Kallax", "Poäng"]
    result = deixis_in_process(
        "transcribe", real("speech/bobby.wav"), "--glossary", tmp_path / "terms.txt"
    )
    assert "Bobbie ripped the ledger" in result.stdout
    with pytest.raises(BadInputError, match=r"absent\.txt"):
        Transcriber(Settings(glossary=tmp_path / "absent.txt"))


def test_a_recited_list_of_names_is_heard_again_without_them(transcriber, monkeypatch):
    recited = [(0, 1.5, word) for word in ("Sofa,", "coffee", "table,", "floor", "lamp.")]
    said = speech.intervals("mary", "word")
    prompts = answer_with(monkeypatch, transcriber, (recited, 0), (said, 0))
    (result,) = transcriber.recognise([speech.mono("mary.wav")], ROOM)
    assert (result.text, result.flags) == ("mary rolled the barrel", ("doubtful",))
    assert prompts == [f"{', '.join(ROOM)}. {VERBATIM_PROMPT}", VERBATIM_PROMPT]


def test_the_labs_prompt_reaches_whisper(transcriber, monkeypatch):
    monkeypatch.setattr(transcriber, "_settings", Settings(prompt="The minutes follow."))
    prompts = answer_with(monkeypatch, transcriber, (speech.intervals("mary", "word"), 0))
    transcriber.recognise([speech.mono("mary.wav")])
    assert prompts == ["The minutes follow."]

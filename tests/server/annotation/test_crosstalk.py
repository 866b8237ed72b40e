"""Crosstalk removal, on two simulated lapel microphones that are mixed from real speech."""

import json

import jiwer
import numpy as np
import pytest
import soundfile

from deixis.ltc.encoder import LtcEncoder
from deixis.timecode import RATES, Label
from deixis_server.annotation.speech import file_transcription, segmentation
from deixis_server.storage import transcripts
from tests.support import speech
from tests.support.bench import Bench, Playback
from tests.support.commands import deixis_in_process
from tests.support.speech import RATE_HZ
from tests.tiers import long

pytestmark = pytest.mark.timeout(600)

ONE, OTHER = "acoustic_corpus.wav", "cold_corpus.wav"
ROOMS = {
    "no delay or echo": {"bleed_db": -15, "delay_ms": 0, "echo_s": 0, "noise_db": -200},
    "first louder": {"bleed_db": -15, "gains_db": (12, 0), "echo_s": 0.6},
    "second louder": {"bleed_db": -15, "gains_db": (0, 12)},
    "faint bleed": {"bleed_db": -25, "gains_db": (0, 12)},
    "bleed louder than its source": {"bleed_db": -15, "gains_db": (0, 20)},
}


@pytest.fixture(scope="module")
def turns():
    """The first speaks from 1 to 8 s and from 17 to 24 s, the second in between."""
    return [
        speech.voice(25, (ONE, 0.8, 7.8, 1), (ONE, 18, 25.5, 17)),
        speech.voice(25, (OTHER, 1, 9.3, 8.4)),
    ]


def chunks_of(microphones, transcriber):
    channels = dict(enumerate(microphones.T, 1))
    return [
        transcriber.find_speech(
            file_transcription.without_bleed(channels, number, transcriber.find_speech)
        )
        for number in channels
    ]


def covered(chunks, length_s=25):
    times_s = np.arange(0, length_s, 0.1)
    return np.any([0 * times_s, *((a <= times_s) & (times_s < b) for a, b in chunks)], axis=0)


def assert_same_speech(found, expected):
    """Within the VAD's own uncertainty about an edge."""
    widened = [[(start - 0.5, end + 0.5) for start, end in each] for each in (found, expected)]
    assert not (covered(found) & ~covered(widened[1])).any()
    assert not (covered(expected) & ~covered(widened[0])).any()


@pytest.mark.parametrize("room", ROOMS)
def test_each_microphone_keeps_its_own_turns(transcriber, turns, room):
    microphones = speech.lapels(turns, **ROOMS[room])
    assert covered(transcriber.find_speech(microphones[:, 1]))[20:70].all()
    for found, voice in zip(chunks_of(microphones, transcriber), turns, strict=True):
        assert_same_speech(found, transcriber.find_speech(voice))


@pytest.mark.parametrize("room", ROOMS)
@pytest.mark.parametrize("silent", [0, 1])
def test_a_speaker_who_is_silent_throughout_gets_nothing(transcriber, turns, room, silent):
    voices = [turns[0] * (number != silent) for number in range(2)]
    found = chunks_of(speech.lapels(voices, **ROOMS[room]), transcriber)
    assert found[silent] == []
    assert_same_speech(found[1 - silent], transcriber.find_speech(turns[0]))


@pytest.mark.parametrize("room", [long("no delay or echo"), "first louder", long("faint bleed")])
def test_no_word_goes_to_the_wrong_speaker_and_overlap_keeps_both(transcriber, room, capsys):
    """Each speaks alone for a while, and both at once for seven seconds."""
    voices = [speech.voice(24, (ONE, 0.8, 17.4, 0)), speech.voice(24, (OTHER, 1, 17.4, 7))]
    said = [
        speech.words(" ".join(e.label for e in speech.intervals(name, tier) if e.end < 17.4))
        for name, tier in (("acoustic_corpus", "word"), ("cold_corpus", "words"))
    ]
    channels = dict(enumerate(speech.lapels(voices, **ROOMS[room]).T, 1))
    segments = file_transcription.transcribe(channels, transcriber, lambda _: None).segments
    written = [speech.words(" ".join(s.text for s in segments if s.channel == n)) for n in (1, 2)]
    rate = jiwer.wer(list(map(" ".join, said)), list(map(" ".join, written)))
    with capsys.disabled():
        print(f"\n{room}: WER {rate:.1%} of {sum(map(len, said))} words")
    for own, other, words in zip(said, said[::-1], written, strict=True):
        assert not set(words) & set(other) - set(own)
    assert rate <= 0.15


def test_a_soft_reply_under_the_others_talk_is_kept(transcriber):
    voices = [speech.voice(9, (ONE, 0, 8, 0)), speech.voice(9, ("bobby.wav", 0, 1.1, 4)) / 2]
    _, ((start_s, end_s),) = chunks_of(speech.lapels(voices, -15, (12, 0)), transcriber)
    assert 3.3 < start_s < 4.1 < 5 < end_s < 5.8


def test_microphones_without_bleed_and_beside_timecode_are_untouched(transcriber, turns):
    timecode = LtcEncoder(RATES["25"], Label(1, 0, 0, 0), RATE_HZ).render(0, len(turns[0]))
    channels = {1: timecode, 2: turns[0] + timecode / 100, 3: turns[1]}
    for number in (2, 3):
        voice = file_transcription.without_bleed(channels, number, transcriber.find_speech)
        assert np.array_equal(voice, channels[number])


@pytest.mark.usefixtures("transcriber")
def test_a_second_microphone_is_not_taken_for_a_copy_of_the_first(tmp_path):
    voices = [speech.voice(3), speech.voice(3, ("mary.wav", 0, 1.8, 0.5))]
    soundfile.write(tmp_path / "a.wav", speech.lapels(voices, **ROOMS["no delay or echo"]), RATE_HZ)
    result = deixis_in_process("transcribe", tmp_path / "a.wav", "--json")
    (segment,) = json.loads(result.stdout)["segments"]
    assert (segment["channel"], speech.words(segment["text"])[0]) == (2, "mary")
    assert "Channel 1 holds only bleed" in result.stderr


def test_a_chosen_channel_is_cleaned_too_unless_its_bleed_is_wanted(transcriber, tmp_path):
    voices = [speech.voice(3), speech.voice(3, ("mary.wav", 0, 1.8, 0.5))]
    soundfile.write(tmp_path / "a.wav", speech.lapels(voices, -15), RATE_HZ)
    channels = file_transcription.read_with_neighbours(tmp_path / "a.wav", 1)
    cleaned, kept = (
        file_transcription.transcribe(channels, transcriber, lambda _: None, 1, keep_bleed).segments
        for keep_bleed in (False, True)
    )
    assert (cleaned, [segment.channel for segment in kept]) == ([], [1])


@pytest.mark.parametrize("cards", [1, 2])
def test_a_sessions_microphones_are_cleaned_on_one_card_or_two(sqlite, transcriber, turns, cards):
    microphones = speech.lapels(turns, **ROOMS["second louder"])
    bench = Bench(sqlite)
    if cards == 1:
        timecode = LtcEncoder(RATES["25"], Label(1, 0, 0, 0), RATE_HZ).render(0, len(microphones))
        track = np.column_stack([timecode, microphones])
        bench.add_agent(device=Playback(track, RATE_HZ, (None, "main", "interlocutor")))
    else:
        faster = np.repeat(microphones[:, 1:], 3, axis=0)
        late = Playback(faster, 3 * RATE_HZ, ("interlocutor",), from_s=0.04, ppm=80)
        bench.add_agent("a", Playback(microphones[:, :1], RATE_HZ, ("main",)))
        bench.add_agent("b", late, offset_s=5)
    session = bench.start()
    bench.run(25, steps_per_commit=10)
    segmentation.find_utterances(bench.finish(session), transcriber, lambda *_: None)
    with sqlite.read() as tx:
        found = [chunk.current for chunk in transcripts.of_session(tx, session)]
    rates_hz = {"main": RATE_HZ, "interlocutor": RATE_HZ * (3 if cards == 2 else 1)}
    for (speaker, rate_hz), voice in zip(rates_hz.items(), turns, strict=True):
        own = [
            (c.start_frame / rate_hz, c.end_frame / rate_hz) for c in found if c.speaker == speaker
        ]
        assert_same_speech(own, transcriber.find_speech(voice))

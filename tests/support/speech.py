"""Real speech with its reference transcripts, and a fair way to compare with them."""

import re

import numpy as np
import soundfile
from praatio import textgrid
from scipy.signal import butter, fftconvolve, sosfilt

from deixis_server.annotation.speech.transcriber import to_model_rate
from deixis_server.annotation.speech.vad import RATE_HZ, VoiceDetector
from deixis_server.annotation.speech.whisper_windows import Recognition
from tests.support.shared_data import real

FILLERS = ("um", "uh")
_SPELLINGS = {"yknow": "you know", "alright": "all right", "gonna": "going to"}


def words(text):
    """Case, punctuation, tags and a few spellings do not count."""
    plain = re.sub(r"\[.*?\]|<.*?>|[^a-z' ]", " ", text.lower().replace("\n", " "))
    return " ".join(_SPELLINGS.get(word, word) for word in plain.split() if word != "sil").split()


def intervals(name, tier):
    path = real(f"speech/{name}.TextGrid")
    return textgrid.openTextgrid(str(path), includeEmptyIntervals=False).getTier(tier).entries


def references():
    """For each file, the words of each channel."""

    def tier(name, tier_name):
        return words(" ".join(entry.label for entry in intervals(name, tier_name)))

    two = "michaelandsickmichael"
    return {
        "acoustic_corpus.wav": [tier("acoustic_corpus", "word")],
        "cold_corpus.wav": [words(real("speech/cold_corpus.lab").read_text())],
        f"{two}.wav": [tier(two, "michael"), tier(two, "sickmichael")],
        "bobby.wav": [tier("bobby", "word")],
        "mary.wav": [tier("mary", "word")],
        "mfa_laughter.flac": [words(real("speech/mfa_laughter.lab").read_text())],
    }


def samples(name):
    return soundfile.read(real(f"speech/{name}"), dtype="int16", always_2d=True)


def mono(name):
    both, rate_hz = soundfile.read(real(f"speech/{name}"), dtype="float32", always_2d=True)
    return to_model_rate([both[:, 0]], rate_hz)


def voice(length_s, *turns):
    """One person's track. A turn is (recording, from, to, when), in seconds; all equally loud."""
    track = np.zeros(round(length_s * RATE_HZ), np.float32)
    above_rumble = butter(4, 150, "highpass", fs=RATE_HZ, output="sos")
    for name, *times_s in turns:
        first, end, at = (round(time_s * RATE_HZ) for time_s in times_s)
        whole = mono(name)
        track[at : at + end - first] += whole[first:end] * 0.02 / sosfilt(above_rumble, whole).std()
    return track


def lapels(voices, bleed_db, gains_db=(0, 0), delay_ms=4, echo_s=0.3, noise_db=-70):
    """Simulates two microphones, as (samples, 2). Half of the bleed's power is the room's echo."""
    random = np.random.default_rng(5)
    channels = []
    for own, other, gain_db in zip(voices, voices[::-1], gains_db, strict=True):
        tail = random.normal(size=round(echo_s * RATE_HZ))
        tail *= np.logspace(0, -3, len(tail))
        path = np.r_[np.zeros(delay_ms * RATE_HZ // 1000), 1, tail / (np.linalg.norm(tail) or 1)]
        bleed = fftconvolve(other, path / np.linalg.norm(path))[: len(own)] * 10 ** (bleed_db / 20)
        noise = random.normal(size=len(own)) * 10 ** (noise_db / 20)
        channels.append((own + bleed + noise) * 10 ** (gain_db / 20))
    return np.column_stack(channels).astype(np.float32)


class Scribe(VoiceDetector):
    """The real VAD, and in Whisper's place the names it is given, with these flags in turn."""

    model_name = "scribe"

    def __init__(self, flags=()):
        super().__init__()
        self._flags = iter(flags)
        self.chunks_heard = 0

    def recognise(self, chunks, vocabulary=()):
        self.chunks_heard += len(chunks)
        text = " ".join(["the", *vocabulary])
        return [Recognition((), next(self._flags, ()), text) for _ in chunks]

"""libltc is the other side throughout: it writes what we read, and reads what we write."""

from fractions import Fraction

import libltc
import numpy as np
import pytest
import soundfile
from scipy import signal

from deixis.ltc.decoder import LtcDecoder
from deixis.ltc.encoder import LtcEncoder
from deixis.ltc.files import read_track
from deixis.timecode import RATES, Label, TimecodeRate
from tests.support import input_stages
from tests.support.shared_data import real

BEFORE_MIDNIGHT = Label(23, 59, 50, 0)
USER_BITS = 0x9A1B2C3F
SPEECH = ["acoustic_corpus.wav", "bobby.wav", "cold_corpus.wav", "mary.wav", "mfa_laughter.flac"]


def decode(audio, rate_hz=48_000, block=None):
    decoder, block = LtcDecoder(rate_hz), block or len(audio)
    frames = [f for n in range(0, len(audio), block) for f in decoder.feed(audio[n : n + block])]
    return frames + decoder.finish()


def quiet(peak_db):
    return lambda x, _: np.rint(x / np.abs(x).max() * 32767 * 10 ** (peak_db / 20)).astype("i2")


def filtered(kind, order, corner_hz):
    return lambda x, hz: signal.sosfilt(
        signal.butter(order, corner_hz, kind, fs=hz, output="sos"), x
    )


def noisy(snr_db, seed=0):
    return lambda x, _: (
        x + np.random.default_rng(seed).normal(0, x.std() / 10 ** (snr_db / 20), len(x))
    )


# Each with the share of frames that must be read.
HARDSHIPS = {
    "clean": (lambda x, _: x, 1),
    "-48 dBFS": (quiet(-48), 0.99),
    "-55 dBFS": (quiet(-55), 0.99),
    "inverted": (lambda x, _: -x, 0.99),
    "high-passed": (filtered("high", 1, 2000), 0.99),
    "high-passed twice": (filtered("high", 2, 2000), 0.99),
    "high-passed steeply": (filtered("high", 4, 2000), 0.99),
    "low-passed": (filtered("low", 1, 3000), 0.99),
    "DC offset": (lambda x, _: x / 10 + 0.6, 0.99),
    "under hum": (lambda x, hz: x / 4 + 0.5 * np.sin(np.arange(len(x)) * 314 / hz), 0.99),
    "10 dB SNR": (noisy(10), 0.9),
}


@pytest.mark.parametrize("rate_hz", [48_000, 44_100])
@pytest.mark.parametrize("name", RATES)
def test_every_rate_is_read_to_two_samples_through_every_hardship(name, rate_hz):
    audio, written = libltc.encode(RATES[name], BEFORE_MIDNIGHT, 600, rate_hz, USER_BITS)
    samples = dict(written)
    for hardship, (spoil, share) in HARDSHIPS.items():
        frames = decode(spoil(audio, rate_hz), rate_hz)
        assert len({frame.label for frame in frames}) == len(frames) >= share * 600, hardship
        assert max(abs(frame.sample - samples[frame.label]) for frame in frames) <= 2, hardship
        assert {(frame.rate, frame.user_bits) for frame in frames} == {(RATES[name], USER_BITS)}


@pytest.mark.parametrize("stage", input_stages.STAGES)
def test_every_frame_is_read_whatever_shape_an_input_stage_gives_it(stage):
    stages = input_stages.STAGES[stage]
    for name, rate_hz, block in [("25", 48_000, 960), ("29.97df", 44_100, 0), ("24", 96_000, 999)]:
        rate = RATES[name]
        audio, starts = input_stages.record(stages, rate, BEFORE_MIDNIGHT, 24, rate_hz, USER_BITS)
        frames = decode(audio, rate_hz, block)
        counts = [rate.count(frame.label) - rate.count(BEFORE_MIDNIGHT) for frame in frames]
        assert counts == list(range(24))
        assert {(f.rate, f.user_bits, f.follows) for f in frames[1:]} == {(rate, USER_BITS, True)}
        late_us = (np.array([frame.position for frame in frames]) - starts) * 1e6 / rate_hz
        # A steep filter truly delays the wave, by up to 0.2 ms.
        assert -42 < late_us.min() <= late_us.max() < min(late_us.min() + 63, 230)


@pytest.mark.parametrize("stage", ["spikes", "spikes that ring", "low-passed at 500 Hz"])
@pytest.mark.parametrize("snr_db", [12, 6, 0])
def test_a_spoilt_shape_in_noise_never_gives_a_wrong_frame(stage, snr_db):
    rate, stages = RATES["30"], input_stages.STAGES[stage]
    audio, starts = input_stages.record(stages, rate, BEFORE_MIDNIGHT, 200, 48_000, USER_BITS)
    for frame in decode(noisy(snr_db)(audio, 0), block=960):
        due = starts[rate.count(frame.label) - rate.count(BEFORE_MIDNIGHT)]
        assert (abs(frame.position - due) < 8, frame.user_bits) == (True, USER_BITS)


@pytest.mark.parametrize("snr_db", [6, 3, 0, -3])
def test_noise_costs_frames_but_never_gives_a_wrong_one(snr_db):
    audio, written = libltc.encode(RATES["25"], BEFORE_MIDNIGHT, 3000, user_bits=USER_BITS)
    samples, frames = dict(written), decode(noisy(snr_db, seed=9)(audio, 0))
    assert len(frames) > 2000 or snr_db < 6
    for frame in frames:
        assert (abs(frame.sample - samples[frame.label]) < 4, frame.user_bits) == (True, USER_BITS)


def test_noise_silence_tones_and_junk_give_no_frame():
    random, time_s = np.random.default_rng(1), np.arange(30 * 48_000) / 48_000
    # Biphase at the right speed, with every bit at random: sync words come up by chance.
    flips = np.column_stack([np.ones(72_000, int), random.random(72_000) < 0.7]).ravel()
    biphase = np.repeat(np.cumsum(flips) % 2 - 0.5, 10)
    tones = [signal.square(2 * np.pi * hz * time_s) for hz in (1000, 1200, 2400)]
    for audio in (random.normal(size=len(time_s)), 0 * time_s, time_s * np.nan, biphase, *tones):
        assert decode(audio) == []
    assert decode(np.zeros(3)) == []


@pytest.mark.parametrize("name", SPEECH)
def test_speech_gives_no_frame_and_with_crosstalk_no_wrong_one(name):
    speech, rate_hz = soundfile.read(real(f"speech/{name}"), always_2d=True)
    assert decode(speech[:, 0], rate_hz) == []
    speech = signal.resample_poly(speech[:, 0], 48_000, rate_hz)
    audio, written = libltc.encode(RATES["30"], BEFORE_MIDNIGHT, len(speech) // 1600 + 1)
    for level in (0.03, 0.003, 0.0003):
        for frame in decode(speech + level * audio[: len(speech)]):
            assert (abs(frame.sample - dict(written)[frame.label]) < 4, frame.user_bits) == (
                True,
                0,
            )


@pytest.mark.parametrize(
    ("name", "first", "last", "count"),
    [
        ("f6_mic_24bit.wav", "17:09:43:00", "17:09:53:23", 264),
        ("f6_mic_float_over.wav", "17:10:28:00", "17:10:39:23", 288),
        ("f6_line_spikes.wav", "17:12:21:00", "17:12:32:23", 288),
    ],
)
def test_a_zoom_f6_is_read_where_libltc_reads_nothing(name, first, last, count):
    track = read_track(real(f"ltc/{name}"))
    frames = track.frames
    assert (frames[0].timecode, frames[-1].timecode, len(frames)) == (first, last, count)
    assert [frame.sample for frame in frames] == pytest.approx(range(0, 2000 * count, 2000), abs=2)
    assert (track.rate, frames[0].user_bits) == (RATES["24"], 0x20110600)
    assert track.start() == (frames[0].label, 0)
    audio = soundfile.read(real(f"ltc/{name}"))[0]
    live = decode(-audio / 100, block=960)
    assert [(f.label, f.follows) for f in live] == [(f.label, f.follows) for f in frames]
    theirs = libltc.decode(audio.clip(-1, 1), 2000)
    starts = {frame.label: frame.sample for frame in frames}
    assert not [label for label, sample, *_ in theirs if abs(sample - starts.get(label, -99)) < 50]


@pytest.mark.parametrize("name", RATES)
def test_libltc_reads_what_we_write_in_blocks(name):
    rate = RATES[name]
    encoder = LtcEncoder(rate, BEFORE_MIDNIGHT, user_bits=USER_BITS)
    audio = np.concatenate([encoder.render(first, 1234) for first in range(0, 960_000, 1234)])
    assert (audio == encoder.render(0, len(audio))).all()
    period = float(48_000 / rate.fps)
    frames = libltc.decode(audio, period)[1:]
    assert len(frames) >= len(audio) // period - 2
    for label, sample, drop_frame, user_bits in frames:
        passed = (rate.count(label) - rate.count(BEFORE_MIDNIGHT)) % rate.frames_per_day
        assert sample == pytest.approx(passed * period, abs=2)
        assert (drop_frame, user_bits) == (rate.drop_frame, USER_BITS)


@pytest.mark.parametrize("block", [97, 960, 4801, 100_000])
def test_the_size_of_the_blocks_changes_nothing(block):
    audio, _ = libltc.encode(RATES["29.97df"], Label(1, 0, 59, 0), 60)
    whole, streamed = decode(audio), decode(audio, block=block)
    assert [frame.label for frame in streamed] == [frame.label for frame in whole]
    assert [f.position for f in streamed] == pytest.approx([f.position for f in whole], abs=0.5)


def test_dropouts_and_re_jams_lose_only_the_frames_that_they_touch():
    old, old_frames = libltc.encode(RATES["25"], Label(10, 0, 0, 0), 250)
    new, new_frames = libltc.encode(RATES["29.97df"], Label(9, 0, 0, 0), 100)
    old[96_500:120_500] = old[200_000:340_000] = 0
    frames = decode(np.concatenate([old[:400_700], new[900:]]), block=4800)
    kept = [*old_frames[:50], *old_frames[63:104], *old_frames[178:208]]
    kept += [(label, sample + 399_800) for label, sample in new_frames[1:]]
    assert [frame.label for frame in frames] == [label for label, _ in kept]
    assert [frame.sample for frame in frames] == pytest.approx([n for _, n in kept], abs=2)
    assert [f.timecode for f in frames if not f.follows] == [
        "10:00:00:00",
        "10:00:07:03",
        "09:00:00;01",
    ]


@pytest.mark.parametrize("every", [1, 25])
def test_user_bits_may_change(every):
    parts = [
        LtcEncoder(RATES["25"], Label(1, 0, 0, 0), user_bits=n // every).render(1920 * n, 1920)
        for n in range(100)
    ]
    assert [f.user_bits for f in decode(np.concatenate(parts))] == [n // every for n in range(100)]


@pytest.mark.parametrize("ppm", [-200, 200])
@pytest.mark.parametrize("rate", [*RATES.values(), TimecodeRate(Fraction(30), True)], ids=str)
def test_a_sound_card_that_is_off_does_not_change_the_rate(rate, ppm):
    encoder = LtcEncoder(rate, Label(1, 0, 58, 0), 48_000 * (1 + ppm / 1e6))
    frames = decode(encoder.render(0, 200_000))
    assert ({frame.rate for frame in frames}, len(frames)) == (
        {rate},
        int(200_000 / encoder.sample_rate_hz * rate.fps),
    )


def test_a_file_that_begins_in_mid_frame_has_a_start_and_a_first_frame(tmp_path):
    audio, _ = libltc.encode(RATES["25"], Label(10, 0, 0, 0), 50)
    bleeding = np.column_stack([audio / 50, np.zeros_like(audio), audio])
    soundfile.write(tmp_path / "a.wav", bleeding[480:], 48_000)
    track = read_track(tmp_path / "a.wav")
    assert (track.channel, track.frames[0].timecode) == (3, "10:00:00:01")
    assert track.frames[0].sample == pytest.approx(1440, abs=2)
    assert track.start() == (Label(10, 0, 0, 0), pytest.approx(0.25, abs=0.001))

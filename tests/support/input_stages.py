"""What cables, adapters and sound cards do to LTC, simulated at eight times the sample rate."""

import numpy as np
from scipy import signal

from deixis.ltc.encoder import LtcEncoder

OVERSAMPLING = 8


def _filter(kind, order, corner_hz):
    return lambda x, hz: signal.sosfilt(
        signal.butter(order, corner_hz, kind, fs=hz, output="sos"), x
    )


def _rings(resonance_hz, quality):
    """A low-pass with a peak, as a transformer has."""
    w = 2 * np.pi * resonance_hz
    return lambda x, hz: signal.lfilter(*signal.bilinear([w * w], [1, w / quality, w * w], hz), x)


def _clip(low, high):
    return lambda x, _: x.clip(low * np.abs(x).max(), high * np.abs(x).max())


def _hum(*levels):
    """Mains at 50 Hz and its odd harmonics, as multiples of the signal's peak."""

    def add(x, hz):
        phase = 2 * np.pi * 50 * np.arange(len(x)) / hz
        hum = sum(level * np.sin((2 * n + 1) * phase) for n, level in enumerate(levels))
        return x + np.abs(x).max() * hum

    return add


def _noise(peak_db):
    """So far below the signal's peak, once the converter has kept an eighth of it."""
    share = 10 ** (-peak_db / 20) * OVERSAMPLING**0.5
    return lambda x, _: x + np.random.default_rng(0).normal(0, share * np.abs(x).max(), len(x))


SPIKES = _filter("high", 1, 30_000)
STAGES = {
    "clean": [],
    "spikes": [SPIKES],
    "spikes, inverted and offset": [SPIKES, lambda x, _: 0.5 - x / 10],
    "spikes in noise": [SPIKES, _noise(32)],
    "spikes under hum": [SPIKES, _hum(5, 1, 0.5)],
    "spikes, clipped": [SPIKES, _clip(-0.2, 0.2)],
    "spikes, clipped on one side": [SPIKES, _clip(-0.3, 1)],
    "spikes, one side clipped, low-passed": [SPIKES, _clip(-0.07, 0.5), _filter("low", 1, 4000)],
    "spikes, low-passed": [SPIKES, _filter("low", 2, 5000)],
    "spikes that ring": [SPIKES, _rings(9000, 3)],
    "differentiated twice": [_filter("high", 2, 12_000)],
    "high-passed at 500 Hz": [_filter("high", 2, 500)],
    "high-passed at 1 kHz, steeply": [_filter("high", 4, 1000)],
    "high-passed at 5 kHz": [_filter("high", 1, 5000)],
    "high-passed at 5 kHz, twice": [_filter("high", 2, 5000)],
    "high-passed at 5 kHz, steeply": [_filter("high", 4, 5000)],
    "high-passed and clipped": [_filter("high", 1, 1000), _clip(-0.05, 0.05)],
    "high-passed twice and clipped": [_filter("high", 2, 1000), _clip(-0.1, 0.1)],
    "low-passed at 1.5 kHz": [_filter("low", 1, 1500)],
    "low-passed at 500 Hz": [_filter("low", 1, 500)],
    "low-passed at 2.5 kHz, twice": [_filter("low", 2, 2500)],
    "low-passed at 3.4 kHz, steeply": [_filter("low", 6, 3400)],
    "telephone": [_filter("high", 2, 300), _filter("low", 4, 3400)],
    "ringing at 5 kHz": [_rings(5000, 4)],
    "ringing at 12 kHz": [_rings(12_000, 8)],
    "clipped on one side": [_filter("high", 1, 200), _clip(0, 1)],
    "under hum": [_hum(20, 3, 1)],
    "under hum, in noise": [_noise(18), _hum(3, 1)],
    "low-passed, under hum": [_filter("low", 2, 3000), _hum(5, 1)],
    "fading": [lambda x, hz: x * 10 ** (np.sin(9 * np.arange(len(x)) / hz) - 1)],
}


def record(stages, rate, start, frames, rate_hz, user_bits=0):
    """The audio of a card that is 37 ppm off, and the frames' length in samples.

    It begins half a frame before `start`, and ends half a frame after the last whole frame.
    """
    true_hz = rate_hz * (1 + 37e-6)
    fine_hz, period = true_hz * OVERSAMPLING, true_hz / float(rate.fps)
    lead = round(period / 2)
    encoder = LtcEncoder(rate, start, fine_hz, user_bits)
    audio = encoder.render(-lead * OVERSAMPLING, round((frames + 1) * period) * OVERSAMPLING)
    for stage in stages:
        audio = stage(audio.astype(float), fine_hz)
    return signal.resample_poly(audio, 1, OVERSAMPLING), lead + period * np.arange(frames)

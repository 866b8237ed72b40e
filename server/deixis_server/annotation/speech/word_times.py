"""Widens the times of a CTC model's letters to the real starts and ends of words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from deixis_server.annotation.speech.missing_times import Times
from deixis_server.annotation.speech.vad import RATE_HZ, Audio

# CTC marks a letter in the middle of its sound, so a word seems to start late and end early.
_LATE_S = 0.05
_EARLY_S = 0.06
_SHORTEST_PAUSE_S = 0.2

# A long sound, such as a filler, is marked as one short letter. So a word beside a pause is
# extended until its level has faded.
_LEVEL_S = 0.01
_FADED_DB = 20
_ABOVE_NOISE_DB = 4
_REACH_S = 0.7


def widen(heard: Sequence[Times], audio: Audio) -> list[Times]:
    duration_s, levels_db = len(audio) / RATE_HZ, _levels_db(audio)
    widened: list[Times] = []
    for index, (start_s, end_s) in enumerate(heard):
        before_s = widened[-1][1] if widened else 0.0
        after_s = heard[index + 1][0] - _LATE_S if index + 1 < len(heard) else duration_s
        after_s = max(after_s, (start_s + end_s) / 2)
        first, end = round(start_s / _LEVEL_S), round(end_s / _LEVEL_S)
        faded_db = levels_db[first:end].max(initial=-np.inf) - _FADED_DB
        earlier_db = levels_db[round(before_s / _LEVEL_S) : first][::-1]
        start_s = max(before_s, start_s - max(_LATE_S, _fading_s(earlier_db, faded_db)))
        if after_s - end_s < _SHORTEST_PAUSE_S and index + 1 < len(heard):
            end_s = after_s
        else:
            later_db = levels_db[end : round(after_s / _LEVEL_S)]
            end_s = min(after_s, end_s + max(_EARLY_S, _fading_s(later_db, faded_db)))
        widened.append((start_s, end_s))
    return widened


def _levels_db(audio: Audio) -> NDArray[np.floating]:
    size = round(_LEVEL_S * RATE_HZ)
    above_rumble = signal.butter(2, 150, "highpass", fs=RATE_HZ, output="sos").astype(np.float32)
    frames = signal.sosfilt(above_rumble, audio)[: len(audio) // size * size].reshape(-1, size)
    return np.asarray(20 * np.log10(frames.std(axis=1) + 1e-10))


def _fading_s(levels_db: NDArray[np.floating], faded_db: float) -> float:
    """Return the time until the level has faded, or has sunk to the noise of a pause."""
    near_db = levels_db[: round(_REACH_S / _LEVEL_S)]
    if not len(near_db):
        return 0.0
    quiet = near_db < max(faded_db, np.percentile(near_db, 10) + _ABOVE_NOISE_DB)
    return float(quiet.argmax()) * _LEVEL_S

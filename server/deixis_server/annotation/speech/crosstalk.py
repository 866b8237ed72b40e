"""Removes crosstalk: the other speaker's voice, which bleeds into a microphone.

When two microphones hear the same voice, its level differs between them by an amount that depends
on the speaker, whatever the gains are. The two speakers' amounts are learnt from the audio itself.
Each point in time and frequency is then given to the speaker whose amount is nearer. This also
separates overlapping speech, because two voices seldom share a point.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from deixis_server.annotation.speech.vad import RATE_HZ, Audio

FindSpeech = Callable[[Audio], list[tuple[float, float]]]
Floats = NDArray[np.floating]

# The levels are learnt again for each block, because people move.
_BLOCK_S, _CONTEXT_S = 40, 10
_BAND_HZ = (200, 4000)

_PROBE = 8192
# The times of sound cards without a shared clock can differ by some tens of milliseconds.
_LONGEST_LAG = RATE_HZ // 10
# The whitened cross-correlation of unrelated voices stays well below this.
_SAME_SOUND = 0.15
_ABOVE_FLOOR_DB = 6
# Smaller differences in level come from one speaker who turns their head.
_TWO_SPEAKERS_DB = 12
_FIRST_ARRIVAL_DB = 20

_FRAME, _HOP = 512, 256
_MARGIN_DB = 10
# Bleed lasts longer than its source, because of the room's reverberation.
_ECHO_DB_PER_FRAME, _ECHO_FRAMES = 1.5, 25
_OWN_SHARE = 0.25
_OWN_EXCESS_DB = 0.3
_NOISE_PEAK = 8
_SHARE_FRAMES, _SHORTEST_FRAMES, _HOLD_FRAMES = 5, 4, 13
_MASKED = 0.1


class MicrophoneSignal(NamedTuple):
    """Another microphone's audio, on the timeline of the microphone that is being cleaned.

    If two microphones hear a voice equally well, the one with `priority` keeps it.
    """

    audio: Audio
    priority: bool
    same_clock: bool = True


class _Shared(NamedTuple):
    """For the sounds that both microphones hear: how much louder and later each is in ours."""

    louder_db: Floats
    later: NDArray[np.intp]
    noisier_db: float


def blocks(first: int, end: int, rate_hz: int) -> Iterator[tuple[int, int, slice]]:
    """Yield the frames to give to `remove` at a time, and the part of its result to keep."""
    for start in range(first, end, _BLOCK_S * rate_hz):
        stop = min(end, start + _BLOCK_S * rate_hz)
        lead = _CONTEXT_S * RATE_HZ
        keep = slice(lead, lead + round((stop - start) * RATE_HZ / rate_hz))
        yield start - _CONTEXT_S * rate_hz, stop + _CONTEXT_S * rate_hz, keep


def remove(own: Audio, others: Sequence[MicrophoneSignal], find_speech: FindSpeech) -> Audio:
    """Return the audio without bleed. Audio that shares no sound with the others is unchanged."""
    gain = None
    for other in others:
        shared = _compare(own, other.audio)
        limit_db = _bleed_limit_db(shared, other)
        # Timecode and hum also leak into microphones, so the other channel only counts where it
        # holds speech.
        if limit_db is None or not (speaking := find_speech(other.audio)):
            continue
        aligned = np.roll(other.audio, int(np.median(shared.later)))
        mask = _mask(_power(own), _power(aligned) * 10 ** (limit_db / 10), speaking)
        gain = mask if gain is None else np.minimum(gain, mask)
    if gain is None:
        return own
    _, cleaned = signal.istft(_spectrum(own) * gain, nperseg=_FRAME)
    return np.asarray(cleaned[: len(own)], np.float32)


def _band(size: int) -> slice:
    return slice(*(hz * size // RATE_HZ for hz in _BAND_HZ))


def _compare(own: Audio, other: Audio) -> _Shared:
    window = signal.get_window("hann", _PROBE).astype(np.float32)
    ours, theirs = (
        fft.rfft(sliding_window_view(audio, _PROBE)[:: _PROBE // 4] * window)[:, _band(_PROBE)]
        for audio in (own, other)
    )
    cross = np.zeros((len(ours), _PROBE // 2 + 1), np.complex64)
    cross[:, _band(_PROBE)] = np.exp(1j * np.angle(ours * theirs.conj()))
    lags = np.arange(-_LONGEST_LAG, _LONGEST_LAG + 1)
    likeness = np.abs(fft.irfft(cross)[:, lags]) * _PROBE / (2 * ours.shape[1])
    powers = np.array([np.sum(np.abs(each) ** 2, axis=1) for each in (ours, theirs)])
    recorded = (powers > 0).all(axis=0)
    if not recorded.any():
        return _Shared(np.zeros(0), lags[:0], 0.0)
    levels_db = 10 * np.log10(powers[:, recorded])
    floors_db = np.percentile(levels_db, 5, axis=1)
    audible = (floors_db + _ABOVE_FLOOR_DB < levels_db.T).any(axis=1)
    same = audible & (likeness[recorded].max(axis=1) > _SAME_SOUND)
    return _Shared(
        louder_db=(levels_db[0] - levels_db[1])[same],
        later=lags[likeness[recorded][same].argmax(axis=1)],
        noisier_db=float(floors_db[0] - floors_db[1]),
    )


def _bleed_limit_db(shared: _Shared, other: MicrophoneSignal) -> float | None:
    """Return the level, relative to the other microphone, below which a sound is bleed.

    Returns None if there is no bleed.
    """
    if len(shared.louder_db) < 3:
        return None
    louder_db = ndimage.median_filter(shared.louder_db, 3, mode="mirror")
    middle_db = (louder_db.min() + louder_db.max()) / 2
    # The levels of overlapping speech lie between the two speakers', so each estimate is taken from
    # the outer side of its group.
    theirs_db = np.percentile(louder_db[louder_db <= middle_db], 35)
    ours_db = np.percentile(louder_db[louder_db >= middle_db], 65)
    if ours_db - theirs_db >= _TWO_SPEAKERS_DB:
        return float(min(theirs_db + _MARGIN_DB, (theirs_db + ours_db) / 2))
    # Only one voice is heard. A high gain can make its bleed louder than the voice itself, but not
    # clearer or earlier.
    level_db = float(np.median(louder_db))
    lead_ms = -float(np.median(shared.later)) * 1000 / RATE_HZ
    first = np.sign(lead_ms) * (other.same_clock and abs(lead_ms) >= 1)
    claim_db = level_db + (level_db - shared.noisier_db) + first * _FIRST_ARRIVAL_DB
    # Between these two limits both microphones keep the voice, which is better than losing it.
    return level_db + _MARGIN_DB if claim_db < (3 if other.priority else -4) else None


def _spectrum(audio: Audio) -> NDArray[np.complex64]:
    return np.asarray(signal.stft(audio, nperseg=_FRAME)[2])


def _power(audio: Audio) -> Floats:
    return np.asarray(ndimage.uniform_filter1d(np.abs(_spectrum(audio)) ** 2, 3, axis=0))


def _mask(power: Floats, limit: Floats, speaking: Sequence[tuple[float, float]]) -> Floats:
    """Return gains that silence frames of bleed alone, as Whisper transcribes even faint bleed."""
    echoing = ndimage.maximum_filter1d(limit, 3, axis=1)
    for frames in range(2, _ECHO_FRAMES):
        echo = limit[:, :-frames] * 10 ** (-_ECHO_DB_PER_FRAME * frames / 10)
        np.maximum(echoing[:, frames:], echo, out=echoing[:, frames:])
    talking = _talking(power[_band(_FRAME)], echoing[_band(_FRAME)])
    kept = ndimage.maximum_filter1d(talking, _HOLD_FRAMES)
    contested = np.zeros(len(kept), bool)
    for start_s, end_s in speaking:
        contested[int(start_s * RATE_HZ / _HOP) : int(end_s * RATE_HZ / _HOP) + 2] = True
    return np.where(contested, np.where(power > limit, 1, _MASKED) * kept, 1).astype(np.float32)


def _talking(power: Floats, limit: Floats) -> NDArray[np.bool_]:
    """Find the frames in which our speaker talks.

    A loud voice has much of a frame's power. A soft voice shows at the frequencies where the other
    voice is absent.
    """
    recorded = power[:, power.any(axis=0)]
    noise = _NOISE_PEAK * np.percentile(recorded, 20, axis=1, keepdims=True)
    ours, whole, excess_db = (
        ndimage.uniform_filter1d(each.mean(axis=0, dtype=float), _SHARE_FRAMES)
        for each in (
            power * (power > limit),
            power,
            10 * np.log10(np.maximum(power / (limit + noise + 1e-20), 1)),
        )
    )
    talking = (ours > _OWN_SHARE * whole) | (excess_db > _OWN_EXCESS_DB)
    return np.asarray(ndimage.binary_opening(talking, np.ones(_SHORTEST_FRAMES)))

"""Decodes LTC as the audio arrives. A frame counts only if its neighbours agree with it."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.ltc.edges import window_samples
from deixis.ltc.scanner import ScannedFrame, Scanner
from deixis.streams import Array, to_full_scale
from deixis.timecode import RATES, Label, TimecodeRate

LOWEST_SAMPLE_RATE_HZ = 16_000

_FRAMES_TO_LOCK = 4
_BRIDGED_S = 2
_MEASURED_S = 5
# A frame must come within this time of when it is due, plus the drift between two crystals.
_JITTER_S = 60e-6
_SPEED_DOUBT = 400e-6
_TAIL_S = 0.05
# The least and most audio for one scan: enough to be worth its fixed cost, and little enough to
# stay in the cache.
_SCANNED_S = (0.24, 4)
_RATES = {
    (24, False): (RATES["24"], RATES["23.976"]),
    (25, False): (RATES["25"],),
    (30, False): (RATES["30"], RATES["29.97"]),
    (30, True): (TimecodeRate(Fraction(30), drop_frame=True), RATES["29.97df"]),
}


@dataclass(frozen=True)
class LtcFrame:
    """`position` is where bit 0 starts, in samples. `follows` is false after a break or re-jam."""

    label: Label
    rate: TimecodeRate
    position: float
    user_bits: int
    follows: bool

    @property
    def sample(self) -> int:
        return max(0, round(self.position))

    @property
    def timecode(self) -> str:
        return self.rate.show(self.label)


@dataclass
class _Lock:
    first: ScannedFrame
    last: ScannedFrame
    rate: TimecodeRate


class LtcDecoder:
    """A frame comes out within about a quarter of a second of its last bit."""

    def __init__(self, sample_rate_hz: int, first_sample: int = 0) -> None:
        if sample_rate_hz < LOWEST_SAMPLE_RATE_HZ:
            raise BadInputError(
                f"Timecode cannot be read at {sample_rate_hz} Hz. Record it at "
                f"{LOWEST_SAMPLE_RATE_HZ} Hz or more."
            )
        self._rate_hz = sample_rate_hz
        self._window = window_samples(sample_rate_hz)
        self._scanner = Scanner(sample_rate_hz)
        self._parts = [np.zeros(0, np.float32)]
        self._unscanned = 0
        self._first = first_sample
        self._seen_until = -np.inf
        self._lock: _Lock | None = None
        self._doubted: list[ScannedFrame] = []

    def feed(self, samples: Array) -> list[LtcFrame]:
        """Take the next samples of one channel."""
        frames = []
        step = _SCANNED_S[1] * self._rate_hz
        for start in range(0, len(samples), step):
            # Float audio may exceed full scale, but its squares must not overflow.
            self._parts.append(to_full_scale(samples[start : start + step]).clip(-1e6, 1e6))
            self._unscanned += len(self._parts[-1])
            if self._unscanned >= _SCANNED_S[0] * self._rate_hz:
                audio = np.concatenate(self._parts)
                # Only whole windows are scanned. The rest waits for more audio.
                frames += self._scan(audio[: len(audio) - len(audio) % self._window])
                done = len(audio) - round(_TAIL_S * self._rate_hz)
                done -= done % self._window
                self._parts, self._unscanned, self._first = [audio[done:]], 0, self._first + done
        return frames

    def finish(self) -> list[LtcFrame]:
        """Read the last frames of audio that ends here."""
        return self._scan(np.concatenate(self._parts))

    def _scan(self, audio: Array) -> list[LtcFrame]:
        frames = []
        for found in self._scanner.scan(audio) if len(audio) > self._window else ():
            position = self._first + found.position
            if position > self._seen_until:
                self._seen_until = position + self._rate_hz / 60
                frames += self._judge(found._replace(position=position))
        return frames

    def _judge(self, found: ScannedFrame) -> list[LtcFrame]:
        lock = self._lock
        if lock and self._continues(lock.last, lock.rate, found):
            # User bits follow no sequence, so a change counts only if the next frame confirms it.
            if found.user_bits == lock.last.user_bits:
                return self._accept(lock, [found])
            if self._doubted and self._continues(lock.last, lock.rate, self._doubted[-1]):
                return self._accept(lock, [self._doubted[-1], found])
        run = self._doubted = [*self._doubted[1 - _FRAMES_TO_LOCK :], found]
        if len(run) == _FRAMES_TO_LOCK and (rate := self._rate_of(run)):
            self._lock = _Lock(run[0], run[0], rate)
            return self._accept(self._lock, run)
        return []

    def _accept(self, lock: _Lock, run: list[ScannedFrame]) -> list[LtcFrame]:
        lock.last, self._doubted = run[-1], []
        if lock.last.position - lock.first.position < _MEASURED_S * self._rate_hz:
            lock.rate = self._measure(lock.first, lock.last)
        return [
            LtcFrame(each.label, lock.rate, each.position, each.user_bits, each is not lock.first)
            for each in run
        ]

    def _rate_of(self, run: list[ScannedFrame]) -> TimecodeRate | None:
        """The rate at which these frames follow one another, if there is one."""
        first = run[0]
        # Either all carry the same user bits, or these change all the time.
        alike = len({each.user_bits for each in run}) in (1, len(run))
        if not alike or (first.labels_per_s, first.drop_frame) not in _RATES:
            return None
        rate = self._measure(first, run[-1])
        sound = rate.has(first.label) and all(self._continues(first, rate, f) for f in run[1:])
        return rate if sound else None

    def _measure(self, first: ScannedFrame, last: ScannedFrame) -> TimecodeRate:
        """Measure the rate. LTC does not state it, and only frame length tells 29.97 from 30."""
        rates = _RATES[first.labels_per_s, first.drop_frame]
        passed_ns = (last.position - first.position) * SECOND_NS / self._rate_hz
        steps = _steps(rates[0], first, last)
        return min(rates, key=lambda rate: abs(passed_ns - steps * rate.period_ns))

    def _continues(self, last: ScannedFrame, rate: TimecodeRate, found: ScannedFrame) -> bool:
        if (found.labels_per_s, found.drop_frame) != (rate.labels_per_s, rate.drop_frame):
            return False
        passed_s = (found.position - last.position) / self._rate_hz
        due_s = _steps(rate, last, found) * rate.period_ns / SECOND_NS
        allowed_s = max(_JITTER_S, 2 / self._rate_hz) + _SPEED_DOUBT * passed_s
        return abs(passed_s - due_s) < allowed_s and passed_s < _BRIDGED_S and rate.has(found.label)


def _steps(rate: TimecodeRate, earlier: ScannedFrame, later: ScannedFrame) -> int:
    return (rate.count(later.label) - rate.count(earlier.label)) % rate.frames_per_day

"""Reads MIDI timecode. Eight quarter frames take two frames, and name the one at their start."""

from typing import NamedTuple

from deixis.timecode import RATES, Label, TimecodeRate

_QUARTER_FRAME = 0xF1
_STATUS = 0x80
# Real-time messages may come between any two bytes, and are ignored.
_REAL_TIME = 0xF8
# MTC has no code for 23.976, or for 29.97 without drop frame.
_RATES = (RATES["24"], RATES["25"], RATES["29.97df"], RATES["30"])


class MtcFrame(NamedTuple):
    label: Label
    rate: TimecodeRate
    host_ns: int


class MtcDecoder:
    """A set of eight quarter frames counts once a neighbouring set agrees with it.

    A full-frame message only moves the position, and is not used for timing.
    """

    def __init__(self) -> None:
        self._in_quarter_frame = False
        self._status_ns = 0
        self._pieces: list[tuple[int, int]] = []
        self._doubted: list[MtcFrame] = []
        self._due: tuple[TimecodeRate, int] | None = None

    def feed(self, data: bytes, host_ns: int) -> list[MtcFrame]:
        frames = []
        for byte in data:
            if byte >= _REAL_TIME:
                continue
            if byte & _STATUS:
                self._status_ns = host_ns
            elif self._in_quarter_frame:
                frames += self._piece(byte >> 4, byte & 0xF)
            self._in_quarter_frame = byte == _QUARTER_FRAME
        return frames

    def _piece(self, number: int, nibble: int) -> list[MtcFrame]:
        if number != len(self._pieces):
            self._pieces = []
        if number == len(self._pieces):
            self._pieces.append((nibble, self._status_ns))
        if len(self._pieces) < 8:
            return []
        (nibbles, times_ns), self._pieces = zip(*self._pieces, strict=True), []
        frames, seconds, minutes, hours = (nibbles[n] | nibbles[n + 1] << 4 for n in (0, 2, 4, 6))
        rate, label = _RATES[hours >> 5 & 3], Label(hours & 0x1F, minutes, seconds, frames)
        if not rate.has(label):
            return []
        count = rate.count(label)
        pair = [MtcFrame(rate.label(count + n), rate, times_ns[4 * n]) for n in (0, 1)]
        follows = (rate, count) == self._due
        self._due = (rate, (count + 2) % rate.frames_per_day)
        vouched, self._doubted = self._doubted + pair, [] if follows else pair
        return vouched if follows else []

"""SMPTE timecode. A label names a frame; it is not a time, and only a count of frames is."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError

NTSC = Fraction(1000, 1001)
LABEL_CHANNELS = ("hours", "minutes", "seconds", "frames")

_LABEL = re.compile(r"(\d{1,2}):(\d\d):(\d\d)[:;.](\d\d)", re.ASCII)
_DROPPED = 2


class Label(NamedTuple):
    hours: int
    minutes: int
    seconds: int
    frames: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _LABEL.fullmatch(text.strip())):
            raise BadInputError(f"{text[:40]!r} is not a timecode. Write it as 10:00:00:00.")
        return cls(*map(int, match.groups()))


@dataclass(frozen=True)
class TimecodeRate:
    """A frame rate. Drop frame only changes how frames are labelled, and not their speed."""

    fps: Fraction
    drop_frame: bool = False

    def __str__(self) -> str:
        return f"{float(self.fps):.5g}{' DF' * self.drop_frame}"

    @cached_property
    def labels_per_s(self) -> int:
        return round(self.fps)

    @cached_property
    def period_ns(self) -> float:
        return float(SECOND_NS / self.fps)

    @cached_property
    def frames_per_day(self) -> int:
        return self.count(Label(24, 0, 0, 0))

    def has(self, label: Label) -> bool:
        hours, minutes, seconds, frames = label
        dropped = self.drop_frame and minutes % 10 and not seconds and frames < _DROPPED
        in_range = hours < 24 and minutes < 60 and seconds < 60 and frames < self.labels_per_s
        return in_range and min(label) >= 0 and not dropped

    def counts(self, labels: ArrayLike) -> NDArray[np.int64]:
        """Frames since midnight, of labels shaped (..., 4)."""
        return np.asarray(self.count(Label(*np.moveaxis(np.asarray(labels, np.int64), -1, 0))))

    def labels(self, counts: ArrayLike) -> NDArray[np.int64]:
        """The labels of frame counts, shaped (..., 4). At midnight the labels wrap around."""
        count = np.asarray(counts, np.int64) % self.frames_per_day
        if self.drop_frame:
            minute = 60 * self.labels_per_s - _DROPPED
            tens, rest = np.divmod(count, 10 * minute + _DROPPED)
            count = count + _DROPPED * (9 * tens + np.maximum(rest - _DROPPED, 0) // minute)
        seconds, frames = np.divmod(count, self.labels_per_s)
        return np.stack([seconds // 3600, seconds // 60 % 60, seconds % 60, frames], axis=-1)

    def count(self, label: Label) -> int:
        hours, minutes, seconds, frames = label
        minutes = 60 * hours + minutes
        dropped = _DROPPED * (minutes - minutes // 10) * self.drop_frame
        return (60 * minutes + seconds) * self.labels_per_s + frames - dropped

    def label(self, count: int) -> Label:
        return Label(*self.labels(count).tolist())

    def nearest(self, counts: ArrayLike, to: ArrayLike) -> NDArray[np.int64]:
        """The same labels, on the day that brings them closest to other counts."""
        day, near = self.frames_per_day, np.asarray(to, np.int64)
        return np.asarray(near + (np.asarray(counts) - near + day // 2) % day - day // 2)

    def show(self, label: Label) -> str:
        hours, minutes, seconds, frames = label
        return f"{hours:02}:{minutes:02}:{seconds:02}{':;'[self.drop_frame]}{frames:02}"


RATES = {
    "23.976": TimecodeRate(24 * NTSC),
    "24": TimecodeRate(Fraction(24)),
    "25": TimecodeRate(Fraction(25)),
    "29.97": TimecodeRate(30 * NTSC),
    "29.97df": TimecodeRate(30 * NTSC, drop_frame=True),
    "30": TimecodeRate(Fraction(30)),
}


def parse_rate(text: str) -> TimecodeRate:
    if (rate := RATES.get(text.lower().replace(" ", "").replace(",", "."))) is None:
        raise BadInputError(f"{text!r} is not a timecode rate. Use one of {', '.join(RATES)}.")
    return rate

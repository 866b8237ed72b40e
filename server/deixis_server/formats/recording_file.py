"""The contents of an audio or motion file, before it is placed in a session."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from deixis.clock_fit import ClockMap, Ints
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.streams import Array, StreamDescription
from deixis.timecode import TimecodeRate

# The drift that we allow for a recorder's crystal when its file gives no way to measure it.
UNMEASURED_DRIFT = 50e-6


class SampleRows(NamedTuple):
    """A block of a stream's samples. In a ragged stream, `counts` gives each sample's rows."""

    frames: Ints
    arrays: dict[str, Array]
    counts: Array | None = None


class FileStream(NamedTuple):
    description: StreamDescription
    read: Callable[[], Iterator[SampleRows]]


class FileTimecodeRange(NamedTuple):
    """A stretch of timecode without a jump. `map` converts the file's time to the time of day.

    A file's time runs from its first sample at its nominal rate. The time of day is the number of
    timecode frames since midnight times their length, which at 29.97 fps differs from the label.
    """

    start_ns: int
    end_ns: int
    map: ClockMap


@dataclass(frozen=True)
class FileTimecode:
    """If not `measured` throughout, it is one start stamp, extrapolated with the file's clock."""

    by: str
    rate: TimecodeRate | None
    stretches: tuple[FileTimecodeRange, ...]
    error_ns: int
    measured: bool

    @property
    def start_of_day_ns(self) -> int:
        """The time of day of the file's first sample."""
        return self.stretches[0].map.at(0)


@dataclass
class RecordingFile:
    """All its streams cover the frames `first_frame` <= n < `end_frame`, or the same part of them.

    `part_of` is the session that the file was exported from, and the file's start in that session.
    """

    name: str
    form: str
    rate_hz: Fraction
    first_frame: int
    end_frame: int
    series: list[FileStream]
    timecode: FileTimecode | None = None
    notes: list[str] = field(default_factory=list)
    part_of: tuple[str, int] | None = None

    def __post_init__(self) -> None:
        require_at_most_a_day(self.name, self.duration_ns)

    @property
    def duration_ns(self) -> int:
        return round((self.end_frame - self.first_frame) * SECOND_NS / self.rate_hz)

    @property
    def is_audio(self) -> bool:
        return self.series[0].description.kind == "audio"


def require_at_most_a_day(what: str, duration_ns: int) -> None:
    if (hours := duration_ns / SECOND_NS / 3600) > 24:
        raise BadInputError(
            f"{what} would last {hours:.1f} hours, and a session at most 24. Check its times, or "
            "split it."
        )


def rate_of(hz: float) -> Fraction:
    """The exact rate. Files give 120000/1001 as 119.880120, or as a float32."""
    whole, slowed = round(hz), Fraction(round(hz * 1.001) * 1000, 1001)
    if abs(hz - whole) > 1e-4 and abs(hz - slowed) < 2e-6 * hz:
        return slowed
    return Fraction(hz).limit_denominator(1000)

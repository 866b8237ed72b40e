"""What a recording's file holds, before it has a place in a session."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from deixis.clock_fit import ClockMap, Ints
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError
from deixis.streams import Array, StreamDescription
from deixis.timecode import TimecodeRate

# What a recorder's crystal is allowed where nothing in its file measures it.
UNMEASURED_DRIFT = 50e-6


class SampleRows(NamedTuple):
    """Some samples of a series. `counts` gives the rows of each, if it is ragged."""

    frames: Ints
    arrays: dict[str, Array]
    counts: Array | None = None


class FileStream(NamedTuple):
    description: StreamDescription
    read: Callable[[], Iterator[SampleRows]]


class FileTimecodeRange(NamedTuple):
    """Timecode that ran without a jump. The map takes the file's time to the time of day.

    A file's time runs from its first sample at its nominal rate. The time of day is the count
    of timecode frames since midnight times their length, and so not what a label reads at 29.97.
    """

    start_ns: int
    end_ns: int
    map: ClockMap


@dataclass(frozen=True)
class FileTimecode:
    """Unless it was `measured` all along, it is one stamp that the file's clock counts on from."""

    by: str
    rate: TimecodeRate | None
    stretches: tuple[FileTimecodeRange, ...]
    error_ns: int
    measured: bool

    @property
    def start_of_day_ns(self) -> int:
        """Of the file's first sample."""
        return self.stretches[0].map.at(0)


@dataclass
class RecordingFile:
    """All its series have the frames `first_frame` <= n < `end_frame`, or the same part of them.

    `part_of` is the session that it was exported from, and its start in that.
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
    """Files give 120000/1001 as 119.880120, or in a float32."""
    whole, slowed = round(hz), Fraction(round(hz * 1.001) * 1000, 1001)
    if abs(hz - whole) > 1e-4 and abs(hz - slowed) < 2e-6 * hz:
        return slowed
    return Fraction(hz).limit_denominator(1000)

"""A session's quality list: where its streams cannot be trusted, and why."""

from typing import Literal

from pydantic import Field

from deixis.clocks import MILLISECOND_NS
from deixis.fields import Frozen

BadKind = Literal["missing", "frozen", "uncalibrated", "loosely_timed"]

# A quarter of a usual fixation or syllable. With more, gaze may be matched with the wrong word.
LOOSE_ERROR_NS = 50 * MILLISECOND_NS
# Motive also repeats a frame or two when it is late with solving the next.
LEAST_FROZEN_NS = 50 * MILLISECOND_NS
# Stands in place of a target where nobody can tell what was looked at or pointed at.
UNKNOWN_TARGET = "[unknown]"


class BadSegment(Frozen):
    """A part of one stream, with start <= t < end in nanoseconds since the session's start."""

    stream_id: str = Field(description="Empty for a required stream that was not recorded")
    stream: str = Field(description="The stream's name")
    kind: BadKind
    start_ns: int
    end_ns: int
    cause: str
    detail: str = Field(description="The cause in a sentence")

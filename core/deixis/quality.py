"""A session's quality list: where its streams cannot be trusted, and why."""

from typing import Literal

from pydantic import Field

from deixis.clocks import MILLISECOND_NS
from deixis.fields import Frozen

BadKind = Literal["missing", "frozen", "uncalibrated", "loosely_timed"]

# A quarter of a usual fixation or syllable. With more, gaze may be matched with the wrong word.
LOOSE_ERROR_NS = 50 * MILLISECOND_NS
# Shorter repeats are normal: Motive repeats a frame or two when it solves the next one late.
LEAST_FROZEN_NS = 50 * MILLISECOND_NS
# The target where it is not known what a participant looked at or pointed at.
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

"""Stream descriptions, and a batch's samples in memory."""

import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, StringConstraints, model_validator

from deixis.fields import Frozen, Label, Name, Role, Speaker
from deixis.timecode import TimecodeRate

MAX_ROW_VALUES = 65_536
POSE_CHANNELS = ("x", "y", "z", "qx", "qy", "qz", "qw")
RAY_CHANNELS = ("x", "y", "z", "dx", "dy", "dz")

# Coordinate frames that can be transformed into the mocap system's. See docs/data.md.
HEADSET_ROOM_FRAME = "headset room, right-handed, y up"
HEADSET_FRAME = "headset, right-handed, y up, -z forward"
GLOVE_FRAME = "glove, right-handed, y up"

Array = NDArray[Any]
Dtype = Literal["uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"]
Shape = Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(max_length=4)]
Rate = Annotated[str, StringConstraints(pattern=r"^[1-9]\d{0,8}(/[1-9]\d{0,8})?$")]

# Reading a stream adds arrays with these names to its own.
_RESERVED_NAMES = {"time_ns", "frame", "host_ns", "device_ns", "counts"}


class Column(Frozen):
    """One array of a stream. `shape` is that of a row."""

    name: Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,49}$")]
    dtype: Dtype
    shape: Shape = ()

    @cached_property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Bone(Frozen):
    id: int
    name: Label
    parent: int | None = Field(description="The parent's id, or null for a root")
    offset_m: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None


class StreamDescription(Frozen):
    """All that is needed to read a stream. A changed description begins a new stream."""

    name: Name
    kind: Name
    timing: Literal["frames", "samples", "uneven", "events", "state"] = Field(
        description="frames: regular, each sample stamped. samples: regular, one stamp a batch. "
        "uneven: continuous at no fixed rate, as a headset renders. "
        "events: irregular. state: irregular and always kept; a session opens with the latest."
    )
    dtype: Dtype
    shape: Shape = ()
    ragged: bool = Field(default=False, description="A sample holds any number of rows")
    extras: tuple[Column, ...] = Field(default=(), description="Arrays with a row per row")
    channels: tuple[Label, ...] = Field(default=(), description="Names along the last axis")
    items: tuple[Label, ...] = Field(default=(), description="Names along a row's first axis")
    units: Label = ""
    coordinate_frame: Label = ""
    rate_hz: Rate | None = Field(default=None, description="Nominal, as a fraction")
    bones: tuple[Bone, ...] = ()
    bone_space: Literal["global", "parent"] | None = None
    speakers: tuple[Speaker | None, ...] = Field(
        default=(), description="Who speaks into each audio channel; null is never transcribed"
    )
    bits: int | None = Field(default=None, description="Significant high bits of audio samples")
    wearer: Role | None = Field(default=None, description="The wearer that its agent was given")
    stamp_error_ns: int = Field(
        default=0, ge=0, lt=10**12, description="How far off its stamps can be by any clock"
    )
    drop_frame: bool = Field(default=False, description="How timecode is labelled")
    carrier: Label = Field(
        default="", description="For LTC, the audio stream whose sample count gives device time"
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [column.name for column in self.columns]
        if len(set(names)) < len(names) or _RESERVED_NAMES.intersection(names):
            raise ValueError(f"extras need names of their own, not {names[1:]}")
        if sum(math.prod(column.shape) for column in self.columns) > MAX_ROW_VALUES:
            raise ValueError(f"a row may hold at most {MAX_ROW_VALUES} values")
        if self.channels and self.shape[-1:] != (len(self.channels),):
            raise ValueError(f"{len(self.channels)} channel names do not fit shape {self.shape}")
        if self.items and self.shape[:1] != (len(self.items),):
            raise ValueError(f"{len(self.items)} item names do not fit shape {self.shape}")
        if self.timing == "samples" and (self.ragged or self.rate_hz is None):
            raise ValueError("a stream timed by sample count needs a rate and cannot be ragged")
        if self.kind == "audio" and not (
            self.timing == "samples"
            and self.shape == (len(self.speakers),)
            and self.dtype in ("int16", "int32", "float32")
        ):
            raise ValueError(
                "audio is int16, int32 or float32, timed by samples, with a speaker or null "
                "for each channel"
            )
        if self.kind == "skeleton" and (self.ragged or self.shape != (len(self.bones), 7)):
            raise ValueError("a skeleton holds 7 values for each of its bones")
        return self

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (Column(name="values", dtype=self.dtype, shape=self.shape), *self.extras)

    @property
    def regular(self) -> bool:
        return self.timing in ("frames", "samples")

    @property
    def continuous(self) -> bool:
        """Whether samples come all the time, so that a pause is a fault."""
        return self.regular or self.timing == "uneven"

    @cached_property
    def timecode_rate(self) -> TimecodeRate | None:
        """None unless this is a source of timecode, whose frame numbers count from midnight."""
        fps = Fraction(self.rate_hz or 0)
        if (self.kind, self.timing) != ("timecode", "frames") or not 23 < fps < 31:
            return None
        return TimecodeRate(fps, self.drop_frame)

    @property
    def nominal_rate_hz(self) -> float | None:
        return None if self.rate_hz is None else float(Fraction(self.rate_hz))

    def content_id(self) -> str:
        """A hash of the description, so that a restarted agent continues its streams."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Samples:
    """The content of a batch.

    `stamps` has the columns frame, host_ns (arrival) and device_ns (0 without a device clock),
    and a row per sample; timing "samples" has one row, for the last sample. `counts` gives the
    rows of each sample of a ragged stream.
    """

    stamps: NDArray[np.int64]
    arrays: dict[str, Array]
    counts: NDArray[np.int32] | None = None

    @property
    def rows(self) -> int:
        return len(self.arrays["values"])

    def __len__(self) -> int:
        return self.rows if self.counts is None else len(self.counts)

    @property
    def frames(self) -> NDArray[np.int64]:
        if len(self.stamps) == len(self):
            return self.stamps[:, 0]
        return np.arange(1 - len(self), 1) + int(self.stamps[0, 0])


def to_full_scale(audio: Array) -> NDArray[np.float32]:
    """Audio of any stored type as floats, where ±1 is full scale."""
    if audio.dtype.kind == "f":
        return np.nan_to_num(audio.astype(np.float32), posinf=1, neginf=-1)
    return (audio / -float(np.iinfo(audio.dtype).min)).astype(np.float32)

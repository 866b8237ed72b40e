"""What the hub tells of a session. `start` and `end` are seconds since the session's start."""

import io
import json
import zipfile
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from deixis.fields import Frozen, Role
from deixis.quality import BadSegment
from deixis.streams import StreamDescription

State = Literal["recording", "draining", "complete"]
Mark = Literal["", "sound_check", "bad_take"]


class Participant(Frozen):
    pseudonym: str
    role: Role


class Header(Frozen):
    id: str
    name: str
    take: int
    state: State
    mark: Mark = ""
    room: str
    scenario: str
    participants: tuple[Participant, ...]
    started_at: datetime
    duration_ns: int | None = Field(description="In a list, None until shortly after it completes")
    missing: tuple[str, ...] | None = Field(default=None, description="Required streams it lacks")
    notes: str = Field(repr=False)


class Gap(Frozen):
    start_ns: int
    end_ns: int
    cause: str
    detail: str


class Marker(Frozen):
    time_ns: int
    label: str


class Placement(Frozen):
    """How a stream got its times. See docs/time.md."""

    method: str
    error_ns: int | None = Field(description="None if it, or the device's latency, is unknown")
    error_without_latency_ns: int | None = None
    latency_known: bool
    measured_rate_hz: float | None


class Stream(Frozen):
    id: str
    name: str
    kind: str
    wearer: Role | None
    samples: int | None = Field(default=None, description="None if it is derived on being read")
    gaps: tuple[Gap, ...] = ()
    quality: tuple[BadSegment, ...] = Field(default=(), repr=False, exclude=True)
    placement: Placement | None = None
    description: StreamDescription = Field(repr=False, exclude=True)


class Word(Frozen):
    word: str
    start: float
    end: float
    speaker: str
    participant: str | None
    estimated: bool = Field(description="Not heard, but put between its neighbours")
    corrected: bool = Field(description="An annotator has submitted its utterance's text")
    utterance_id: str
    index: int = Field(description="In its utterance, from 0")


class Utterance(Frozen):
    id: str
    text: str
    start: float
    end: float
    speaker: str
    participant: str | None
    kind: str
    corrected: bool
    author_kind: str
    author: str


class Referent(Frozen):
    name: str
    in_view: bool | None
    pixels: int | None


class Reference(Frozen):
    """`span` counts code points of `text`, which is the whole utterance."""

    id: str
    phrase: str
    start: float
    end: float
    midpoint: float
    speaker: str
    category: str
    referents: tuple[Referent, ...]
    multiple: bool
    state: str
    author_kind: str
    author: str
    estimated: bool
    outdated: bool = Field(description="Its utterance has changed since it was labelled")
    utterance_id: str
    text: str
    span: tuple[int, int]
    topic: str


class Target(Frozen):
    """A stretch of looking or pointing at one thing.

    Where nobody can tell, `target` is `[unknown]` and `label` says why.
    """

    wearer: Role
    by: str
    side: str
    target: str
    label: str
    start: float
    end: float


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Arrays are top row first. Depth is planar. It and the instance id are 0 for nothing.

    `facts` has the camera, its intrinsics, and under `instances` each id's object.
    """

    rgb: NDArray[np.uint8]
    depth_m: NDArray[np.float32]
    instances: NDArray[np.uint16]
    facts: dict[str, Any]

    @classmethod
    def from_zip(cls, content: bytes) -> Self:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
        return cls(
            np.array(Image.open(files["rgb.png"])),
            np.load(files["depth.npy"]),
            np.array(Image.open(files["instances.png"]), np.uint16),
            json.load(files["view.json"]),
        )

    def mask(self, *names: str) -> NDArray[np.bool_]:
        """Where it shows one of those objects."""
        shown = self.facts["instances"].items()
        ids = [int(n) for n, name in shown if name in names]
        return np.isin(self.instances, ids)

    def __repr__(self) -> str:
        return f"View({self.facts['seen_from']} at {self.facts['time_s']:.3f} s)"

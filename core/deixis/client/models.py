"""The data classes that only the client has. Those that the hub shares are in `deixis.models`."""

import io
import json
import zipfile
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from deixis.fields import Frozen, Role
from deixis.models import (
    Gap,
    Mark,
    Participant,
    Placement,
    SessionState,
)
from deixis.quality import BadSegment
from deixis.streams import StreamDescription


class Header(Frozen):
    id: str
    name: str
    take: int
    state: SessionState
    mark: Mark = ""
    room: str
    scenario: str
    participants: tuple[Participant, ...]
    started_at: datetime
    duration_ns: int | None = Field(description="In a list, None until shortly after it completes")
    missing: tuple[str, ...] | None = Field(default=None, description="Required streams it lacks")
    notes: str = Field(repr=False)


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


class Target(Frozen):
    """A stretch in which a participant looks or points at one thing.

    Where the target cannot be determined, `target` is `[unknown]` and `label` says why.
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
    """One camera's colours, depths and object ids. Arrays have the top row first.

    Depth is planar. Depth and instance id are 0 where a pixel shows nothing. `facts` has the
    camera, its intrinsics, and under `instances` each id's object.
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
        """True for each pixel that shows one of the named objects."""
        shown = self.facts["instances"].items()
        ids = [int(n) for n, name in shown if name in names]
        return np.isin(self.instances, ids)

    def __repr__(self) -> str:
        return f"View({self.facts['seen_from']} at {self.facts['time_s']:.3f} s)"

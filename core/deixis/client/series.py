"""Samples in memory: a `Series` of one stream, and a `Window` of all streams around a reference."""

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from deixis.client.models import Stream
from deixis.client.rows import Rows
from deixis.clocks import SECOND_NS
from deixis.columns import fully_named, holds_json, value_names, value_units
from deixis.models import Gap, Reference, Word
from deixis.quality import BadSegment
from deixis.streams import Array, StreamDescription

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """One stream's samples. docs/data.md lists the `arrays`.

    `description` describes the values after any conversion. `gaps` and `quality` cover the whole
    stream, also outside the part that was read.
    """

    description: StreamDescription
    arrays: dict[str, Array]
    gaps: tuple[Gap, ...]
    quality: tuple[BadSegment, ...] = ()

    @classmethod
    def from_npz(cls, content: bytes, stream: Stream, changes: dict[str, Any]) -> Self:
        with np.load(io.BytesIO(content)) as file:
            return cls.from_arrays(dict(file), stream, changes)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], stream: Stream, changes: dict[str, Any]) -> Self:
        changes = changes | {"dtype": arrays["values"].dtype.name}
        if "bone_space" in arrays:
            changes["coordinate_frame"] = str(arrays.pop("coordinate_frame"))
            changes["bone_space"] = str(arrays.pop("bone_space")) or None
        description = StreamDescription(**stream.description.model_dump() | changes)
        return cls(fully_named(description), arrays, stream.gaps, stream.quality)

    @property
    def time_ns(self) -> NDArray[np.int64]:
        return self.arrays["time_ns"]

    @property
    def time_s(self) -> NDArray[np.float64]:
        return self.time_ns / SECOND_NS

    @property
    def values(self) -> Array:
        return self.arrays["values"]

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column of `values`, by the column's name."""
        return value_units(self.description)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self.time_ns)

    def __repr__(self) -> str:
        return f"Series({self.description.name!r}, {len(self)} samples of {self.description.shape})"

    def to_frame(self) -> "pd.DataFrame":
        """Indexed by `time_s`, with a column for each value. `attrs` states units and axes.

        A ragged stream has a line for each of a sample's rows, so times repeat.
        """
        import pandas as pd

        description, names = self.description, value_names(self.description)
        columns: dict[str, Any] = {}
        counts = self.arrays.get("counts")
        if counts is not None and holds_json(description):
            texts = np.split(self.values, np.cumsum(counts))[:-1]
            columns["json"] = [text.tobytes().decode(errors="replace") for text in texts]
            counts = None
        else:
            for name, labels in names.items():
                columns |= zip(labels, self.arrays[name].reshape(-1, len(labels)).T, strict=True)
        lines = slice(None) if counts is None else np.repeat(np.arange(len(self)), counts)
        for name, array in self.arrays.items():
            if name not in names and name != "counts":
                columns[f"sample.{name}" if name in columns else name] = array[lines]
        frame = pd.DataFrame(columns, index=pd.Index(self.time_s[lines], name="time_s"))
        frame.attrs = {
            "stream": description.name,
            "units": {name: unit for name, unit in self.units.items() if name in columns},
            "coordinate_frame": description.coordinate_frame,
            "bone_space": description.bone_space,
        }
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class Window:
    """Every series in `streams` has the times `time_ns`.

    `audio` is on a finer grid from the same zero, and `events` are at their own times. `skipped`
    says why a stream is in none of the three.
    """

    reference: Reference
    time_ns: NDArray[np.int64]
    streams: dict[str, Series]
    audio: dict[str, Series]
    events: dict[str, Series]
    words: Rows[Word]
    skipped: dict[str, str]

    @property
    def time_s(self) -> NDArray[np.float64]:
        return self.time_ns / SECOND_NS

    def __repr__(self) -> str:
        return f"Window({self.reference.phrase!r}, {len(self.time_ns)} times of {[*self.streams]})"

    def to_frame(self) -> "pd.DataFrame":
        """Columns are (stream, value). Ragged streams have no fixed columns, and are left out."""
        import pandas as pd

        frames = {
            name: series.to_frame()
            for name, series in self.streams.items()
            if not series.description.ragged
        }
        index = pd.Index(self.time_s, name="time_s")
        joined = pd.concat(frames, axis=1) if frames else pd.DataFrame(index=index)
        joined.attrs = {name: frame.attrs for name, frame in frames.items()}
        return joined

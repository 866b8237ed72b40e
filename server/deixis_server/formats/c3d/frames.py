"""Reads a C3D file: its parameters with the `c3d` package, and its points a block at a time.

ezc3d holds a file in memory at many times its size, and `c3d` decodes only one frame per call.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from c3d.c3d import DEC_to_IEEE_BYTES, Reader

from deixis.errors import BadInputError, first_line
from deixis.streams import Array

_BLOCK_BYTES = 512
_READ_BYTES = 2**20
_C3D_KEY = b"\x50"
_MOST_COUNTED = 0xFFFF


class _Parameters(Reader):  # type: ignore[misc]
    def _check_metadata(self) -> None:
        """Disabled, because it refuses rounded analogue rates. We need only the header."""


class C3dFile:
    """`first` and `count` refer to its frames, which we number from 0 and C3D from 1."""

    first: int
    count: int

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            if file.read(2)[1:] != _C3D_KEY:
                raise BadInputError(f"{path.name} is not a C3D file. Export it again.")
            try:
                self._read_head(_Parameters(file))
            except Exception as error:  # Its type depends on which byte is wrong.
                raise BadInputError(
                    f"{path.name} has a damaged header ({first_line(error)}). Export it again."
                ) from error
        if not self.points:
            raise BadInputError(f"{path.name} holds no markers. Export it with them.")
        held = max(0, path.stat().st_size - self._start) // self._frame_bytes
        if not self._counted_in_full and self.first + held > _MOST_COUNTED:
            self.count = max(self.count, self._before_padding(held))
        if self.count < 1:
            raise BadInputError(f"By its header, {path.name} has no frames. Export it again.")
        if self.count > held:
            raise BadInputError(
                f"{path.name} ends after {held} of its {self.count} frames. Copy it again."
            )

    def texts(self, key: str) -> list[str]:
        """A parameter's texts, with those under KEY2, KEY3 and so on, as a list holds only 255."""
        keys = [key, *(f"{key}{number}" for number in range(2, 100))]
        return [text for each in keys for text in self._texts.get(each, ())]

    def text(self, key: str) -> str:
        return next(iter(self.texts(key)), "")

    def blocks(self, first: int = 0, end: int | None = None) -> Iterator[tuple[int, Array]]:
        """Yields each block's first row and its (frames, points, 3), in the file's unit or NaN."""
        step, end = max(1, _READ_BYTES // self._frame_bytes), end or self.count
        with self._path.open("rb") as file:
            file.seek(self._start + first * self._frame_bytes)
            for row in range(first, end, step):
                rows = min(step, end - row)
                raw = file.read(rows * self._frame_bytes)
                words = DEC_to_IEEE_BYTES(raw) if self._dec else np.frombuffer(raw, self._word)
                own = words.reshape(rows, -1)[:, : 4 * self.points].reshape(rows, -1, 4)
                seen = np.isfinite(own).all(axis=2) & (own[..., 3] >= 0)
                yield row, np.where(seen[..., None], own[..., :3], np.nan) * self._scale

    def _read_head(self, head: Any) -> None:
        header, floats = head.header, head.header.scale_factor < 0
        self.rate_hz, self.points = float(header.frame_rate), int(header.point_count)
        self.has_analogue = bool(header.analog_count)
        order = ">" if head.proc_type == "MIPS" else "<"
        self._word = np.dtype(order + ("f4" if floats else "i2"))
        self._dec = floats and head.proc_type == "DEC"
        self._scale = np.float64(1 if floats else header.scale_factor)
        if not (np.isfinite(self._scale) and self._scale and header.data_block > 1):
            raise ValueError("it gives no scale or no start of its frames")
        self._start = (int(header.data_block) - 1) * _BLOCK_BYTES
        self._frame_bytes = (4 * self.points + int(header.analog_count)) * self._word.itemsize
        self._texts = {
            f"{name}:{key}": [str(text).strip(" \0") for text in np.ravel(each.string_array)]
            for name, group in head.group_items()
            for key, each in group.param_items()
            if name in ("POINT", "DEIXIS") and each.bytes_per_element == -1 and each.bytes
        }
        # The header has 16 bits for a frame number. Some programs store larger ones as two words in
        # TRIAL.
        ends = [head.get(f"TRIAL:ACTUAL_{end}_FIELD") for end in ("START", "END")]
        first, last = int(header.first_frame), int(header.last_frame)
        self._counted_in_full = False
        if all(each and len(each.bytes) == 4 for each in ends):
            words = (np.frombuffer(each.bytes, f"{order}u2").tolist() for each in ends)
            long_first, long_last = (low + (high << 16) for low, high in words)
            if long_last >= _MOST_COUNTED:
                first, last, self._counted_in_full = long_first, long_last, True
        self.first, self.count = max(0, first - 1), last - first + 1

    def _before_padding(self, held: int) -> int:
        """The frames before the last block's zero padding, which would read as markers at the
        origin.
        """
        first = max(0, held - _BLOCK_BYTES // self._frame_bytes - 1)
        last = np.concatenate([block for _, block in self.blocks(first, held)])
        return first + int(np.flatnonzero((last != 0).any(axis=(1, 2))).max(initial=-1)) + 1

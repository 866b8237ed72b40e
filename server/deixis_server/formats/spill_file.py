"""Keeps parsed samples on disk until they are stored: an hour of mocap is gigabytes."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from deixis_server.formats.recording_file import SampleRows


class SpillFile:
    def __init__(self, folder: Path | None = None) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def put(self, rows: SampleRows) -> Callable[[], SampleRows]:
        """Writes the rows, and returns a function that reads them back."""
        start, names, ragged = self._file.seek(0, 2), list(rows.arrays), rows.counts is not None
        for array in (rows.frames, *rows.arrays.values(), *[rows.counts] * ragged):
            np.save(self._file, np.asarray(array))

        def take() -> SampleRows:
            self._file.seek(start)
            frames, arrays = np.load(self._file), {name: np.load(self._file) for name in names}
            return SampleRows(frames, arrays, np.load(self._file) if ragged else None)

        return take

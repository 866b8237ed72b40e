"""An XDF file as LabRecorder writes it, and as pyxdf reads it."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from benchmarks import rig
from deixis.clocks import SECOND_NS
from deixis.streams import Array

CHUNK_NS = SECOND_NS // 2
_FILE_HEADER, _STREAM_HEADER, _SAMPLES, _CLOCK_OFFSET, _, _STREAM_FOOTER = range(1, 7)
_XML = '<?xml version="1.0"?><info>{}</info>'


class XdfWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.counts: dict[rig.Source, int] = {}
        file.write(b"XDF:")
        self._chunk(_FILE_HEADER, _XML.format("<version>1.0</version>").encode())

    def declare(self, source: rig.Source) -> None:
        self.counts[source] = 0
        fields = (
            f"<name>{source.name}</name><channel_count>{source.width}</channel_count>"
            f"<nominal_srate>{source.rate_hz}</nominal_srate>"
            f"<channel_format>{source.dtype}</channel_format>"
        )
        self._chunk(_STREAM_HEADER, _id(source), _XML.format(fields).encode())

    def add(self, source: rig.Source, times_s: Array, rows: Array) -> None:
        """LabRecorder leaves out a time that follows from the one before, but never two running.

        Here every second one is left out, which makes the file no larger than its would be.
        """
        row = (rows.dtype, (source.width,))
        stamped = np.dtype([("size", "u1"), ("time", "<f8"), ("values", *row)])
        pairs = np.zeros(len(rows) // 2, [("first", stamped), ("size", "u1"), ("values", *row)])
        rest = np.zeros(len(rows) % 2, stamped)
        even = 2 * len(pairs)
        for part, taken in ((pairs["first"], slice(0, even, 2)), (rest, slice(even, None))):
            part["size"], part["time"], part["values"] = 8, times_s[taken], rows[taken]
        pairs["values"] = rows[1::2]
        count = struct.pack("<BI", 4, len(rows))
        self._chunk(_SAMPLES, _id(source), count, pairs.tobytes(), rest.tobytes())
        self.counts[source] += len(rows)

    def add_offset(self, source: rig.Source, at_s: float, offset_s: float) -> None:
        self._chunk(_CLOCK_OFFSET, _id(source), struct.pack("<dd", at_s, offset_s))

    def close(self) -> None:
        for source, count in self.counts.items():
            footer = _XML.format(f"<sample_count>{count}</sample_count>")
            self._chunk(_STREAM_FOOTER, _id(source), footer.encode())

    def _chunk(self, tag: int, *parts: bytes) -> None:
        self._file.write(struct.pack("<BIH", 4, 2 + sum(map(len, parts)), tag))
        self._file.writelines(parts)


def _id(source: rig.Source) -> bytes:
    return struct.pack("<I", 1 + rig.SOURCES.index(source))


def write(path: Path, arrays: rig.Arrays, sources: list[rig.Source], seconds: int) -> None:
    """As fast as it goes."""
    with path.open("wb") as file:
        writer = XdfWriter(file)
        for source in sources:
            writer.declare(source)
        for source, first, rows, _ in rig.unpaced(arrays, sources, seconds, CHUNK_NS):
            writer.add(source, (first + np.arange(len(rows))) / source.rate_hz, rows)
            if first % (5 * source.rate_hz) == 0:
                writer.add_offset(source, first / source.rate_hz, 0)
        writer.close()


def read(path: Path) -> dict[rig.Source, Array]:
    """With pyxdf's defaults, which put all streams' times on one clock, as Deixis does."""
    import pyxdf

    streams, _ = pyxdf.load_xdf(path)
    return {rig.BY_NAME[each["info"]["name"][0]]: each["time_series"] for each in streams}

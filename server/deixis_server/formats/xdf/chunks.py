"""XDF 1.0's chunks, as github.com/sccn/xdf specifies them."""

import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np

from deixis.streams import Array

_FILE_HEADER, _STREAM_HEADER, _SAMPLES, _CLOCK_OFFSET, _BOUNDARY, _STREAM_FOOTER = range(1, 7)
_BOUNDARY_MARK = bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")
_STAMP_BYTES = 8
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

# XDF has no unsigned types, so each takes the next wider one.
CHANNEL_FORMATS = {
    "uint8": "int16",
    "int16": "int16",
    "uint16": "int32",
    "int32": "int32",
    "uint32": "int64",
    "int64": "int64",
    "float32": "float32",
    "float64": "double64",
}


class XdfStream:
    """One stream of a file.

    Every sample carries its own time, so that no reader has to deduce one.
    """

    def __init__(self, file: BinaryIO, number: int, info: Mapping[str, Any]) -> None:
        self._file = file
        self._id = struct.pack("<I", number)
        self._format = info["channel_format"]
        self._count = 0
        self._first_s = self._last_s = 0.0
        _chunk(file, _STREAM_HEADER, self._id + _xml(info))

    def add_numbers(self, time_s: Array, rows: Array) -> None:
        kind = np.dtype(self._format.replace("double", "float")).newbyteorder("<")
        samples = np.empty(len(rows), [("n", "u1"), ("t", "<f8"), ("v", kind, rows.shape[1:])])
        samples["n"], samples["t"], samples["v"] = _STAMP_BYTES, time_s, rows
        self._add(time_s, samples.tobytes())

    def add_texts(self, time_s: Array, rows: Sequence[Sequence[bytes]]) -> None:
        samples = (
            struct.pack("<Bd", _STAMP_BYTES, at_s) + b"".join(_length(len(t)) + t for t in texts)
            for at_s, texts in zip(time_s, rows, strict=True)
        )
        self._add(time_s, b"".join(samples))

    def close(self) -> None:
        # Writes a zero clock offset, because readers warn without one. All times share one clock.
        _chunk(self._file, _CLOCK_OFFSET, self._id + struct.pack("<dd", 0, 0))
        footer = {
            "first_timestamp": self._first_s,
            "last_timestamp": self._last_s,
            "sample_count": self._count,
            "clock_offsets": {"offset": {"time": 0, "value": 0}},
        }
        _chunk(self._file, _STREAM_FOOTER, self._id + _xml(footer))

    def _add(self, time_s: Array, samples: bytes) -> None:
        if len(time_s):
            self._first_s = self._first_s if self._count else float(time_s[0])
            self._last_s, self._count = float(time_s[-1]), self._count + len(time_s)
            _chunk(self._file, _SAMPLES, self._id + _length(len(time_s)) + samples)
            _chunk(self._file, _BOUNDARY, _BOUNDARY_MARK)


def begin(file: BinaryIO, info: Mapping[str, Any]) -> None:
    file.write(b"XDF:")
    _chunk(file, _FILE_HEADER, _xml({"version": "1.0", **info}))


def _chunk(file: BinaryIO, tag: int, content: bytes) -> None:
    file.write(_length(len(content) + 2) + struct.pack("<H", tag))
    file.write(content)


def _length(number: int) -> bytes:
    width = 1 if number < 2**8 else 4 if number < 2**32 else 8
    return bytes([width]) + number.to_bytes(width, "little")


def _xml(info: Mapping[str, Any]) -> bytes:
    text = ElementTree.tostring(_element("info", info), encoding="unicode")
    return f'<?xml version="1.0"?>{_NOT_XML.sub(" ", text)}'.encode()


def _element(tag: str, content: Any) -> ElementTree.Element:
    """Builds XML from nested mappings. A list repeats its tag."""
    element = ElementTree.Element(tag)
    if not isinstance(content, Mapping):
        element.text = str(content)
        return element
    for name, inner in content.items():
        element.extend(
            [_element(name, each) for each in (inner if isinstance(inner, list) else [inner])]
        )
    return element

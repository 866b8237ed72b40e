"""Writes a WAVE container with extra chunks before the samples, where recorders put them.

libsndfile encodes the samples. It cannot write iXML, so the container is written here.
"""

import io
import struct
from dataclasses import dataclass

import numpy as np
import soundfile

from deixis.streams import Array

# RIFF counts bytes in 32 bits. RF64 writes this value there, and the true size in ds64.
_SEE_DS64 = 2**32 - 1
_PCM, _FLOAT = 1, 3


@dataclass(frozen=True)
class Wave:
    rate_hz: int
    channels: int
    frames: int
    floats: bool
    whole_bits: int = 24

    @property
    def bits(self) -> int:
        return 32 if self.floats else self.whole_bits

    @property
    def frame_bytes(self) -> int:
        return self.channels * self.bits // 8

    def head(self, chunks: dict[bytes, bytes]) -> bytes:
        rates = (self.rate_hz, self.rate_hz * self.frame_bytes, self.frame_bytes, self.bits)
        form = struct.pack("<HHIIHH", _FLOAT if self.floats else _PCM, self.channels, *rates)
        own = {b"fmt ": form}
        if self.floats:
            own = {b"fmt ": form + bytes(2), b"fact": _size(self.frames)}
        before = b"".join(_chunk(*each) for each in (chunks | own).items())
        data_bytes = self.frames * self.frame_bytes
        riff_bytes = len(b"WAVE") + len(before) + 8 + data_bytes + len(self.tail())
        if riff_bytes < _SEE_DS64:
            return b"RIFF" + _size(riff_bytes) + b"WAVE" + before + b"data" + _size(data_bytes)
        sizes = struct.Struct("<QQQI")
        ds64 = _chunk(b"ds64", sizes.pack(riff_bytes + 8 + sizes.size, data_bytes, self.frames, 0))
        return b"RF64" + _size(_SEE_DS64) + b"WAVE" + ds64 + before + b"data" + _size(_SEE_DS64)

    def encoded(self, samples: Array) -> bytes:
        """Encodes (frames, channels) at full scale 1. NaN becomes silence."""
        subtype, buffer = "FLOAT" if self.floats else f"PCM_{self.bits}", io.BytesIO()
        soundfile.write(buffer, np.nan_to_num(samples), self.rate_hz, subtype, "LITTLE", "RAW")
        return buffer.getvalue()

    def tail(self) -> bytes:
        return bytes(self.frames * self.frame_bytes % 2)


def _chunk(name: bytes, content: bytes) -> bytes:
    # The padding is counted as content, because libsndfile does not skip it in RF64.
    content += (b"\n" if name == b"iXML" else b"\0") * (len(content) % 2)
    return name + _size(len(content)) + content


def _size(count: int) -> bytes:
    return struct.pack("<I", min(count, _SEE_DS64))

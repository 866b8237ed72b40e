"""libltc, the independent encoder and decoder that ours are tested and timed against."""

import ctypes
from functools import cache

import numpy as np

from deixis.streams import Array
from deixis.timecode import Label, TimecodeRate

_POINTER = ctypes.c_void_p
_Frame = ctypes.Array[ctypes.c_char]


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libltc.so.11")
    library.ltc_encoder_create.restype = library.ltc_decoder_create.restype = _POINTER
    library.ltc_frame_get_user_bits.restype = ctypes.c_ulong
    return library


def _label(frame: _Frame) -> Label:
    fields = ctypes.create_string_buffer(13)
    _library().ltc_frame_to_time(fields, frame, 0)
    return Label(*fields.raw[9:])


def encode(
    rate: TimecodeRate, start: Label, count: int, sample_rate_hz: int = 48_000, user_bits: int = 0
) -> tuple[Array, list[tuple[Label, int]]]:
    """Audio that peaks near -6 dBFS, and each frame's label and first sample."""
    library = _library()
    standard = {24: 3, 25: 1, 30: 0}[rate.labels_per_s]
    speeds = ctypes.c_double(sample_rate_hz), ctypes.c_double(float(rate.fps))
    encoder = _POINTER(library.ltc_encoder_create(*speeds, standard, 0))
    frame = ctypes.create_string_buffer(16)
    # It turns drop frame on for any 29.97.
    library.ltc_encoder_get_frame(encoder, frame)
    frame[1] = bytes([frame.raw[1] & ~4 | 4 * rate.drop_frame])
    library.ltc_encoder_set_frame(encoder, frame)
    library.ltc_encoder_set_timecode(encoder, b"+0000\0\0\1\1" + bytes(start))
    library.ltc_encoder_set_user_bits(encoder, ctypes.c_ulong(user_bits))
    library.ltc_encoder_set_volume(encoder, ctypes.c_double(-6))
    buffer = ctypes.create_string_buffer(sample_rate_hz)
    parts, frames, sample = [], [], 0
    for _ in range(count):
        library.ltc_encoder_get_frame(encoder, frame)
        frames.append((_label(frame), sample))
        library.ltc_encoder_encode_frame(encoder)
        size = library.ltc_encoder_copy_buffer(encoder, buffer)
        parts.append(np.frombuffer(buffer.raw, np.uint8, size).copy())
        sample += size
        library.ltc_encoder_inc_timecode(encoder)
    library.ltc_encoder_free(encoder)
    return (np.concatenate(parts) - 128.0) / 128, frames


def decode(audio: Array, samples_per_frame: float) -> list[tuple[Label, int, bool, int]]:
    """Each frame's label, first sample, drop flag and user bits. Floats are made 16-bit."""
    library = _library()
    decoder = _POINTER(library.ltc_decoder_create(round(samples_per_frame), 256))
    pcm = audio if audio.dtype == np.int16 else np.rint(audio * 32767).astype(np.int16)
    frame, frames = ctypes.create_string_buffer(512), []
    for first in range(0, len(pcm), 48_000):
        block = pcm[first : first + 48_000]
        size, position = ctypes.c_size_t(len(block)), ctypes.c_int64(first)
        library.ltc_decoder_write_s16(decoder, block.ctypes.data_as(_POINTER), size, position)
        while library.ltc_decoder_read(decoder, frame):
            sample = int.from_bytes(frame.raw[16:24], "little", signed=True)
            user_bits = library.ltc_frame_get_user_bits(frame)
            frames.append((_label(frame), sample, bool(frame.raw[1] & 4), user_bits))
    library.ltc_decoder_free(decoder)
    return frames

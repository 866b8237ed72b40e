"""The 80 bits of a frame. Digits are BCD, low bit first."""

import numpy as np
from numpy.typing import NDArray

from deixis.streams import Array
from deixis.timecode import TimecodeRate

BITS = 80
SYNC_START = 64
SYNC = np.array([0, 0, *[1] * 12, 0, 1], np.uint8)
DROP_FRAME_BIT = 10

# The first bit and the width of each digit: units of hours to frames, then their tens.
_DIGITS = ((48, 4), (32, 4), (16, 4), (0, 4), (56, 2), (40, 3), (24, 3), (8, 2))
_USER_BITS = np.array([first + bit for first in range(4, SYNC_START, 8) for bit in range(4)])
_DIGIT_WEIGHTS = np.zeros((BITS, len(_DIGITS)), np.int64)
for _digit, (_first, _width) in enumerate(_DIGITS):
    _DIGIT_WEIGHTS[_first : _first + _width, _digit] = 1 << np.arange(_width)


def pack(labels: Array, rate: TimecodeRate, user_bits: int) -> NDArray[np.uint8]:
    """Labels shaped (frames, 4) become bits shaped (frames, 80)."""
    digits = np.hstack([labels % 10, labels // 10])
    bits: NDArray[np.uint8] = (digits[:, None, :] & _DIGIT_WEIGHTS).any(axis=2).astype(np.uint8)
    bits[:, _USER_BITS] = user_bits >> np.arange(32) & 1
    bits[:, DROP_FRAME_BIT] = rate.drop_frame
    bits[:, SYNC_START:] = SYNC
    # An even number of ones makes every frame open with an edge in the same direction.
    bits[:, 59 if rate.labels_per_s == 25 else 27] = bits.sum(axis=1) % 2
    return bits


def unpack(bits: Array) -> tuple[Array, Array, Array]:
    """Labels, user bits, and whether each frame is well formed. Generators get parity wrong."""
    digits = bits @ _DIGIT_WEIGHTS
    sound = (digits <= 9).all(axis=1) & (bits[:, SYNC_START:] == SYNC).all(axis=1)
    return digits[:, :4] + 10 * digits[:, 4:], bits[:, _USER_BITS] @ (1 << np.arange(32)), sound

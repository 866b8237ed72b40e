"""A sound card that plays an array in a loop, in real time. It needs no PortAudio."""

import threading
import time

import numpy as np
from numpy.typing import NDArray

from deixis.clocks import SECOND_NS
from deixis.ltc.encoder import LtcEncoder
from deixis_agents.audio.portaudio import Input, OnBlock, SampleFormat


class SimulatedCard:
    """Sample n is captured n periods after `zero_ns`, on the performance counter."""

    sample_format: SampleFormat = "int16"

    def __init__(
        self,
        samples: NDArray[np.int16],
        rate_hz: int,
        zero_ns: int,
        timecode: LtcEncoder | None = None,
        latency_ns: int = 0,
    ) -> None:
        """`timecode` goes on a further channel."""
        self.rate_hz = rate_hz
        self.channels: int = samples.shape[1] + (timecode is not None)
        self._timecode = timecode
        self._latency_ns = latency_ns
        self._samples = samples
        self._zero_ns = zero_ns

    def open(self, on_block: OnBlock) -> Input:
        playing = _Playing()
        threading.Thread(target=self._play, args=(on_block, playing.closed), daemon=True).start()
        return playing

    def _play(self, on_block: OnBlock, closed: threading.Event) -> None:
        size = self.rate_hz // 50
        first = (time.perf_counter_ns() - self._zero_ns) * self.rate_hz // SECOND_NS
        while True:
            full_ns = self._zero_ns + (first + size) * SECOND_NS // self.rate_hz
            if closed.wait(max(0, full_ns + self._latency_ns - time.perf_counter_ns()) / SECOND_NS):
                return
            block = self._samples[np.arange(first, first + size) % len(self._samples)]
            if self._timecode:
                ltc = (32767 * self._timecode.render(first, size)).astype(np.int16)
                block = np.column_stack([block, ltc])
            on_block(block.tobytes(), first / self.rate_hz, False)
            first += size


class _Playing:
    def __init__(self) -> None:
        self.closed = threading.Event()

    def close(self) -> None:
        self.closed.set()

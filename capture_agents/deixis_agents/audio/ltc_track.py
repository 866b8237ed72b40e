"""Reads LTC from one channel of a sound card, and warns of LTC on the microphones' channels."""

from collections import deque
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deixis.clocks import SECOND_NS, Instant
from deixis.fields import new_id
from deixis.ltc.decoder import LOWEST_SAMPLE_RATE_HZ, LtcDecoder, LtcFrame
from deixis.streams import Array, StreamDescription, to_full_scale
from deixis_agents.runtime.collector import Collector
from deixis_agents.timecode import TimecodeRecorder

# Five seconds of blocks, in case reading falls behind.
_WAITING_BLOCKS = 250
_SEARCH_INTERVAL_NS = SECOND_NS
_SEARCHED_S = 0.25
_STRAY_SHOWN_NS = 10 * SECOND_NS


class _CardBlock(NamedTuple):
    samples: Array
    first: int
    host_ns: int


class LtcTrack:
    """Frames are dated by the card's sample count, which ties them to the microphones exactly."""

    def __init__(self, collector: Collector, audio: StreamDescription, channel: int | None) -> None:
        """`channel` counts from 1. It is None if no timecode channel was given."""
        self._collector = collector
        self._audio = audio
        self._channel = channel
        self._rate_hz = round(audio.nominal_rate_hz or 0)
        self._recorder = TimecodeRecorder(collector, carrier=audio.name, user_bits=True)
        self._waiting: deque[_CardBlock] = deque(maxlen=_WAITING_BLOCKS)
        self._decoder: LtcDecoder | None = None
        self._next = self._host_ns = 0
        self._epoch = new_id()
        self._recent = np.zeros((0, *audio.shape), audio.dtype)
        self._began_ns: int | None = None
        self._searched = 0
        self._searched_ns = 0
        self._stray_ns: dict[int, int] = {}

    def put(self, samples: Array, first: int, host_ns: int) -> None:
        """Queue a block. This is fast enough for the card's callback."""
        self._waiting.append(_CardBlock(samples, first, host_ns))

    def read(self) -> None:
        """Decode the queued blocks. Do not call it on the callback's thread."""
        blocks = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not blocks or self._rate_hz < LOWEST_SAMPLE_RATE_HZ:
            return
        ends = np.cumsum([len(block.samples) for block in blocks])
        skipped = [b.first + len(b.samples) - end for b, end in zip(blocks, ends, strict=True)]
        for _, unbroken in groupby(zip(skipped, blocks, strict=True), lambda pair: pair[0]):
            self._decode([block for _, block in unbroken])
        now_ns = blocks[-1].host_ns
        if self._began_ns is None:
            self._began_ns = self._searched_ns = now_ns
        if now_ns - self._searched_ns >= _SEARCH_INTERVAL_NS:
            self._search(now_ns)
        if self._channel:
            lost = self._recorder.is_lost(now_ns, self._began_ns)
            self._collector.set_problem("timecode", self._advice(self._channel) if lost else None)

    def _decode(self, blocks: list[_CardBlock]) -> None:
        samples, first = np.concatenate([block.samples for block in blocks]), blocks[0].first
        self._recent = np.concatenate([self._recent, samples])[-int(_SEARCHED_S * self._rate_hz) :]
        if self._channel is None:
            return
        if self._decoder is None or first != self._next:
            self._record(self._decoder.finish() if self._decoder else [])
            self._decoder = LtcDecoder(self._rate_hz, first)
        self._next, self._host_ns = first + len(samples), blocks[-1].host_ns
        self._record(self._decoder.feed(samples[:, self._channel - 1]))

    def _record(self, frames: list[LtcFrame]) -> None:
        ns_per_sample = SECOND_NS / self._rate_hz
        for frame in frames:
            if not frame.follows:
                self._epoch = new_id()
            host_ns = self._host_ns - round((self._next - 1 - frame.position) * ns_per_sample)
            on_card = Instant(self._epoch, round(frame.position * ns_per_sample))
            self._recorder.add(frame.label, frame.rate, host_ns, on_card, frame.user_bits)

    def _search(self, now_ns: int) -> None:
        """Look for LTC on the microphones' channels, one channel at a time."""
        self._searched_ns = now_ns
        if spoken := [n for n, speaker in enumerate(self._audio.speakers, start=1) if speaker]:
            self._searched += 1
            number = spoken[self._searched % len(spoken)]
            if LtcDecoder(self._rate_hz).feed(self._recent[:, number - 1]):
                self._stray_ns[number] = now_ns
        strays = sorted(n for n, ns in self._stray_ns.items() if now_ns - ns < _STRAY_SHOWN_NS)
        self._collector.set_problem(
            "stray timecode",
            f"Timecode can be heard on channel {strays[0]}, which is transcribed. If it belongs "
            f"there, use --timecode-channel {strays[0]}; if it bleeds in, turn its source down."
            if strays
            else None,
        )

    def _advice(self, channel: int) -> str:
        signal = to_full_scale(self._recent[:, channel - 1])
        peak_db = 20 * np.log10(max(float(np.ptp(signal)) / 2, 1e-6))
        if peak_db < -60:
            cause = "It is silent: check the cable, and that the generator is on"
        else:
            cause = (
                f"It has a signal at {peak_db:.0f} dBFS, but not LTC: check the channel's number"
            )
        return f"No timecode on channel {channel}. {cause}."

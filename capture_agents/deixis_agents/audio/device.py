"""Records a sound card as one stream, timed by its sample count."""

import logging
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import get_args

import numpy as np

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.errors import BadInputError, UnavailableError
from deixis.fields import SPEAKER_PATTERN, Role
from deixis.ltc.decoder import LtcDecoder
from deixis.streams import Array, Dtype, StreamDescription
from deixis_agents.audio.ltc_track import LtcTrack
from deixis_agents.audio.portaudio import SampleFormat, SoundCard
from deixis_agents.runtime.collector import Collector

log = logging.getLogger(__name__)

# A sound server can pause for a second and lose nothing, and reopening would lose that second.
_STALL_NS = 1500 * MILLISECOND_NS
_FIRST_BLOCK_NS = 3 * SECOND_NS
_OVERFLOW_SHOWN_NS = 10 * SECOND_NS
_STORED: dict[SampleFormat, tuple[Dtype, int]] = {
    "int16": ("int16", 16),
    "int24": ("int32", 24),
    "float32": ("float32", 32),
}


def parse_speakers(pairs: Sequence[str]) -> dict[int, str]:
    """Read `CHANNEL=SPEAKER` pairs. Channels count from 1, as on the sound card."""
    speakers: dict[int, str] = {}
    for pair in pairs:
        number, _, speaker = (part.strip() for part in pair.partition("="))
        if not (number.isdecimal() and int(number) and re.fullmatch(SPEAKER_PATTERN, speaker)):
            raise BadInputError(
                f"Cannot read --speaker {pair!r}. Give a channel, counted from 1, and a plain "
                "name, as in 1=main."
            )
        for role in get_close_matches(speaker.lower(), set(get_args(Role)) - {speaker}, 1, 0.8):
            log.warning("Only the speaker %r gets that role's pseudonym, not %r.", role, speaker)
        if speakers.setdefault(int(number), speaker) != speaker:
            raise BadInputError(f"Channel {number} is given to two speakers. Keep one.")
    return speakers


@dataclass(frozen=True)
class Microphones:
    """The audio device. If no speaker is named, each channel but the timecode's is a speaker."""

    card: SoundCard
    speakers: dict[int, str]
    timecode_channel: int | None = None

    def __post_init__(self) -> None:
        highest = {"speaker": max(self.speakers, default=0)}
        highest["timecode-channel"] = self.timecode_channel or 0
        for flag, number in highest.items():
            if number > self.card.channels:
                raise BadInputError(
                    f"--{flag} names channel {number}, but only {self.card.channels} are recorded."
                )
        if self.timecode_channel in self.speakers:
            raise BadInputError(
                f"Channel {self.timecode_channel} is given to a speaker and to timecode. Keep one."
            )
        if self.timecode_channel:
            LtcDecoder(self.card.rate_hz)  # Raises an error if the sample rate is too low.

    def description(self) -> StreamDescription:
        numbers = range(1, self.card.channels + 1)
        spoken = [number for number in numbers if number != self.timecode_channel]
        speakers = self.speakers or {number: f"speaker {number}" for number in spoken}
        names = {self.timecode_channel or 0: "timecode", **speakers}
        dtype, bits = _STORED[self.card.sample_format]
        return StreamDescription(
            name="microphones",
            kind="audio",
            timing="samples",
            dtype=dtype,
            bits=bits,
            shape=(self.card.channels,),
            channels=tuple(names.get(number, f"channel {number}") for number in numbers),
            speakers=tuple(speakers.get(number) for number in numbers),
            units="full scale",
            rate_hz=str(self.card.rate_hz),
        )

    def __call__(self, collector: Collector) -> None:
        take = _CardRecorder(self, collector)
        while not collector.stopping.is_set():
            try:
                take.record_until_stalled()
            except UnavailableError as error:
                take.raise_alarm(str(error))
                collector.stopping.wait(1)


class _CardRecorder:
    """Counts samples across overflows and reopenings, so that frame numbers never go back."""

    def __init__(self, microphones: Microphones, collector: Collector) -> None:
        self._card = microphones.card
        self._collector = collector
        self._stream = collector.open(microphones.description())
        self._ltc = LtcTrack(collector, self._stream.description, microphones.timecode_channel)
        self._now_ns = collector.clock.counter_ns
        self._opening = 0
        self._block_opening = 0
        self._block_ns = self._now_ns()
        self._next_adc_s = 0.0
        self._overflows = 0
        self._overflow_ns = 0
        self._failure: Exception | None = None

    def record_until_stalled(self) -> None:
        opening = self._opening = self._opening + 1

        def on_block(data: bytes, adc_s: float, overflow: bool) -> None:
            # A stalled input that was replaced may call back again, and its blocks are dropped.
            if opening != self._opening:
                return
            try:
                self._add(data, adc_s, overflow)
            except Exception as error:  # PortAudio would only print the error.
                self._failure = error

        source = self._card.open(on_block)
        opened_ns = self._now_ns()
        try:
            while not self._collector.stopping.wait(0.1):
                if self._failure:
                    raise self._failure
                self._ltc.read()
                flowing = self._block_opening == opening
                silence_ns = self._now_ns() - (self._block_ns if flowing else opened_ns)
                if silence_ns > (_STALL_NS if flowing else _FIRST_BLOCK_NS):
                    self.raise_alarm("The sound card has stalled.")
                    return
                if flowing:
                    self._collector.set_problem("sound card", None)
                self._show_overflows()
        finally:
            self._opening += 1
            # Closing a hung device can hang too.
            closer = threading.Thread(target=source.close, daemon=True)
            closer.start()
            closer.join(timeout=1)

    def raise_alarm(self, cause: str) -> None:
        self._collector.report_gap("stall", cause, self._block_ns, self._stream)
        self._collector.set_problem(
            "sound card", f"{cause} No audio is being recorded. Reopening it; check its cable."
        )

    def _show_overflows(self) -> None:
        recent = self._overflows and self._now_ns() - self._overflow_ns < _OVERFLOW_SHOWN_NS
        self._collector.set_problem(
            "overflow",
            f"The sound card dropped samples ({self._overflows} so far, each stored as a gap). "
            "Close other programs on this PC."
            if recent
            else None,
        )

    def _add(self, data: bytes, adc_s: float, overflow: bool) -> None:
        now_ns, rate_hz = self._now_ns(), self._card.rate_hz
        block = _to_array(data, self._card.sample_format).reshape(-1, self._card.channels)
        lost = 0
        if self._stream.next_frame and (overflow or self._block_opening != self._opening):
            # PortAudio does not say how much it lost. This only keeps the numbering plausible:
            # after any jump in the count, the hub places the samples by their arrival anew.
            waited_s = (now_ns - self._block_ns) / SECOND_NS - len(block) / rate_hz
            by_card_s = adc_s - self._next_adc_s
            believable = overflow and 0 < by_card_s < waited_s + 1
            lost = max(1, round((by_card_s if believable else waited_s) * rate_hz))
            if overflow:
                self._overflows, self._overflow_ns = self._overflows + 1, now_ns
                detail = f"The sound card's buffer overflowed; about {lost} samples were lost."
                self._collector.report_gap("overflow", detail, self._block_ns, self._stream)
        first = self._stream.next_frame + lost
        self._stream.add(block, frame=first, host_ns=now_ns)
        self._ltc.put(block, first, now_ns)
        self._block_opening, self._block_ns = self._opening, now_ns
        self._next_adc_s = adc_s + len(block) / rate_hz


def _to_array(data: bytes, sample_format: SampleFormat) -> Array:
    if sample_format != "int24":
        return np.frombuffer(data, sample_format)
    # In the high three bytes, so that full scale is int32's, as in every WAV library.
    triples = np.frombuffer(data, np.uint8).reshape(-1, 3)
    return np.pad(triples, ((0, 0), (1, 0))).view("<i4")

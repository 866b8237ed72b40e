"""The metadata chunks of a Broadcast WAV file: bext (EBU Tech 3285) and iXML."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np

from deixis.fields import file_name
from deixis.timecode import TimecodeRate
from deixis_server.formats.motion import about
from deixis_server.formats.wav.riff import Wave
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.timecode_axis import TimecodeSpan

# Description, originator, its reference, date, time, time reference, version, UMID and reserve.
_BEXT = struct.Struct("<256s32s32s10s8sQH254x")
_NO_TIMECODE = "The session has no timecode, so the time reference is 0."
_JUMPED = "The timecode jumped during the session, and holds only until then."
_GAPS = "Gaps are silent; about.json lists them."


def _samples_since_midnight(rate: TimecodeRate, frames: float, rate_hz: int) -> int:
    """Recorders count real samples, so at 23.976 fps an hour of timecode lasts 3,603.6 s."""
    return round(Fraction(frames) % rate.frames_per_day / rate.fps * rate_hz)


@dataclass(frozen=True)
class Slate:
    """`rate` is None without timecode."""

    recording: Recording
    wave: Wave
    note: str
    rate: TimecodeRate | None = None
    time_reference: int = 0

    @staticmethod
    def of(recording: Recording, wave: Wave, has_gaps: bool) -> "Slate":
        of_gaps = f" {_GAPS}" * has_gaps
        if not (spans := recording.timeline.timecodes.spans):
            return Slate(recording, wave, _NO_TIMECODE + of_gaps)
        # Timecode that begins late is counted back to time zero.
        span = [spans[0], *(each for each in spans if each.start_ns <= 0)][-1]
        counts, shares = span.frames_at(np.array([0]))
        samples = _samples_since_midnight(span.rate, float(counts[0] + shares[0]), wave.rate_hz)
        duration_ns = recording.timeline.duration_ns
        jumped = any(
            _jumps(*pair) for pair in pairwise(spans) if 0 < pair[1].start_ns < duration_ns
        )
        note = f"Starts in frame {span.text_at(0)}." + f" {_JUMPED}" * jumped
        return Slate(recording, wave, note + of_gaps, span.rate, samples)

    def bext(self) -> bytes:
        """The bext chunk, whose text must be ASCII."""
        session, wave = self.recording.session, self.wave
        fields = {"SCENE": file_name(session.name)[:64], "TAKE": session.take, "NOTE": self.note}
        if self.rate:
            fields = {"SPEED": f"{float(self.rate.fps):07.3f}-{self._flag[:2]}"} | fields
        description = "".join(f"{key}={value}\r\n" for key, value in fields.items())
        date, time = f"{about.started_at(self.recording):%Y-%m-%d %H:%M:%S}".split()
        texts = (description, about.SOFTWARE, session.id, date, time)
        history = f"A=PCM,F={wave.rate_hz},W={wave.bits},T=resampled to the session's clock\r\n"
        return _BEXT.pack(*map(str.encode, texts), self.time_reference, 1) + history.encode()

    def ixml(self, file: str, tracks: list[str]) -> bytes:
        session, wave = self.recording.session, self.wave
        root = ElementTree.Element("BWFXML")
        _add(root, IXML_VERSION="1.5", SCENE=session.name, TAKE=session.take, NOTE=self.note)
        speed = ElementTree.SubElement(root, "SPEED")
        _add(speed, FILE_SAMPLE_RATE=wave.rate_hz, AUDIO_BIT_DEPTH=wave.bits)
        if self.rate:
            fps = f"{self.rate.fps.numerator}/{self.rate.fps.denominator}"
            high, low = divmod(self.time_reference, 2**32)
            _add(speed, MASTER_SPEED=fps, CURRENT_SPEED=fps)
            _add(speed, TIMECODE_RATE=fps, TIMECODE_FLAG=self._flag)
            _add(speed, TIMESTAMP_SAMPLE_RATE=wave.rate_hz)
            _add(speed, TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_HI=high)
            _add(speed, TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_LO=low)
        _add(ElementTree.SubElement(root, "HISTORY"), ORIGINAL_FILENAME=file)
        listed = ElementTree.SubElement(root, "TRACK_LIST")
        _add(listed, TRACK_COUNT=len(tracks))
        for number, name in enumerate(tracks, 1):
            track = ElementTree.SubElement(listed, "TRACK")
            _add(track, CHANNEL_INDEX=number, INTERLEAVE_INDEX=number, NAME=name)
        text: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
        return text

    @property
    def _flag(self) -> str:
        return "DF" if self.rate and self.rate.drop_frame else "NDF"


def _jumps(before: TimecodeSpan, after: TimecodeSpan) -> bool:
    """Whether the timecode jumps between two spans.

    After a mere dropout it continues as expected.
    """
    at_ns = np.array([after.start_ns])
    expected, found = (float(np.add(*span.frames_at(at_ns))[0]) for span in (before, after))
    day = after.rate.frames_per_day
    return before.rate != after.rate or abs((found - expected + day / 2) % day - day / 2) > 0.5


def _add(parent: ElementTree.Element, **fields: object) -> None:
    for tag, value in fields.items():
        # XML has no way to write a control character.
        text = "".join(c if c.isprintable() else " " for c in str(value))
        ElementTree.SubElement(parent, tag).text = text

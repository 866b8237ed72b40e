"""Decides where each file lies in the session, and refuses misfits before anything is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import PurePath
from typing import TypeVar

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.models import Participant
from deixis.streams import StreamDescription
from deixis.timecode import Label, TimecodeRate
from deixis_server.datasets.imports import timecode_placement
from deixis_server.datasets.imports.read_files import Sources
from deixis_server.datasets.imports.request import NewImport
from deixis_server.datasets.imports.speakers import assign_speakers
from deixis_server.datasets.imports.streams import AGENT
from deixis_server.datasets.imports.timecode_placement import Axis, FilePlacement
from deixis_server.formats.recording_file import (
    FileStream,
    RecordingFile,
    SampleRows,
    require_at_most_a_day,
)
from deixis_server.formats.transcripts.models import FileUtterance, ParsedTranscript, TextInterval
from deixis_server.session.samples import audio
from deixis_server.session.sync.models import Timeline
from deixis_server.session.sync.timecode_axis import ranges_within

_Timed = TypeVar("_Timed", FileUtterance, TextInterval)

SILENCE = f"{AGENT}/silence"

# Files that are further apart than this belong to different takes.
_LONGEST_PAUSE_NS = 60 * SECOND_NS
_HALF_A_DAY_NS = 12 * 3600 * SECOND_NS
# Words are anchored to the silent stream's samples, so this rate is their times' resolution.
_SILENCE_HZ = 1000


@dataclass(frozen=True)
class Text:
    """A transcript file. `stream` names the audio stream that it belongs to, if one is known."""

    name: str
    read: ParsedTranscript
    placement: FilePlacement
    stream: str | None = None

    def paced(self) -> ParsedTranscript:
        """The transcript with its times corrected for the drift of its audio file's clock."""
        pace = self.placement.pace

        def scaled(span: _Timed) -> _Timed:
            return span._replace(start_s=span.start_s * pace, end_s=span.end_s * pace)

        utterances = [
            scaled(c)._replace(words=tuple(map(scaled, c.words))) for c in self.read.utterances
        ]
        start_s, end_s = self.read.start_s * pace, self.read.end_s * pace
        return replace(self.read, utterances=tuple(utterances), start_s=start_s, end_s=end_s)


@dataclass(frozen=True)
class ImportPlan:
    """`axis` is the session's timecode. The last of `recordings` may be generated silence."""

    duration_ns: int
    axis: Axis | None
    recordings: list[tuple[RecordingFile, FilePlacement]]
    texts: list[Text]


def plan_import(
    request: NewImport,
    sources: Sources,
    rate: TimecodeRate | None,
    timeline: Timeline | None = None,
    may_grow: bool = True,
    participants: Sequence[Participant] = (),
) -> ImportPlan:
    """Plans an import into the session with that timeline, or into a new session."""
    placer = _Placer(request, sources, rate, timeline, may_grow)
    recordings = [(each, placer.place_recording(each)) for each in sources.recordings]
    sounds = [each for each in recordings if each[0].is_audio]
    texts = [placer.place_text(name, read, sounds) for name, read in sources.texts.items()]
    placer.require_at_to_be_used()
    extents = [(c.name, p.start_ns, p.at(c.duration_ns)) for c, p in recordings]
    for text in texts:
        end_s = (
            max(utterance.end_s for utterance in text.read.utterances)
            if recordings
            else text.read.end_s
        )
        extents.append((text.name, text.placement.start_ns, text.placement.at(end_s * SECOND_NS)))
    last_ns = max(end_ns for *_, end_ns in extents)
    duration_ns = max(timeline.duration_ns, last_ns * may_grow) if timeline else last_ns
    _require_one_take(extents, timeline)
    require_at_most_a_day("The session", duration_ns)
    for contents, placement in recordings:
        _note_what_is_cut(contents, placement, duration_ns)
    own = tuple(f"{AGENT}/{contents.name}" for contents, _ in sounds)
    microphones = [
        stream
        for stream in (timeline.streams if timeline else ())
        if any(stream.description.speakers) and not stream.description.name.startswith(own)
        # Audio that comes with its transcript replaces the generated silence of an earlier import.
        if not (texts and sounds and audio.is_silence(stream))
    ]
    channels = [(c, p, sources.timecode_channels[c.name]) for c, p in sounds]
    roles = [each.role for each in participants] if timeline else request.roles
    assign_speakers(channels, request.speakers, microphones, duration_ns, roles)
    texts = [_held(text, sounds) for text in texts]
    if texts and not sounds and not microphones:
        recordings.append(_silence(texts, duration_ns))
    return ImportPlan(duration_ns, placer.axis, recordings, texts)


class _Placer:
    def __init__(
        self,
        request: NewImport,
        sources: Sources,
        rate: TimecodeRate | None,
        timeline: Timeline | None,
        may_grow: bool,
    ) -> None:
        self._request, self._timeline, self._by_hand = request, timeline, False
        self.axis: Axis | None = None
        timecodes = [each.timecode for each in sources.recordings if each.timecode]
        if timeline and timeline.timecodes.spans:
            until_ns = _HALF_A_DAY_NS if may_grow else timeline.duration_ns
            self.axis = Axis.of_session(timeline.timecodes.spans, until_ns)
        elif not timeline and timecodes and request.use_timecode:
            self.axis = Axis.of_files(timecodes, rate)
        self._alone = len(sources.recordings) < 2
        # In reverse order, so that the dict keeps the earliest part of each exported session.
        self._zeros_ns = dict(sorted(filter(None, (c.part_of for c in sources.recordings)))[::-1])

    def place_recording(self, contents: RecordingFile) -> FilePlacement:
        axis, timecode = self.axis, contents.timecode
        if not (axis and timecode and self._request.use_timecode):
            given = self._without_timecode(contents.name, has_some=timecode is not None)
            session, start_ns = contents.part_of or ("", 0)
            if later_ns := start_ns - self._zeros_ns.get(session, 0):
                by = "its place among the parts of its export"
                return replace(given, by=by, start_ns=given.start_ns + later_ns)
            return given
        found, timeline = timecode_placement.by_timecode(contents, axis), self._timeline
        if found and not timeline and found.start_ns < 0:
            # A start before the earliest file can only be the fit's error.
            return replace(found, start_ns=0, error_ns=(found.error_ns or 0) - found.start_ns)
        if found and (not timeline or found.start_ns < timeline.duration_ns):
            return found
        within = ranges_within(timeline.timecodes.spans, timeline.duration_ns) if timeline else []
        ranges = ", and from ".join(f"{each.first} to {each.last}" for each in within[:5])
        other = f"the session from {ranges}" if timeline else "the other files half a day from that"
        raise ConflictError(
            f"{contents.name} runs from {timecode_placement.show_range(timecode, axis.rate)}, "
            f"and {other}. "
            f"Check that it is of this take. {timecode_placement.BY_HAND}"
        )

    def place_text(
        self, name: str, read: ParsedTranscript, sounds: list[tuple[RecordingFile, FilePlacement]]
    ) -> Text:
        if not sounds:
            return Text(name, read, self._without_timecode(name, has_some=False))
        stem = PurePath(name).stem.casefold()
        alike = [each for each in sounds if stem in (each[0].name.casefold(), _stem(each[0].name))]
        contents, placement = (alike or sounds)[0]
        if not alike and np.ptp([p.start_ns for _, p in sounds]) > SECOND_NS // 1000:
            raise BadInputError(
                f"The audio files begin at different times, and none is named like {name}. Name "
                "the transcript after the file that it is timed from."
            )
        by = f"the first sample of {contents.name}"
        held = f"{AGENT}/{contents.name}" if alike else None
        return Text(name, read, replace(placement, by=by, measured=False), held)

    def require_at_to_be_used(self) -> None:
        if self._request.at is not None and not self._by_hand:
            raise BadInputError(
                f"--at is not needed, because timecode places all the files. "
                f"{timecode_placement.BY_HAND}"
                if self.axis
                else "With no timecode, all files begin at a new session's zero. Leave out --at."
            )

    def _without_timecode(self, name: str, has_some: bool) -> FilePlacement:
        if not self._timeline and not self.axis:
            if self._alone:
                return FilePlacement("the session's zero", "file", 0, 0)
            why = "no file has timecode" if self._request.use_timecode else "timecode is not used"
            return FilePlacement(f"the session's zero, since {why}", "stated", 0, None)
        if (at := self._request.moment()) is None:
            why = f"{name} has no timecode" + ", and other files have" * (not self._timeline)
            if has_some:
                why = "Timecode is not used" if self.axis else "The session has no timecode"
            raise BadInputError(
                f"{why}, so nothing places {name if has_some else 'it'}. Give --at with the "
                "second or timecode where it begins: --at 0 for the session's start."
            )
        self._by_hand = True
        return FilePlacement(
            "--at", "stated", self._labelled(at) if isinstance(at, Label) else at, None
        )

    def _labelled(self, label: Label) -> int:
        if not (self.axis and self.axis.rate):
            raise BadInputError("The session has no timecode. Give --at in seconds.")
        if not self.axis.rate.has(label):
            raise BadInputError(f"Timecode at {self.axis.rate} has no frame {self._request.at}.")
        found = self.axis.times_of(label)
        if len(found) != 1:
            raise BadInputError(
                f"The session's timecode jumps, and {'repeats' if found else 'skips'} "
                f"{self._request.at}. Give --at in seconds."
            )
        return found[0]


def _stem(name: str) -> str:
    return PurePath(name).stem.casefold()


def _require_one_take(extents: list[tuple[str, int, int]], timeline: Timeline | None) -> None:
    earlier, reached_ns = "", 0
    for name, start_ns, end_ns in sorted(extents, key=lambda each: each[1]):
        own = f"{name} would run from {start_ns / SECOND_NS:.3f} to {end_ns / SECOND_NS:.3f} s"
        if timeline and (end_ns <= 0 or start_ns >= timeline.duration_ns):
            raise ConflictError(
                f"{own}, and the session runs from 0 to {timeline.duration_ns / SECOND_NS:.3f} s. "
                "Check --at."
            )
        if end_ns <= 0:
            raise ConflictError(f"{own}, before the session begins. Check --at.")
        if not timeline and start_ns > reached_ns + _LONGEST_PAUSE_NS:
            raise ConflictError(
                f"{own}, and {earlier} ends at {reached_ns / SECOND_NS:.3f} s. Import different "
                "takes one at a time."
            )
        if end_ns > reached_ns:
            earlier, reached_ns = name, end_ns


def _note_what_is_cut(contents: RecordingFile, placement: FilePlacement, duration_ns: int) -> None:
    cut_ns = {
        "first": -placement.start_ns,
        "last": placement.at(contents.duration_ns) - duration_ns,
    }
    contents.notes += [
        f"Its {part} {ns / SECOND_NS:.1f} s lie outside the session, and are left out."
        for part, ns in cut_ns.items()
        if ns >= SECOND_NS // 10
    ]


def _held(text: Text, sounds: list[tuple[RecordingFile, FilePlacement]]) -> Text:
    """The transcript of a backup recording goes onto the session's own microphones."""
    spoken = [
        c.series[0].description.name for c, _ in sounds if any(c.series[0].description.speakers)
    ]
    return text if text.stream in spoken else replace(text, stream=None)


def _silence(texts: list[Text], duration_ns: int) -> tuple[RecordingFile, FilePlacement]:
    """A silent stream for transcripts without audio, because utterances are anchored to samples."""
    speakers = tuple(dict.fromkeys(name for text in texts for name in text.read.speakers))
    description = StreamDescription(
        name=SILENCE,
        kind="audio",
        timing="samples",
        dtype="int16",
        bits=16,
        shape=(len(speakers),),
        speakers=speakers,
        rate_hz=str(_SILENCE_HZ),
    )
    count, step = -(-duration_ns * _SILENCE_HZ // SECOND_NS), 60 * _SILENCE_HZ

    def rows() -> Iterator[SampleRows]:
        for first in range(0, count, step):
            frames = np.arange(first, min(first + step, count))
            yield SampleRows(frames, {"values": np.zeros((len(frames), len(speakers)), np.int16)})

    contents = RecordingFile(
        SILENCE, "silence", Fraction(_SILENCE_HZ), 0, count, [FileStream(description, rows)]
    )
    return contents, FilePlacement("the session's zero", "file", 0, 0)

"""Aligns a text file with an audio file, line by line."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from deixis.fields import Frozen
from deixis.models import TimedWord
from deixis_server.annotation.speech.aligner import AlignedWord, Aligner, TextAlignment, judge
from deixis_server.annotation.speech.vad import Audio, VoiceDetector

# Each line of the text is one segment. A line that lasts longer than this is split at its pauses.
_LONGEST_SEGMENT_S = 30


class AlignedSegment(Frozen):
    start: float
    end: float
    text: str
    words: list[TimedWord]
    problem: str


class FileAlignment(Frozen):
    model: str
    segments: list[AlignedSegment]
    warnings: tuple[str, ...]


def mix_speech(channels: Sequence[Audio]) -> Audio:
    """Mix the channels that hold speech. Timecode or hum in the mix would spoil the times."""
    if len(channels) == 1:
        return channels[0]
    detector = VoiceDetector()
    spoken = [audio for audio in channels if detector.find_speech(audio)] or channels
    return sum((audio / (np.abs(audio).max() or 1) for audio in spoken), np.zeros_like(spoken[0]))


def align(audio: Audio, text: str, aligner: Aligner) -> FileAlignment:
    alignment = aligner.align(audio, text)
    lengths = [len(tokens) for line in text.splitlines() if (tokens := line.split())]
    segments = [
        _segment(alignment, part)
        for line in pairwise(accumulate(lengths, initial=0))
        for part in _cut_at_pauses(alignment.words, *line)
    ]
    warnings = [
        f"Segment {number}, from {segment.start:.2f} s: {segment.problem}"
        for number, segment in enumerate(segments, 1)
        if segment.problem
    ]
    return FileAlignment(model=aligner.model_name, segments=segments, warnings=tuple(warnings))


def _cut_at_pauses(words: Sequence[AlignedWord], first: int, end: int) -> list[slice]:
    if end - first < 2 or words[end - 1].end_s - words[first].start_s <= _LONGEST_SEGMENT_S:
        return [slice(first, end)]
    margin = (end - first) // 8
    candidates = range(first + 1 + margin, end - margin)
    cut = max(candidates, key=lambda index: words[index].start_s - words[index - 1].end_s)
    return _cut_at_pauses(words, first, cut) + _cut_at_pauses(words, cut, end)


def _segment(alignment: TextAlignment, part: slice) -> AlignedSegment:
    words = [
        TimedWord(word=word, start=round(start_s, 3), end=round(end_s, 3), estimated=estimated)
        for word, start_s, end_s, estimated in alignment.words[part]
    ]
    return AlignedSegment(
        start=words[0].start,
        end=words[-1].end,
        text=" ".join(word.word for word in words),
        words=words,
        problem=judge(alignment.fits[part]) if alignment.fits else alignment.problem,
    )

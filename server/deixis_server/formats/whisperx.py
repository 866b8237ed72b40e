"""WhisperX's JSON: segments, with words once aligned and speakers once diarised."""

import json
from collections import Counter
from itertools import groupby, pairwise
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, FiniteFloat, ValidationError

from deixis.errors import BadInputError, describe_invalid
from deixis_server.formats.transcripts.models import (
    UNKNOWN,
    FileUtterance,
    Options,
    ParsedTranscript,
    TextInterval,
    check_labels,
    said,
    speaker_of,
    tidy,
)

# WhisperX interpolates times with pandas, and writes NaN where it could not.
_Time = Annotated[FiniteFloat | None, BeforeValidator(lambda it: it if it == it else None)]


class _WhisperxWord(BaseModel):
    word: str
    start: _Time = None
    end: _Time = None
    speaker: str | None = None


class _WhisperxSegment(BaseModel):
    start: FiniteFloat
    end: FiniteFloat
    text: str
    words: list[_WhisperxWord] | None = None
    speaker: str | None = None

    @property
    def label(self) -> str:
        """The segment's speaker, or else the speaker of most of its words."""
        votes = Counter(word.speaker for word in self.words or () if word.speaker)
        return self.speaker or max(votes, key=votes.__getitem__, default=UNKNOWN)


class _WhisperxFile(BaseModel):
    segments: list[_WhisperxSegment]


def read(content: bytes, options: Options) -> ParsedTranscript:
    parsed = _parse(content)
    segments = [each for each in parsed if tidy(each.text)]
    turns = [turn for segment in segments for turn in _turns(segment)]
    labels = list(dict.fromkeys(turn.label for turn in turns))
    check_labels(options, labels)
    names = {label: speaker_of(label, options.speakers.get(label)) for label in labels}
    unnamed = labels == [UNKNOWN] and not options.speakers
    utterances = [_said("main" if unnamed else names[turn.label], turn) for turn in turns]
    notes = []
    if estimated := sum(word.estimated for utterance in utterances for word in utterance.words):
        notes.append(f"Words without times, put between their neighbours: {estimated}.")
    if blank := len(parsed) - len(segments):
        notes.append(f"Segments without text, left out: {blank}.")
    if len(turns) > len(segments):
        notes.append("Segments were split where their words change speaker.")
    if UNKNOWN in labels and len(labels) > 1:
        nobodys = sum(turn.label == UNKNOWN for turn in turns)
        notes.append(f"Segments with no speaker, labelled {UNKNOWN!r}: {nobodys}.")
    return ParsedTranscript(
        format="WhisperX",
        author_kind="model",
        utterances=tuple(sorted(utterances, key=lambda utterance: utterance.start_s)),
        start_s=min([0, *(utterance.start_s for utterance in utterances)]),
        end_s=max([0, *(utterance.end_s for utterance in utterances)]),
        notes=tuple(notes),
        unnamed=UNKNOWN if unnamed else None,
    )


def _parse(content: bytes) -> list[_WhisperxSegment]:
    try:
        document = json.loads(content)
    except UnicodeDecodeError as error:
        raise BadInputError(f"It is not UTF-8 (byte {error.start}). Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise BadInputError(
            f"It is not JSON ({error}). Give the file as WhisperX wrote it."
        ) from None
    try:
        # Scripts that call WhisperX often save only the list.
        wrapped = {"segments": document} if isinstance(document, list) else document
        return _WhisperxFile.model_validate(wrapped).segments
    except ValidationError as error:
        raise BadInputError(
            f"It is not WhisperX's JSON ({describe_invalid(error.errors()[:1])}). "
            "Give the file that `whisperx --output_format json` writes."
        ) from error


def _turns(segment: _WhisperxSegment) -> list[_WhisperxSegment]:
    """Splits a segment where its speaker changes.

    A word with no speaker or no times stays with the word before it, or else the one after.
    """
    words = segment.words or []
    sure = [word.speaker if _span(word) else None for word in words]
    speaker = next(filter(None, sure), None)
    speakers = [speaker := each or speaker for each in sure]
    if len(set(speakers)) < 2:
        return [segment]
    # In Chinese and Japanese, WhisperX's words are single characters.
    joint = " " * (2 * len(segment.text.split()) > len(words))
    turns = []
    for label, run in groupby(zip(speakers, words, strict=True), lambda pair: pair[0]):
        own = [word for _, word in run]
        spans = list(filter(None, map(_span, own)))
        start, end = min(each.start_s for each in spans), max(each.end_s for each in spans)
        text = joint.join(word.word for word in own)
        turns.append(_WhisperxSegment(start=start, end=end, text=text, words=own, speaker=label))
    turns[0].start, turns[-1].end = min(turns[0].start, segment.start), max(end, segment.end)
    for turn, following in pairwise(turns):
        if turn.words and not _span(turn.words[-1]):
            turn.end = max(turn.end, following.start)
    return turns


def _span(word: _WhisperxWord) -> TextInterval | None:
    if word.start is None or word.end is None or word.end < word.start:
        return None
    return TextInterval(word.start, word.end, word.word)


def _said(speaker: str, turn: _WhisperxSegment) -> FileUtterance:
    # Whisper can give a segment no duration. It gets 20 ms, so that the file is not refused.
    end = turn.end + 0.02 * (turn.end == turn.start)
    words = list(filter(None, map(_span, turn.words or ())))
    return said(speaker, TextInterval(turn.start, end, turn.text), words)

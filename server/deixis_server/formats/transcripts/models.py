"""What a transcript file says, whatever its format. Times are seconds from the file's zero."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from pydantic import Field
from rapidfuzz.distance import Levenshtein

from deixis.errors import BadInputError
from deixis.fields import SPEAKER_PATTERN, Frozen
from deixis.models import IMPORTED, AuthorKind, UtteranceKind
from deixis_server.annotation.speech.missing_times import Times, fill

# The speaker label of speech for which the file names no speaker.
UNKNOWN = "unknown"
SPEAKER_OPTION = "--speaker"
TIER_OPTION = "--tier"

_LONGEST_FILE_S = 48 * 3600
_LONGEST_TEXT = 20_000
_LONGEST_LIST = 20
_KINDS: dict[str, UtteranceKind] = {
    "[laughter]": "laughter",
    "[noise]": "noise",
    "[speech]": "speech",
}


class Options(Frozen):
    speakers: dict[str, str] = Field(
        default={}, description="A tier's name or a diarised label, and whose speech it is"
    )
    tiers: tuple[str, ...] = Field(default=(), description="Take these tiers and no others")
    corrected: bool = Field(default=False, description="A person has checked the text")
    replace: bool = Field(default=False, description="Supersede the transcript that is there")


class TextInterval(NamedTuple):
    """`estimated` means that the file gives the interval a place in a sequence, but no times."""

    start_s: float
    end_s: float
    text: str
    estimated: bool = False


class FileUtterance(NamedTuple):
    """`words` has an entry for each of `text.split()`, or is empty if the file times no word."""

    speaker: str
    start_s: float
    end_s: float
    kind: UtteranceKind
    text: str
    words: tuple[TextInterval, ...]


@dataclass(frozen=True)
class ParsedTranscript:
    """The file accounts for all speech from `start_s` to `end_s`.

    `unnamed` is the label of its only speaker, if neither the file nor the user says who that is.
    """

    format: str
    author_kind: AuthorKind
    utterances: tuple[FileUtterance, ...]
    start_s: float
    end_s: float
    notes: tuple[str, ...]
    unnamed: str | None = None

    def __post_init__(self) -> None:
        if not self.utterances:
            raise BadInputError("It holds no speech. Check that it was saved after transcribing.")
        check_times((self.start_s, self.end_s))

    @property
    def speakers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(utterance.speaker for utterance in self.utterances))

    @property
    def author(self) -> str:
        """The author names only the format, because a file's name may be a participant's."""
        return f"{IMPORTED}{self.format} file"


def listed(names: Iterable[str]) -> str:
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - _LONGEST_LIST} more" if len(quoted) > _LONGEST_LIST else ""
    return ", ".join(quoted[:_LONGEST_LIST]) + more


def check_times(times_s: Iterable[float]) -> None:
    if abs(furthest_s := max(times_s, key=abs, default=0.0)) > _LONGEST_FILE_S:
        raise BadInputError(
            f"It has a time of {furthest_s:g} s, and the limit is {_LONGEST_FILE_S // 3600} hours. "
            "Check the unit of its times."
        )


def check_labels(options: Options, labels: Iterable[str]) -> None:
    known = dict.fromkeys(labels)
    if strange := [label for label in options.speakers if label not in known]:
        raise BadInputError(
            f"It has no speaker or tier {listed(strange)}. {SPEAKER_OPTION} takes {listed(known)}."
        )


def speaker_of(label: str, given: str | None) -> str:
    if given is None:
        return re.sub(r"[^\w .-]+", " ", tidy(label)).strip(" .-")[:50].strip() or "main"
    if not re.fullmatch(SPEAKER_PATTERN, given):
        raise BadInputError(
            f"{given[:60]!r} cannot name a speaker. Use up to 50 letters, digits and spaces."
        )
    return given


def tidy(text: str) -> str:
    """The text on one line, in NFC, and without the characters that a database refuses."""
    storable = re.sub("[\0-\x1f\x7f\ud800-\udfff]", " ", text)
    return " ".join(unicodedata.normalize("NFC", storable).split())


def said(speaker: str, utterance: TextInterval, words: Sequence[TextInterval]) -> FileUtterance:
    """An utterance with the given text, whose tokens take the times of the matching `words`."""
    start_s, end_s, text = utterance.start_s, utterance.end_s, tidy(utterance.text)
    if end_s <= start_s:
        raise BadInputError(
            f"{text[:40]!r} runs from {start_s:g} to {end_s:g} s. Make it end after it begins."
        )
    if len(text) > _LONGEST_TEXT:
        raise BadInputError(
            f"The text at {start_s:g} s has over {_LONGEST_TEXT:,} characters. Split it."
        )
    if kind := _KINDS.get(text.casefold()):
        return FileUtterance(speaker, start_s, end_s, kind, "", ())
    tokens = text.split()
    parts = _joined([part for word in words for part in spread(word)], tokens)
    matched: list[TextInterval | None] = [None] * len(tokens)
    spelt = [_plain(token) for token in tokens], [_plain(part.text) for part in parts]
    for step in Levenshtein.opcodes(*spelt):
        if step.tag in ("equal", "replace"):
            matched[step.src_start : step.src_end] = [
                part._replace(estimated=part.estimated or step.tag == "replace")
                for part in parts[step.dest_start : step.dest_end]
            ]
    timed = [part for part in matched if part]
    if all(part.estimated for part in timed):
        return FileUtterance(speaker, start_s, end_s, "speech", text, ())
    start_s = min(start_s, *(part.start_s for part in timed))
    end_s = max(end_s, *(part.end_s for part in timed))
    times: list[Times | None] = [
        (part.start_s - start_s, part.end_s - start_s) if part else None for part in matched
    ]
    filled = fill(times, [len(_plain(token)) for token in tokens], end_s - start_s)
    placed = tuple(
        TextInterval(start_s + first, start_s + max(first, last), token, not part or part.estimated)
        for token, part, (first, last) in zip(tokens, matched, filled, strict=True)
    )
    return FileUtterance(speaker, start_s, end_s, "speech", text, placed)


def spread(span: TextInterval) -> list[TextInterval]:
    """Splits an interval into its tokens, which share its time in proportion to their lengths."""
    tokens = tidy(span.text).split()
    if len(tokens) < 2:
        return [span._replace(text=token) for token in tokens]
    times = fill([None] * len(tokens), list(map(len, tokens)), span.end_s - span.start_s)
    return [
        TextInterval(span.start_s + first, span.start_s + last, token, estimated=True)
        for token, (first, last) in zip(tokens, times, strict=True)
    ]


def _joined(parts: list[TextInterval], tokens: Sequence[str]) -> list[TextInterval]:
    """Joins parts into tokens, since aligners time clitics, and characters of unspaced scripts,
    apart.
    """
    owners = [part for part in parts for _ in _plain(part.text)]
    letters = "".join(_plain(part.text) for part in parts)
    if len(parts) <= len(tokens) or letters != "".join(map(_plain, tokens)):
        return parts
    edges = accumulate((len(_plain(token)) for token in tokens), initial=0)
    return [
        TextInterval(first.start_s, last.end_s, token, first.estimated or last.estimated or shared)
        for token, (start, end) in zip(tokens, pairwise(edges), strict=True)
        if start < end
        for first, last in [(owners[start], owners[end - 1])]
        for shared in [first in owners[start - 1 : start] or last in owners[end : end + 1]]
    ]


def _plain(token: str) -> str:
    return re.sub(r"[\W_]", "", token.casefold())

"""What a release hides in audio and text: personal ranges, repeats of their words, and likely
names.

When in doubt, it hides more.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.models import Utterance
from deixis_server.session.name_finder import NameFinder, WrittenWord, is_grammar, words_of
from deixis_server.session.personal_ranges import PersonalRange
from deixis_server.session.ranges import Range, merged

MASK = "[personal]"


# About the error of a word's edge. A word that overlaps a tag by less is only its neighbour.
_EDGE_NS = 50 * MILLISECOND_NS
_TOKEN, _WORD = re.compile(r"\S+"), re.compile(r"\w+")


class TimeSpan(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


class Proposal(NamedTuple):
    """A likely name that nobody has tagged.

    `is_cleared` means that somebody said it is not personal.
    """

    word: WrittenWord
    segment: Utterance
    start_ns: int
    is_cleared: bool


class Masking:
    """`hidden` has a flag for each token of `text.split()`, by the utterance's id.

    `known` are names from the session's details, and `tagged` those tagged in other sessions.
    """

    def __init__(
        self,
        segments: Sequence[Utterance],
        tags: Sequence[PersonalRange],
        cleared: Sequence[PersonalRange] = (),
        known: Collection[str] = (),
        tagged: Collection[str] = (),
    ) -> None:
        self._tagged_ns, self._cleared = merged(map(range_ns, tags)), cleared
        self._segments = segments
        self.hidden = {
            each.id: [self.touches(*span) for span in _tokens_ns(each)] for each in segments
        }
        selected = [*(tag.text for tag in tags), *self._hidden_texts()]
        texts = [each.text for each in segments]
        plain = NameFinder(texts)
        self.tagged_names = {word.key for text in selected for word in plain.find(text)}
        self._sure = self.tagged_names | set(tagged)
        self._finder = NameFinder(texts, [*known, *self._sure])
        self._phrases = set(filter(None, map(_phrase, selected)))
        self._words = set(_WORD.findall(" ".join(selected).casefold()))
        self.proposals: list[Proposal] = []
        for segment in segments:
            self._hide_names(segment)

    def touches(self, start_ns: int, end_ns: int) -> bool:
        """Whether a personal range overlaps that span."""
        return any(
            min(end_ns, until_ns) - max(start_ns, since_ns)
            >= min(_EDGE_NS, (end_ns - start_ns) // 2, until_ns - since_ns)
            for since_ns, until_ns in self._tagged_ns
        )

    def silenced_ns(self, duration_ns: int, also: Iterable[TimeSpan] = ()) -> tuple[Range, ...]:
        """The personal ranges and the whole of each hidden word, with a margin."""
        ranges = [*self._tagged_ns, *map(range_ns, also)]
        for each in self._segments:
            tokens = zip(_tokens_ns(each), self.hidden[each.id], strict=True)
            ranges += [span for span, is_hidden in tokens if is_hidden]
        wider = merged((start_ns - _EDGE_NS, end_ns + _EDGE_NS) for start_ns, end_ns in ranges)
        return tuple(
            (max(a, 0), min(b, duration_ns)) for a, b in wider if b > 0 and a < duration_ns
        )

    def scrub(self, text: str) -> str:
        """Masks a text without times, such as a topic.

        A word that is hidden anywhere is hidden here.
        """
        # In a heading, a capital does not suggest a name.
        names = [w.key for w in self._finder.find(text.lower()) if not self.is_cleared(w.key)]
        hidden = self._words.union(_WORD.findall(" ".join(names)))
        return _WORD.sub(lambda found: MASK if found[0].casefold() in hidden else found[0], text)

    def is_cleared(self, key: str) -> bool:
        """Whether somebody cleared the word for the whole session, and nobody has tagged it."""
        said = any(each.start == each.end and each.text == key for each in self._cleared)
        return said and key not in self._sure

    def _hidden_texts(self) -> Iterator[str]:
        for each in self._segments:
            tokens = zip(each.text.split(), self.hidden[each.id], strict=True)
            for is_hidden, run in groupby(tokens, key=lambda pair: pair[1]):
                if is_hidden:
                    yield " ".join(token for token, _ in run)

    def _hide_names(self, segment: Utterance) -> None:
        hidden, spans_ns = self.hidden[segment.id], _tokens_ns(segment)
        tokens, tagged = list(_TOKEN.finditer(segment.text)), list(hidden)
        repeats = set(_repeats(words_of(segment.text), self._phrases))
        for word in sorted(repeats.union(self._finder.find(segment.text))):
            rows = [n for n, at in enumerate(tokens) if _overlap(word[:2], at.span())]
            if all(tagged[row] for row in rows):
                continue
            is_cleared = self._is_cleared_at(segment, word, spans_ns[rows[0]])
            if word not in repeats and word.key not in self._sure:
                is_cleared |= self.is_cleared(word.key)
                self.proposals.append(Proposal(word, segment, spans_ns[rows[0]][0], is_cleared))
            if not is_cleared:
                self._words.update(_WORD.findall(word.key))
                for row in rows:
                    hidden[row] = True

    def _is_cleared_at(self, segment: Utterance, word: WrittenWord, span_ns: Range) -> bool:
        """Whether an annotator cleared the word at this place, in the text or on the waveform."""
        is_exact = segment.corrected and len(segment.words) == len(segment.text.split())
        for each in self._cleared:
            start_ns, end_ns = range_ns(each)
            if each.text:
                is_named = any(word.key == other.key for other in words_of(each.text))
                is_meant = is_named and _overlap((start_ns, end_ns), range_ns(segment))
            else:
                is_meant = is_exact and span_ns[0] <= (start_ns + end_ns) // 2 < span_ns[1]
            if is_meant:
                return True
        return False


def range_ns(timed: TimeSpan) -> Range:
    return round(timed.start * SECOND_NS), round(timed.end * SECOND_NS)


def _overlap(one: Range, other: Range) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def _tokens_ns(segment: Utterance) -> list[Range]:
    """Each token's span. Without word times, each token gets the span of the whole utterance."""
    count = len(segment.text.split())
    return list(map(range_ns, segment.words if len(segment.words) == count else [segment] * count))


def _phrase(text: str) -> tuple[str, ...]:
    """The text's words, without those such as "the" at its ends, which a tag includes by chance."""
    keys = [word.key for word in words_of(text)]
    telling = [n for n, key in enumerate(keys) if not is_grammar(key)]
    return tuple(keys[telling[0] : telling[-1] + 1]) if telling else ()


def _repeats(
    words: Sequence[WrittenWord], phrases: Collection[tuple[str, ...]]
) -> Iterator[WrittenWord]:
    keys = tuple(word.key for word in words)
    for length in {len(phrase) for phrase in phrases}:
        for first in range(len(keys) - length + 1):
            if keys[first : first + length] in phrases:
                yield from words[first : first + length]

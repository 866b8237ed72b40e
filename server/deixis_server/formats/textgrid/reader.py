"""Reads Praat's TextGrid, in its long and short text forms.

Both forms are the same sequence of numbers and quoted strings, and Praat skips everything else. We
parse them ourselves, because praatio drops a time's minus sign, and accepts a truncated file.
"""

import codecs
import re
from collections.abc import Iterator

from deixis.errors import BadInputError
from deixis_server.formats.transcripts.models import Options, ParsedTranscript, TextInterval
from deixis_server.formats.transcripts.speech_tiers import FileTier
from deixis_server.formats.transcripts.utterances import from_tiers

_TOKEN = re.compile(
    r'"(?P<text>(?:[^"]|"")*+)"|!.*|\[[^]\n]{0,20}]|(?P<number>[-+]?\.?\d[^\s"!]*)|[^\s"=]+'
)
_SAVE_AGAIN = "In Praat, choose Save as text file."


class _Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches: Iterator[re.Match[str]] = (m for m in _TOKEN.finditer(text) if m.lastgroup)
        self._position = 0

    def text(self) -> str:
        return self._next("text").replace('""', '"')

    def number(self) -> float:
        token = self._next("number")
        try:
            # ELAN may write a decimal comma. No TextGrid uses commas to group digits.
            return float(token.replace(",", ".")) + 0.0
        except ValueError:
            raise self._unexpected(f"{token[:20]!r} is no number") from None

    def count(self) -> int:
        if not (number := self.number()).is_integer() or number < 0:
            raise self._unexpected(f"{number:g} is no count")
        return int(number)

    def end(self) -> None:
        if match := next(self._matches, None):
            self._position = match.start()
            raise self._unexpected("there is more than its `size` lines announce")

    def _next(self, kind: str) -> str:
        if (match := next(self._matches, None)) is None:
            raise BadInputError("It ends before its last tier does. Copy or save it again.")
        self._position = match.start()
        if match.lastgroup != kind:
            raise self._unexpected(f"a {kind} should stand where {match[0][:20]!r} does")
        return match[kind]

    def _unexpected(self, what: str) -> BadInputError:
        line = self._text.count("\n", 0, self._position) + 1
        return BadInputError(f"On line {line}, {what}. Correct that, or save it again in Praat.")


def read(content: bytes, options: Options) -> ParsedTranscript:
    if content.startswith(b"ooBinaryFile"):
        raise BadInputError(f"It is a binary TextGrid. {_SAVE_AGAIN}")
    # Praat writes UTF-16, with a byte-order mark, as soon as a label is not ASCII.
    wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(
            f"It is neither UTF-8 nor UTF-16 (byte {error.start}). Save it as UTF-8."
        ) from error
    if not re.search(r'"ooTextFile[^"]*"[^"]*"TextGrid"', text[:1000]):
        raise BadInputError(f"It does not begin as a TextGrid text file does. {_SAVE_AGAIN}")
    tokens = _Tokens(text)
    tokens.text(), tokens.text()
    start_s, end_s = tokens.number(), tokens.number()
    tiers = [_tier(tokens) for _ in range(0 if "<absent>" in text[:200] else tokens.count())]
    tokens.end()
    return from_tiers("TextGrid", tiers, options, start_s, end_s)


def _tier(tokens: _Tokens) -> FileTier:
    points, name = tokens.text() == "TextTier", tokens.text()
    tokens.number(), tokens.number()
    spans = []
    for _ in range(tokens.count()):
        start_s = tokens.number()
        spans.append(TextInterval(start_s, start_s if points else tokens.number(), tokens.text()))
    return FileTier(name, spans, points=points)

"""The table in a Motive CSV file: its settings, what each column is, and its cells.

Above the row `Frame,Time,...` come the settings as pairs, then rows for each column's type,
name, id, parent (from format 1.25) and quantity. A spreadsheet pads these rows, and may use
semicolons and decimal commas.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from deixis.errors import BadInputError, first_line
from deixis.streams import Array

_HEADER_WITHIN_LINES = 60
_LONGEST_LINE = 20 * 10**6
_CELLS_AT_A_TIME = 10**6
TIME = ("time", "time (seconds)")
_KINDS = {"rigid body", "bone", "marker"}
_SETTINGS = re.compile(r"""[\s,;"]*Format Version[ "]*([,;\t|])""", re.IGNORECASE)


class Heading(NamedTuple):
    """One column's heading. `kind`, `quantity` and `axis` are in lower case."""

    kind: str
    name: str
    id: str
    parent: str
    quantity: str
    axis: str

    @property
    def is_number(self) -> bool:
        """The other columns are unused, or hold timecode or somebody's remarks."""
        return self.kind in _KINDS or self.axis in ("frame", *TIME)


class Cells(NamedTuple):
    """A block of rows. `numbers` is NaN in empty cells and in columns that are not numeric."""

    lines: Array
    numbers: Array
    timecodes: list[str]


@dataclass(frozen=True)
class MotiveTable:
    path: Path
    settings: dict[str, str]
    headings: list[Heading]
    delimiter: str
    header_lines: int

    def column(self, *axes: str) -> int | None:
        return next((n for n, each in enumerate(self.headings) if each.axis in axes), None)

    def setting(self, key: str) -> float | None:
        try:
            return float(self.settings.get(key, "").replace(",", "."))
        except ValueError:
            return None

    def cells(self, progress: Callable[[float], object]) -> Iterator[Cells]:
        width, size = len(self.headings), self.path.stat().st_size
        line, read = self.header_lines, 0
        with _opened(self.path) as file:
            for _ in range(line):
                file.readline()
            while lines := list(islice(file, max(1, _CELLS_AT_A_TIME // width))):
                # A truncated file ends within a row, possibly within a number, so that row is
                # dropped.
                if not lines[-1].endswith("\n") and lines[-1].count(self.delimiter) + 1 < width:
                    lines.pop()
                filled = [n for n, text in enumerate(lines) if text.strip(' \t\r\n,;|"')]
                if filled:
                    yield self._parse([lines[n] for n in filled], np.array(filled) + line + 1)
                line, read = line + len(lines), read + sum(map(len, lines))
                progress(read / size)

    def _parse(self, texts: list[str], lines: Array) -> Cells:
        width, timecode = len(self.headings), self.column("timecode")
        for text, line in zip(texts, lines, strict=True):
            if (count := text.rstrip(f" \r\n{self.delimiter}").count(self.delimiter) + 1) > width:
                raise self.refusal(line, f"has {count} cells where the header has {width}")
        text = "".join(texts)
        # No cell here is text, so if the delimiter is not a comma, any comma is a decimal comma.
        text = text if self.delimiter == "," else text.replace(",", ".")
        widest = max(width, *(each.count(self.delimiter) + 1 for each in texts))
        try:
            frame = pd.read_csv(
                io.StringIO(text),
                sep=self.delimiter,
                names=range(widest),
                dtype=None if timecode is None else {timecode: str},
                skipinitialspace=True,
                low_memory=False,
            )
        except ValueError as error:
            raise self.refusal(
                lines[0], f"or a later one is broken: {first_line(error)}"
            ) from error
        labels = [] if timecode is None else frame[timecode].fillna("").tolist()
        used = [number for number, heading in enumerate(self.headings) if heading.is_number]
        frame = frame[used]
        for number in frame.select_dtypes(exclude="number").columns:
            given = frame[number].fillna("").astype(str).str.strip()
            frame[number] = pd.to_numeric(given, errors="coerce")
            if len(bad := np.flatnonzero(frame[number].isna() & (given != ""))):
                cell = given.iloc[bad[0]][:40]
                raise self.refusal(lines[bad[0]], f"has {cell!r} for a number")
        numbers = np.full((len(frame), width), np.nan)
        numbers[:, used] = frame.to_numpy(float)
        if len(bad := np.flatnonzero((np.abs(numbers) > 1e12).any(axis=1))):
            raise self.refusal(lines[bad[0]], "has a number too large for a measurement")
        return Cells(lines, numbers, labels)

    def refusal(self, line: int, fault: str) -> BadInputError:
        return BadInputError(
            f"{self.path.name}: line {line} {fault}. Correct it, or export the take again."
        )


def open_table(path: Path) -> MotiveTable:
    with _opened(path) as file:
        lines = [file.readline(_LONGEST_LINE) for _ in range(_HEADER_WITHIN_LINES)]
    first, found = next(
        ((n, found) for n, line in enumerate(lines) if (found := _SETTINGS.match(line))), (0, None)
    )
    if not found:
        raise BadInputError(
            f'{path.name} does not begin with Motive\'s "Format Version". Export it from Motive '
            "as CSV, with header information."
        )
    csv.field_size_limit(_LONGEST_LINE)
    reader = csv.reader(lines[first:], delimiter=found[1], skipinitialspace=True)
    stated = [cell.strip() for cell in dropwhile(lambda cell: not cell.strip(), next(reader))]
    rows: list[list[str]] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        words = {cell.lower() for cell in cells}
        # Lines above the row of types are somebody's notes.
        if any(cells) and (rows or words & _KINDS):
            rows.append(cells)
        if len(rows) > 3 and "frame" in words:
            break
    else:
        raise BadInputError(
            f"{path.name} lacks Motive's rows of types, names, ids, quantities and axes for rigid "
            "bodies, bones or markers. Export it with them, as format 1.21 or later."
        )
    settings = {key.lower(): value for key, value in zip(stated[::2], stated[1::2], strict=False)}
    return MotiveTable(path, settings, _headings(rows), found[1], first + reader.line_num)


def _headings(rows: list[list[str]]) -> list[Heading]:
    width = max(n for row in rows for n, cell in enumerate(row) if cell) + 1
    kinds, names, *between, quantities, axes = ([*row, *[""] * width][:width] for row in rows)
    ids, parents, *_ = [*between, [""] * width, [""] * width]
    return [
        Heading(kind.lower(), name, own, parent, quantity.lower(), axis.lower())
        for kind, name, own, parent, quantity, axis in zip(
            kinds, names, ids, parents, quantities, axes, strict=True
        )
    ]


@contextmanager
def _opened(path: Path) -> Iterator[io.TextIOWrapper]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise BadInputError(
            f"{path.name} is not UTF-8 ({error.reason}). Save it as UTF-8."
        ) from error

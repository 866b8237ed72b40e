"""Tables as BIDS has them: tabs, UTF-8, and `n/a` for what is missing."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from deixis.clocks import SECOND_NS
from deixis.fields import no_formula
from deixis.streams import Array

MISSING = "n/a"


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows([columns, *rows])


def cell(text: str | None) -> str:
    """A user's text on one line, escaped so that a spreadsheet does not run it as a formula."""
    return no_formula(" ".join((text or "").split())) or MISSING


def seconds(ns: int) -> str:
    return f"{ns / SECOND_NS:.6f}"


def append_samples(file: IO[bytes], time_ns: Array, values: Array) -> None:
    """Writes each value in the fewest digits that read back exactly."""
    columns = [pa.array(map(seconds, time_ns.tolist()), pa.string())] + [
        pa.array(column, from_pandas=True).cast(pa.string()).fill_null(MISSING)
        for column in np.ascontiguousarray(values.T)
    ]
    options = arrow_csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    arrow_csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)

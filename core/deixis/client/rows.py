"""`Rows`, a list of data classes that can be converted to a DataFrame or a CSV file."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

from pydantic import BaseModel

from deixis.client.builds import replacing
from deixis.fields import no_formula

if TYPE_CHECKING:
    import pandas as pd

Row = TypeVar("Row", bound=BaseModel)


class Rows(list[Row]):
    def __init__(self, kind: type[Row], rows: Iterable[Row] = ()) -> None:
        super().__init__(rows)
        self._kind = kind
        # A class with nested fields names the flat ones that belong in a table.
        self._columns = getattr(kind, "table_columns", "").split() or [
            name for name, field in kind.model_fields.items() if not field.exclude
        ]

    @overload
    def __getitem__(self, at: SupportsIndex, /) -> Row: ...
    @overload
    def __getitem__(self, at: slice, /) -> "Rows[Row]": ...
    def __getitem__(self, at: SupportsIndex | slice, /) -> "Row | Rows[Row]":
        if isinstance(at, slice):
            return Rows(self._kind, super().__getitem__(at))
        return super().__getitem__(at)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([row.model_dump() for row in self], columns=self._columns)

    def to_csv(self, path: str | os.PathLike[str]) -> Path:
        """For spreadsheets: UTF-8 with a byte-order mark, and no text that would run as a formula.

        A list becomes its members, or their names, with semicolons between.
        """
        with (
            replacing(Path(path)) as part,
            part.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(self._columns)
            for row in self:
                writer.writerow(_cell(getattr(row, name)) for name in self._columns)
        return Path(path)


def _cell(value: Any) -> object:
    if isinstance(value, tuple):
        value = "; ".join(map(_name, value))
    return no_formula(value) if isinstance(value, str) else value


def _name(member: object) -> str:
    known = (getattr(member, name) for name in ("name", "pseudonym") if hasattr(member, name))
    return str(next(known, member))

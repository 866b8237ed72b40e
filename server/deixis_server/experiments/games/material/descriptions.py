"""Reads and writes files of descriptions, and matches their file names to a set's images."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, TypeAdapter

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Frozen, no_formula
from deixis_server.experiments.games.engine import MAX_CHARACTERS
from deixis_server.experiments.run_folders import save, save_json, to_csv
from deixis_server.experiments.user_files import checked, read_json, read_table

_BETWEEN = " | "


def _unguarded(value: Any) -> Any:
    """Remove the prefix that keeps a spreadsheet from running a cell as a formula."""
    is_guarded = isinstance(value, str) and no_formula(value[1:]) == value
    return "" if value is None else value[1:] if is_guarded else value


def _listed(value: Any) -> Any:
    return (
        list(filter(None, _unguarded(value).split(_BETWEEN))) if isinstance(value, str) else value
    )


Cell = Annotated[str, BeforeValidator(_unguarded)]
Words = Annotated[Cell, Field(max_length=MAX_CHARACTERS)]


class AboutImage(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    image: Cell = Field(validation_alias=AliasChoices("image", "file", "filename", "file_name"))


class Description(AboutImage):
    description: Words
    least_informative: Words = ""
    attributes: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    author: Cell = ""


Row = TypeVar("Row", bound=AboutImage)


def read_rows(path: Path, shape: type[Row], column: str, images: Iterable[str]) -> list[Row]:
    """Read CSV, a JSON list of rows, or a JSON object that maps each image to its `column`."""
    rows: Mapping[str, Any]
    if path.suffix.lower() != ".json":
        rows = {f"row {number}": row for number, row in read_table(path, [column]).items()}
    elif isinstance(content := read_json(path), list):
        rows = {f"entry {number}": row for number, row in enumerate(content, 1)}
    elif isinstance(content, dict):
        rows = {
            f"entry {name!r}": {"image": name} | (own if isinstance(own, dict) else {column: own})
            for name, own in content.items()
        }
    else:
        raise BadInputError(f"{path} must be a JSON list or object. See docs/game-material.md.")
    adapter, find, found = TypeAdapter(shape), _Finder(images), []
    for place, given in rows.items():
        row = checked(adapter, given, where := f"{path}, {place},")
        image = find(row.image, where)
        if getattr(row, column):
            found.append(row.model_copy(update={"image": image}))
    if not found:
        raise BadInputError(f"{path} has no {column}. Fill in that column.")
    return found


def _spellings(name: str) -> list[str]:
    """Return a path with ever fewer of its folders.

    It is normalised, because macOS stores accents separately and Windows ignores case.
    """
    path = PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))
    return ["/".join(path.parts[first:]) for first in range(len(path.parts))]


class _Finder:
    """Finds an image by name. The name may have more or fewer leading folders than the set's."""

    def __init__(self, images: Iterable[str]) -> None:
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._ends: dict[str, list[str]] = defaultdict(list)
        self._given: dict[str, str] = {}
        for image in images:
            for depth, spelling in enumerate(_spellings(image)):
                for each in {spelling, spelling.rpartition(".")[0] or spelling}:
                    (self._ends if depth else self._whole)[each].append(image)

    def __call__(self, name: str, where: str) -> str:
        spellings = _spellings(name) or [""]
        tried = self._whole.get(spellings[0]), self._ends.get(spellings[0])
        fitting = next(filter(None, (*tried, *map(self._whole.get, spellings[1:]))), [])
        if len(fitting) != 1:
            fault = f"fits {' and '.join(fitting[:2])}" if fitting else "is not in the set"
            raise BadInputError(f"{where} names {name!r}, which {fault}. Give its file's name.")
        if not any(tried):
            folder = spellings[0].rpartition("/")[0]
            if (other := self._given.setdefault(fitting[0], folder)) != folder:
                raise BadInputError(
                    f"{where} names {name!r}, and another row the same file in {other!r}. Keep "
                    "only this set's rows."
                )
        return fitting[0]


def refuse_overwriting(path: Path) -> None:
    if path.exists():
        raise ConflictError(f"{path} exists, and is never overwritten. Name a new file with --out.")


def write_descriptions(path: Path, descriptions: Sequence[Description]) -> None:
    rows = [each.model_dump() for each in descriptions]
    if path.suffix.lower() == ".json":
        save_json(path, rows)
    else:
        save(path, to_csv([e | {"attributes": _BETWEEN.join(e["attributes"])} for e in rows]))

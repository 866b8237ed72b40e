"""Reads the JSON, CSV and picture files that a user has named, with clear errors."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image, ImageOps
from pydantic import TypeAdapter, ValidationError

from deixis.errors import BadInputError, NotFoundError, describe_invalid, first_line
from deixis_server.annotation.speech.text_files import read_text

Shape = TypeVar("Shape")

MAX_BYTES = 100 * 10**6
MAX_PIXELS = 50 * 10**6


def read_json(path: Path, max_bytes: int = MAX_BYTES) -> Any:
    return _parse(read_text(path, max_bytes), str(path))


def read_json_lines(path: Path, shape: type[Shape]) -> list[Shape]:
    adapter, found, advice = TypeAdapter(shape), [], "Give one whole object on each line"
    for number, line in enumerate(io.StringIO(read_text(path, MAX_BYTES), newline=None), 1):
        if line.strip():
            where = f"{path}, line {number},"
            found.append(checked(adapter, _parse(line, where, advice), where))
    return found


def _parse(text: str, where: str, advice: str = "Correct it") -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(named := dict(pairs)) < len(pairs):
            twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise BadInputError(f"{where} has the key {twice!r} twice. Keep one.")
        return named

    try:
        return json.loads(text, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise BadInputError(f"{where} is not JSON: {first_line(error)}. {advice}.") from error


def checked(adapter: TypeAdapter[Shape], value: Any, where: str) -> Shape:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        found = describe_invalid(error.errors()[:3])
        raise BadInputError(f"{where} cannot be used: {found}. Correct it.") from error


def read_table(path: Path, needed: Sequence[str]) -> dict[int, dict[str, str]]:
    """Return the non-empty rows by their spreadsheet number, with headings in snake case."""
    text = read_text(path, MAX_BYTES).lstrip("\r\n")
    # Excel separates cells with semicolons in countries that use a decimal comma.
    delimiter = max(",;\t", key=next(iter(text.splitlines()), "").count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        names, *rows = [[cell.strip() for cell in row] for row in reader] or [[]]
    except csv.Error as error:
        raise BadInputError(
            f"{path}, line {reader.line_num}, is not CSV: {error}. Check its quotation marks."
        ) from error
    names = ["_".join(name.lower().replace("-", " ").split()) for name in names]
    for name in {*needed, *filter(None, names)}:
        if names.count(name) != 1:
            raise BadInputError(f"{path} needs one column headed {name!r} in its first row.")
    width = max(column for column, name in enumerate(names, 1) if name)
    for number, row in enumerate(rows, 2):
        if any(row[width:]):
            raise BadInputError(
                f"{path}, row {number}, has more cells than there are headings. Put quotation "
                f"marks around text that holds {delimiter!r}."
            )
    return {
        number: dict(zip(names, row + [""] * width, strict=False))
        for number, row in enumerate(rows, 2)
        if any(row)
    }


@contextmanager
def opened_picture(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS // 10**6} million pixels")
            yield picture
    except FileNotFoundError as error:
        raise NotFoundError(f"The image {path} is missing. Put it back.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInputError(
            f"Cannot read the image {path}: {first_line(error)}. Replace it."
        ) from error


def read_picture(path: Path) -> Image.Image:
    """Read a picture as a viewer shows it: upright, on white, and without its metadata."""
    with opened_picture(path) as picture:
        shown = ImageOps.exif_transpose(picture)
        # Pillow would clip 16-bit grey to 8 bits instead of scaling it.
        if shown.mode.startswith("I"):
            shown = shown.convert("I").point(lambda level: level / 257)
        shown = shown.convert("RGBA")
    flat = Image.new("RGB", shown.size, "white")
    flat.paste(shown, mask=shown)
    return flat


def encoded(picture: Image.Image, kind: str = "PNG") -> bytes:
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()

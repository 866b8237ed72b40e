"""Reads a text file as people save it."""

import codecs
from pathlib import Path

from deixis.errors import BadInputError


def read_text(path: Path) -> str:
    """UTF-8, or what Notepad writes: UTF-16 with its mark, or Western European Windows."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    utf_16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if utf_16 else ["utf-8-sig", "cp1252"]:
        try:
            if "\0" not in (text := raw.decode(encoding)):
                return text
        except UnicodeDecodeError:
            continue
    raise BadInputError(f"{path} is not plain text. Save it as text, in UTF-8.")

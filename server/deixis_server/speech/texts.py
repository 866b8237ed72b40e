"""Reads a text file that a user has named."""

from pathlib import Path

from deixis.errors import BadInputError

MAX_BYTES = 5 * 10**6


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInputError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInputError(
            f"{path} is not UTF-8 ({error.reason} at byte {error.start}). Save it as UTF-8."
        ) from error
    if "\0" in text:
        raise BadInputError(f"{path} is not UTF-8 text (it holds a NUL byte). Save it as UTF-8.")
    return text

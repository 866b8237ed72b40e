"""Reads a UTF-8 text file that a user has named, with a size limit and clear errors."""

from pathlib import Path

from deixis.errors import BadInputError

MAX_BYTES = 5 * 10**6


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            # The read is limited too, because a pipe has no size.
            too_long = path.stat().st_size > max_bytes
            content = b"" if too_long else file.read(max_bytes + 1)
        if too_long or len(content) > max_bytes:
            raise BadInputError(f"{path} is over {max_bytes // 10**6} MB. Split it.")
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

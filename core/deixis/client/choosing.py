"""Turns a researcher's stream names, rates and paths into the parameters of the hub's routes."""

import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

from deixis.client.models import Stream
from deixis.errors import BadInputError, NotFoundError

# Seconds since the session's start, or a timecode such as "10:00:05:00".
Moment = float | str | None
Rate = float | Fraction | str | None


def find_stream(streams: Sequence[Stream], wanted: str, session_name: str) -> Stream:
    return find_streams(streams, wanted, session_name, lambda _: False)[0]


def find_streams(
    streams: Sequence[Stream],
    wanted: str,
    session_name: str,
    belong_together: Callable[[list[Stream]], bool],
) -> list[Stream]:
    """By id, name, kind/wearer, the end of a name after a slash, or kind."""
    for found in (
        [each for each in streams if each.id == wanted],
        [each for each in streams if each.name == wanted],
        [each for each in streams if f"{each.kind}/{each.wearer}" == wanted],
        [each for each in streams if each.name.casefold().endswith(f"/{wanted.casefold()}")],
        [each for each in streams if each.kind == wanted],
    ):
        found = [each for each in found if each.samples != 0] or found
        if len(found) == 1 or belong_together(found):
            return found
        if found:
            choices = ", ".join(f"{each.name} (id {each.id})" for each in found)
            raise BadInputError(f"{wanted!r} fits several streams. Choose one: {choices}.")
    names = ", ".join(dict.fromkeys(each.name for each in streams)) or "none at all"
    raise NotFoundError(f"{session_name} has no stream {wanted!r}. It has {names}.")


def rate_text(rate: Rate) -> str | None:
    """The rate as a fraction, so that the float 30000 / 1001 means exactly 30000/1001."""
    if rate is None:
        return None
    try:
        exact = Fraction(rate if isinstance(rate, str | Fraction) else float(rate))
    except (ValueError, ZeroDivisionError, OverflowError):
        exact = Fraction(0)
    if not 0 < exact < 10**6:
        raise BadInputError(f"rate must be in Hz, as 60, 29.97 or 30000/1001, not {rate!r}.")
    return str(exact.limit_denominator(1001))


def margin_s(name: str, given: float) -> float:
    if not 0 <= given < math.inf:
        raise BadInputError(f"{name} must be zero or more seconds, not {given}.")
    return given


def names_a_file(path: Path) -> bool:
    """False for a folder, which need not exist yet, such as `exports` or `v1.2`."""
    return bool(re.fullmatch(r"\.[A-Za-z][A-Za-z0-9]*", path.suffix)) and not path.is_dir()


def export_ending(form: str) -> str:
    return form if form in ("xdf", "mcap") else "zip"


def check_ending(path: Path, ending: str) -> None:
    if path.suffix.lower() != f".{ending}":
        raise BadInputError(
            f"That makes a .{ending} file, not a {path.suffix} one. Name such a file, or a folder."
        )

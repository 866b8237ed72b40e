"""One family of errors. A message names the cause and the next step, in one line."""

from collections.abc import Iterable, Mapping
from typing import Any


class DeixisError(Exception):
    """Anything that a user can understand and act on."""


class BadInputError(DeixisError):
    """A file, setting, packet or request is not what it must be."""


class NotFoundError(DeixisError):
    """The thing asked for does not exist."""


class ConflictError(DeixisError):
    """The request is sound, but not in the present state."""


class UnavailableError(DeixisError):
    """Something needed is not installed, not running or not reachable."""


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Put pydantic's findings on one line."""
    findings = []
    for error in errors:
        place = ".".join(map(str, error["loc"]))
        message = error["msg"].removeprefix("Value error, ")
        if error.get("type") == "model_type":  # pydantic's own words name a class of ours.
            message = "Input should be an object with named fields"
        findings.append(f"{place}: {message}" if place else message)
    return "; ".join(findings)


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for quoting inside one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__

"""One family of errors. A message names the cause and the next step, in one line."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_FINDINGS = 5


class DeixisError(Exception):
    """Anything that a user can understand and act on."""


class BadInputError(DeixisError):
    """A file, setting, packet or request is not what it must be."""


class NotFoundError(DeixisError):
    """The thing asked for does not exist."""


class ConflictError(DeixisError):
    """The request is valid, but not possible in the present state."""


class UnavailableError(DeixisError):
    """Something needed is not installed, not running or not reachable."""


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    """Put pydantic's findings on one short line. Both place and message can quote the input."""
    findings = []
    for error in errors[:_MOST_FINDINGS]:
        place = ".".join(str(part)[:60] for part in error["loc"])
        message = error["msg"].removeprefix("Value error, ")[:400]
        if error.get("type") == "model_type":  # pydantic's message would name one of our classes.
            message = "Input should be an object with named fields"
        findings.append(f"{place}: {message}" if place else message)
    if len(errors) > _MOST_FINDINGS:
        findings.append(f"and {len(errors) - _MOST_FINDINGS:,} more errors")
    return "; ".join(findings)


def first_line(error: BaseException) -> str:
    """The first line of a library's error, for quoting inside one of our messages."""
    return str(error).strip().partition("\n")[0][:2000] or type(error).__name__

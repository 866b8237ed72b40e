"""Optimistic locking: refuses an edit if somebody else changed the value after it was read."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, Field

from deixis.errors import BadInputError, ConflictError
from deixis.fields import Frozen

# This lock is held from reading a value until its edit is committed. A lock in the process is
# enough, because a database has only one hub.
EDITING = threading.Lock()


class StaleEditError(ConflictError):
    """`current` has the same keys as the request's `seen`, with the present values."""

    def __init__(self, fields: list[str], current: dict[str, Any]) -> None:
        super().__init__(
            f"Nothing was saved, because somebody else has changed {', '.join(fields[:5])[:500]} "
            "since you read it. Read it again, and then repeat your change."
        )
        self.current = current


class Edit(Frozen):
    """A request to change some fields. Fields that are left out stay as they are."""

    model_config = ConfigDict(extra="forbid")

    seen: dict[str, Any] = Field(
        default={},
        max_length=20,
        exclude=True,
        description="The values that the caller last read, by field. If one has changed since, "
        "nothing is saved, and the answer is 409 with the `current` values",
    )

    def given(self) -> dict[str, Any]:
        """The fields that the request names, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def check(self, current: Mapping[str, Any]) -> None:
        """Raise if a value in `seen` differs from the `current` JSON value.

        A value that already equals the wanted one passes, so that a request can be sent again.
        """
        if unknown := sorted(self.seen.keys() - current.keys()):
            raise BadInputError(
                f"`seen` cannot hold {unknown[0][:50]!r}. Use {', '.join(current)}."
            )
        if stale := list(_stale(self.seen, self.given(), current)):
            raise StaleEditError(stale, _shaped_as(self.seen, current))


def _stale(
    seen: Mapping[str, Any], wanted: Mapping[str, Any], current: Mapping[str, Any]
) -> Iterator[str]:
    """Objects are compared key by key, so two people can edit different keys of one field."""
    for key, before in seen.items():
        now, after = current.get(key), wanted.get(key, before)
        if isinstance(before, dict) and isinstance(now, dict):
            inner = _stale(before, after if isinstance(after, dict) else {}, now)
            yield from (f"{key}.{name}" for name in inner)
        elif not any(now == each or (now is None and each in ("", [])) for each in (before, after)):
            yield key


def _shaped_as(seen: Any, current: Any) -> Any:
    if isinstance(seen, dict) and isinstance(current, Mapping):
        return {key: _shaped_as(each, current.get(key)) for key, each in seen.items()}
    return current
